import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tflite_c as tfl
from support.builders import ModelBuilder
from support.speedup_checks import (
    assert_same_results,
    check,
    check_resize,
    node_names,
    random_inputs,
)

SIZES = st.sampled_from([1, 2, 3, 17, 32, 45])
BATCHES = st.lists(st.integers(1, 3), max_size=3)


def values(shape):
    return np.random.default_rng(1).standard_normal(shape).astype(np.float32)


def matmul(left, right, *, constant=False, adj_x=False, adj_y=False):
    """`left` and `right` are the shapes before any adjoint."""
    shape = [*np.broadcast_shapes(left[:-2], right[:-2]), left[-2], right[-1]]
    left, right = ([*s[:-2], s[-1], s[-2]] if f else s for s, f in [(left, adj_x), (right, adj_y)])
    model = ModelBuilder()
    a = model.input("a", left)
    b = model.constant(values(right)) if constant else model.input("b", right)
    model.output(model.op("BATCH_MATMUL", [a, b], shape, adj_x=adj_x, adj_y=adj_y))
    return model


def on_default_kernels(net):
    return bool(net._link.engine.session.offer.withheld)


@given(BATCHES, st.integers(0, 3), SIZES, SIZES, SIZES, st.booleans(), st.integers(1, 2))
def test_constant_matrix(batch, ones, m, k, n, adj_y, threads):
    model = matmul([*batch, m, k], [1] * ones + [k, n], constant=True, adj_y=adj_y)
    fast, plain = check(
        model, "constant_matmuls", fires=ones <= len(batch) and n >= 32, threads=threads
    )
    assert check_resize(fast, plain, [[*batch, m + 2, k]])
    assert not check_resize(fast, plain, [[*batch, m, k + 1]])
    assert check_resize(fast, plain, [[m, k]])
    assert not check_resize(fast, plain, [[k]])


def test_constant_matrix_stays_rewritten_at_other_batch_sizes():
    fast, plain = check(matmul([1, 4, 70], [1, 70, 39], constant=True), "constant_matmuls")
    assert check_resize(fast, plain, [[5, 7, 70]])
    assert node_names(fast) == ["FULLY_CONNECTED"]


@pytest.mark.parametrize(
    ("right", "adj_x"), [([2, 40, 32], False), ([40, 32], True), ([40, 9], False)]
)
def test_other_constants_are_only_transposed(right, adj_x):
    model = matmul([2, 5, 40], right, constant=True, adj_x=adj_x)
    fast, _ = check(model, "constant_matmuls", fires=False)
    assert fast.rewrites == ("matmul_operands",)
    assert node_names(fast).count("TRANSPOSE") == adj_x


def test_kept_weights_are_as_in_the_file():
    fast, _ = check(matmul([4, 8], [8, 33], constant=True), "constant_matmuls", keep=[1])
    np.testing.assert_array_equal(fast.run(values([4, 8]))[1], values([8, 33]))


@given(BATCHES, st.booleans(), SIZES, SIZES, SIZES, st.booleans(), st.booleans(), st.integers(1, 2))
def test_any_layout_of_two_inputs(batch, shared, m, k, n, adj_x, adj_y, threads):
    model = matmul([*batch, m, k], [k, n] if shared else [*batch, k, n], adj_x=adj_x, adj_y=adj_y)
    fast, plain = check(model, "matmul_operands", fires=None, threads=threads)
    assert check_resize(fast, plain, [[2, 5, 5], [2, 5, 5]])
    assert not check_resize(fast, plain, [[2, 5, 5], [2, 6, 6]])


@pytest.mark.parametrize(
    ("left", "right", "adj_y", "transposed", "default"),
    [
        ([2, 64, 50], [2, 50, 50], False, True, False),
        ([2, 1, 50], [2, 50, 50], False, True, True),
        ([2, 1, 20], [2, 20, 20], True, False, False),
        ([2, 4, 50], [2, 50, 50], True, False, False),
        ([2, 1, 50], [2, 50, 50], True, False, True),
        ([2, 50, 50], [2, 50, 1], True, False, True),
        ([2, 3, 4], [2, 4, 5], False, False, False),
    ],
)
def test_which_kernel_gets_which_layout(left, right, adj_y, transposed, default):
    fast, plain = check(matmul(left, right, adj_y=adj_y), "matmul_operands", fires=transposed)
    assert on_default_kernels(fast) == default
    assert not on_default_kernels(plain)


@pytest.mark.parametrize("keep", [(), (2,)])
def test_a_transpose_in_front_is_bypassed(keep):
    model = ModelBuilder()
    q, k = model.input("q", [2, 9, 40]), model.input("k", [2, 30, 40])
    turned = model.tensor("turned", [2, 40, 30])
    model.op("TRANSPOSE", [k, model.constant([0, 2, 1])], turned)
    model.output(model.op("BATCH_MATMUL", [q, turned], [2, 9, 30]))
    fast, _ = check(model, "matmul_operands", keep=keep)
    assert node_names(fast) == ["TRANSPOSE"] * len(keep) + ["BATCH_MATMUL"]


def grouped(groups, repeats, rows, length, depth, *, adj_y, repeats_first=False):
    """Queries times scaled keys, where `repeats` heads share each matrix of keys."""
    model = ModelBuilder()
    heads = groups * repeats
    q, k = model.input("q", [heads, rows, depth]), model.input("k", [length, groups, depth])

    def step(name, source, argument, shape, version=1):
        return model.op(name, [source, model.constant(argument)], shape, version=version)

    narrow, wide = ([count, groups] if repeats_first else [groups, count] for count in (1, repeats))
    k = step("TRANSPOSE", k, [1, 0, 2], [groups, length, depth])
    k = step("RESHAPE", k, [*narrow, length, depth], [*narrow, length, depth])
    k = step("BROADCAST_TO", k, [*wide, length, depth], [*wide, length, depth], version=2)
    k = step("RESHAPE", k, [heads, length, depth], [heads, length, depth])
    k = step("MUL", k, 0.3, [heads, length, depth])
    if not adj_y:
        k = step("TRANSPOSE", k, [0, 2, 1], [heads, depth, length])
    model.output(model.op("BATCH_MATMUL", [q, k], [heads, rows, length], adj_y=adj_y))
    return model


@given(st.integers(1, 3), st.integers(2, 4), SIZES, SIZES, SIZES, st.booleans())
def test_repeated_matrices(groups, repeats, rows, length, depth, adj_y):
    model = grouped(groups, repeats, rows, length, depth, adj_y=adj_y)
    fast, plain = check(model, "repeated_operands")
    assert "BROADCAST_TO" not in node_names(fast)
    assert check_resize(fast, plain, [[groups * repeats, rows + 1, depth], [length, groups, depth]])
    assert check_resize(fast, plain, [[groups * repeats, rows, depth], [depth, length, groups]])


def test_repeats_that_are_not_adjacent_stay():
    check(grouped(2, 3, 1, 8, 4, adj_y=True, repeats_first=True), "repeated_operands", fires=False)


def test_every_tensor_of_grouped_attention_can_be_kept():
    model = grouped(2, 3, 4, 20, 16, adj_y=False)
    for node in model.nodes:
        check(model, "repeated_operands", keep=node["outputs"])


def test_signatures_share_transposed_weights():
    model, weights = ModelBuilder(), values([300, 200])
    for key, subgraph in [("one", model), ("two", model.subgraph())]:
        x = subgraph.input("x", [len(model.signatures) + 1, 300])
        w = (
            subgraph.constant(weights)
            if key == "one"
            else subgraph.tensor("w", [300, 200], buffer=1)
        )
        y = subgraph.op("BATCH_MATMUL", [x, w], [len(model.signatures) + 1, 200])
        subgraph.output(y)
        subgraph.signature(key, {"x": x}, {"y": y})
    fast, plain = (tfl.Interpreter(model.build(), optimize=flag) for flag in (True, False))
    first, second = (
        s.tensors[s.operators[0].inputs[1]] for s in fast._link.engine.program.subgraphs
    )
    assert first.data is second.data
    for key in ("one", "two"):
        runner = plain.signatures[key]
        assert_same_results(fast.signatures[key], runner, random_inputs(runner))


def int16_matmul(weights, scales, axis, *, adj_y=False):
    model = ModelBuilder()
    x = model.input("x", [2, 3, weights.shape[adj_y]], "int16", scale=0.001)
    w = model.constant(weights, scale=scales, axis=axis)
    y = model.tensor("y", [2, 3, weights.shape[not adj_y]], "int16", scale=0.01)
    model.output(model.op("BATCH_MATMUL", [x, w], y, adj_y=adj_y))
    return model.build()


@given(SIZES, SIZES, st.booleans(), st.booleans(), st.booleans())
def test_int16_by_int8(k, n, adj_y, per_channel, optimize):
    rng = np.random.default_rng(2)
    weights = rng.integers(-127, 128, (k, n), np.int8)
    scales = rng.uniform(0.001, 0.002, n if per_channel else 1).astype(np.float32)
    stored = weights.T.copy() if adj_y else weights
    data = int16_matmul(stored, scales, int(not adj_y), adj_y=adj_y)
    x = rng.integers(-32767, 32768, (2, 3, k), np.int16)
    (y,) = tfl.Interpreter(data, optimize=optimize).run(x)
    np.testing.assert_allclose(y, (x * 0.001) @ (weights * scales) / 0.01, atol=1.5)


def test_int16_by_int8_scaled_along_the_summed_axis_is_refused():
    with pytest.raises(tfl.TFLiteError, match="BATCH_MATMUL"):
        tfl.Interpreter(int16_matmul(np.ones((4, 4), np.int8), [0.1, 0.2, 0.3, 0.4], 0))


def test_public_int16_model(data_dir):
    net = tfl.Interpreter(data_dir / "models/litert/static_w8_a16_quantized_k_einsum.tflite")
    (source,), (result,), weights = net.inputs, net.outputs, net.tensor(1)
    x = np.random.default_rng(3).integers(-9000, 9000, source.shape, np.int16)
    wanted = result.quantize(source.dequantize(x) @ weights.dequantize(weights.numpy()))
    np.testing.assert_allclose(net.run(x)[0].reshape(wanted.shape), wanted, atol=1, rtol=0)


def test_a_long_vector_is_refused_and_does_not_crash(run_python):
    run_python(
        """
        import pytest
        from graph.rules.test_matmuls import matmul
        net = tfl.Interpreter(matmul([3, 17, 45], [1, 45, 1], constant=True).build())
        with pytest.raises(tfl.ShapeError, match="two axes or more"):
            net.resize({0: [20_000_000]})
        assert net.run(np.ones((3, 17, 45), np.float32))[0].shape == (3, 17, 1)
        """
    )

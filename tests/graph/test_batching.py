"""Folded results must be those of one sample at a time, even on models built to fool the proof."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tflite_c as tfl
from support.builders import ModelBuilder
from tflite_c.graph.batching import UnfoldableError, batch_form, trace

RANDOM = np.random.default_rng(0)


def weights(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def model_of(shape, body, dtype="float32", **fields):
    m = ModelBuilder()
    m.output(body(m, m.input("x", shape, dtype, **fields)))
    return m.build()


def assert_as_one_at_a_time(pool, samples, exact=False, **keywords):
    net = tfl.Interpreter(pool.model, 1, **keywords)
    expected = [np.array(column) for column in zip(*map(net.run, samples), strict=True)]
    mapped = [np.array(column) for column in zip(*pool.map(samples), strict=True)]
    for results in (pool.run_batch(samples), mapped):
        for got, wanted in zip(results, expected, strict=True):
            assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
            scale = 0 if exact or got.dtype.kind != "f" else np.abs(wanted).max()
            np.testing.assert_allclose(got, wanted, 0, 1e-5 * scale)


def reshape(m, x, shape):
    return m.op("RESHAPE", [x, m.constant(shape)], shape)


def keras_flatten(m, x):
    sizes = m.op("SHAPE", [x], m.tensor(None, [3], "int32"), out_type="INT32")
    bounds = [m.constant([value]) for value in (0, 1, 1)]
    batch = m.op("STRIDED_SLICE", [sizes, *bounds], [], shrink_axis_mask=1)
    target = m.op("PACK", [batch, m.constant(6)], [2], values_count=2)
    return m.op("SOFTMAX", [m.op("RESHAPE", [x, target], [1, 6])])


def by_batch_size(m, x):
    sizes = m.op("SHAPE", [x], m.tensor(None, [2], "int32"), out_type="INT32")
    return m.op("MUL", [x, m.op("CAST", [sizes], m.tensor(None, [2]))])


def hybrid(m, x):
    stored = m.constant(RANDOM.integers(-99, 99, (3, 4), np.int8), scale=0.1)
    return m.op("FULLY_CONNECTED", [x, stored, -1], [1, 3])


def with_constants(name, *constants, out=None, **options):
    return lambda m, x: m.op(name, [x, *map(m.constant, constants)], out, **options)


APART = {
    "dense": ([1, 4], with_constants("FULLY_CONNECTED", weights(3, 4), weights(3), out=[1, 3])),
    "rows": ([1, 6], lambda m, x: m.op("SOFTMAX", [reshape(m, x, [2, 3])])),
    "flatten": ([1, 2, 3], keras_flatten),
    "mean": ([1, 2, 3], with_constants("MEAN", [-1], out=[1, 2])),
    "bias": ([1, 2, 3], with_constants("ADD", weights(2, 3))),
    "matmul": ([1, 2, 3], lambda m, x: m.op("BATCH_MATMUL", [x, x], [1, 2, 2], adj_y=True)),
    "transpose": ([1, 2, 3], with_constants("TRANSPOSE", [0, 2, 1], out=[1, 3, 2])),
    "slice": ([1, 4], with_constants("SLICE", [0, 1], [1, 2], out=[1, 2])),
    "strided": ([2, 4], with_constants("STRIDED_SLICE", [-2, 0], [2, 4], [1, 2], out=[2, 2])),
    "squeeze": ([1, 1, 4], lambda m, x: m.op("SQUEEZE", [x], [4])),
    "pad": ([1, 2], with_constants("PAD", [[0, 0], [1, 1]], out=[1, 4])),
    "join": ([1, 2], lambda m, x: m.op("CONCATENATION", [x, x], [1, 4], axis=-1)),
    "gather": ([1, 4], with_constants("GATHER", [3, 0], out=[1, 2], axis=1)),
    "conv": ([1, 3, 3, 1], with_constants("CONV_2D", weights(1, 2, 2, 1), weights(1))),
}
MIXING = {
    "sum": ([1, 4], with_constants("SUM", [0], keep_dims=True)),
    "negative axis": ([1, 4], with_constants("REDUCE_MAX", [-2], keep_dims=True)),
    "cumsum": ([1, 4], with_constants("CUMSUM", 0)),
    "reverse": ([1, 4], with_constants("REVERSE_V2", [0])),
    "flat softmax": ([1, 4], lambda m, x: m.op("SOFTMAX", [reshape(m, x, [4])])),
    "flat norm": ([4], lambda m, x: m.op("L2_NORMALIZATION", [x])),
    "transpose": ([1, 4], with_constants("TRANSPOSE", [1, 0], out=[4, 1])),
    "gram": ([1, 4], lambda m, x: m.op("BATCH_MATMUL", [x, x], [1, 1], adj_y=True)),
    "own weights": ([1, 4], lambda m, x: m.op("FULLY_CONNECTED", [x, x, -1], [1, 1])),
    "ranks differ": ([1, 1], lambda m, x: m.op("ADD", [x, reshape(m, x, [1])])),
    "outer": ([1, 2], lambda m, x: m.op("MUL", [x, reshape(m, x, [2, 1])], [2, 2])),
    "row constant": ([2, 2], with_constants("ADD", weights(2, 2))),
    "join": ([1, 2], lambda m, x: m.op("CONCATENATION", [x, x], [2, 2], axis=0)),
    "first row": ([1, 4], with_constants("GATHER", [0], axis=0)),
    "one row": ([2, 4], with_constants("SLICE", [1, 0], [1, 4], out=[1, 4])),
    "backward": ([2, 2], with_constants("STRIDED_SLICE", [1, 0], [-3, 2], [-1, 1])),
    "pad": ([1, 2], with_constants("PAD", [[1, 0], [0, 0]], out=[2, 2])),
    "tile": ([1, 2], with_constants("TILE", [2, 1], out=[2, 2])),
    "batch size": ([1, 2], by_batch_size),
    "hybrid": ([1, 4], hybrid),
    # Only inputs beyond any trial's range make this one mix.
    "sleeper": (
        [1, 4],
        lambda m, x: m.op(
            "SUM",
            [m.op("RELU", [m.op("SUB", [x, m.constant(2.0)])]), m.constant([0])],
            keep_dims=True,
        ),
    ),
    "stale shapes": ([4], lambda m, x: m.op("SOFTMAX", [m.op("ABS", [x], [1, 4])])),
}


@pytest.mark.parametrize("xnnpack", [True, False])
@pytest.mark.parametrize("name", APART)
def test_models_that_keep_samples_apart_are_folded(name, xnnpack):
    shape, body = APART[name]
    with tfl.Pool(model_of(shape, body), 2, fold=4, xnnpack=xnnpack) as pool:
        assert pool.folding() == (4, "")
        assert_as_one_at_a_time(pool, 3 * weights(23, *shape), xnnpack=xnnpack)


@pytest.mark.parametrize("name", MIXING)
def test_models_that_mix_samples_are_refused_by_the_graph(name):
    shape, body = MIXING[name]
    with tfl.Pool(model_of(shape, body), 2, fold=4) as pool:
        size, reason = pool.folding()
        assert size == 1 and reason.startswith("node "), reason
        assert_as_one_at_a_time(pool, 3 * weights(23, *shape), exact=True)


def test_a_kept_constant_is_refused():
    graph = tfl.Model(model_of(*APART["dense"])).graph
    with pytest.raises(UnfoldableError, match="does not depend"):
        trace(graph, [1])


def test_the_batch_form_has_the_same_tensors_with_more_rows():
    graph = tfl.Model(model_of(*APART["dense"])).graph
    form = batch_form(graph, trace(graph, [3]), {0: (1, 4), 3: (1, 3)}, 5)
    assert [t.shape for t in tfl.Model(form).subgraphs[0].tensors] == [(5, 4), (3, 4), (3,), (5, 3)]


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(-3, 2)), min_size=1, max_size=4))
def test_any_chain_of_axis_operators_gives_the_same_results(steps):
    def body(m, x):
        for kind, axis in steps:
            shape = list(m.tensors[x]["shape"])
            if kind == 0:
                x = m.op("CUMSUM", [x, m.constant(axis)])
            elif kind == 1:
                x = reshape(m, x, np.roll(shape, axis).tolist())
            elif kind == 2:
                order = [[0, 2, 1], [1, 0, 2], [2, 0, 1]][axis]
                x = m.op("TRANSPOSE", [x, m.constant(order)], [shape[i] for i in order])
            elif kind == 3:
                shape[axis] = 1
                x = m.op("SUB", [x, m.op("MEAN", [x, m.constant([axis])], shape, keep_dims=True)])
            else:
                x = m.op("SOFTMAX", [x])
        return x

    with tfl.Pool(model_of([1, 2, 3], body), 1, fold=3) as pool:
        assert "round" not in pool.folding().reason  # the trial must have nothing to catch
        assert_as_one_at_a_time(pool, np.random.default_rng(1).random((8, 1, 2, 3), np.float32))


@pytest.mark.parametrize("float_io", [False, True])
def test_an_integer_model_is_exact(float_io):
    def body(m, x):
        stored = m.constant(RANDOM.integers(-99, 99, (5, 8), np.int8), scale=0.01)
        return m.op("FULLY_CONNECTED", [x, stored, -1], [1, 5])

    samples = weights(99, 1, 8) if float_io else RANDOM.integers(-128, 128, (99, 1, 8), np.int8)
    with tfl.Pool(model_of([1, 8], body, "int8", scale=0.05), fold=16, float_io=float_io) as pool:
        assert pool.folding().size == 16
        assert_as_one_at_a_time(pool, samples, exact=True, float_io=float_io)


@pytest.mark.parametrize(
    "name",
    [
        "mlperf_tiny/ad01_fp32",
        "mlperf_tiny/ad01_int8",
        "mlperf_tiny/str_ww_ref_model",
        "tflite_micro/hello_world_float",
        "tflite_micro/micro_speech_quantized",
        "quantizer/conv_fc_mnist_srq_a8w8",
        "quantizer/mnist_quantized",
    ],
)
def test_public_models_are_folded_by_default(data_dir, name):
    with tfl.Pool(data_dir / "models" / f"{name}.tflite") as pool:
        assert pool.folding().size > 1, pool.folding()
        (tensor,) = pool.inputs
        samples = RANDOM.integers(-128, 128, (700, *tensor.shape)).astype(tensor.dtype)
        assert_as_one_at_a_time(pool, samples)

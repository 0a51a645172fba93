"""Graphs as the TensorFlow converter writes them, on which the bundled XNNPACK goes wrong."""

import math
import struct

import numpy as np
import pytest

import tflite_c as tfl
from support.builders import ModelBuilder

pytestmark = [
    pytest.mark.usefixtures("engine"),
    pytest.mark.filterwarnings("error::tflite_c.FallbackWarning"),
]


def values(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("dtype", ["float16", "int8"])
def test_each_signature_keeps_its_own_packed_constants(dtype, optimize):
    model = ModelBuilder()
    for factor, part in enumerate([model, model.subgraph("b"), model.subgraph("c")], 2):
        x, quantized = part.input("x", [64]), {"scale": 1.0} if dtype == "int8" else {}
        packed = part.constant([factor] * 64, dtype, **quantized)
        part.output(
            y := part.op("MUL", [x, part.op("DEQUANTIZE", [packed], part.tensor("", [64]))])
        )
        part.signature(str(factor), {"x": x}, {"y": y})
    net = tfl.Interpreter(model.build(), optimize=optimize)
    for factor, signature in net.signatures.items():
        assert signature.run([1] * 64)["y"].tolist() == [int(factor)] * 64


@pytest.mark.parametrize(("outputs", "stored_row"), [(48, 1), (1, 64)])
def test_a_dense_layer_with_dynamic_range_weights(outputs, stored_row):
    """Keras's Dense on a sequence reshapes to [-1, -1], which the file stores as [1, 1]."""
    weights = np.random.default_rng(0).integers(-127, 127, (outputs, 64), np.int8)
    model = ModelBuilder()
    x = model.input("x", [1, 64], signature=[-1, 64])
    shape = model.op("SHAPE", [x], model.tensor("shape", [2], "int32"), out_type="INT32")
    rows = model.op("RESHAPE", [x, shape], model.tensor("", [1, stored_row], signature=[-1, -1]))
    operands = [rows, model.constant(weights, scale=[0.01] * outputs), -1]
    y = model.tensor("y", [1, outputs], signature=[-1, outputs])
    model.output(model.op("FULLY_CONNECTED", operands, y, asymmetric_quantize_inputs=True))
    net = tfl.Interpreter(model.build())
    for given in (values(count, 64) for count in (21, 7, 50)):
        np.testing.assert_allclose(net.run(given)[0], given @ weights.T * 0.01, atol=0.2)


@pytest.mark.parametrize("place", ["first", "behind a gather", "in a branch"])
def test_a_convolution_with_dynamic_range_weights_follows_the_batch_size(run_python, place):
    run_python(
        f"""
        from support.builders import ModelBuilder
        place, model, batched = {place!r}, ModelBuilder(), dict(signature=[-1, 4, 4, 2])
        part, x = model, model.input("x", [1, 4, 4, 2], **batched)
        if place == "behind a gather":
            sums = model.op("SUM", [x, model.constant([1, 2, 3])], [1])
            found = model.op("WHERE", [sums], model.tensor("", [1, 1], "int64", signature=[-1, 1]))
            x = model.op("GATHER_ND", [x, found])
        elif place == "in a branch":
            part, operands = model.subgraph("then"), [model.constant(True), x]
            y = model.tensor("y", [1, 4, 4, 2], **batched)
            model.output(model.op("IF", operands, y, then_subgraph_index=1, else_subgraph_index=1))
            x = part.input("x", [1, 4, 4, 2], **batched)
        weights = part.constant(np.ones((2, 3, 3, 2), np.int8), scale=[1, 2])
        part.output(part.op("CONV_2D", [x, weights, part.constant([0.0, 0.0])], version=5))
        with tfl.Interpreter(model.build()) as net:
            for batch in (1, 2, 40, 6, 200, 1):
                assert np.allclose(net.run(np.ones((batch, 4, 4, 2)))[0][:, 1, 1], [18, 36])
                assert place != "first" or net.delegation().fully_delegated
        """
    )


def in_a_branch(build, **inputs):
    """A model that calls `build` in an IF. The inputs, and the output, are given by signature."""
    model = ModelBuilder()
    branch = model.subgraph("branch")
    outer, inner = (
        [dynamic(part.input, signature) for signature in inputs.values()]
        for part in (model, branch)
    )
    branch.output(result := build(branch, *inner))
    y = dynamic(model.tensor, branch.tensors[result]["signature"])
    operands = [model.constant(True), *outer]
    model.output(model.op("IF", operands, y, then_subgraph_index=1, else_subgraph_index=1))
    return model.build()


def dynamic(make, signature):
    return make("", [abs(size) for size in signature], signature=signature)


def outer_sum(part, a, b):
    operands = [part.op("ABS", [a]), part.op("ABS", [b])]
    return part.op("NEG", [part.op("ADD", operands, dynamic(part.tensor, [-1, -1, 8]))])


ROWS_AND_COLUMNS = [(1, 1), (3, 5), (1, 7), (2, 1), (1, 1), (4, 9)]


def test_an_operand_that_comes_to_broadcast_in_a_branch():
    net = tfl.Interpreter(in_a_branch(outer_sum, a=[-1, 1, 8], b=[1, -1, 8]))
    for rows, columns in ROWS_AND_COLUMNS:
        a, b = values(rows, 1, 8), values(1, columns, 8)
        np.testing.assert_array_equal(net.run(a, b)[0], -(abs(a) + abs(b)))


def test_an_operand_that_the_data_makes_broadcast():
    model = ModelBuilder()
    x, start = model.input("x", [9, 9, 8]), model.constant([0, 0, 0])
    a, b = (
        model.op("SLICE", [x, start, model.input("", [3], "int32")], dynamic(model.tensor, shape))
        for shape in ([-1, 1, 8], [1, -1, 8])
    )
    model.output(outer_sum(model, a, b))
    net, given = tfl.Interpreter(model.build()), values(9, 9, 8)
    for rows, columns in ROWS_AND_COLUMNS:
        (found,) = net.run(given, [rows, 1, 8], [1, columns, 8])
        np.testing.assert_array_equal(found, -(abs(given[:rows, :1]) + abs(given[:1, :columns])))


def test_a_mean_over_the_width_in_a_branch():
    def mean(part, x):
        return part.op("MEAN", [x, part.constant([2])], dynamic(part.tensor, [1, -1, 4]))

    net, given = tfl.Interpreter(in_a_branch(mean, x=[1, -1, 2, 4])), values(1, 5, 2, 4)
    np.testing.assert_allclose(net.run(given)[0], given.mean(2), atol=1e-6)


def test_a_variable_that_comes_to_broadcast_keeps_its_value():
    model = ModelBuilder()
    x, first = dynamic(model.input, [-1, 2]), model.subgraph("first")
    model.op("CALL_ONCE", [], (), init_subgraph_index=first.index)
    handle, same = (
        part.op("VAR_HANDLE", [], part.tensor("", [], "resource"), shared_name="count")
        for part in (model, first)
    )
    first.op("ASSIGN_VARIABLE", [same, first.constant([0.0, 0.0])], ())
    count = model.op("READ_VARIABLE", [handle], model.tensor("", [2]))
    count = model.op("ADD", [count, model.constant([1.0])])
    model.op("ASSIGN_VARIABLE", [handle, count], ())
    model.output(model.op("MUL", [x, count]))
    net = tfl.Interpreter(model.build())
    for step, rows in enumerate([1, 3, 1, 2], 1):
        assert net.run(np.ones((rows, 2)))[0].tolist() == [[step, step]] * rows


def test_a_slice_in_a_branch_is_judged_only_if_it_runs():
    model = ModelBuilder()
    take, leave = model.subgraph("take"), model.subgraph("leave")
    second_row = [dynamic(take.input, [-1, 2]), take.constant([1, 0]), take.constant([1, 2])]
    take.output(take.op("SLICE", second_row, [1, 2]))
    leave.output(leave.op("NEG", [dynamic(leave.input, [-1, 2])]))
    operands = [model.input("condition", [], "bool"), dynamic(model.input, [-1, 2])]
    y = dynamic(model.tensor, [-1, 2])
    model.output(model.op("IF", operands, y, then_subgraph_index=1, else_subgraph_index=2))
    net = tfl.Interpreter(model.build())
    assert net.run(False, [[1, 2]])[0].tolist() == [[-1, -2]]
    with pytest.raises(tfl.ShapeError, match="cannot take"):
        net.run(True, [[1, 2]])
    assert net.run(True, [[1, 2], [3, 4]])[0].tolist() == [[3, 4]]


def test_sparse_dynamic_range_weights():
    model, weights = ModelBuilder(), np.eye(4, dtype=np.int8)
    sparse = model.sparse_constant(weights)
    model.tensors[sparse]["scale"] = 0.5
    operands = [model.input("x", [1, 4]), model.op("DENSIFY", [sparse]), -1]
    model.output(model.op("FULLY_CONNECTED", operands, asymmetric_quantize_inputs=True))
    (found,) = tfl.Interpreter(model.build()).run([[2, 4, 6, 8]])
    np.testing.assert_allclose(found, [[1, 2, 3, 4]], atol=0.05)


def test_a_split_with_a_part_that_nothing_reads():
    model = ModelBuilder()
    x = model.input("x", [1, 4], signature=[-1, 4])
    parts = tuple(model.tensor(name, [1, 2], signature=[-1, 2]) for name in "ab")
    model.op("SPLIT", [model.constant(1), x], parts, num_splits=2)
    model.output(model.op("ABS", [parts[1]]))
    net = tfl.Interpreter(model.build())
    for given in (values(1, 4), values(3, 4)):
        np.testing.assert_array_equal(net.run(given)[0], abs(given[:, 2:]))
    assert net.delegation().nodes[1].delegate


def test_an_image_model_that_is_empty_at_its_stored_size_loads_quietly():
    model = ModelBuilder()
    x = model.input("x", [1, 1, 1, 1], signature=[1, -1, -1, 1])
    operands = [x, model.constant(np.ones((1, 2, 2, 1), np.float32)), model.constant([0.0])]
    model.output(model.op("CONV_2D", operands, padding="VALID"))
    net = tfl.Interpreter(model.build())
    assert net.run(np.ones((1, 3, 2, 1)))[0].ravel().tolist() == [4, 4]
    assert net.delegation().fully_delegated


def test_the_users_operator_comes_before_xnnpacks():
    name, model = "Convolution2DTransposeBias", ModelBuilder()
    weights, bias = model.constant(values(1, 2, 2, 1)), model.constant([0.0])
    operands = [model.input("x", [1, 2, 2, 1]), weights, bias]
    model.output(model.custom(name, operands, [1, 4, 4, 1], options=struct.pack("<3i", 1, 2, 2)))
    assert tfl.Interpreter(model.build()).delegation().fully_delegated
    sevens = np.full((1, 4, 4, 1), 7.0)
    own = tfl.custom_operator(name, shape=lambda *_: sevens.shape)(lambda *_: sevens)
    assert (tfl.Interpreter(model.build(), operators=[own]).run(values(1, 2, 2, 1))[0] == 7).all()


@pytest.mark.parametrize(("name", "kind"), [("SIN", tfl.ModelError), ("SOFTMAX", tfl.RunError)])
def test_a_type_without_a_kernel_is_not_blamed_on_the_inputs(name, kind):
    model = ModelBuilder()
    model.output(model.op(name, [model.input("x", [1, 2], "int32", signature=[-1, 2])]))
    with pytest.raises(kind, match=r"no kernel for.*INT32"):
        tfl.Interpreter(model.build()).run([[1, 2]])


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("approximate", [False, True])
def test_gelu_is_accurate_over_all_floats(approximate):
    large = np.geomspace(1e-30, 1e38, 2000)
    x = np.concatenate([np.linspace(-12, 12, 20001), large, -large]).astype(np.float32)
    model = ModelBuilder()
    model.output(model.op("GELU", [model.input("x", x.shape)], approximate=approximate))
    real = x.astype(float)
    if approximate:
        wanted = real / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (real + 0.044715 * real**3)))
    else:
        wanted = real / 2 * np.array([math.erfc(-value / math.sqrt(2)) for value in real])
    (got,) = tfl.Interpreter(model.build()).run(x)
    np.testing.assert_allclose(got, wanted, rtol=5e-7, atol=1e-6)

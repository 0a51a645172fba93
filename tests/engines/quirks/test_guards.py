"""Inputs and models on which the bare library crashes or answers wrongly. Each runs in a child."""

import sys
import warnings

import numpy as np
import pytest

import tflite_c as tfl
from support import resizing
from support.builders import ModelBuilder

pytestmark = pytest.mark.usefixtures("engine")

IMAGE = np.ones((1, 4, 4, 2), np.float32)


def one_node(name, *inputs, shape=None, dtype=None, **options):
    """All of `inputs` become inputs of the model."""
    model = ModelBuilder()
    operands = [model.input(None, value.shape, value.dtype.name) for value in inputs]
    result = model.tensor(None, shape or inputs[0].shape, dtype or inputs[0].dtype.name)
    model.output(model.op(name, operands, result, **options))
    return model


def ints(*values):
    return np.array(values, np.int32)


def refuses_bad_values():
    """For each operator: inputs that it takes, a change that it cannot, and the words for that."""
    pads = np.zeros((4, 2), np.int32)
    cases = [
        ("DIV", [ints(6, -(2**31)), ints(3, 2)], 1, ints(3, 0), "by zero"),
        ("DIV", [ints(6, -(2**31)), ints(3, 2)], 1, ints(3, -1), "overflows"),
        ("FLOOR_MOD", [ints(6, -(2**31)), ints(-1, 2)], 1, ints(3, -1), "overflows"),
        ("TRANSPOSE", [IMAGE, ints(0, 2, 1, 3)], 1, ints(0, 0, 0, 0), "permutation"),
        ("SLICE", [IMAGE, ints(0, 0, 0, 0), ints(1, 4, 4, 2)], 1, ints(0, -9999, 0, 0), "take"),
        ("MIRROR_PAD", [IMAGE, pads], 1, pads + 9, "mirror"),
        ("RESIZE_NEAREST_NEIGHBOR", [IMAGE, ints(4, 4)], 1, ints(4, 0), "resize"),
        ("TILE", [IMAGE, ints(1, 1, 1, 1)], 1, ints(1, 1, -1, 1), "repeat"),
        ("MEAN", [IMAGE, ints(1, 2)], 1, ints(1, 99), "axes"),
        ("BROADCAST_ARGS", [ints(2, 3), ints(1, 3)], 1, ints(4, 3), "broadcast"),
        ("SPARSE_TO_DENSE", [ints(1), ints(4), ints(7), np.int32(0)], 0, ints(10**8), "outside"),
    ]
    for name, inputs, position, bad, words in cases:
        for xnnpack in (True, False):
            net = tfl.Interpreter(one_node(name, *inputs).build(), xnnpack=xnnpack)
            expected = net.run(*inputs)[0]
            with pytest.raises(tfl.ShapeError, match=f"{name}.*{words}"):
                net.run(*inputs[:position], bad, *inputs[position + 1 :])
            np.testing.assert_array_equal(net.run(*inputs)[0], expected)


def checks_a_constant_that_is_also_an_input():
    model = ModelBuilder()
    x, divisor = model.input("x", [1], "int32"), model.constant([2])
    model.inputs.append(divisor)
    model.output(model.op("DIV", [x, divisor]))
    with pytest.raises(tfl.ShapeError, match="by zero"):
        tfl.Interpreter(model.build()).run([1], [0])


def refuses_wide_broadcasts():
    for name, rank in (("LESS", 5), ("POW", 5), ("PRELU", 5), ("MAXIMUM", 6), ("MUL", 7)):
        x = np.ones(2, np.float32)
        model = one_node(name, x, x, dtype="bool" if name == "LESS" else None)
        assert (
            tfl.Interpreter(model.build(), engine="litert", xnnpack=False, shapes={0: (2,) * rank})
            .run(np.ones((2,) * rank), x)[0]
            .ndim
            == rank
        )
        net = tfl.Interpreter(model.build(), engine="tflite", xnnpack=False)
        with pytest.raises(tfl.ShapeError, match=f'at most {rank - 1} dimensions.*engine="litert"'):
            net.resize({0: (2,) * rank})
        assert net.run(x, x)[0].shape == (2,)


def behind_a_reshape(case):
    """The shape is an input, so nothing can be planned before the inference."""
    model = ModelBuilder()
    x = model.tensor("x")
    model.output(model.op("NEG", [case(model, model.op("ABS", [x]))]))
    stored = tfl.Model(resizing.build(case)).subgraphs[0].tensors
    for tensor, like in zip(model.tensors, stored, strict=True):
        tensor["shape"] = like.shape
    flat = model.input("flat", [288], signature=[-1])
    model.op("RESHAPE", [flat, model.input("shape", [4], "int32", signature=[-1])], x)
    model.nodes.insert(0, model.nodes.pop())
    return tfl.Model(model.build())


def agrees_on_late_shapes():
    def outcome(model, x, xnnpack):
        try:
            return tfl.Interpreter(model, xnnpack=xnnpack).run(x.ravel(), x.shape)[0]
        except tfl.TFLiteError:
            return np.array([])

    shapes = [(3, 6, 6, 4), (0, 6, 6, 4), (2, 1, 1, 4), (1, 8, 9, 4), (2, 6, 6, 8), (6, 4)]
    warnings.simplefilter("ignore", tfl.FallbackWarning)
    for name, case in resizing.CASES.items():
        model = behind_a_reshape(case)
        for shape in shapes:
            x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
            ours, plain = outcome(model, x, True), outcome(model, x, False)
            assert ours.shape == plain.shape and np.allclose(ours, plain, atol=1e-3), (name, shape)


def refuses_what_memory_cannot_hold():
    import resource

    model = ModelBuilder()
    x = model.input("x", [1, 1])
    wide = model.op("TILE", [x, model.constant([1, 2**20])], [1, 2**20])
    model.output(model.op("SUM", [model.op("NEG", [wide]), model.constant([1])], [1]))
    net = tfl.Interpreter(model.build())
    in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()  # noqa: SIM115
    resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**30,) * 2)
    for shape in ((1000, 1), (2**30, 1)):
        with pytest.raises(tfl.ShapeError, match="cannot have|would repeat"):
            net.resize({0: shape})
        assert net.run([[1]])[0] == -(2**20)


@pytest.mark.parametrize(
    "check",
    [
        refuses_bad_values,
        checks_a_constant_that_is_also_an_input,
        refuses_wide_broadcasts,
        agrees_on_late_shapes,
        pytest.param(
            refuses_what_memory_cannot_hold,
            marks=pytest.mark.skipif(sys.platform != "linux", reason="needs a memory cap"),
        ),
    ],
)
def test_it(run_python, check):
    run_python(f"from engines.quirks import test_guards; test_guards.{check.__name__}()")


def test_an_empty_batch_needs_no_warning():
    net = tfl.Interpreter(behind_a_reshape(resizing.CASES["convolution"]))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert net.run([], (0, 6, 6, 4))[0].shape == (0, 4, 4, 4)


def test_a_size_far_past_the_stored_one_is_refused():
    model = ModelBuilder()
    x = model.input("x", [1, 4, 4, 2])
    model.output(model.op("RESIZE_BILINEAR", [x, model.constant([8, 2**22])], [1, 8, 8, 2]))
    with pytest.raises(tfl.ShapeError, match=r"file says \(1, 8, 8, 2\)"):
        tfl.Interpreter(model.build())


def test_hours_of_work_in_one_node_are_refused():
    square = np.ones((2, 2), np.float32)
    net = tfl.Interpreter(one_node("BATCH_MATMUL", square, square).build())
    with pytest.raises(tfl.ShapeError, match="multiply-adds|cannot have"):
        net.resize(dict.fromkeys(range(2), (46_000, 46_000)))


def test_nodes_behind_a_reshape_follow_its_shape_from_call_to_call():
    model = ModelBuilder()
    operands = [model.op("NEG", [model.input("x", [6])]), model.input("shape", [2], "int32")]
    rows = model.op("RESHAPE", operands, model.tensor("rows", [1, 6], signature=[-1, -1]))
    model.output(model.op("CUMSUM", [rows, model.constant(1)]))
    net, x = tfl.Interpreter(model.build()), np.arange(6, dtype=np.float32)
    for shape in (2, 3), (3, 2), (1, 6), (2, 3):
        np.testing.assert_array_equal(
            net.run(x, shape)[0], -x.reshape(shape).cumsum(1), strict=True
        )

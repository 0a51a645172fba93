"""Lengths that skip the full check must fare exactly as if they had had it."""

import numpy as np
import pytest

import tflite_c as tfl
from support.builders import ModelBuilder
from tflite_c.engines.shared.shape_check import ShapeChecker

pytestmark = [pytest.mark.usefixtures("engine"), pytest.mark.filterwarnings("error")]


def ones(model, *shape):
    return model.constant(np.ones(shape, np.float32))


def first_rows(model, x, count):
    bounds = [model.constant(v) for v in ([0, 0], [count, 4], [1, 1])]
    return model.op("STRIDED_SLICE", [x, *bounds])


def flattened(model, x):
    """As Keras writes it: the length comes from SHAPE, through PACK."""
    shape = model.op("SHAPE", [x], model.tensor(None, [2], "int32"), out_type="INT32")
    bounds = [model.constant([v]) for v in (0, 1, 1)]
    length = model.op("STRIDED_SLICE", [shape, *bounds], [], shrink_axis_mask=1)
    target = model.op("PACK", [model.constant(4), length], [2], values_count=2)
    return model.op("RESHAPE", [x, target], model.tensor(None, [4, 2], signature=[4, -1]))


# Each takes some lengths and not others.
CASES = {
    "reshape": lambda m, x: m.op("RESHAPE", [x, m.constant([-1, 8])]),
    "dense": lambda m, x: m.op("FULLY_CONNECTED", [x, ones(m, 3, 8), -1]),
    "add": lambda m, x: m.op("ADD", [x, first_rows(m, x, 8)]),
    "concatenate": lambda m, x: m.op("CONCATENATION", [x, first_rows(m, x, 8)], axis=1),
    "matmul": lambda m, x: m.op("BATCH_MATMUL", [x, first_rows(m, x, 8)], [4, 4], adj_x=True),
    "flattened": flattened,
}


def build(case):
    model = ModelBuilder()
    x = model.op("ABS", [model.input("x", [2, 4], signature=[-1, 4])])
    model.output(model.op("NEG", [CASES[case](model, x)]))
    return model.build()


def outcome(net, x):
    try:
        return net.run(x)[0].round(3).tolist()
    except tfl.ShapeError:
        return None


@pytest.mark.parametrize("case", CASES)
def test_a_lasting_interpreter_agrees_with_new_ones(case):
    rng, data = np.random.default_rng(0), build(case)
    lasting = tfl.Interpreter(data)
    for length in [8, *rng.permutation(17)]:
        x = rng.integers(9, size=(length, 4)).astype(np.float32)
        assert outcome(lasting, x) == outcome(tfl.Interpreter(data, xnnpack=False), x), length


def test_few_lengths_get_the_full_check(monkeypatch):
    net, checked = tfl.Interpreter(build("flattened"), engine="litert"), []
    full_check = ShapeChecker._full_check
    monkeypatch.setattr(ShapeChecker, "_full_check", lambda *a: checked.append(a) or full_check(*a))
    for length in range(3, 200):
        assert net.run(np.ones((length, 4)))[0].shape == (4, length)
    assert len(checked) < 10


def test_a_signal_is_framed_with_every_shape_planned():
    """As tf.signal.frame writes it, with a scalar's shape as a constant of no elements."""
    model = ModelBuilder()
    x = model.input("x", [1, 9], signature=[-1, -1])
    shape = model.op("SHAPE", [x], model.tensor(None, [2], "int32"), out_type="INT32")
    parts = tuple(model.tensor(None, [size], "int32") for size in (1, 1, 0))
    model.op("SPLIT_V", [shape, model.constant([1, 1, 0]), model.constant(0)], parts, num_splits=3)
    length = model.op("RESHAPE", [parts[1], model.constant([], "int32")], [])
    frames = model.op("FLOOR_DIV", [length, model.constant(2)])
    used = model.op("PACK", [model.op("MUL", [frames, model.constant(2)])], [1], values_count=1)
    ends = model.op("CONCATENATION", [parts[0], used], [2], axis=0)
    cut = model.tensor(None, [1, 8], signature=[-1, -1])
    model.op("STRIDED_SLICE", [x, model.constant([0, 0]), ends, model.constant([1, 1])], cut)
    model.output(model.op("NEG", [cut]))
    net = tfl.Interpreter(model.build())
    for length in (9, 12, 5):
        values = np.arange(2 * length, dtype=np.float32).reshape(2, length)
        np.testing.assert_array_equal(net.run(values)[0], -values[:, : length // 2 * 2])
        assert net.delegation().nodes[-1].where == "XNNPACK"
        assert not net._ref.executor._plans[0].unplanned

"""What any build of the library must be able to do, and a way to pose as a smaller build."""

import numpy as np
import pytest

import tflite_c as tfl
from support import models
from support.builders import ModelBuilder
from support.raw import DIGITS, IMAGE
from tflite_c.engines.tflite.library import BUNDLED, TFLiteLibrary


class Restricted:
    """The bundled library's handle, with only the functions that `allowed` accepts."""

    def __init__(self, allowed):
        self.touched = set()
        self._allowed = allowed
        self._handle = tfl.load_library(BUNDLED).lib._handle

    def __getattr__(self, name):
        value = getattr(self._handle, name)
        if callable(value):
            if not self._allowed(name):
                raise AttributeError(name)
            self.touched.add(name)
        return value

    def library(self):
        return TFLiteLibrary(self, "restricted", "argument")


def classify(library):
    expected = tfl.Interpreter(DIGITS, xnnpack=False, library=BUNDLED).run(IMAGE)[0]
    for options in {}, {"xnnpack": False}, {"threads": 2}:
        with tfl.Interpreter(DIGITS, library=library, **options) as net:
            for batch in 1, 5, 1:
                result = net.run(IMAGE.repeat(batch, axis=0))[0]
                np.testing.assert_allclose(result, expected.repeat(batch, axis=0), atol=1e-5)


def report_an_error(library):
    net = tfl.Interpreter(DIGITS, library=library)
    with pytest.raises(tfl.ShapeError, match=r"\(2 != 4\).* number 0 \(CONV_2D\) failed"):
        net.resize({0: (8, 8)})
    assert net.run(IMAGE)[0].sum() == pytest.approx(1)


def resize_a_slice(library):
    model = ModelBuilder()
    x = model.input("x", (1, 4), signature=(-1, 4))
    model.output(model.op("SLICE", [x, model.constant([0, 1]), model.constant([-1, 2])], [1, 2]))
    values = np.arange(12, dtype=np.float32).reshape(3, 4)
    net = tfl.Interpreter(model.build(), library=library)
    np.testing.assert_array_equal(net.run(values)[0], values[:, 1:3])


def follow_the_data(library):
    net = tfl.Interpreter(models.nonzero(), library=library)
    assert net.run(np.array([False, True, True]))[0].tolist() == [[1], [2]]
    assert net.run(np.array([True] * 6))[0].shape == (6, 1)


def keep_state(library):
    net = tfl.Interpreter(models.accumulator(), library=library)
    step = np.float32([1, 2])
    assert [net.run(step)[0].tolist() for _ in range(2)] == [[1, 2], [2, 4]]
    net.reset()
    assert net.run(step)[0].tolist() == [1, 2]


def run_a_python_operator(library):
    class Repeat(tfl.Operator):
        name = "Repeat"

        def prepare(self, node):
            return None

        def invoke(self, node, x):
            return np.concatenate([x, x])

    for dtype, samples in ("float32", [[1.5], [2.5] * 900]), ("string", [[b"a"], [b"bc" * 900]]):
        model = ModelBuilder()
        model.output(model.custom("Repeat", [model.input("x", (1,), dtype, signature=(-1,))]))
        net = tfl.Interpreter(model.build(), operators=[Repeat()], library=library)
        for sample in samples * 2:
            assert net.run(sample)[0].tolist() == sample * 2


def show_the_delegation(library):
    for xnnpack in True, False:
        net = tfl.Interpreter(models.dense(), xnnpack=xnnpack, library=library)
        assert bool(net.delegation().partitions) == xnnpack


def resize_a_signature(library):
    model = ModelBuilder()
    for key, graph in ("first", model), ("second", model.subgraph("second")):
        x = graph.input("x", (1, 2))
        graph.output(y := graph.op("ADD", [x, x]))
        graph.signature(key, {"x": x}, {"y": y})
    second = tfl.Interpreter(model.build(), library=library).signatures["second"]
    second.resize({"x": (3, 2)})
    assert second.run(np.ones((3, 2), np.float32))["y"].tolist() == [[2, 2]] * 3


ON_EVERY_VERSION = [
    classify,
    report_an_error,
    resize_a_slice,
    follow_the_data,
    keep_state,
    run_a_python_operator,
    show_the_delegation,
]
TASKS = [*ON_EVERY_VERSION, resize_a_signature]

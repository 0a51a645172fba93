import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tflite_c as tfl
from support import models
from support.builders import ModelBuilder

pytestmark = pytest.mark.usefixtures("engine")


def test_names_and_order_are_the_signatures_own():
    both = tfl.Interpreter(models.difference()).signatures["both"]
    assert [tensor.name for tensor in both.inputs] == ["right", "left"]
    out = both.run({"left": [[5, 5, 5]], "right": [[1, 2, 3]]})
    assert (out["sum"].tolist(), out["difference"].tolist()) == ([[6, 7, 8]], [[4, 3, 2]])
    assert out[0] is out["sum"] is out["second"]


def two_signatures():
    model = ModelBuilder()
    for key, graph, operator in [("add", model, "ADD"), ("square", model.subgraph("s"), "MUL")]:
        x = graph.input("in", (2,))
        y = graph.op(operator, [x, x])
        graph.output(y)
        graph.signature(key, {"x": x}, {"y": y})
    return model.build()


@pytest.mark.parametrize("xnnpack", [True, False])
def test_each_signature_resizes_freely_and_alone(xnnpack):
    signatures = tfl.Interpreter(two_signatures(), xnnpack=xnnpack).signatures
    add, square = signatures["add"], signatures["square"]
    for shape in [(2,), (7,), (3, 40), (), (2,)]:
        square.resize({"x": shape})
        x = np.full(shape, 3, np.float32)
        assert_array_equal(square.run(x)["y"], x * x, strict=True)
        assert add.run([1, 2])["y"].tolist() == [2, 4]
        assert square.inputs[0].shape_signature == (2,)


def test_results_outlast_a_resize_of_another_signature():
    signatures = tfl.Interpreter(two_signatures()).signatures
    signatures["add"].run([1, 2])
    for shape in [(7,), (0, 3)]:
        signatures["square"].resize({"x": shape})
        assert signatures["add"].outputs[0].numpy().tolist() == [2, 4]
    assert signatures["add"].outputs[0].view().tolist() == [2, 4]


def test_an_unknown_signature_lists_the_known():
    with pytest.raises(KeyError, match=r"'cube'.*\['add', 'square'\]"):
        tfl.Interpreter(two_signatures()).signatures["cube"]
    assert tfl.Interpreter(models.doubler()).signatures == {}


def test_a_signature_outlives_its_interpreter_but_not_close():
    assert tfl.Interpreter(two_signatures()).signatures["square"].run([2, 3])[0].tolist() == [4, 9]
    with tfl.Interpreter(two_signatures()) as net:
        square = net.signatures["square"]
    with pytest.raises(tfl.ClosedError):
        square.run([2, 3])

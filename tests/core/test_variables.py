import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tflite_c as tfl
from support import models
from support.builders import ModelBuilder

pytestmark = pytest.mark.usefixtures("engine")


@pytest.mark.parametrize("xnnpack", [True, False])
def test_signatures_share_state_and_reset_clears_it(xnnpack):
    net = tfl.Interpreter(models.accumulator(), xnnpack=xnnpack)
    assert net.is_stateful
    x, total = net.inputs[0].view(), net.outputs[0].view()
    for _ in range(2):
        x[...] = [1, 2]
        net.invoke()
        assert total.tolist() == [1, 2]
        assert net.signatures["add"].run([1, 1])[0].tolist() == [2, 3]
        assert net.signatures["read"].run([0, 0])[0].tolist() == [2, 3]
        net.reset()


def test_state_survives_bad_input():
    net = tfl.Interpreter(models.accumulator())
    net.run([1, 1])
    for keywords in [{"out": np.empty(2)}, {"timeout": -1}]:
        with pytest.raises(tfl.ArgumentError):
            net.run([1, 1], **keywords)
    with pytest.raises(tfl.ShapeError):
        net.run([1, 1, 1])
    assert net.run([1, 1])[0].tolist() == [2, 2]


@pytest.mark.parametrize(
    "name",
    [
        "wakeword/okay_nabu_streaming.tflite",
        "tflite_micro/trained_lstm.tflite",
        "tflite_micro/trained_lstm_int8.tflite",
        "tflite_testdata/lstm.bin",
    ],
)
def test_reset_equals_a_fresh_interpreter(data_dir, name):
    net = tfl.Interpreter(data_dir / "models" / name)
    assert net.is_stateful

    def outputs():
        rng = np.random.default_rng(0)
        return [
            net.run(*(rng.integers(-99, 99, t.shape).astype(t.dtype) for t in net.inputs))[0]
            for _ in range(30)
        ]

    fresh = outputs()
    net.reset()
    assert_array_equal(outputs(), fresh)


def test_a_variable_tensor_can_be_saved_and_restored():
    model, one = ModelBuilder(), np.ones((1, 1), np.float32)
    state = model.tensor("state", (1, 1), is_variable=True)
    weights = [model.constant(one), model.constant(one), model.constant([0.0])]
    model.output(model.op("RNN", [model.input("x", (1, 1)), *weights, state]))
    net = tfl.Interpreter(model.build())
    net.tensor("state").set([[10]])
    assert [net.run(one)[0].item() for _ in range(2)] == [11, 12]
    assert net.tensor("state").numpy() == 12
    net.reset()
    assert net.run(one)[0] == 1


def test_a_seeded_generator_is_state():
    model = ModelBuilder()
    noise = model.tensor("noise", (3,))
    model.output(model.op("RANDOM_UNIFORM", [model.constant([3])], noise, seed=1, seed2=2))
    net = tfl.Interpreter(model.build())
    first, second = net.run()[0], net.run()[0]
    net.reset()
    assert net.is_stateful and (first != second).all()
    assert_array_equal(net.run()[0], first)

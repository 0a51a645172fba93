"""examples/custom_operator.py and examples/python_delegate.py."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import tflite_c as tfl
from support.builders import ModelBuilder

EXAMPLES = Path(__file__).parents[2] / "examples"


def custom_model():
    """The source of examples/custom.tflite."""
    model = ModelBuilder("Smooth(Sinh(x))")
    sinh = model.custom("Sinh", [model.input("x", [3], signature=[-1])])
    y = model.tensor("y", [3], signature=[-1])
    model.output(model.custom("Smooth", [sinh], y, options={"weight": 0.25}))
    return model.build()


def test_custom_operator(capsys):
    example = runpy.run_path(str(EXAMPLES / "custom_operator.py"), run_name="__main__")
    rows = [line.strip("[]").split() for line in capsys.readouterr().out.splitlines()]
    expected = np.outer([0.25, 0.4375, 0.578125, 0.25], np.sinh([0, 1, 2]))
    np.testing.assert_allclose(np.array(rows, float), expected, rtol=1e-5)
    rebuilt = tfl.Interpreter(custom_model(), operators=[example["sinh"], example["Smooth"]()])
    np.testing.assert_allclose(rebuilt.run([0, 1, 2])[0], expected[0], rtol=1e-5)


def test_python_delegate(capsys, digits_path):
    example = runpy.run_path(str(EXAMPLES / "python_delegate.py"))
    example["main"]()
    assert float(capsys.readouterr().out.split()[-1]) < 1e-5

    net = tfl.Interpreter(digits_path, delegates=[example["NumPyDelegate"]()])
    taken = {node.name for node in net.delegation().nodes if node.where == "NumPyDelegate"}
    assert taken == {"FULLY_CONNECTED", "SOFTMAX"}
    images = np.random.default_rng(0).random((37, 8, 8, 1), np.float32)
    expected = tfl.Interpreter(digits_path, xnnpack=False).run(images)[0]
    np.testing.assert_allclose(net.run(images)[0], expected, atol=1e-5)


@pytest.mark.parametrize("model", ["mlperf_tiny/ad01_fp32", "mlperf_tiny/kws_ref_model_float32"])
def test_python_delegate_on_public_models(data_dir, model):
    delegate = runpy.run_path(str(EXAMPLES / "python_delegate.py"))["NumPyDelegate"]()
    path = data_dir / "models" / f"{model}.tflite"
    net = tfl.Interpreter(path, delegates=[delegate], xnnpack=False)
    assert net.delegation().partitions
    x = np.random.default_rng(0).random(net.inputs[0].shape, np.float32)
    expected = tfl.Interpreter(path, xnnpack=False).run(x)[0]
    np.testing.assert_allclose(net.run(x)[0], expected, rtol=1e-4, atol=1e-4)

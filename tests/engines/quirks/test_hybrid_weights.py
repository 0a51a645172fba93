"""Float nodes with int8 weights, in the forms that the default kernels would misread."""

import numpy as np
import pytest

import tflite_c as tfl
from support.builders import ModelBuilder

pytestmark = pytest.mark.usefixtures("engine")


@pytest.mark.parametrize("xnnpack", [True, False])
@pytest.mark.parametrize("shape", [(8, 5), (3, 8, 5)])
def test_a_product_with_two_batch_axes(shape, xnnpack):
    rng = np.random.default_rng(0)
    weights = rng.integers(-127, 127, shape, np.int8)
    model = ModelBuilder()
    x = model.input("x", [1, 3, 4, 8], signature=[-1, 3, 4, 8])
    model.output(model.op("BATCH_MATMUL", [x, model.constant(weights, scale=0.01)], [1, 3, 4, 5]))
    given = rng.normal(size=(2, 3, 4, 8))
    net = tfl.Interpreter(model.build(), xnnpack=xnnpack)
    np.testing.assert_allclose(net.run(given)[0], given @ weights * 0.01, atol=0.05)


@pytest.mark.parametrize("xnnpack", [True, False])
def test_a_convolution_whose_channels_have_equal_scales(xnnpack):
    model = ModelBuilder()
    weights = model.constant(np.ones((2, 1, 1, 2), np.int8), scale=[0.5, 0.5])
    operands = [model.input("x", [1, 1, 1, 2]), weights, model.constant([0.0, 0.0])]
    model.output(model.op("CONV_2D", operands, version=5))
    (found,) = tfl.Interpreter(model.build(), xnnpack=xnnpack).run(np.ones((1, 1, 1, 2)))
    np.testing.assert_allclose(found.ravel(), [1, 1], atol=0.01)

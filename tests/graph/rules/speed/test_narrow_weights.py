import numpy as np
import pytest

from support.builders import ModelBuilder
from support.patterns import convolution, noise, one_pattern, real_values, stored
from support.rule_checks import assert_close, check, load, random_inputs

RULE = "narrow_weights"


@pytest.mark.parametrize(
    ("kind", "weights", "tolerance"),
    [("depthwise", "int8", 1e-5), ("full", "int4", 0.02)],
)
def test_against_the_real_weights(kind, weights, tolerance):
    model = one_pattern(convolution, [2, 9, 9, 16], (3, 3), kind=kind, weights=weights)
    fast = load(model)
    operands = model.nodes[-1]["inputs"]
    operands[1] = model.constant(real_values(model, operands[1]), "float32")
    inputs = random_inputs(fast)
    assert_close(fast.run(*inputs)[0], load(model).run(*inputs)[0], tolerance)
    assert fast.rewrites == (RULE,)
    assert fast.delegation().fully_delegated


def test_int8_activations_with_int4_weights():
    model = ModelBuilder()
    x = model.input("x", [1, 6, 6, 8], "int8", scale=0.1, zero_point=3)
    weights = stored(model, noise(4, 3, 3, 8, scale=0.1), "int4")
    bias = model.constant([5, -9, 0, 70], scale=0.1 * model.tensors[weights]["scale"])
    model.output(model.op("CONV_2D", [x, weights, bias], [1, 6, 6, 4], 7))
    fast, plain = load(model), load(model, optimize=False)
    inputs = random_inputs(fast, 30)
    np.testing.assert_allclose(fast.run(*inputs)[0].astype(int), plain.run(*inputs)[0], atol=1)
    assert fast.delegation().fully_delegated
    assert not plain.delegation().fully_delegated


@pytest.mark.parametrize(("weights", "fires"), [("int4", True), ("int8", False)])
def test_weights_behind_a_dequantize(weights, fires):
    model = ModelBuilder()
    real = model.op(
        "DEQUANTIZE", [stored(model, noise(32, 16), weights)], model.tensor(None, [32, 16])
    )
    model.output(model.op("FULLY_CONNECTED", [model.input("x", [3, 16]), real, -1], [3, 32]))
    fast, _ = check(model, RULE, fires=fires, special=())
    assert fast.delegation().fully_delegated

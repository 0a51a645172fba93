import numpy as np
import pytest

from support.builders import ModelBuilder
from support.patterns import noise, real_values, stored
from support.rule_checks import load

RULE = "int16_activations"
STEP = 4 / 32767


def dense(model, x, width, step=STEP, **options):
    """A 16x8 layer, and its real weights and bias."""
    rows, depth = model.tensors[x]["shape"]
    weights = stored(model, noise(width, depth, scale=depth**-0.5), "int8")
    scales = model.tensors[weights]["scale"].astype(float) * np.float32(model.tensors[x]["scale"])
    bias = np.round(noise(width) / scales)
    operands = [x, weights, model.constant(bias, "int64", scale=scales)]
    y = model.tensor(None, [rows, width], "int16", scale=step, signature=[-1, width])
    return (
        model.op("FULLY_CONNECTED", operands, y, 11, **options),
        real_values(model, weights),
        bias * scales,
    )


def start(rows=16):
    model = ModelBuilder()
    x = np.round(noise(rows, 32).clip(-4, 4) / STEP).astype(np.int16)
    return model, model.input("x", x.shape, "int16", scale=STEP, signature=[-1, 32]), x


def saturated(steps):
    return steps.clip(-32768, 32767)


@pytest.mark.parametrize("activation", ["NONE", "RELU"])
def test_one_node_is_within_a_step(activation):
    model, first, x = start()
    y, weights, bias = dense(model, first, 24, fused_activation_function=activation)
    model.output(y)
    net, exact = load(model), saturated(x @ weights.T + bias / STEP)
    exact = exact.clip(0) if activation == "RELU" else exact
    for rows in (16, 3, 0):
        np.testing.assert_allclose(net.run(x[:rows])[0], exact[:rows], rtol=0, atol=0.55)
        assert RULE in net.rewrites or not rows


def chain():
    """Its middle tensor saturates for most inputs."""
    model, first, x = start()
    middle, weights, bias = dense(model, first, 16, STEP / 8)
    turned = model.op("TRANSPOSE", [middle, model.constant([1, 0])], [16, 16])
    y, next_weights, next_bias = dense(model, turned, 24)
    model.output(y)
    exact_middle = saturated((x @ weights.T + bias / STEP) * 8)
    return (
        model,
        middle,
        x,
        lambda given=exact_middle: given.T @ next_weights.T / 8 + next_bias / STEP,
    )


def test_a_chain_stays_in_float_and_saturates_as_the_integers_do():
    model, _, x, exact = chain()
    fast, plain = load(model), load(model, optimize=False)
    np.testing.assert_allclose(fast.run(x)[0], exact(), rtol=0, atol=0.55)
    np.testing.assert_allclose(plain.run(x)[0], exact(), rtol=0, atol=2)
    assert fast.delegation().partitions == 1


def test_later_nodes_read_a_kept_tensor_as_it_is_returned():
    model, middle, x, exact = chain()
    y, kept = load(model, keep=[middle]).run(x)
    np.testing.assert_allclose(y, exact(kept.astype(float)), rtol=0, atol=0.52)


def test_float_nodes_between_16_bit_ones_join_the_chain():
    model, first, x = start()
    y, weights, bias = dense(model, first, 16)
    real = model.op("NEG", [model.op("DEQUANTIZE", [y], model.tensor(None, [16, 16]))])
    y = model.op("QUANTIZE", [real], model.tensor(None, [16, 16], "int16", scale=STEP))
    model.output(model.op("ABS", [y]))
    net = load(model)
    exact = abs(x @ weights.T + bias / STEP).clip(0, 32767)
    np.testing.assert_allclose(net.run(x)[0], exact, rtol=0, atol=0.55)
    assert net.delegation().partitions == 1


def test_a_root_of_what_rounds_to_zero_is_zero():
    model, x = ModelBuilder(), np.arange(512, dtype=np.int16)
    first = model.input("x", x.shape, "int16", scale=STEP)
    tiny = model.constant([1], "int16", scale=STEP / 4)
    below = model.op("SUB", [model.op("SUB", [first, first]), tiny])
    model.output(model.op("SQRT", [below]))
    net = load(model)
    assert not net.run(x)[0].any()
    assert RULE in net.rewrites


def test_a_tiny_node_stays():
    model, first, _ = start(rows=1)
    model.output(model.op("ABS", [first]))
    assert load(model).rewrites == ()

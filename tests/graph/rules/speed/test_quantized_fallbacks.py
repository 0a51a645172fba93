import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.builders import ModelBuilder
from support.rule_checks import load
from tflite_c.graph.rules.speed.quantized_fallbacks import FLOAT_ONLY

RULE = "quantized_fallbacks"
SHAPE = [2, 2, 32, 32]


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


EXACT = {
    "ABS": np.abs,
    "AVERAGE_POOL_2D": lambda x: np.repeat(x.mean(1, keepdims=True), 2, 1),
    "DIV": np.divide,
    "EXP": np.exp,
    "GELU": lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
    "HARD_SWISH": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "LOG": np.log,
    "PRELU": lambda x, slope: np.where(x < 0, x * slope, x),
    "RELU": lambda x: np.maximum(x, 0),
    "RELU6": lambda x: np.clip(x, 0, 6),
    "RELU_N1_TO_1": lambda x: np.clip(x, -1, 1),
    "RSQRT": lambda x: x**-0.5,
    "SOFTMAX": softmax,
    "SQRT": np.sqrt,
    "SQUARED_DIFFERENCE": lambda a, b: (a - b) ** 2,
    "ADD": np.add,
    "SUB": np.subtract,
    "MUL": np.multiply,
    "BATCH_MATMUL": np.matmul,
}
BINARY = ("DIV", "PRELU", "SQUARED_DIFFERENCE", "ADD", "SUB", "MUL", "BATCH_MATMUL")
POSITIVE = ("DIV", "LOG", "RSQRT", "SQRT")


def one_node(name, scales=(0.05, 0.03, 0.04), zero_points=(5, -7, -20), shape=SHAPE):
    """The model, its input, and the exact result in steps."""
    rng, model = np.random.default_rng(0), ModelBuilder()
    first, second, last = (
        {"scale": s, "zero_point": z} for s, z in zip(scales, zero_points, strict=True)
    )
    last = {"scale": 1 / 256, "zero_point": -128} if name == "SOFTMAX" else last
    last = first if name == "AVERAGE_POOL_2D" else last
    low = 10 if name in POSITIVE else -128
    x, other = rng.integers(low, 128, shape), rng.integers(low, 128, shape[-2:])
    operands, real = [model.input("x", shape, "int8", **first)], [(x - zero_points[0]) * scales[0]]
    if name in BINARY:
        operands.append(model.constant(other, "int8", **second))
        real.append((other - zero_points[1]) * scales[1])
    options = {"filter_height": 3, "filter_width": 1} if name == "AVERAGE_POOL_2D" else {}
    model.output(model.op(name, operands, model.tensor("y", shape, "int8", **last), **options))
    steps = EXACT[name](*real) / last["scale"] + last["zero_point"]
    return model, x.astype(np.int8), steps.clip(-128, 127)


def check_node(model, x, exact):
    """The rule fires exactly where the real delegate leaves the node, and is then within a step."""
    fast, plain = load(model), load(model, optimize=False)
    (got,) = fast.run(x)
    assert fast.delegation().fully_delegated
    assert (RULE in fast.rewrites) != plain.delegation().fully_delegated
    if fast.rewrites:
        np.testing.assert_allclose(got, exact, rtol=0, atol=0.51)
    else:
        np.testing.assert_array_equal(got, plain.run(x)[0])
    return bool(fast.rewrites)


@pytest.mark.parametrize("name", FLOAT_ONLY)
def test_operators_that_xnnpack_has_only_in_float(name):
    assert check_node(*one_node(name))


@given(
    st.sampled_from(["ADD", "SUB", "MUL"]), st.integers(-18, -1), st.sampled_from([0.99, 1, 1.01])
)
def test_operators_that_it_has_for_some_scales(name, power, nudge):
    check_node(*one_node(name, (0.5, 2.0**power * nudge, 1)))


@pytest.mark.parametrize("zero_point", [0, -7])
def test_matrix_products(zero_point):
    assert check_node(*one_node("BATCH_MATMUL", (0.05, 0.03, 1), (5, zero_point, 0))) == bool(
        zero_point
    )


@pytest.mark.parametrize(
    "settings", [{"optimize": False}, {"optimize": "exact"}, {"xnnpack": False}]
)
def test_each_way_to_opt_out_gives_the_files_own_arithmetic(settings):
    model, x, _ = one_node("HARD_SWISH")
    (own,) = load(model, reference_kernels=True).run(x)
    np.testing.assert_array_equal(load(model, **settings).run(x)[0], own)
    assert (load(model).run(x)[0] != own).any()


def test_a_classifiers_softmax_keeps_its_bits():
    assert load(one_node("SOFTMAX", shape=[1, 1001])[0]).rewrites == ()


def test_scales_whose_values_would_overflow_stay():
    assert RULE not in load(one_node("BATCH_MATMUL", (3e36, 1e-30, 3e7))[0]).rewrites

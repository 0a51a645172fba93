"""Fixed-point requantization, against the library's kernels and exact arithmetic."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tflite_c as tfl
from support.builders import ModelBuilder
from tflite_c.fixed_point import (
    multiply_by_quantized_multiplier,
    multiply_by_quantized_multiplier_64,
    quantize_multiplier,
)

INT32 = st.integers(-(2**31), 2**31 - 1)
ALL_INT16 = np.arange(-(2**15), 2**15).astype(np.int16)


def scales(low, high):
    """float32, as in a model. Powers of two put many products exactly on a half."""
    exponents = st.floats(low, high) | st.integers(low, high)
    return exponents.map(lambda exponent: float(np.float32(2.0**exponent)))


@given(scales(-20, 4), scales(-4, 4))
def test_32_bits_match_the_quantize_kernel(source, target):
    model = ModelBuilder()
    x = model.input("x", ALL_INT16.shape, "int16", scale=source)
    model.output(model.op("QUANTIZE", [x], model.tensor("y", [2**16], "int32", scale=target)))
    (expected,) = tfl.Interpreter(model.build(), xnnpack=False).run(ALL_INT16)
    actual = multiply_by_quantized_multiplier(ALL_INT16, *quantize_multiplier(source / target))
    assert actual.dtype == np.int32
    np.testing.assert_array_equal(actual, expected)


@given(st.lists(scales(-24, -8), min_size=3, max_size=3))
def test_64_bits_match_the_int16_convolution(weight_scales):
    random = np.random.default_rng(0)
    x = random.integers(-(2**15), 2**15, (1, 16, 16, 4)).astype(np.int16)
    weights = random.integers(-127, 128, (3, 1, 1, 4)).astype(np.int8)
    bias = np.int64([5, 2**33, -(2**32)])
    model = ModelBuilder()
    constants = [model.constant(c, scale=weight_scales, axis=0) for c in (weights, bias)]
    inputs = [model.input("x", x.shape, "int16", scale=1.0), *constants]
    model.output(model.op("CONV_2D", inputs, [1, 16, 16, 3], padding="VALID"))
    (expected,) = tfl.Interpreter(model.build(), xnnpack=False).run(x)
    sums = x.astype(np.int64) @ weights.reshape(3, 4).T + bias
    actual = multiply_by_quantized_multiplier_64(sums, *quantize_multiplier(weight_scales))
    np.testing.assert_array_equal(actual.clip(-(2**15), 2**15 - 1), expected)


@given(INT32, INT32, st.integers(-31, 30))
def test_the_whole_range_against_exact_arithmetic(x, multiplier, shift):
    def saturate(value):
        return max(-(2**31), min(value, 2**31 - 1))

    half, product = Fraction(1, 2), Fraction(x * multiplier, 2**31)
    once = math.floor(product * Fraction(2) ** shift + half)
    high = saturate(math.floor(product * 2 ** max(shift, 0) + half))
    twice = math.floor(Fraction(abs(high), 2 ** max(-shift, 0)) + half) * (-1 if high < 0 else 1)
    assert multiply_by_quantized_multiplier(x, multiplier, shift) == twice
    single = multiply_by_quantized_multiplier(x, multiplier, shift, single_rounding=True)
    assert single == saturate(once)


@pytest.mark.parametrize(
    ("real", "expected"),
    [
        (0, (0, 0)),
        (1, (2**30, 1)),
        (-0.75, (-3 * 2**29, 0)),
        (1 - 2**-40, (2**30, 1)),
        (0.5 + 2**-32, (2**30 + 1, 0)),
        (2**-32, (2**30, -31)),
        (2**-33, (0, 0)),
    ],
)
def test_quantize_multiplier(real, expected):
    assert quantize_multiplier(real) == expected


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (quantize_multiplier, [np.inf], "finite"),
        (quantize_multiplier, ["1"], "real number"),
        (multiply_by_quantized_multiplier, [1.5, 1, 0], "x must hold integers"),
        (multiply_by_quantized_multiplier, [2**31, 1, 0], "x must be from"),
        (multiply_by_quantized_multiplier, [1, 1, -32], "shift must be from"),
        (multiply_by_quantized_multiplier_64, [2**47, 1, 0], "x must be from"),
        (multiply_by_quantized_multiplier_64, [1, -1, 0], "multiplier must be from"),
        (multiply_by_quantized_multiplier_64, [1, 1, 8], "shift must be from"),
    ],
)
def test_bad_arguments(function, arguments, message):
    with pytest.raises(tfl.ArgumentError, match=message):
        function(*arguments)


def test_operands_must_broadcast():
    for multiply in (multiply_by_quantized_multiplier, multiply_by_quantized_multiplier_64):
        with pytest.raises(tfl.ShapeError, match="must broadcast"):
            multiply([1, 2, 3], [1, 1], 0)

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tflite_c as tfl
from support.builders import ModelBuilder
from support.speedup_checks import check, check_resize, node_names


def summing(shape, axes, *, keep_dims=False, dtype="float32", signature=None):
    model = ModelBuilder()
    x = model.input("x", shape, dtype, signature=signature)
    result = np.zeros(shape).sum(tuple(axes), keepdims=keep_dims).shape
    model.output(model.op("SUM", [x, model.constant(axes)], list(result), keep_dims=keep_dims))
    return model


@given(st.lists(st.integers(1, 3), max_size=3), st.integers(64, 130), st.booleans(), st.booleans())
def test_row_sums(batch, length, keep_dims, negative):
    shape = [*batch, 64, length]
    model = summing(shape, [-1 if negative else len(shape) - 1], keep_dims=keep_dims)
    fast, plain = check(model, "row_sums")
    for other, rewritten in [
        ([*batch, 1, length], True),
        ([*batch, 7, length + 1], False),
        ([2, *shape], False),
        (shape, True),
    ]:
        assert check_resize(fast, plain, [other])
        assert ("SUM" not in node_names(fast)) == rewritten


def test_sums_of_whole_numbers_stay_whole():
    mask = np.tril(np.ones((99, 99), np.float32))
    net = tfl.Interpreter(summing([99, 99], [1]).build())
    assert net.rewrites == ("row_sums",)
    assert net.run(mask)[0].tolist() == list(range(1, 100))


@pytest.mark.parametrize(
    "model",
    [
        summing([64, 128], [0]),
        summing([64, 128], [0, 1]),
        summing([4, 32], [1]),
        summing([4096, 4], [1]),
        summing([64, 128], [1], signature=[64, -1]),
        summing([64, 128], [1], dtype="int32"),
    ],
)
def test_other_sums_stay(model):
    assert tfl.Interpreter(model.build()).rewrites == ()


def gelu(shape, *, approximate):
    model = ModelBuilder()
    model.output(model.op("GELU", [model.input("x", shape)], approximate=approximate))
    return model


@pytest.mark.parametrize("approximate", [False, True])
def test_gelu_is_accurate_over_all_floats(approximate):
    magnitudes = np.concatenate([np.geomspace(1e-30, 1e38, 2000), np.linspace(0, 12, 2000)])
    x = np.concatenate([magnitudes, -magnitudes]).astype(np.float32)
    (got,) = tfl.Interpreter(gelu(x.shape, approximate=approximate).build()).run(x)
    wide = x.astype(np.float64)
    if approximate:
        share = np.tanh(math.sqrt(2 / math.pi) * (wide + 0.044715 * wide**3))
    else:
        share = np.array([math.erf(value / math.sqrt(2)) for value in wide])
    np.testing.assert_allclose(got, wide * (1 + share) / 2, rtol=1e-6, atol=2e-6)

"""MediaPipe's three operators, against plain loops and against XNNPACK."""

import os
import struct
from itertools import product

import numpy as np
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

import tflite_c as tfl
from support.builders import ModelBuilder

pytestmark = [pytest.mark.usefixtures("engine"), pytest.mark.filterwarnings("error")]

SAME, VALID = 1, 2
CONVOLVE, POOL, UNPOOL = "Convolution2DTransposeBias", "MaxPoolingWithArgmax2D", "MaxUnpooling2D"
small, paddings = st.integers(1, 3), st.sampled_from([SAME, VALID])
pairs, images = (
    st.tuples(small, small),
    st.tuples(small, st.integers(1, 7), st.integers(1, 7), small),
)


def values(shape, seed=0):
    """Few distinct ones, so that ties are common and sums exact."""
    return np.random.default_rng(seed).integers(-4, 9, shape).astype(np.float32)


def pool_options(padding, stride, window, activation=0):
    return struct.pack("<10i", padding, *stride[::-1], *window[::-1], activation, 0, 0, 0, 0)


def convolution_model(shape, weights, bias, stride, padding, output):
    model = ModelBuilder()
    inputs = [model.input("x", shape), model.constant(weights), model.constant(bias)]
    options = struct.pack("<3i", padding, *stride[::-1])
    model.output(model.custom(CONVOLVE, inputs, list(output), options=options))
    return model.build()


def convolve_by_loop(x, weights, bias, stride, output):
    result = np.zeros(output, np.float32) + bias
    before = [
        max((x.shape[a] - 1) * stride[a - 1] + weights.shape[a] - output[a], 0) // 2 for a in (1, 2)
    ]
    for i, j, y, z in product(*map(range, x.shape[1:3] + weights.shape[1:3])):
        row, column = i * stride[0] + y - before[0], j * stride[1] + z - before[1]
        if 0 <= row < output[1] and 0 <= column < output[2]:
            result[:, row, column] += x[:, i, j] @ weights[:, y, z].T
    return result


def pooled_shape(shape, padding, stride, window):
    reach = (1, 1) if padding == SAME else window
    return [shape[0], *((shape[a + 1] - reach[a]) // stride[a] + 1 for a in (0, 1)), shape[3]]


def pool_by_loop(x, padding, stride, window):
    shape = pooled_shape(x.shape, padding, stride, window)
    before = [
        max((shape[a + 1] - 1) * stride[a] + window[a] - x.shape[a + 1], 0) // 2 for a in (0, 1)
    ]
    best, places = np.full(shape, -np.inf), np.zeros(shape)
    for n, i, j, c, z, y in product(*map(range, [*shape, window[1], window[0]])):
        row, column = i * stride[0] + y - before[0], j * stride[1] + z - before[1]
        inside = 0 <= row < x.shape[1] and 0 <= column < x.shape[2]
        if inside and x[n, row, column, c] > best[n, i, j, c]:
            best[n, i, j, c], places[n, i, j, c] = x[n, row, column, c], y * window[1] + z
    return best, places


def unpool_by_loop(x, places, window, stride=None):
    stride, result = stride or window, np.zeros(np.multiply(x.shape, (1, *window, 1)))
    before = [
        max((x.shape[a + 1] - 1) * stride[a] + window[a] - result.shape[a + 1], 0) // 2
        for a in (0, 1)
    ]
    for n, i, j, c in np.ndindex(x.shape):
        place = int(places[n, i, j, c])
        y = int(place / window[1])  # toward zero, as in C
        row = i * stride[0] - before[0] + y
        column = j * stride[1] - before[1] + place - y * window[1]
        if 0 <= row < result.shape[1] and 0 <= column < result.shape[2]:
            result[n, row, column, c] = x[n, i, j, c]
    return result


def add_pool(model, shape, padding, stride, window, activation=0, dtype="float32"):
    pooled = pooled_shape(shape, padding, stride, window)
    if min(pooled) < 1:
        reject()
    outputs = model.tensor("values", pooled), model.tensor("indices", pooled, dtype)
    options = pool_options(padding, stride, window, activation)
    return model.custom(POOL, [model.input("x", shape)], outputs, options=options)


def add_unpool(model, x, indices, window, stride=None, padding=VALID, activation=0):
    shape = np.multiply(model.tensors[x]["shape"], (1, *window, 1)).tolist()
    options = pool_options(padding, stride or window, window, activation)
    return model.custom(UNPOOL, [x, indices], shape, options=options)


@given(images, pairs, pairs, small, paddings, st.integers(0, 2))
def test_transposed_convolution(shape, kernel, stride, channels, padding, odd):
    x, weights, bias = values(shape), values((channels, *kernel, shape[3]), 1), values(channels, 2)
    sizes = [
        size * step - odd % step if padding == SAME else (size - 1) * step + extent + odd % step
        for size, extent, step in zip(shape[1:3], kernel, stride, strict=True)
    ]
    output = (shape[0], *sizes, channels)
    model = convolution_model(shape, weights, bias, stride, padding, output)
    for xnnpack in (False, True):
        (result,) = tfl.Interpreter(model, xnnpack=xnnpack).run(x)
        np.testing.assert_array_equal(result, convolve_by_loop(x, weights, bias, stride, output))


@pytest.mark.parametrize("xnnpack", [False, True])
def test_transposed_convolution_follows_a_resize(xnnpack):
    weights, bias = values((2, 3, 3, 1)), values(2)
    model = convolution_model((1, 2, 2, 1), weights, bias, (2, 2), SAME, (1, 4, 4, 2))
    net, x = tfl.Interpreter(model, xnnpack=xnnpack), values((2, 5, 3, 1))
    net.resize({0: x.shape})
    expected = convolve_by_loop(x, weights, bias, (2, 2), (2, 10, 6, 2))
    np.testing.assert_array_equal(net.run(x)[0], expected)


@given(images, paddings, pairs, pairs, st.booleans(), st.sampled_from(["float32", "int32"]))
def test_pooling(shape, padding, stride, window, tiles, dtype):
    stride, model, x = window if tiles else stride, ModelBuilder(), values(shape)
    model.output(*add_pool(model, shape, padding, stride, window, dtype=dtype))
    for xnnpack in (False, True):
        result = tfl.Interpreter(model.build(), xnnpack=xnnpack).run(x)
        np.testing.assert_array_equal(tuple(result), pool_by_loop(x, padding, stride, window))


@given(images, paddings, pairs, st.none() | pairs, st.sampled_from([0, 0, 3, 4]), st.integers(0, 2))
def test_pooling_then_unpooling(shape, padding, window, stride, activation, unpool_padding):
    model, x, stride = ModelBuilder(), values(shape), stride or window
    pooled, indices = add_pool(model, shape, padding, stride, window, activation)
    negated = model.op("NEG", [pooled])
    model.output(add_unpool(model, negated, indices, window, stride, unpool_padding, activation))
    best, places = pool_by_loop(x, padding, stride, window)
    best = best.clip(0, 6) if activation == 3 else best  # 4, tanh, has no effect
    expected = unpool_by_loop(-best, places, window, stride)
    for xnnpack in (False, True):
        (result,) = tfl.Interpreter(model.build(), xnnpack=xnnpack).run(x)
        np.testing.assert_array_equal(result, expected)


@given(images, pairs, pairs, st.sampled_from(["float32", "int32"]))
def test_unpooling_by_any_strides_and_indices(shape, window, stride, dtype):
    model, x, places = ModelBuilder(), values(shape), values(shape, 1).astype(dtype)
    inputs = model.input("x", shape), model.input("indices", shape, dtype)
    model.output(add_unpool(model, *inputs, window, stride))
    (result,) = tfl.Interpreter(model.build()).run(x, places)
    np.testing.assert_array_equal(result, unpool_by_loop(x, places, window, stride))


@pytest.mark.parametrize("xnnpack", [False, True])
def test_of_equal_values_the_leftmost_wins_and_then_the_topmost(xnnpack):
    model = ModelBuilder()
    model.output(add_unpool(model, *add_pool(model, (1, 2, 4, 1), SAME, (2, 2), (2, 2)), (2, 2)))
    x = np.float32([[0, 1, 0, 2], [1, 0, 0, 2]]).reshape(1, 2, 4, 1)
    (result,) = tfl.Interpreter(model.build(), xnnpack=xnnpack).run(x)
    assert result.reshape(2, 4).tolist() == [[0, 0, 0, 2], [1, 0, 0, 0]]


@pytest.mark.parametrize("padding", [0, SAME])
def test_an_unpooling_that_xnnpack_declines_gets_indices_that_it_can_read(padding):
    model, x = ModelBuilder(), values((1, 4, 4, 2))
    pooled = add_pool(model, x.shape, SAME, (2, 2), (2, 2))
    model.output(add_unpool(model, *pooled, (2, 2), padding=padding))
    expected = unpool_by_loop(*pool_by_loop(x, SAME, (2, 2), (2, 2)), (2, 2))
    np.testing.assert_array_equal(tfl.Interpreter(model.build()).run(x)[0], expected)


@pytest.mark.parametrize("xnnpack", [False, True])
def test_a_window_that_fits_nowhere_gives_empty_results(xnnpack):
    model = ModelBuilder()
    outputs = model.tensor("values", [1, 0, 0, 1]), model.tensor("indices", [1, 0, 0, 1])
    options = pool_options(VALID, (9, 9), (9, 9))
    pooled = model.custom(POOL, [model.input("x", [1, 4, 4, 1])], outputs, options=options)
    model.output(add_unpool(model, *pooled, (9, 9)))
    (result,) = tfl.Interpreter(model.build(), xnnpack=xnnpack).run(values((1, 4, 4, 1)))
    assert result.shape == (1, 0, 0, 1)


def test_xnnpack_takes_a_matched_pair():
    model = ModelBuilder()
    model.output(add_unpool(model, *add_pool(model, (1, 4, 4, 2), SAME, (2, 2), (2, 2)), (2, 2)))
    assert tfl.Interpreter(model.build()).delegation().fully_delegated


def test_unpooling_with_the_users_indices(run_python):
    run_python("""
        from operators.test_mediapipe_operators import *
        model = ModelBuilder()
        inputs = model.input("x", [1, 2, 3, 1]), model.input("indices", [1, 2, 3, 1])
        model.output(add_unpool(model, *inputs, (2, 3)))
        x = np.float32([np.inf, 1, 2, 3, 4, 5]).reshape(1, 2, 3, 1)
        places = np.float32([0.1, 5.1, 3, 1e9, -7, 2]).reshape(x.shape)
        (result,) = tfl.Interpreter(model.build()).run(x, places)
        np.testing.assert_array_equal(result, unpool_by_loop(x, places, (2, 3)))
    """)


@pytest.mark.parametrize(
    ("options", "inputs", "message"),
    [
        (b"", 1, "invalid options"),
        (pool_options(SAME, (0, 2), (2, 2)), 1, "invalid options"),
        (pool_options(SAME, (2, 2), (2, 2)), 2, "needs 1 input"),
        (pool_options(VALID, (1, 1), (9, 9)), 1, "larger than 4 x 4"),
    ],
)
def test_a_malformed_node_is_refused(options, inputs, message):
    model = ModelBuilder()
    outputs = model.tensor("values", [1, 2, 2, 1]), model.tensor("indices", [1, 2, 2, 1])
    model.output(
        *model.custom(POOL, [model.input("x", [1, 4, 4, 1])] * inputs, outputs, options=options)
    )
    with pytest.raises(tfl.TFLiteError, match=message):
        tfl.Interpreter(model.build())


@pytest.mark.parametrize("variable", ["TFLITE_C_LIBRARY", "TFLITE_C_TEST_OLD_LIBRARY"])
def test_selfie_segmentation_agrees_with_xnnpack(data_dir, variable):
    library = os.environ.get(variable)
    if "OLD" in variable and not library:
        pytest.skip(f"{variable} is not set")
    path = data_dir / "models" / "mediapipe" / "selfie_segmentation.tflite"
    # A head and shoulders, so that the mask has both values.
    y, x = np.mgrid[:256, :256]
    image = np.full((1, 256, 256, 3), 0.9, np.float32)
    image[0, (x - 128) ** 2 / 100**2 + (y - 270) ** 2 / 110**2 < 1] = 0.1, 0.1, 0.3
    image[0, (x - 128) ** 2 / 45**2 + (y - 105) ** 2 / 60**2 < 1] = 0.8, 0.55, 0.45
    fast, plain = (tfl.Interpreter(path, xnnpack=on, library=library) for on in (True, False))
    assert fast.delegation().fully_delegated
    mask = fast.run(image)[0]
    assert np.ptp(mask) > 0.5
    np.testing.assert_allclose(plain.run(image)[0], mask, atol=5e-3)

    # That difference builds up in the layers before: on the same input, the operator agrees.
    node = next(node for node in fast.model.graph.subgraphs[0].operators if node.is_custom)
    keep = node.inputs + node.outputs
    _, x, weights, bias, ours = tfl.Interpreter(path, xnnpack=False, keep=keep).run(image)
    alone = convolution_model(x.shape, weights, bias, (2, 2), SAME, ours.shape)
    np.testing.assert_allclose(ours, tfl.Interpreter(alone).run(x)[0], rtol=1e-5, atol=1e-5)


def test_an_output_shorter_than_the_stride(run_python):
    run_python("""
        from operators.test_mediapipe_operators import *
        x, weights, bias = values((1, 1, 1, 2)), values((2, 4, 4, 2)), values(2)
        shape = [1, 2, 2, 2]
        builtin = ModelBuilder()
        inputs = [*map(builtin.constant, (shape, weights)), builtin.input("x", x.shape)]
        inputs.append(builtin.constant(bias))
        y = builtin.tensor("y", shape)
        builtin.output(builtin.op("TRANSPOSE_CONV", inputs, y, stride_w=4, stride_h=4, version=3))
        expected = convolve_by_loop(x, weights, bias, (4, 4), shape)
        custom = convolution_model(x.shape, weights, bias, (4, 4), SAME, shape)
        for model in builtin.build(), custom:
            np.testing.assert_array_equal(tfl.Interpreter(model).run(x)[0], expected)
    """)

"""Unusual but sound models, which must not be taken for damaged ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tflite_c as tfl
from support.builders import ModelBuilder
from tflite_c.graph import read_graph

pytestmark = pytest.mark.usefixtures("engine")

X = np.arange(8, dtype=np.float32).reshape(2, 4)


def check(model, expected, x=X, atol=1e-6):
    model.output(*model.nodes[-1]["outputs"])
    for xnnpack in (True, False):
        with tfl.Interpreter(model.build(), xnnpack=xnnpack) as net:
            assert_allclose(net.run(x)[0], expected, atol=atol)


def test_a_buffer_longer_than_its_tensor():
    model = ModelBuilder()
    surplus = model.tensor("c", [2, 2], data=np.arange(4096, dtype=np.float32).tobytes())
    flat = model.op("RESHAPE", [surplus, model.constant([4])], [4])
    model.op("ADD", [model.input("x", [2, 4]), flat])
    check(model, X + np.arange(4))


@pytest.mark.parametrize(
    ("stored", "read"), [([-1], (-1, -1)), ([8], (2, 4)), ([-5, 4], (-1, -1))], ids=str
)
def test_a_shape_signature_that_does_not_fit(stored, read):
    model = ModelBuilder()
    model.op("NEG", [model.input("x", [2, 4], signature=stored)])
    assert read_graph(model.build()).subgraphs[0].tensors[0].shape_signature == read
    check(model, -X)


@pytest.mark.parametrize("extra", [{20: 0}, {20: []}, {19: [], 20: 0}], ids=str)
def test_empty_fields_from_a_newer_schema(extra):
    model = ModelBuilder()
    x, weights = model.input("x", [2, 4], extra=extra), model.constant(np.eye(4, dtype="f"))
    model.op("FULLY_CONNECTED", [x, weights, -1], extra=extra, quant_spec=b"")
    check(model, X)


def test_a_padded_window_reduction():
    model = ModelBuilder()
    body = model.subgraph()
    body.output(body.op("STABLEHLO_ADD", [body.input(), body.input()]))
    ones = dict.fromkeys(("window_strides", "base_dilations", "window_dilations"), (1, 1))
    operands = [model.input("x", [2, 4]), model.constant(0.0)]
    window = {"window_dimensions": [1, 2], "padding": [0, 0, 1, 0], "body_subgraph_index": 1}
    model.op("STABLEHLO_REDUCE_WINDOW", operands, **window, **ones)
    check(model, X + np.pad(X, ((0, 0), (1, 0)))[:, :-1])


def test_a_pool_with_a_long_stride():
    model, x = ModelBuilder(), np.arange(140_000, dtype=np.float32).reshape(1, 1, -1, 1)
    window = {"filter_height": 1, "filter_width": 70_000, "stride_w": 70_000, "padding": "VALID"}
    model.op("MAX_POOL_2D", [model.input("x", x.shape)], [1, 1, 2, 1], **window)
    check(model, [[[[69_999], [139_999]]]], x)


def test_scales_that_no_integer_kernel_reads():
    model = ModelBuilder()
    stored = model.constant(np.ones((2, 4), np.int8), scale=[-2, 3])
    weights = model.op("DEQUANTIZE", [stored], model.tensor(None, [2, 4]))
    model.op("ADD", [model.input("x", [2, 4], scale=np.inf), weights], model.tensor(None, [2, 4]))
    check(model, X + np.array([[-2], [3]]))


@pytest.mark.parametrize("block_shape", [(1, 32), (2, 16), (3, 24), (4, 1)], ids=str)
@pytest.mark.parametrize("operator", ["EMBEDDING_LOOKUP", "FULLY_CONNECTED"])
def test_blocks_of_any_shape(operator, block_shape):
    rng, model = np.random.default_rng(0), ModelBuilder()
    rows, columns = np.arange(8) // block_shape[0], np.arange(64) // block_shape[1]
    stored = rng.integers(-8, 8, (8, 64))
    scales = rng.integers(1, 9, (rows[-1] + 1, columns[-1] + 1)) / 8
    real = stored * scales[np.ix_(rows, columns)]
    blocks = model.constant(scales, "float16"), -1, 0
    weights = model.constant(stored, "int4", blockwise=blocks, block_shape=block_shape)
    if operator == "FULLY_CONNECTED":
        model.op(operator, [model.input("x", [64, 64]), weights, -1], [64, 8])
        check(model, real.T, np.eye(64, dtype=np.float32), atol=0.02)
    else:
        model.op(operator, [model.input("x", [2], "int32"), weights], model.tensor(None, [2, 64]))
        check(model, real[[7, 2]], np.int32([7, 2]))


def test_a_signature_that_the_quantizer_left_before_the_last_conversion():
    model = ModelBuilder()
    x = model.input("x", [2, 4])
    stored = model.op("QUANTIZE", [x], model.tensor(None, [2, 4], "int8", scale=2, zero_point=0))
    model.output(model.op("DEQUANTIZE", [stored], model.tensor(None, [2, 4])))
    model.signature("serve", {"x": x}, {"y": stored})
    assert_allclose(tfl.Interpreter(model.build()).signatures["serve"].run(2 * X)["y"], 2 * X)

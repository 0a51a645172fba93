"""`run_in_float`, on each form of quantized operand, against NumPy."""

import numpy as np
import pytest

import tflite_c as tfl
from support.builders import ModelBuilder
from tflite_c.graph import read_graph
from tflite_c.graph.rules import Rule, floats, rewrite
from tflite_c.graph.writing import write_model

rng = np.random.default_rng(0)
STORED = rng.integers(0, 2, (4, 64))
CHANNELS = rng.uniform(0.1, 1, 4).astype(np.float32)
BLOCKS = rng.uniform(0.1, 1, (4, 2)).astype(np.float16)


def in_float(model):
    graph = read_graph(model.build())
    rule = Rule("float", ("FULLY_CONNECTED",), lambda _: True, floats.run_in_float)
    return tfl.Interpreter(
        bytes(write_model(graph, rewrite(graph, [rule]).subgraphs)), optimize=False
    )


@pytest.mark.parametrize("dtype", ["int2", "int4", "int8", "uint8", "int16"])
@pytest.mark.parametrize("form", ["tensor", "channel", "block"])
def test_weights(dtype, form):
    model = ModelBuilder()
    fields, real = {
        "tensor": ({"scale": 0.5, "zero_point": [1]}, (STORED - 1) * 0.5),
        "channel": ({"scale": CHANNELS}, STORED * CHANNELS[:, None]),
        "block": ({"blockwise": (model.constant(BLOCKS), -1, 32)}, STORED * BLOCKS.repeat(32, 1)),
    }[form]
    weights = model.constant(STORED, dtype, **fields)
    model.output(model.op("DEQUANTIZE", [weights], model.tensor("y", STORED.shape)))
    rule = Rule("float", ("DEQUANTIZE",), lambda _: True, floats.run_in_float)
    (main,) = rewrite(read_graph(model.build()), [rule]).subgraphs
    np.testing.assert_array_equal(main.tensors[main.outputs[0]].value(), real)
    assert not main.operators
    assert not main.tensors[weights].is_constant


@pytest.mark.parametrize(("dtype", "bias_type"), [("int8", "int32"), ("int16", "int64")])
def test_activations_and_a_bias(dtype, bias_type):
    model, x, bias = ModelBuilder(), rng.integers(-9, 9, (3, 64)).astype(dtype), [40, -7, 0, 3]
    operands = [
        model.input("x", x.shape, dtype, scale=0.5),
        model.constant(STORED, "int8", scale=CHANNELS),
        model.constant(bias, bias_type, scale=0.5 * CHANNELS),
    ]
    model.output(
        model.op("FULLY_CONNECTED", operands, [3, 4], quantized_bias_type=bias_type.upper())
    )
    np.testing.assert_allclose(
        in_float(model).run(x)[0], (x @ STORED.T + bias) * CHANNELS, atol=0.501
    )

"""Sound nodes of an unusual form give the right values, where the bare kernels do not."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tflite_c as tfl
from support.builders import ModelBuilder

STEPS = np.arange(-4, 4)


def sum_of_distant_scales(name, dtype, scale, result_scale):
    model = ModelBuilder()
    x = model.input("x", [8], dtype, scale=scale)
    other = model.constant(STEPS * (-1 if name == "ADD" else 1) + (STEPS > 1), dtype, scale=scale)
    model.op(name, [x, other], model.tensor("y", [8], dtype, scale=result_scale))
    real = (STEPS > 1) * {"ADD": scale, "SUB": -scale, "SQUARED_DIFFERENCE": scale**2}[name]
    limits = np.iinfo(dtype)
    return model, STEPS.astype(dtype), np.clip(real / result_scale, limits.min, limits.max)


def comparison(name, dtype, **scale):
    model, x = ModelBuilder(), (STEPS + 4).astype(dtype)
    operands = [model.input("x", [8], dtype, **scale), model.constant([3], dtype, **scale)]
    model.op(name, operands, model.tensor("y", [8], "bool"))
    return model, x, getattr(np, name.lower())(x, 3)


def depthwise(dtype, weights_type, *bias):
    model, x = ModelBuilder(), STEPS.reshape(1, 2, 2, 2).astype(dtype)
    scale = {"scale": 1} if dtype != "float32" else {}
    scales = {"scale": [1, 2], "axis": 3} if weights_type != "float32" else {}
    weights = model.constant([[[[3, 2 if scales else 4]]]], weights_type, **scales)
    model.op("DEPTHWISE_CONV_2D", [model.input("x", x.shape, dtype, **scale), weights, *bias])
    return model, x, x * [3, 4]


def blocks(name, dtype, scale_type, zero_point=None, width=32, size=32):
    model, stored = ModelBuilder(), np.arange(4 * width).reshape(4, width) % 3 - (dtype[0] == "i")
    scales = np.arange(1, 4 * width // size + 1).reshape(4, -1) / 4
    zeros = model.constant(np.full(scales.shape, zero_point), "int32") if zero_point else -1
    parts = model.constant(scales, scale_type), zeros, size
    weights = model.constant(stored, dtype, blockwise=parts)
    real = (stored - (zero_point or 0)) * scales.repeat(size, 1)
    if name == "FULLY_CONNECTED":
        model.op(name, [model.input("x", [width, width]), weights, -1], [width, 4])
        return model, np.eye(width, dtype=np.float32), real.T
    model.op(name, [model.input("x", [2], "int32"), weights], model.tensor("y", [2, width]))
    return model, np.int32([3, 1]), real[[3, 1]]


CASES = [
    (sum_of_distant_scales, "ADD", "int8", 1.0, 1e-9),
    (sum_of_distant_scales, "ADD", "int8", 1e36, 1e36),  # as an attention mask is quantized
    (sum_of_distant_scales, "SUB", "int16", 3.0, 1e-5),
    (sum_of_distant_scales, "SQUARED_DIFFERENCE", "int8", 1.0, 1e-6),
    (comparison, "EQUAL", "uint8"),
    (comparison, "LESS", "int8"),
    (comparison, "GREATER", "int16"),
    (lambda: comparison("LESS", "int8", scale=1),),
    (lambda: comparison("EQUAL", "uint8", scale=1000),),
    (depthwise, "float32", "float32"),
    (depthwise, "float32", "float32", -1),
    (depthwise, "int8", "int8"),
    (depthwise, "int16", "int8"),
    (blocks, "EMBEDDING_LOOKUP", "int4", "float32"),
    (blocks, "EMBEDDING_LOOKUP", "int4", "float16", 2),
    (blocks, "EMBEDDING_LOOKUP", "uint4", "float16"),
    (blocks, "FULLY_CONNECTED", "int4", "float16", 2),
    (blocks, "FULLY_CONNECTED", "int2", "float16"),
    (blocks, "FULLY_CONNECTED", "int8", "bfloat16"),
    (blocks, "FULLY_CONNECTED", "int4", "float16", 0, 8, 4),
    (blocks, "EMBEDDING_LOOKUP", "int4", "float16", 0, 6, 3),
    (blocks, "EMBEDDING_LOOKUP", "int2", "float16", 0, 36, 6),
]


def check_all():
    for make, *arguments in CASES:
        model, x, expected = make(*arguments)
        model.output(*model.nodes[-1]["outputs"])
        for xnnpack in (True, False):
            print(make.__name__, arguments, xnnpack, flush=True)  # in case it aborts
            result = tfl.Interpreter(model.build(), xnnpack=xnnpack).run(x)[0]
            assert_allclose(result.astype(float), expected, atol=1e-6)


def test_each_gives_the_right_values(run_python, engine):
    run_python("from engines.quirks.test_unusual_nodes import check_all; check_all()")


def test_the_older_engine_refuses_a_quant_spec():
    model = ModelBuilder()
    operands = [model.input("x", [1, 4]), model.constant(np.eye(4, dtype=np.float32)), -1]
    model.output(model.op("FULLY_CONNECTED", operands, quant_spec=b"a4w2"))
    with pytest.raises(tfl.ModelError, match='quant_spec.*engine="litert"'):
        tfl.Interpreter(model.build(), engine="tflite")

"""Every form that "auto" gives to the TFLite library, against libLiteRt and NumPy."""

import numpy as np
import pytest

import tflite_c as tfl
from support import weighted
from support.builders import ModelBuilder
from tflite_c.engines.litert.library import is_bundled
from tflite_c.engines.proven import FORMS, first_unproven

pytestmark = [
    pytest.mark.skipif(not is_bundled(), reason="this platform has no libLiteRt"),
    pytest.mark.filterwarnings("error::tflite_c.FallbackWarning"),
]

SPECIAL = np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 1e-30, 3e38, -3e38])
CLAMPS = [(-np.inf, np.inf), (0, np.inf), (-1, 1), (0, 6)]
LARGEST = np.finfo(np.float32).max
ARITHMETIC = {"ADD": np.add, "SUB": np.subtract, "MUL": np.multiply}
BROADCASTS = [((67,), (67,)), ((3, 1, 9), (2, 9)), ((2, 3, 4, 5), ()), ((1,), (2, 1, 1, 33))]


def floats(rng, shape):
    return np.where(rng.random(shape) < 0.4, rng.choice(SPECIAL, shape), rng.normal(0, 3, shape))


def operand(model, word, value, inputs, **fields):
    value = np.asarray(value, word.rstrip("*#"))
    if "*" in word:
        return model.constant(value, **fields)
    inputs.append(value)
    return model.input(None, value.shape, value.dtype.name, **fields)


def arithmetic(name, words, rng):
    for shapes in BROADCASTS:
        for activation, clamp in enumerate(CLAMPS):
            model, inputs = ModelBuilder(), []
            values = [floats(rng, shape).astype(np.float32) for shape in shapes]
            operands = [operand(model, *pair, inputs) for pair in zip(words, values, strict=False)]
            with np.errstate(all="ignore"):
                expected = ARITHMETIC[name](*values).clip(*clamp)
            shape = list(expected.shape)
            model.output(model.op(name, operands, shape, fused_activation_function=activation))
            yield model.build(), inputs, expected, 0


def dense(name, words, _):
    scales, bias = "channel" if "#" in words[1] else "tensor", "int32" if words[3:] else "none"
    for seed in range(4):
        yield from weighted.cases(name, f"int8 int8 {scales} plain {bias} int8", seed)


def reshape(name, words, rng):
    for shape, new in [((2, 3, 4), (4, -1)), ((1, 67), (67,)), ((1,), (1, 1, 1, 1))]:
        model, inputs = ModelBuilder(), []
        is_float = words[0] == "float32"
        value = floats(rng, shape) if is_float else rng.integers(-128, 128, shape)
        x = operand(model, words[0], value, inputs, **({} if is_float else {"scale": 0.1}))
        expected = inputs[0].reshape(new)
        model.output(model.op(name, [x, model.constant(new)], list(expected.shape)))
        yield model.build(), inputs, expected, 0


CASES = {"FULLY_CONNECTED": dense, "RESHAPE": reshape} | dict.fromkeys(ARITHMETIC, arithmetic)


@pytest.mark.parametrize("xnnpack", [True, False])
@pytest.mark.parametrize(("name", "form"), [(name, form) for name in FORMS for form in FORMS[name]])
def test_both_engines_give_numpys_answer(name, form, xnnpack):
    for data, inputs, expected, tolerance in CASES[name](
        name, form.split(), np.random.default_rng(0)
    ):
        assert first_unproven(tfl.Model(data).graph.subgraphs) is None
        old, new = (
            tfl.Interpreter(data, engine=engine, xnnpack=xnnpack).run(*inputs)[0]
            for engine in ("tflite", "litert")
        )
        # The default kernels clamp to the finite range.
        old, new, expected = (np.float64(x).clip(-LARGEST, LARGEST) for x in (old, new, expected))
        np.testing.assert_array_equal(old, new)
        np.testing.assert_allclose(old, expected, 0, tolerance)


@pytest.mark.parametrize(
    "form", ["int8 int8 tensor zero int32 int8", "float32 float32 none plain float32 float32"]
)
def test_a_near_miss_goes_to_litert(form, monkeypatch):
    monkeypatch.delenv("TFLITE_C_ENGINE", raising=False)
    assert tfl.Interpreter(next(weighted.cases("FULLY_CONNECTED", form)).model).engine == "litert"


@pytest.mark.parametrize("name", ["mlperf_tiny/ad01_int8.tflite", "tflite_testdata/add.bin"])
def test_tiny_public_models_stay_on_the_tflite_library(name, data_dir, monkeypatch):
    monkeypatch.delenv("TFLITE_C_ENGINE", raising=False)
    assert tfl.Interpreter(data_dir / "models" / name).engine == "tflite"

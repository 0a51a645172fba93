"""An interpreter made with nothing but the raw API, for the tests of that API."""

import os
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from tflite_c.engines.tflite.library import ffi, load_library

ROOT = Path(__file__).parents[2]
DIGITS = (ROOT / "examples/digits.tflite").read_bytes()
IMAGE = np.random.default_rng(0).random((1, 8, 8, 1), np.float32)


def old_library():
    """TensorFlow Lite 2.9.0. Skips the test without it."""
    variable = "TFLITE_C_TEST_OLD_LIBRARY"
    return load_library(os.environ.get(variable) or pytest.skip(f"{variable} is not set"))


@contextmanager
def interpreter(lib, configure=lambda options: None, model_bytes=DIGITS):
    model = lib.TfLiteModelCreate(model_bytes, len(model_bytes))
    options = lib.TfLiteInterpreterOptionsCreate()
    configure(options)
    net = lib.TfLiteInterpreterCreate(model, options)
    assert net
    try:
        assert lib.TfLiteInterpreterAllocateTensors(net) == lib.kTfLiteOk
        yield net
    finally:
        lib.TfLiteInterpreterDelete(net)
        lib.TfLiteInterpreterOptionsDelete(options)
        lib.TfLiteModelDelete(model)


def classify(lib, net):
    result = np.empty(10, np.float32)
    source = lib.TfLiteInterpreterGetInputTensor(net, 0)
    assert lib.TfLiteTensorCopyFromBuffer(source, ffi.from_buffer(IMAGE), IMAGE.nbytes) == 0
    assert lib.TfLiteInterpreterInvoke(net) == lib.kTfLiteOk
    output = lib.TfLiteInterpreterGetOutputTensor(net, 0)
    assert lib.TfLiteTensorCopyToBuffer(output, ffi.from_buffer(result), result.nbytes) == 0
    return result


def values(array):
    """The contents of a TfLiteIntArray or a TfLiteFloatArray."""
    return list(array.data[0 : array.size])

"""`load_library().lib` reaches the whole C API, and calls through it work."""

import ctypes
import os
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.raw import DIGITS, classify, interpreter
from tflite_c.engines.tflite.library import BUNDLED, TFLiteLibrary, ffi, load_library

lib = load_library(BUNDLED).lib


@pytest.mark.skipif(sys.platform != "linux", reason="reads the names in an ELF file")
def test_every_exported_function_is_declared():
    binary = ctypes.CDLL(BUNDLED)
    strings = re.findall(rb"(?<=\0)TfLite\w+(?=\0)", Path(BUNDLED).read_bytes())
    exported = {name.decode() for name in strings if hasattr(binary, name.decode())}
    assert len(exported) == 216
    assert [name for name in exported if ffi.typeof(getattr(lib, name)).kind != "function"] == []
    assert exported <= set(dir(lib))
    assert "tflite_plugin_create_delegate" not in dir(lib)


def test_every_function_of_the_reference_header_is_reached(data_dir):
    header = data_dir.parent / "reference/c_api.h.txt"
    if not header.exists():
        pytest.skip("no reference header")
    names = set(re.findall(r"(TfLite\w+)\(", re.sub("//.*", "", header.read_text("utf-8"))))
    assert len(names) > 40
    assert [name for name in names if not hasattr(lib, name)] == []


def test_inference():
    with interpreter(lib) as net:
        assert classify(lib, net).sum() == pytest.approx(1)
        assert ffi.string(lib.TfLiteInterpreterGetSignatureKey(net, 0)) == b"serving_default"


def test_functions_are_the_raw_ones_and_cached():
    assert isinstance(lib.TfLiteInterpreterInvoke, ffi.CData)
    assert vars(lib)["TfLiteInterpreterInvoke"] is lib.TfLiteInterpreterInvoke


@pytest.mark.parametrize("prefix", ["TfLiteOperator", "TfLiteRegistrationExternal"])
def test_operators_under_both_names(prefix):
    name = ffi.new("char[]", b"mine")
    op = getattr(lib, f"{prefix}Create")(lib.kTfLiteBuiltinCustom, name, 7)
    assert getattr(lib, f"{prefix}GetBuiltInCode")(op) == lib.kTfLiteBuiltinCustom
    assert getattr(lib, f"{prefix}GetCustomName")(op) == name
    assert getattr(lib, f"{prefix}GetVersion")(op) == 7
    getattr(lib, f"{prefix}Delete")(op)
    assert lib.TfLiteInterpreterOptionsAddRegistrationExternal == (
        lib.TfLiteInterpreterOptionsAddOperator
    )


def test_new_names_reach_a_library_that_has_the_old():
    old = SimpleNamespace(TfLiteRegistrationExternalCreate=lib.TfLiteOperatorCreate)
    assert (
        TFLiteLibrary(old, "old", "argument").lib.TfLiteOperatorCreate == lib.TfLiteOperatorCreate
    )


def test_create_has_the_same_arguments_where_the_library_added_one():
    later = SimpleNamespace(
        TfLiteOperatorCreate=lib.TfLiteOperatorCreateWithData,
        TfLiteOperatorGetUserData=lib.TfLiteOperatorGetUserData,
    )
    data = ffi.new("int*")
    for symbols in lib, TFLiteLibrary(later, "later", "argument").lib:
        plain = symbols.TfLiteOperatorCreate(0, ffi.NULL, 1)
        with_data = symbols.TfLiteOperatorCreateWithData(0, ffi.NULL, 1, data)
        for op, expected in (plain, ffi.NULL), (with_data, data):
            assert lib.TfLiteOperatorGetUserData(op) == expected
            lib.TfLiteOperatorDelete(op)


def test_error_reporter_arguments_can_be_formatted():
    libc = ffi.dlopen("msvcrt" if sys.platform == "win32" else None)
    text = ffi.new("char[200]")

    @ffi.callback("TfLiteErrorReporter")
    def report(user_data, template, arguments):
        libc.vsnprintf(text, len(text), template, arguments)

    def configure(options):
        lib.TfLiteInterpreterOptionsSetErrorReporter(options, report, ffi.NULL)

    with interpreter(lib, configure) as net:
        lib.TfLiteInterpreterResizeInputTensor(net, 0, [8, 8], 2)
        assert lib.TfLiteInterpreterAllocateTensors(net) == lib.kTfLiteError
    assert ffi.string(text) == b"Node number 0 (CONV_2D) failed to prepare."


def test_model_from_a_file(tmp_path):
    path = tmp_path / "model.tflite"
    path.write_bytes(DIGITS)
    model = lib.TfLiteModelCreateFromFile(os.fsencode(path))
    assert model
    lib.TfLiteModelDelete(model)

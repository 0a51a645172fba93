"""NNAPI, as far as a machine without it can tell."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pytest

import tflite_c as tfl
from tflite_c.engines.tflite import nnapi

LIBRARY = tfl.load_library()
ffi = LIBRARY.ffi

pytestmark = pytest.mark.skipif(hasattr(sys, "getandroidapilevel"), reason="this is Android")


@pytest.fixture
def on_android(monkeypatch):
    if not LIBRARY.features()["NNAPI"]:
        pytest.skip("the library has no NNAPI delegate")
    monkeypatch.setattr(nnapi, "system_has_nnapi", lambda: True)


def fields(delegate):
    options, _strings = nnapi.native_options(LIBRARY, delegate._changes)

    def plain(value):
        if isinstance(value, int):
            return value
        is_text = value and ffi.typeof(value) is ffi.typeof("char *")
        return ffi.string(value) if is_text else int(ffi.cast("uintptr_t", value))

    return {name: plain(getattr(options, name)) for name in dir(options)}


def test_off_android_it_refuses():
    assert tfl.NNAPI.is_supported() is False
    with pytest.raises(tfl.UnsupportedError, match="only on Android"):
        tfl.NNAPI()


def test_the_struct_reads_the_librarys_defaults(on_android):
    assert tfl.NNAPI.is_supported()
    assert fields(tfl.NNAPI()) == {
        "execution_preference": -1,
        "accelerator_name": 0,
        "cache_dir": 0,
        "model_token": 0,
        "disallow_nnapi_cpu": 1,
        "allow_fp16": 0,
        "max_number_delegated_partitions": 3,
        "nnapi_support_library_handle": 0,
    }


def test_each_option_reaches_its_field(on_android):
    numbers = {
        "disallow_nnapi_cpu": False,
        "allow_fp16": True,
        "max_number_delegated_partitions": 0,
        "nnapi_support_library_handle": 4096,
    }
    delegate = tfl.NNAPI(
        execution_preference="low_power",
        accelerator_name="dsp",
        cache_dir=Path("cache"),
        model_token="v1",
        **numbers,
    )
    texts = {"accelerator_name": b"dsp", "cache_dir": b"cache", "model_token": b"v1"}
    assert (
        fields(pickle.loads(pickle.dumps(delegate)))
        == {"execution_preference": 0} | texts | numbers
    )


def test_the_librarys_stub_is_created_and_applied(on_android, digits_path, monkeypatch):
    delegate = tfl.NNAPI(accelerator_name="dsp")
    with tfl.Interpreter(digits_path, delegates=[delegate]) as net:
        assert net.run(np.zeros((1, 8, 8, 1), np.float32))[0].sum() == pytest.approx(1)
    monkeypatch.undo()
    with pytest.raises(tfl.UnsupportedError, match="only on Android"):
        tfl.Interpreter(digits_path, delegates=[delegate])


@pytest.mark.parametrize(
    "options",
    [
        {"execution_preference": "fast"},
        {"accelerator_name": "a\0b"},
        {"cache_dir": "cache"},
        {"allow_fp16": "no"},
        {"max_number_delegated_partitions": 2**31},
        {"nnapi_support_library_handle": -1},
    ],
)
def test_bad_options(options):
    with pytest.raises(tfl.ArgumentError, match=next(iter(options))):
        tfl.NNAPI(**options)

"""Finding and loading the library, and detecting what it can do."""

import os
import pickle
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import _cffi_backend
import pytest

from support import everyday
from support.raw import old_library
from tflite_c.engines.shared.heap import stand_ins
from tflite_c.engines.tflite import library
from tflite_c.engines.tflite.library import BUNDLED, FILE_NAME, VARIABLE, ffi, load_library
from tflite_c.errors import LibraryError, TFLiteError, UnsupportedError

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="relies on the ELF loader")


@pytest.fixture(autouse=True)
def no_override(monkeypatch):
    monkeypatch.delenv(VARIABLE, raising=False)


@pytest.fixture
def copy(tmp_path):
    folder = tmp_path / "bibliothèque 库"
    folder.mkdir()
    return shutil.copy(BUNDLED, folder)


def test_default_is_the_bundled_library():
    found = load_library()
    assert (found.path, found.version, found.ffi) == (BUNDLED, "2.17.1", ffi)
    assert load_library() is load_library(found) is load_library(BUNDLED) is found


def test_nothing_is_loaded_until_first_use(run_python):
    code = "import tflite_c, tflite_c.engines.tflite.library as m\n"
    assert (
        run_python(code + "print(len(m._loaded), m.load_library().source)").stdout == "0 bundled\n"
    )


def test_argument_outranks_the_variable(copy, monkeypatch):
    monkeypatch.setenv(VARIABLE, "/nowhere/lib.so")
    found = load_library(copy)
    assert (found.path, found.source) == (os.path.realpath(copy), "argument")


def test_variable_outranks_the_bundled_library(copy, monkeypatch):
    monkeypatch.setenv(VARIABLE, copy)
    assert (load_library().path, load_library().source) == (os.path.realpath(copy), "environment")
    monkeypatch.setenv(VARIABLE, "")
    assert load_library().path == BUNDLED


def test_a_named_library_is_final(tmp_path, monkeypatch):
    with pytest.raises(LibraryError, match=r"argument .*first\.so.*no such file"):
        load_library(tmp_path / "first.so")
    monkeypatch.setenv(VARIABLE, str(tmp_path / "second.so"))
    with pytest.raises(LibraryError, match=rf"{VARIABLE} .*second\.so.*no such file"):
        load_library()


@linux_only
def test_system_library_comes_last_and_has_its_real_path(copy, run_python, monkeypatch):
    code = (
        "import tflite_c.engines.tflite.library as m; m.BUNDLED = '/nowhere/lib.so'\n"
        "found = m.load_library(); print(found.source, found is m.load_library(found.path))\n"
        "print(ascii(found.path))"
    )
    monkeypatch.setenv("LD_LIBRARY_PATH", os.path.dirname(copy))
    printed = run_python(code).stdout
    assert printed.splitlines() == ["system True", ascii(os.path.realpath(copy))]


def test_failure_lists_every_attempt(tmp_path, monkeypatch):
    monkeypatch.setattr(library, "BUNDLED", str(tmp_path / "gone.so"))
    monkeypatch.setattr(library, "FILE_NAME", "libnot_installed.so")
    with pytest.raises(OSError, match=rf"(?s)bundled .*gone.*system .*not_installed.*{VARIABLE}"):
        load_library()


def test_things_that_are_not_the_library(tmp_path):
    text = tmp_path / "text.so"
    text.write_text("not a library")
    for path, reason in [
        (text, "text.so"),
        (tmp_path, "directory"),
        ("", "empty"),
        ("a/b\0c", "NUL"),
        (_cffi_backend.__file__, "some other library"),
    ]:
        with pytest.raises(LibraryError, match=reason):
            load_library(path)
    with pytest.raises(TypeError, match="path or a Library, not int"):
        load_library(3)


@linux_only
def test_half_a_library_is_refused(copy, run_python):
    os.truncate(copy, 2_000_000)
    code = """
        from tflite_c.engines.tflite.library import load_library
        try:
            load_library(sys.argv[1])
        except OSError as error:
            print(error)
    """
    assert "cut short" in run_python(code, copy).stdout


@linux_only
def test_one_object_for_each_real_path(copy, tmp_path, monkeypatch):
    (tmp_path / "link.so").symlink_to(copy)
    monkeypatch.chdir(os.path.dirname(copy))
    names = [copy, tmp_path / "link.so", FILE_NAME, os.fsencode(copy)] * 4
    with ThreadPoolExecutor(8) as threads:
        assert len(set(threads.map(load_library, names))) == 1


def test_pickles_by_path_and_the_bundled_one_without(copy):
    for found in load_library(copy), load_library():
        assert pickle.loads(pickle.dumps(found)) is found
    assert FILE_NAME.encode() not in pickle.dumps(load_library())


@pytest.mark.parametrize("symbol", ["TfLiteNeverDeclared", "tflite_plugin_create_delegate"])
def test_missing_symbol(symbol):
    found = load_library()
    assert not hasattr(found.lib, symbol)
    assert found.has("TfLiteVersion") and not found.has("TfLiteVersion", symbol)
    with pytest.raises(UnsupportedError, match=rf"2\.17\.1.*{symbol}") as caught:
        getattr(found.lib, symbol)
    assert isinstance(caught.value, AttributeError) and isinstance(caught.value, TFLiteError)
    with pytest.raises(UnsupportedError, match=rf"2\.17\.1.*time travel.*export {symbol}\."):
        found.require("time travel", "TfLiteVersion", symbol)


@linux_only
def test_bundled_library_has_every_feature():
    assert set(load_library().features().values()) == {True}


def test_features_of_an_old_library():
    old = old_library()
    assert old.version == "2.9.0"
    assert [name for name, present in old.features().items() if present] == ["XNNPACK"]
    assert load_library().version == "2.17.1"


@pytest.mark.parametrize("task", everyday.TASKS)
def test_a_library_that_hides_its_memory_helpers(task):
    hiding = everyday.Restricted(lambda name: name not in stand_ins()).library()
    assert hiding.lib.TfLiteIntArrayCreate.__name__ == "int_array_create"
    task(hiding)

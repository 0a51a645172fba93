"""The wheels of all platforms, as far as one machine can tell. `nox -s wheels` builds them."""

import hashlib
import os
import zipfile
from pathlib import Path

import pytest

from support import everyday
from tflite_c.engines.shared._ffi import ffi
from tflite_c.engines.shared.heap import stand_ins

WHEELS = os.environ.get("TFLITE_C_TEST_WHEELS")
if not WHEELS:
    pytest.skip("TFLITE_C_TEST_WHEELS is not set", allow_module_level=True)

import lief  # noqa: E402

# tag: the library's file, format and processor, and the features that it lacks
EXPECTED = {
    "manylinux_2_35_x86_64": ("libtensorflowlite_c.so", "ELF", "X86_64", set()),
    "manylinux_2_35_aarch64": ("libtensorflowlite_c.so", "ELF", "ARM64", set()),
    "macosx_15_0_arm64": ("libtensorflowlite_c.dylib", "MACHO", "ARM64", set()),
    "win_amd64": (
        "tensorflowlite_c.dll",
        "PE",
        "X86_64",
        {"NNAPI", "opaque delegates", "tensor lifetime queries"},
    ),
}
FOLDER = "tflite_c/engines/tflite/lib/"
# Windows has none: that DLL hides XNNPACK from its callers.
LITERT_FILES = {
    "manylinux_2_35_x86_64": "libLiteRt.so",
    "manylinux_2_35_aarch64": "libLiteRt.so",
    "macosx_15_0_arm64": "libLiteRt.dylib",
}
LITERT_FOLDER = "tflite_c/engines/litert/lib/"


def contents(tag):
    (path,) = (path for path in WHEELS.split(os.pathsep) if path.endswith(f"-py3-none-{tag}.whl"))
    with zipfile.ZipFile(path) as wheel:
        return {name: wheel.read(name) for name in wheel.namelist()}


@pytest.fixture(scope="module", params=EXPECTED)
def tag(request):
    return request.param


@pytest.fixture(scope="module")
def binary(tag, tmp_path_factory):
    path = tmp_path_factory.mktemp(tag) / EXPECTED[tag][0]
    path.write_bytes(contents(tag)[FOLDER + path.name])
    return lief.parse(path)


@pytest.fixture(scope="module")
def exports(binary):
    return {function.name.removeprefix("_") for function in binary.exported_functions}


def test_files_and_tag(tag):
    files = contents(tag)
    bundled = {Path(name).name for name in files if name.startswith(FOLDER)}
    assert bundled == {EXPECTED[tag][0], "LICENSE", "NOTICE"}
    litert = {Path(name).name for name in files if name.startswith(LITERT_FOLDER)}
    assert litert == ({LITERT_FILES[tag], "LICENSE", "NOTICE"} if tag in LITERT_FILES else set())
    assert sum(map(len, files.values())) < 20e6
    (description,) = (text for name, text in files.items() if name.endswith("/WHEEL"))
    assert f"Tag: py3-none-{tag}" in description.decode().splitlines()


def test_only_the_libraries_differ():
    def code(tag):
        files = contents(tag).items()
        return {n: hashlib.sha256(text).digest() for n, text in files if n.endswith(".py")}

    first, *others = map(code, EXPECTED)
    assert "tflite_c/engines/shared/_ffi.py" in first
    assert others == [first] * 3


def test_format_and_processor(tag, binary):
    found = binary.format.name, binary.abstract.header.architecture.name
    assert found == EXPECTED[tag][1:3]


@pytest.mark.parametrize("platform", LITERT_FILES)
def test_litert_suits_the_platform_and_exports_all_that_we_declare(platform, tmp_path):
    path = tmp_path / LITERT_FILES[platform]
    path.write_bytes(contents(platform)[LITERT_FOLDER + path.name])
    library = lief.parse(path)
    found = library.format.name, library.abstract.header.architecture.name
    assert found == EXPECTED[platform][1:3]
    declared = {name for name in dir(ffi.dlopen(None)) if name.startswith("LiteRt")}
    assert "LiteRtRunCompiledModel" in declared
    assert declared <= {symbol.name.removeprefix("_") for symbol in library.exported_symbols}


def test_features(tag, exports):
    features = everyday.Restricted(exports.__contains__).library().features()
    assert {name for name, present in features.items() if not present} == EXPECTED[tag][3]


def test_every_function_that_everyday_tasks_touch_is_exported(exports):
    recorder = everyday.Restricted(lambda name: True)
    library = recorder.library()
    for task in everyday.TASKS:
        task(library)
    assert {"TfLiteInterpreterInvoke", "TfLiteXNNPackDelegateCreate"} < recorder.touched
    assert recorder.touched - exports <= stand_ins().keys()

"""The build hook, and (with TFLITE_C_TEST_INSTALL=1) every way to install, without a compiler."""

import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
import tarfile
import venv
import zipfile
from pathlib import Path

import pytest

from support.raw import ROOT
from tflite_c.engines.tflite.library import BUNDLED, VARIABLE

pytest.importorskip("hatchling")
spec = importlib.util.spec_from_file_location("build_ext", ROOT / "build_ext.py")
build_ext = importlib.util.module_from_spec(spec)
spec.loader.exec_module(build_ext)

installs = pytest.mark.skipif(
    not os.environ.get("TFLITE_C_TEST_INSTALL"), reason="slow; set TFLITE_C_TEST_INSTALL=1"
)
REPORT = "import tflite_c as n; found = n.load_library(); print(found.source, found.version)"


def run(*command, cwd, check=True, **variables):
    ignored = {"PYTHONPATH", VARIABLE, build_ext.OVERRIDE}
    inherited = {name: value for name, value in os.environ.items() if name not in ignored}
    env = inherited | {"CC": "false", "CXX": "false"} | variables
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, check=False)
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def build(kind, source, folder, **keywords):
    if not (source / "tflite_c").is_dir():
        pytest.skip("the package's source is not beside the tests")
    command = sys.executable, "-m", "hatchling", "build", "-t", kind, "-d", folder
    return run(*command, cwd=source, **keywords)


def carrier(folder, target, library):
    path = folder / f"pyopen_wakeword-1.1.0-py3-none-{target.carrier_tag}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"pyopen_wakeword/lib/{target.file_name}", library)
        wheel.writestr(build_ext.CARRIER_LICENSE, "Apache License")
    return str(path)


def built_wheel(folder):
    (path,) = folder.glob("tflite_c-*.whl")
    with zipfile.ZipFile(path) as wheel:
        return path.name, {name: wheel.read(name) for name in wheel.namelist()}


def test_every_header_is_used():
    assert sorted(build_ext.HEADERS) == sorted(path.name for path in (ROOT / "include").iterdir())


def test_generated_module_is_up_to_date(tmp_path):
    build_ext.generate(None, tmp_path)
    installed = Path(BUNDLED).parents[1] / "_ffi.py"
    assert (tmp_path / "_ffi.py").read_bytes() == installed.read_bytes(), "run build_ext.py"


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        (["manylinux_2_36_x86_64", "manylinux_2_35_x86_64"], "manylinux_2_35_x86_64"),
        (["macosx_15_0_arm64", "macosx_15_0_universal2"], "macosx_15_0_arm64"),
        (["macosx_15_0_x86_64", "macosx_15_0_universal2"], None),
        (["manylinux_2_31_aarch64", "linux_aarch64"], None),
        (["musllinux_1_2_x86_64"], None),
    ],
)
def test_platform_decides_the_library(monkeypatch, tags, expected):
    monkeypatch.delenv(build_ext.OVERRIDE, raising=False)
    monkeypatch.setattr(build_ext, "platform_tags", lambda: tags)
    target = build_ext.choose_target()
    assert (target and target.tag) == expected


def test_unknown_override(monkeypatch):
    monkeypatch.setenv(build_ext.OVERRIDE, "other.whl")
    with pytest.raises(build_ext.BuildError, match="win_amd64"):
        build_ext.choose_target()


def test_wheel_holds_the_library_and_its_licence(tmp_path):
    library = Path(BUNDLED).read_bytes()
    (target,) = (t for t in build_ext.TARGETS if t.sha256 == hashlib.sha256(library).hexdigest())
    build("wheel", ROOT, tmp_path, TFLITE_C_BUILD_FROM=carrier(tmp_path, target, library))
    name, files = built_wheel(tmp_path)
    assert name.endswith(f"-py3-none-{target.tag}.whl")
    assert files[f"tflite_c/engines/tflite/lib/{target.file_name}"] == library
    assert files["tflite_c/engines/tflite/lib/LICENSE"] == b"Apache License"
    assert b"community build" in files["tflite_c/engines/tflite/lib/NOTICE"]
    assert {"tflite_c/engines/shared/_ffi.py", "tflite_c/py.typed"} <= files.keys()
    (metadata,) = (text.decode() for name, text in files.items() if name.endswith("/METADATA"))
    needs = [line for line in metadata.splitlines() if line.startswith("Requires-Dist")]
    required = {line.split()[1].split(">")[0] for line in needs if "extra" not in line}
    assert required == {"numpy", "cffi", "flatbuffers"}


def test_altered_library_stops_the_build(tmp_path):
    altered = carrier(tmp_path, build_ext.TARGETS[0], b"something else")
    result = build("wheel", ROOT, tmp_path, check=False, TFLITE_C_BUILD_FROM=altered)
    assert result.returncode != 0 and "SHA-256" in result.stderr
    assert not list(tmp_path.glob("tflite_c-*"))


def test_wheel_without_a_library_is_pure(tmp_path):
    build("wheel", ROOT, tmp_path, TFLITE_C_BUILD_FROM="none")
    name, files = built_wheel(tmp_path)
    assert name.endswith("-py3-none-any.whl")
    assert "tflite_c/engines/shared/_ffi.py" in files
    assert not [name for name in files if "/lib/" in name]


@pytest.fixture
def sdist(tmp_path):
    build("sdist", ROOT, tmp_path)
    return next(tmp_path.glob("*.tar.gz"))


def test_sdist_holds_sources_only(sdist):
    with tarfile.open(sdist) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    assert {"build_ext.py", "include/c_api.h", "LICENSE", "examples/digits.tflite"} <= names
    assert not [
        name for name in names if name.endswith("/_ffi.py") or "engines/tflite/lib/" in name
    ]


@pytest.fixture
def source(sdist, tmp_path):
    """A clean copy of the project."""
    run("tar", "xzf", sdist, cwd=tmp_path)
    folder = tmp_path / sdist.name.removesuffix(".tar.gz")
    (folder / "PKG-INFO").unlink()
    return folder


@pytest.fixture
def python(tmp_path):
    """Runs the Python of a new environment, in a folder away from the sources."""
    home = tmp_path / "venv"
    venv.create(home, with_pip=True)
    program = shutil.which("python", path=home / ("Scripts" if os.name == "nt" else "bin"))
    return lambda *arguments, **keywords: run(program, *arguments, cwd=home, **keywords)


@installs
@pytest.mark.parametrize("route", ["folder", "editable", "wheel", "sdist", "git"])
def test_install(route, source, sdist, python, tmp_path):
    arguments = {"editable": ["-e", source], "sdist": [sdist]}.get(route, [source])
    if route == "wheel":
        python("-m", "pip", "wheel", "--no-deps", "-w", tmp_path, source)
        arguments = list(tmp_path.glob("*.whl"))
    if route == "git":
        identity = "-c", "user.name=Test", "-c", "user.email=test@example.com"
        for command in ["init"], ["add", "."], [*identity, "commit", "-m", "Test"]:
            run("git", *command, cwd=source)
        arguments = [f"git+{source.as_uri()}"]
    python("-m", "pip", "install", "--no-compile", *arguments)
    assert python("-c", REPORT).stdout.split() == ["bundled", "2.17.1"]
    assert "wakeword" not in python("-m", "pip", "list").stdout


@installs
def test_install_without_a_library(source, python):
    python("-m", "pip", "install", "--no-compile", source, TFLITE_C_BUILD_FROM="none")
    assert VARIABLE in python("-c", REPORT, check=False).stderr
    assert python("-c", REPORT, **{VARIABLE: BUNDLED}).stdout.split() == ["environment", "2.17.1"]

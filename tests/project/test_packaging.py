"""The build hook, and (with TFLITE_C_TEST_INSTALL=1) every way to install, without a compiler."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tarfile
import venv
import zipfile
from pathlib import Path

import numpy as np
import pytest

import tflite_c
from tflite_c.engines.tflite.library import BUNDLED, VARIABLE

ROOT = Path(__file__).parents[2]
ENGINES = Path(tflite_c.__file__).parent / "engines"

pytest.importorskip("hatchling")
spec = importlib.util.spec_from_file_location("build_ext", ROOT / "build_ext.py")
build_ext = importlib.util.module_from_spec(spec)
spec.loader.exec_module(build_ext)

installs = pytest.mark.skipif(
    not os.environ.get("TFLITE_C_TEST_INSTALL"), reason="slow; set TFLITE_C_TEST_INSTALL=1"
)
REPORT = "import tflite_c as n; found = n.load_library(); print(found.source, found.version)"
# Prints each engine's answer, the size of the package, and all that is installed.
SURVEY = """
import importlib.metadata, json, pathlib, sys, numpy, tflite_c
nets = [tflite_c.Interpreter(sys.argv[1], engine=name) for name in sys.argv[2:]]
files = pathlib.Path(tflite_c.__file__).parent.rglob("*")
print(json.dumps([
    [net.run(numpy.ones((1, 8, 8, 1)))[0].tolist() for net in nets],
    sum(file.stat().st_size for file in files if file.is_file()),
    sorted({found.name.replace("_", "-") for found in importlib.metadata.distributions()}),
]))
"""
DIGITS = ROOT / "examples" / "digits.tflite"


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


def carrier(folder, binary, library):
    release = f"{binary.carrier.name}-{binary.carrier.version}"
    path = folder / f"{release}-py3-none-{binary.carrier_tag}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(binary.path, library)
        wheel.writestr(f"{release}.dist-info/licenses/LICENSE", f"Licence of {release}")
    return str(path)


@pytest.fixture
def bundled(monkeypatch):
    """Each library of this platform, with its content."""
    monkeypatch.delenv(build_ext.OVERRIDE, raising=False)
    paths = {
        b: ENGINES / b.carrier.engine / "lib" / b.file_name for b in build_ext.choose_binaries()
    }
    if not (paths and all(path.exists() for path in paths.values())):
        pytest.skip("this installation bundles no library")
    return {binary: path.read_bytes() for binary, path in paths.items()}


def built_wheel(folder):
    (path,) = folder.glob("tflite_c-*.whl")
    with zipfile.ZipFile(path) as wheel:
        return path.name, {name: wheel.read(name) for name in wheel.namelist()}


def test_every_header_is_used():
    assert sorted(build_ext.HEADERS) == sorted(path.name for path in (ROOT / "include").iterdir())


def test_generated_module_is_up_to_date(tmp_path):
    build_ext.generate({}, tmp_path)
    made, installed = (folder / "shared" / "_ffi.py" for folder in (tmp_path, ENGINES))
    assert made.read_bytes() == installed.read_bytes(), "run build_ext.py"


def manylinux(glibc, processor):
    return [f"manylinux_2_{minor}_{processor}" for minor in range(glibc, 16, -1)]


@pytest.mark.parametrize(
    ("tags", "engines", "wheel_tag"),
    [
        (manylinux(36, "x86_64"), ["tflite", "litert"], "manylinux_2_35_x86_64"),
        (manylinux(35, "aarch64"), ["tflite", "litert"], "manylinux_2_35_aarch64"),
        (manylinux(31, "x86_64"), ["litert"], "manylinux_2_27_x86_64"),
        (manylinux(31, "aarch64"), [], None),
        (["macosx_15_0_arm64", "macosx_12_0_arm64"], ["tflite", "litert"], "macosx_15_0_arm64"),
        (["macosx_14_0_arm64", "macosx_12_0_arm64"], ["litert"], "macosx_12_0_arm64"),
        (["macosx_15_0_x86_64", "macosx_15_0_universal2"], [], None),
        (["win_amd64"], ["tflite"], "win_amd64"),
        (["musllinux_1_2_x86_64"], [], None),
    ],
)
def test_platform_decides_the_libraries(monkeypatch, tags, engines, wheel_tag):
    monkeypatch.delenv(build_ext.OVERRIDE, raising=False)
    monkeypatch.setattr(build_ext, "platform_tags", lambda: tags)
    binaries = build_ext.choose_binaries()
    assert [binary.carrier.engine for binary in binaries] == engines
    assert next((binary.tag for binary in binaries), None) == wheel_tag


def test_unknown_override(monkeypatch):
    monkeypatch.setenv(build_ext.OVERRIDE, "other.whl")
    with pytest.raises(build_ext.BuildError, match="win_amd64"):
        build_ext.choose_binaries()


def test_a_shim_is_not_taken_for_googles_wheel(monkeypatch, tmp_path):
    binary = build_ext.BINARIES[-1]
    (info := tmp_path / "ai_edge_litert-2.5.1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: ai-edge-litert\nVersion: 2.5.1\n")
    monkeypatch.syspath_prepend(tmp_path)
    downloaded = Path(carrier(tmp_path, binary, b"library"))
    monkeypatch.setattr(build_ext, "download_carrier", lambda *_: downloaded)
    assert (build_ext.open_carrier(binary, None, tmp_path) / binary.path).read_bytes()


def test_wheel_holds_the_libraries_and_their_licences(tmp_path, bundled):
    carriers = [carrier(tmp_path, *pair) for pair in reversed(bundled.items())]
    build("wheel", ROOT, tmp_path, TFLITE_C_BUILD_FROM=os.pathsep.join(carriers))
    name, files = built_wheel(tmp_path)
    assert name.endswith(f"-py3-none-{next(iter(bundled)).tag}.whl")
    for binary, library in bundled.items():
        folder = f"tflite_c/engines/{binary.carrier.engine}/lib/"
        assert files[folder + binary.file_name] == library
        assert binary.carrier.name.encode() in files[folder + "LICENSE"]
        assert binary.carrier.version.encode() in files[folder + "NOTICE"]
    assert {"tflite_c/engines/shared/_ffi.py", "tflite_c/py.typed"} <= files.keys()
    assert sum(map(len, files.values())) < 20e6
    (metadata,) = (text.decode() for name, text in files.items() if name.endswith("/METADATA"))
    needs = [line for line in metadata.splitlines() if line.startswith("Requires-Dist")]
    required = {line.split()[1].split(">")[0] for line in needs if "extra" not in line}
    assert required == {"numpy", "cffi", "flatbuffers"}


@pytest.mark.parametrize("position", [0, -1], ids=["tflite", "litert"])
def test_altered_library_stops_the_build(tmp_path, position):
    altered = carrier(tmp_path, build_ext.BINARIES[position], b"something else")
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
    assert not [name for name in names if name.endswith("/_ffi.py") or "/lib/" in name]


@pytest.fixture
def source(sdist, tmp_path):
    """A clean copy of the project."""
    run("tar", "xzf", sdist, cwd=tmp_path)
    folder = tmp_path / sdist.name.removesuffix(".tar.gz")
    (folder / "PKG-INFO").unlink()
    return folder


class Environment:
    """A new one, whose commands run in a folder away from the sources."""

    def __init__(self, home, installer):
        venv.create(home, with_pip=installer == "pip")
        self.home, self.installer = home, installer
        self.program = shutil.which("python", path=home / ("Scripts" if os.name == "nt" else "bin"))

    def python(self, *arguments, **keywords):
        return run(self.program, *arguments, cwd=self.home, **keywords)

    def pip(self, action, *arguments, **keywords):
        if self.installer == "pip":
            return self.python("-m", "pip", action, *arguments, **keywords)
        command = "uv", "pip", action, "--python", self.program
        return run(*command, *arguments, cwd=self.home, **keywords)

    def build_wheel(self, source, folder):
        if self.installer == "pip":
            self.pip("wheel", "--no-deps", "-w", folder, source)
        else:
            run("uv", "build", "--wheel", "-p", self.program, "-o", folder, source, cwd=self.home)


@pytest.fixture(params=["pip", "uv"])
def environment(request, tmp_path):
    if request.param == "uv" and not shutil.which("uv"):
        pytest.skip("uv is not installed")
    return Environment(tmp_path / "venv", request.param)


@installs
@pytest.mark.parametrize("route", ["folder", "editable", "wheel", "sdist", "git"])
def test_install(route, source, sdist, environment, bundled, tmp_path):
    arguments = {"editable": ["-e", source], "sdist": [sdist]}.get(route, [source])
    if route == "wheel":
        environment.build_wheel(source, tmp_path)
        arguments = list(tmp_path.glob("*.whl"))
    if route == "git":
        identity = "-c", "user.name=Test", "-c", "user.email=test@example.com"
        for command in ["init"], ["add", "."], [*identity, "commit", "-m", "Test"]:
            run("git", *command, cwd=source)
        arguments = [f"git+{source.as_uri()}"]
    environment.pip("install", *arguments)
    engines = [binary.carrier.engine for binary in bundled]
    answers, size, names = json.loads(environment.python("-c", SURVEY, DIGITS, *engines).stdout)
    (expected,) = tflite_c.Interpreter(DIGITS).run(np.ones((1, 8, 8, 1)))
    np.testing.assert_allclose(answers, [expected] * len(engines), atol=1e-5)
    print(f"{size / 1e6:.1f} MB")
    assert size < 20e6
    ours = {"tflite-c", "numpy", "cffi", "pycparser", "flatbuffers"}
    assert set(names) - {"pip", "setuptools"} == ours


@installs
def test_install_without_a_library(source, environment):
    environment.pip("install", source, TFLITE_C_BUILD_FROM="none")
    assert VARIABLE in environment.python("-c", REPORT, check=False).stderr
    found = environment.python("-c", REPORT, **{VARIABLE: BUNDLED})
    assert found.stdout.split() == ["environment", "2.17.1"]


@installs
def test_the_shims_satisfy_a_package_that_requires_googles(source, environment, tmp_path):
    program = tmp_path / "program"
    (program / "program").mkdir(parents=True)
    (program / "pyproject.toml").write_text(
        '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'
        '[project]\nname = "program"\nversion = "1"\n'
        'dependencies = ["tflite-runtime>=2.8,<3", "ai-edge-litert>=2"]\n'
    )
    (program / "program" / "__init__.py").write_text(
        "import ai_edge_litert.interpreter as new, tflite_runtime.interpreter as old\n"
        "print(old.Interpreter.__module__, new.Interpreter.__module__)\n"
    )
    environment.pip("install", source, *(source / "shims").iterdir(), program)
    environment.pip("check")
    modules = environment.python("-c", "import program").stdout.split()
    assert modules == ["tflite_c.compat.interpreter"] * 2

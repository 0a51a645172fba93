"""`nox` tests one built wheel on every Python found, and runs the linters. `nox -l` lists the rest.

Arguments after `--` go to pytest.
"""

from __future__ import annotations

import functools
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import nox

ROOT = Path(__file__).resolve().parent
sys.path.insert(0, str(ROOT))

import build_ext  # noqa: E402

PROJECT = nox.project.load_toml("pyproject.toml")["project"]
OLDEST_MINOR = int(PROJECT["requires-python"].removeprefix(">=3."))
OLDEST_DEPENDENCIES = [requirement.replace(">=", "==") for requirement in PROJECT["dependencies"]]
LAST_MINOR_WITH_OLDEST_NUMPY = 12

OLD_LIBRARY = "TFLITE_C_TEST_OLD_LIBRARY"
OLD_PACKAGE = "tfjs-tflite-node@0.0.2"
OLD_MEMBER = "package/cc_deps/linux_amd64/libtensorflowlite_c.so"

CORE_TESTS = (
    *("core", "engines", "delegates", "operators", "profiling"),
    *(f"test_{name}.py" for name in ("model", "interpreter", "tensor", "signature", "xnnpack")),
    "test_delegation.py",
)

nox.options.sessions = ["tests", "lint"]


def find_pythons() -> dict[int, str]:
    """Those on PATH and pyenv's, by minor version."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    found: dict[int, str] = {}
    for folder in [*map(Path, os.get_exec_path()), *pyenv.glob("versions/*/bin")]:
        if folder.name == "shims":  # each fails unless its version is selected
            continue
        for program in folder.glob("python3.*"):
            if match := re.fullmatch(r"python3\.(\d+)(\.exe)?", program.name):
                found.setdefault(int(match[1]), str(program))
    found.setdefault(sys.version_info.minor, sys.executable)
    return {minor: found[minor] for minor in sorted(found) if minor >= OLDEST_MINOR}


def matrix() -> list[nox.param]:
    """Each Python with the newest dependencies, and the oldest Python with the oldest ones too."""
    pythons = find_pythons()
    oldest, newest = min(pythons), max(pythons)
    cases = [
        nox.param(path, [], id=f"3.{minor}", tags=["newest"] if minor == newest else [])
        for minor, path in pythons.items()
    ]
    pins = OLDEST_DEPENDENCIES if oldest <= LAST_MINOR_WITH_OLDEST_NUMPY else []
    return [nox.param(pythons[oldest], pins, id=f"3.{oldest}-oldest", tags=["oldest"]), *cases]


_wheels: dict[str | None, Path] = {}


def wheel(session: nox.Session, tag: str | None = None) -> Path:
    """The wheel with `tag`, or this machine's, in dist/. Each is built once in a run of nox."""
    if tag not in _wheels:
        scratch = session.cache_dir.resolve() / "wheel"
        shutil.rmtree(scratch, ignore_errors=True)
        variables = {}
        if tag:
            binaries = build_ext.binaries_by_tag()[tag]
            carriers = (build_ext.download_carrier(binary, scratch) for binary in binaries)
            variables[build_ext.OVERRIDE] = os.pathsep.join(map(str, carriers))
        session.run("pip", "wheel", "-q", "--no-deps", "-w", scratch, ".", env=variables)
        (built,) = scratch.glob("tflite_c-*.whl")
        (ROOT / "dist").mkdir(exist_ok=True)
        _wheels[tag] = built.replace(ROOT / "dist" / built.name)
    return _wheels[tag]


@functools.cache
def old_library(folder: Path) -> str:
    """TensorFlow Lite 2.9.0, or "" on a machine that cannot fetch or run it."""
    if given := os.environ.get(OLD_LIBRARY):
        return given
    if not (shutil.which("npm") and sys.platform == "linux" and platform.machine() == "x86_64"):
        return ""
    library = folder / "2.9.0" / Path(OLD_MEMBER).name
    if not library.exists():
        library.parent.mkdir(exist_ok=True)
        command = ["npm", "pack", "--silent", OLD_PACKAGE]
        name = subprocess.check_output(command, cwd=library.parent, text=True).strip()
        with tarfile.open(library.parent / name) as archive:
            library.write_bytes(archive.extractfile(OLD_MEMBER).read())
    return str(library)


def without_the_package(session: nox.Session) -> Path:
    """A copy of the project in which no test, nor its child, can import anything but the wheel."""
    copy = Path(session.create_tmp()).resolve() / "project"
    shutil.rmtree(copy, ignore_errors=True)
    left_out = shutil.ignore_patterns("tflite_c", "dist", ".*", "__pycache__", "venv")
    return shutil.copytree(ROOT, copy, ignore=left_out)


@nox.session
@nox.parametrize("python,pins", matrix())
def tests(session: nox.Session, pins: list[str]) -> None:
    """Test the wheel on one Python."""
    session.install("--only-binary=numpy,cffi", "--prefer-binary", f"{wheel(session)}[test]", *pins)
    session.run(
        "python",
        "-c",
        "import sys, numpy, cffi; print(sys.version, numpy.__version__, cffi.__version__)",
    )
    variables = {OLD_LIBRARY: old_library(session.cache_dir.resolve())}
    with session.chdir(without_the_package(session)):
        session.run("pytest", *session.posargs, env=variables)


@nox.session
def lint(session: nox.Session) -> None:
    """Check style, types and the order of imports."""
    session.install("-e", ".[lint]")
    session.run(".ci/lint", external=True)


@nox.session(venv_backend="none")
def old(session: nox.Session) -> None:
    """Fetch TensorFlow Lite 2.9.0, and print its path."""
    print(old_library(session.cache_dir.resolve()))


@nox.session
def wheels(session: nox.Session) -> None:
    """Build the wheel of every platform into dist/, and check what each library exports."""
    built = [wheel(session, tag) for tag in build_ext.binaries_by_tag()]
    session.install(f"{wheel(session)}", "pytest", "hypothesis", "lief")
    variables = {"TFLITE_C_TEST_WHEELS": os.pathsep.join(map(str, built))}
    session.run("pytest", "tests/project/test_wheels.py", *session.posargs, env=variables)


@nox.session
@nox.parametrize("python", [nox.param(path, id=f"3.{n}") for n, path in find_pythons().items()])
def install(session: nox.Session) -> None:
    """Install by every route, with pip and with uv, and with no compiler."""
    session.install("--prefer-binary", "-e", ".", "pytest", "hypothesis", "hatchling", "uv")
    tests = "tests/project/test_packaging.py"
    session.run("pytest", tests, *session.posargs, env={"TFLITE_C_TEST_INSTALL": "1"})


@nox.session(reuse_venv=True)
def aarch64(session: nox.Session) -> None:
    """Test the Arm64 wheel on both engines, under qemu-user, with Debian's Arm64 Python."""
    (wheel_tag,) = (tag for tag in build_ext.binaries_by_tag() if tag.endswith("aarch64"))
    folder = session.cache_dir.resolve() / "aarch64"
    python = folder / "bin" / "python"
    if not python.exists():
        session.run(".ci/aarch64", folder, external=True)
    ask = "import platform; print(platform.python_version())"
    version = subprocess.check_output([python, "-c", ask], text=True).strip()
    # pip does not count down from the newest glibc that it is told of.
    tags = ["manylinux2014_aarch64", *(f"manylinux_2_{n}_aarch64" for n in range(17, 36))]
    shutil.rmtree(folder / "packages", ignore_errors=True)
    session.install(
        *("--target", str(folder / "packages"), "--only-binary=:all:"),
        *(f"--python-version={version}", *(f"--platform={tag}" for tag in tags)),
        *(str(wheel(session, wheel_tag)), "pytest", "hypothesis"),
    )
    arguments = session.posargs or [f"tests/{name}" for name in CORE_TESTS]
    # qemu itself aborts when the forked child of a threaded process starts a thread, and it
    # ignores limits on memory.
    arguments = ["-k", "not fork and not memory_cannot_hold", *arguments]
    with session.chdir(without_the_package(session)):
        session.run(python, "-m", "pytest", *arguments, env={OLD_LIBRARY: ""}, external=True)

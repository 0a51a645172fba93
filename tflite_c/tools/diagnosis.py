"""Which library is in use, and whether it works."""

from __future__ import annotations

import json
import os
import platform
import subprocess
import sys
from importlib import metadata
from typing import NamedTuple

from .. import __version__
from ..core.threads import usable_cores
from ..engines.tflite.library import VARIABLE, load_library
from ..errors import LibraryError
from .self_test import CHECKS

_REASONS = {
    "argument": "it was named in the arguments",
    "environment": f"{VARIABLE} names it",
    "bundled": f"it comes with the package, and {VARIABLE} names no other",
    "system": f"the system has it, no bundled library loads, and {VARIABLE} names no other",
}
_PACKAGES = ("numpy", "cffi", "flatbuffers", "rich", "Pillow", "matplotlib")
_SECONDS = 60
_CHILD = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    "from tflite_c.tools.self_test import run_checks; run_checks(*sys.argv[2:])"
)


class LibraryReport(NamedTuple):
    path: str
    version: str
    source: str  # as `Library.source`
    reason: str
    features: dict[str, bool]


class Check(NamedTuple):
    name: str
    status: str  # "passed", "failed" or "skipped"
    detail: str


class Diagnosis(NamedTuple):
    ok: bool  # whether a library loads and no check fails
    library: LibraryReport | None
    problem: str | None  # why none loads
    self_test: tuple[Check, ...]
    python: str
    platform: str
    cores: int  # that this process may use
    packages: dict[str, str | None]  # versions; None for one that is not installed


def diagnose(library: str | os.PathLike[str] | None = None) -> Diagnosis:
    """Load a library as `load_library` does, and test it in a process that is free to crash."""
    report, problem = None, None
    checks: tuple[Check, ...] = ()
    try:
        loaded = load_library(library)
    except LibraryError as error:
        problem = str(error)
    else:
        # `loaded.source` is how it was first found, which need not be how it was found now.
        named = "argument" if library is not None else os.environ.get(VARIABLE) and "environment"
        source = named or ("system" if loaded.source == "system" else "bundled")
        features = loaded.features()
        report = LibraryReport(loaded.path, loaded.version, source, _REASONS[source], features)
        checks = _self_test(loaded.path)
    return Diagnosis(
        ok=problem is None and all(check.status != "failed" for check in checks),
        library=report,
        problem=problem,
        self_test=checks,
        python=f"{platform.python_implementation()} {platform.python_version()}",
        platform=platform.platform(),
        cores=usable_cores(),
        packages={"tflite-c": __version__} | {name: _version(name) for name in _PACKAGES},
    )


def _self_test(path: str) -> tuple[Check, ...]:
    checks: list[Check] = []
    while names := list(CHECKS)[len(checks) :]:
        command = [sys.executable, "-c", _CHILD, json.dumps(sys.path, default=str), path, *names]
        try:
            child = subprocess.run(command, capture_output=True, timeout=_SECONDS, check=False)
            last_words = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            output, ending = child.stdout, f"crashed with status {child.returncode}. {last_words}"
        except subprocess.TimeoutExpired as error:
            output, ending = error.stdout or b"", f"did not finish in {_SECONDS} s"
        done = [Check(*json.loads(line)) for line in output.splitlines() if line.startswith(b'["')]
        checks += done + [Check(name, "failed", ending.strip()) for name in names[len(done) :][:1]]
    return tuple(checks)


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None

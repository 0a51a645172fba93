"""Which engines load, and whether they work."""

from __future__ import annotations

import platform
from contextlib import closing, suppress
from importlib import metadata
from typing import NamedTuple

from .. import __version__
from ..core.threads import usable_cores
from ..errors import ArgumentError, LibraryError, TFLiteError, UnsupportedError
from . import self_test
from .child import Child
from .input_files import FilePath
from .opening import ENGINES

_REASONS = {
    "argument": "it was named in the arguments",
    "environment": "TFLITE_C_LIBRARY names it",
    "bundled": "it comes with the package",
    "system": "the system has it, and no bundled library loads",
}
_PACKAGES = ("numpy", "cffi", "flatbuffers", "rich", "Pillow", "matplotlib", "soundfile", "soxr")
_SECONDS = 60


class Check(NamedTuple):
    name: str
    status: str  # "passed", "failed" or "skipped"
    detail: str = ""


class EngineReport(NamedTuple):
    name: str
    problem: str | None  # why it does not load, in which case the rest is empty
    version: str | None = None
    path: str | None = None
    reason: str | None = None  # why that library, and no other
    features: dict[str, bool] | None = None
    self_test: tuple[Check, ...] = ()


class Diagnosis(NamedTuple):
    ok: bool  # whether a model loads as asked, and no check fails
    engine: str | None  # that a small model gets
    engine_reason: str  # why that one, or why none
    engines: tuple[EngineReport, ...]
    python: str
    platform: str
    cores: int  # that this process may use
    packages: dict[str, str | None]  # versions; None for one that is not installed


def diagnose(library: FilePath | None = None, *, engine: str = "auto") -> Diagnosis:
    """Load both engines, or the one named, and test them in processes that are free to crash."""
    chosen = None
    try:
        with closing(Child({"engine": engine, "library": library}, _SECONDS)) as child:
            chosen, reason = child.call(self_test.choice)
    except ArgumentError:
        raise
    except TFLiteError as error:
        reason = str(error)
    reports = tuple(_report(name, library) for name in ENGINES if engine in (name, "auto"))
    packages: dict[str, str | None] = {"tflite-c": __version__, **dict.fromkeys(_PACKAGES)}
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            packages[name] = metadata.version(name)
    ok = bool(chosen) and all(c.status != "failed" for each in reports for c in each.self_test)
    python = f"{platform.python_implementation()} {platform.python_version()}"
    system = python, platform.platform(), usable_cores()
    return Diagnosis(ok, chosen, reason, reports, *system, packages)


def _report(engine: str, library: FilePath | None) -> EngineReport:
    keywords = {"engine": engine, "library": library if engine == "tflite" else None}
    child, checks = Child(keywords, _SECONDS), []
    try:
        version, path, source, features = child.call(self_test.library)
        for name, check in self_test.CHECKS.items():
            try:
                checks.append(Check(name, "passed", child.call(check) or ""))
            except UnsupportedError:
                checks.append(Check(name, "skipped", "the library lacks it"))
            except TFLiteError as error:
                checks.append(Check(name, "failed", str(error)))
                child.close()  # it may have crashed
                child = Child(keywords, _SECONDS)
        return EngineReport(engine, None, version, path, _REASONS[source], features, tuple(checks))
    except (LibraryError, UnsupportedError) as error:
        return EngineReport(engine, str(error))
    except TFLiteError as error:  # it is there, but broken
        return EngineReport(engine, str(error), self_test=(Check("loading", "failed"),))
    finally:
        child.close()

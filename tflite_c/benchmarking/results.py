"""What a benchmark returns."""

from __future__ import annotations

import platform
from typing import Any, NamedTuple

from .. import __version__
from ..dtypes import Shape
from ..profiling import Profile
from ..tools import plain_data
from .configuration import DEFAULT
from .differences import Comparison
from .machine import Hardware
from .speedup import Speedup


class Result(NamedTuple):
    """One configuration's measurements. Times are those of `invoke()`, in microseconds."""

    backend: str  # "default", "xnnpack", "delegate" or "reference"
    threads: int
    median_us: float
    p90_us: float
    p99_us: float
    cpu_us: float  # of all threads, per call
    load_us: float
    first_inference_us: float
    peak_memory_bytes: int | None  # beyond Python and the library; None on Windows
    delegated_share: float  # of the nodes, from 0 to 1
    fully_delegated: bool
    partitions: int
    contention: float  # the share of time that threads waited for a core; 0 except on Linux
    calls: int
    calls_per_sample: int  # above 1 where a call is too short for the clock
    mean_us: float
    engine: str
    library_version: str
    optimize: bool  # False for the file as exported
    label: str  # the backend, with what else sets its rows apart
    speedup: Speedup | None  # over the first result
    speedup_at_equal_threads: Speedup | None  # over the default kernels of its engine
    speedup_over_exported: Speedup | None  # what the rewrites gain
    rewrites: tuple[str, ...]
    warnings: tuple[str, ...]
    code: str  # Python that makes this interpreter, after `import tflite_c as tfl`

    @property
    def implicit_xnnpack(self) -> bool:
        """Whether the default kernels were asked for, but the library applied XNNPACK itself."""
        return self.backend == DEFAULT and self.partitions > 0


class Failure(NamedTuple):
    """A configuration that raised an error, crashed or hung."""

    backend: str
    threads: int
    error: str
    engine: str
    label: str


class InputInfo(NamedTuple):
    name: str
    dtype: str
    shape: Shape
    shape_signature: Shape  # -1 for each dynamic size
    generated: bool


class Benchmark(NamedTuple):
    """The measurements of one model."""

    model: str | None  # its path
    sha256: str
    size_bytes: int
    signature: str | None
    inputs: tuple[InputInfo, ...]
    hardware: Hardware
    engine: str  # the one that was chosen, or "both"
    engine_reason: str
    library_version: str  # of the first result
    library_path: str
    rounds: int
    delay: float
    results: tuple[Result, ...]  # never empty
    failures: tuple[Failure, ...]
    comparisons: tuple[Comparison, ...]
    best: Result
    cautions: tuple[str, ...]  # to read before trusting `best`
    profile: Profile | None  # of `best`, if asked for

    def as_dict(self) -> dict[str, Any]:
        """Plain data, as `tflite-c bench --json` prints it."""
        return as_dict(self)


def as_dict(first: Benchmark, *others: Benchmark) -> dict[str, Any]:
    """Plain data for the benchmarks of any number of models, made on one machine."""
    models = [plain_data(report._asdict()) for report in (first, *others)]
    return {
        "tflite_c": __version__,
        "python": platform.python_version(),
        "hardware": first.hardware._asdict(),
        "library": {"version": first.library_version, "path": first.library_path},
        "models": models,
    } | {
        key: [{"model": model["model"], **row} for model in models for row in model.pop(key)]
        for key in ("results", "failures")
    }

"""`benchmark`: from its arguments to configurations, and from their trials to a report."""

from __future__ import annotations

import hashlib
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..core.threads import thread_count, usable_cores
from ..dtypes import Array
from ..engines.shared.library import Library
from ..engines.shared.plugins import DelegatePlugin, OperatorPlugin
from ..errors import ArgumentError, LibraryError, NotFoundError, TFLiteError
from ..model import ModelSource, as_model
from ..runner import Shapes
from ..xnnpack import XNNPack
from .child import Child
from .configuration import Configuration, DelegateFile
from .inputs import Range
from .machine import hardware
from .results import DEFAULT, DELEGATE, XNNPACK, Benchmark, Failure
from .rounds import Progress, Schedule, run_trials
from .summary import best_of, comparisons_of, result_of
from .worker import Survey, Worker

_TIMED_SECONDS = 6.0  # for all configurations; starts and pauses bring it to about ten
_SWEEP = (1, 2, 4, 8, 16)


def benchmark(
    model: ModelSource,
    *,
    threads: int | Iterable[int] | None = None,
    backends: str | Iterable[str] = (DEFAULT, XNNPACK),
    signature: str | None = None,
    shapes: Shapes | None = None,
    inputs: Array | Sequence[Array] | Mapping[Any, Array] | None = None,
    ranges: Mapping[Any, Range] | None = None,
    seed: int = 0,
    xnnpack: XNNPack | None = None,
    delegate: DelegatePlugin | str | os.PathLike[str] | None = None,
    delegate_options: Mapping[str, Any] | None = None,
    operators: Iterable[OperatorPlugin] = (),
    optimize: bool = True,
    library: Library | str | os.PathLike[str] | None = None,
    seconds: float | None = None,
    runs: int | None = None,
    warmup_runs: int | None = None,
    delay: float = 0.0,
    timeout: float = 120.0,
    progress: Progress | None = None,
) -> Benchmark:
    """Time a model on each backend at each thread count, and compare the backends' outputs.

    Each configuration runs in a child process. One that fails, crashes or hangs is listed in
    `failures`; if all do, the first error is raised.

    Args:
        threads: One count or several. By default 1, 2, 4... up to the usable cores, or 16.
        backends: "default", "xnnpack" or both.
        signature: The entry point to run, in place of the first subgraph.
        shapes: Input shapes, by name or position.
        inputs: An array, a list of them, or a mapping by name. The rest are generated.
        ranges: The least and greatest value to generate for an input, by name or position.
        seed: Of the generated inputs.
        xnnpack: Flags and a weights cache for the "xnnpack" backend.
        delegate: An external delegate's path, or a delegate that pickles. It adds the backend
            "delegate", which has one thread unless `threads` is given.
        delegate_options: For a delegate that is given by its path.
        operators: Custom operators that pickle.
        optimize: As for `Interpreter`.
        library: As for `Interpreter`.
        seconds: The least time to measure each configuration for. By default, they share six.
        runs: The least number of timed calls. Without `seconds`, timing stops at that.
        warmup_runs: Untimed calls after the first. By default, as many as fit in 0.1 s.
        delay: Seconds to sleep before each timed call, as between a camera's frames.
        timeout: Seconds after which a configuration that does not answer counts as hung.
        progress: Called between measurements with the part done, from 0 to 1, and the step.
    """
    parsed = as_model(model)
    data = parsed.graph.data
    # From the file where possible, so that the load time includes reading it.
    from_file = parsed is not model and parsed.path is not None and os.path.isfile(parsed.path)
    for name, given in (("shapes", shapes), ("ranges", ranges)):
        if given is not None and not isinstance(given, Mapping):
            raise ArgumentError(f"Give {name} by input name or position, as in {{0: {given!r}}}.")
    if isinstance(library, Library):
        library = library.path
    base = Configuration(
        model=str(parsed.path) if from_file else bytes(parsed),
        signature=signature,
        shapes=dict(shapes or {}),
        backend=DEFAULT,
        threads=1,
        xnnpack=None,
        delegate=None,
        operators=tuple(operators) if isinstance(operators, Iterable) else (operators,),
        optimize=optimize,
        library=None if library is None else os.fspath(library),
    )
    configurations = _configurations(
        base, backends, threads, xnnpack, _delegate(delegate, delegate_options)
    )
    if seconds is None:
        seconds = _TIMED_SECONDS / len(configurations) if runs is None else 0
    schedule = Schedule(seconds, runs, warmup_runs, delay, timeout)
    _check(schedule)
    progress = progress or (lambda done, step: None)

    progress(0.0, "making inputs")
    survey = _survey(configurations, timeout, _by_key(inputs), dict(ranges or {}), seed)
    configurations = [each._replace(shapes=survey.shapes) for each in configurations]
    trials = run_trials(configurations, survey.samples, schedule, progress)
    finished = [trial for trial in trials if trial.error is None]
    if not finished:
        assert trials[0].error is not None
        raise trials[0].error
    results = tuple(result_of(trial, finished) for trial in finished)
    report = Benchmark(
        model=parsed.path,
        sha256=hashlib.sha256(data.data).hexdigest(),
        size_bytes=data.size,
        signature=signature,
        inputs=survey.inputs,
        hardware=hardware(),
        library_version=survey.library_version,
        library_path=survey.library_path,
        rounds=len(finished[0].rounds),
        delay=delay,
        results=results,
        failures=tuple(
            Failure(trial.configuration.backend, trial.configuration.threads, str(trial.error))
            for trial in trials
            if trial.error is not None
        ),
        comparisons=comparisons_of(finished, survey),
        best=best_of(finished, results),
    )
    progress(1.0, "done")
    return report


def thread_sweep(cores: int) -> list[int]:
    return sorted({min(count, cores) for count in _SWEEP})


def _configurations(
    base: Configuration,
    backends: str | Iterable[str],
    threads: int | Iterable[int] | None,
    xnnpack: XNNPack | None,
    delegate: DelegatePlugin | DelegateFile | None,
) -> list[Configuration]:
    names = {backends} if isinstance(backends, str) else set(backends)
    if names - {DEFAULT, XNNPACK} or not (names or delegate):
        raise ArgumentError(f'backends takes "default", "xnnpack" or both, not {backends!r}.')
    if xnnpack is not None and not (isinstance(xnnpack, XNNPack) and XNNPACK in names):
        raise ArgumentError("XNNPACK's settings must be an XNNPack, and need the xnnpack backend.")
    if threads is None:
        counts = thread_sweep(usable_cores())
    else:
        listed = threads if isinstance(threads, Iterable) else [threads]
        counts = sorted(set(map(thread_count, listed)))
    if not counts:
        raise ArgumentError("threads is empty. Give at least one count.")
    if XNNPACK in names:
        base = base._replace(xnnpack=xnnpack or XNNPack())
    variants = [base._replace(xnnpack=None), base._replace(backend=XNNPACK)]
    found = [v._replace(threads=count) for v in variants if v.backend in names for count in counts]
    if delegate is not None:  # a device may admit only one process
        variant = base._replace(backend=DELEGATE, delegate=delegate)
        found += [variant._replace(threads=count) for count in ([1] if threads is None else counts)]
    return found


def _delegate(
    delegate: DelegatePlugin | str | os.PathLike[str] | None, options: Mapping[str, Any] | None
) -> DelegatePlugin | DelegateFile | None:
    if isinstance(delegate, (str, os.PathLike)):
        return DelegateFile(os.fspath(delegate), dict(options or {}))
    if options:
        raise ArgumentError("Delegate options need the path of a delegate. Give one.")
    return delegate


def _check(schedule: Schedule) -> None:
    for name, value in schedule._asdict().items():
        is_count, positive = name.endswith("runs"), name in ("runs", "timeout")
        if value is None and is_count:
            continue
        is_number = isinstance(value, Integral if is_count else Real) and math.isfinite(value)
        if not is_number or value < 0 or (positive and not value):
            kind = "an integer" if is_count else "a number"
            bound = "above 0" if positive else "of 0 or more"
            raise ArgumentError(f"{name} must be {kind} {bound}, not {value!r}.")


def _by_key(inputs: Array | Sequence[Array] | Mapping[Any, Array] | None) -> dict[Any, Array]:
    if inputs is None or isinstance(inputs, Mapping):
        return dict(inputs or {})
    return dict(enumerate(inputs)) if isinstance(inputs, (list, tuple)) else {0: np.asarray(inputs)}


def _survey(
    configurations: Sequence[Configuration],
    timeout: float,
    given: Mapping[Any, Array],
    ranges: Mapping[Any, Range],
    seed: int,
) -> Survey:
    """Has the first backend that can load the model make the inputs for all."""
    errors = []
    for configuration in {each.backend: each for each in configurations}.values():
        with closing(Child(timeout)) as child:
            try:
                return child.call(
                    Worker.survey, configuration._replace(threads=1), given, ranges, seed
                )
            except (ArgumentError, LibraryError, NotFoundError):  # no other backend would differ
                raise
            except TFLiteError as error:
                errors.append(error)
    raise errors[0]

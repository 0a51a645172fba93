"""`benchmark`: from its arguments to configurations, and from their trials to a report."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from typing import Any

from ..dtypes import Array
from ..errors import ArgumentError, LibraryError, NotFoundError, TFLiteError
from ..model import Model, ModelSource, as_model
from ..runner import Shapes
from ..tools import Normalization
from ..tools.child import Child
from ..tools.input_files import FilePath
from ..tools.opening import ENGINES
from ..tools.random_inputs import Range
from ..xnnpack import XNNPack
from .advice import advise
from .configuration import Configuration, DelegateFile, backend_variants, expanded, thread_counts
from .machine import hardware
from .results import Benchmark
from .rounds import Progress, Schedule, alive, run_trials
from .summary import comparisons_of, failure_of, result_of
from .worker import InputSources, Survey, Worker, survey


def benchmark(
    model: ModelSource,
    *,
    member: str | None = None,
    engine: str = "auto",
    threads: int | Iterable[int] | None = None,
    backends: str | Iterable[str] = ("default", "xnnpack"),
    signature: str | None = None,
    shapes: Shapes | None = None,
    inputs: Array | Sequence[Array] | Mapping[Any, Array] | None = None,
    files: FilePath | Sequence[FilePath] = (),
    normalization: Normalization | None = None,
    sample_rate: int | None = None,
    ranges: Mapping[Any, Range] | None = None,
    seed: int = 0,
    xnnpack: XNNPack | None = None,
    delegate: Any = None,
    delegate_options: Mapping[str, Any] | None = None,
    operators: Iterable[Any] = (),
    optimize: bool = True,
    library: Any = None,
    seconds: float | None = None,
    runs: int | None = None,
    warmup_runs: int | None = None,
    delay: float = 0.0,
    timeout: float = 120.0,
    profile: bool = False,
    progress: Progress | None = None,
) -> Benchmark:
    """Time a model on each backend at each thread count, and compare the backends' outputs.

    Each configuration runs in a child process. One that fails, crashes or hangs is listed in
    `failures`; if all do, the first error is raised.

    Args:
        member: As for `Model`.
        engine: "tflite", "litert" or "both". "auto" takes the one that `Interpreter` would.
        threads: One count or several. By default 1, 2, 4... up to the usable cores, or 16.
        backends: Any of "default", "xnnpack" and "reference". The last alone means all three.
        signature: The entry point to run, in place of the first subgraph.
        inputs: An array, a list of them, or a mapping by name. The rest are generated.
        files, normalization, sample_rate: Inputs from files, as for `tools.run_files`.
        ranges, seed: As for `generate_inputs`.
        xnnpack: Flags and a weights cache for the "xnnpack" backend.
        delegate: An external delegate's path, or a delegate that pickles. It adds the backend
            "delegate", which has one thread unless `threads` is given.
        delegate_options: For a delegate that is given by its path.
        shapes, operators, optimize, library: As for `Interpreter`. Operators must pickle.
        seconds: The least time to measure each configuration for. By default, they share six.
        runs: The least number of timed calls. Without `seconds`, timing stops at that.
        warmup_runs: Untimed calls after the first. By default, as many as fit in 0.1 s.
        delay: Seconds to sleep before each timed call, as between a camera's frames.
        timeout: Seconds after which a configuration that does not answer counts as hung.
        profile: Also time each operator of the best configuration.
        progress: Called between measurements with the part done, from 0 to 1, and the step.
    """
    parsed = as_model(model) if member is None else Model(model, member=member)
    counts = None if threads is None else thread_counts(threads)
    schedule = Schedule(seconds, runs, warmup_runs, delay, timeout)
    schedule.check()
    for name, given in (("shapes", shapes), ("ranges", ranges)):
        if given is not None and not isinstance(given, Mapping):
            raise ArgumentError(f"Give {name} by input name or position, as in {{0: {given!r}}}.")
    if isinstance(delegate, (str, os.PathLike)):
        delegate = DelegateFile(os.fspath(delegate), dict(delegate_options or {}))
    elif delegate_options:
        raise ArgumentError("Delegate options need the path of a delegate. Give one.")
    if engine == "litert" and library is not None:
        raise ArgumentError("library= names a library for the tflite engine, not for litert.")
    keywords: dict[str, Any] = {} if optimize else {"optimize": False}
    if operators := tuple(operators) if isinstance(operators, Iterable) else (operators,):
        keywords["operators"] = operators
    if library is not None:
        keywords["library"] = os.fspath(getattr(library, "path", library))
    # From the file where possible, so that the load time includes reading it.
    path = parsed.path if parsed is not model and os.path.isfile(parsed.path or "") else None
    source, member = path or bytes(parsed), path and member
    base = Configuration(source, member, signature, dict(shapes or {}), keywords, engine)
    variants = backend_variants(base, backends, xnnpack, delegate)
    if inputs is not None and not isinstance(inputs, Mapping):
        inputs = dict(enumerate(inputs if isinstance(inputs, Sequence) else [inputs]))
    files = [files] if isinstance(files, (str, os.PathLike)) else files
    sources = InputSources(dict(inputs or {}), files, normalization, sample_rate, ranges, seed)

    progress = progress or (lambda done, step: None)
    progress(0.0, "making inputs")
    found, cautions = _survey(variants, counts[-1] if counts else None, sources, timeout)
    variants = [variant._replace(shapes=found.shapes) for variant in variants]
    engines = ENGINES if engine == "both" else (found.engine,)
    configurations = list(expanded(variants, engines, counts))
    with ExitStack() as children:
        trials = run_trials(configurations, found.samples, schedule, progress, children)
        if not alive(trials):
            raise next(trial.error for trial in trials if trial.error)
        finished = {result_of(trial, alive(trials)): trial for trial in alive(trials)}
        comparisons = comparisons_of(alive(trials), found)
        best, more = advise({r: trial.times for r, trial in finished.items()}, comparisons)
        try:
            timed = finished[best].child.call(Worker.profile, found.samples[0]) if profile else None
        except TFLiteError as error:  # the measurements are still worth having
            timed, more = None, [*more, f"There is no profile: {error}"]
    progress(1.0, "done")
    first = alive(trials)[0]
    return Benchmark(
        model=parsed.path,
        sha256=hashlib.sha256(parsed.graph.data.data).hexdigest(),
        size_bytes=parsed.graph.data.size,
        signature=signature,
        inputs=found.inputs,
        hardware=hardware(),
        engine=engine if engine == "both" else found.engine,
        engine_reason="both were asked for" if engine == "both" else found.engine_reason,
        library_version=first.start.library_version,
        library_path=first.start.library_path,
        rounds=len(first.rounds),
        delay=delay,
        results=tuple(finished),
        failures=tuple(failure_of(trial) for trial in trials if trial.error),
        comparisons=comparisons,
        best=best,
        cautions=(*cautions, *more),
        profile=timed,
    )


def _survey(
    variants: Sequence[Configuration], threads: int | None, sources: InputSources, timeout: float
) -> tuple[Survey, list[str]]:
    """Has the first backend that can load the model make the inputs, and choose the engine."""
    errors = []
    for variant in reversed([each for each in variants if each.backend != "reference"]):
        engine = "auto" if variant.engine == "both" else variant.engine
        with closing(Child(variant._replace(engine=engine, threads=threads), timeout)) as child:
            try:
                return child.call(survey, sources), list(child.warnings)
            except (ArgumentError, LibraryError, NotFoundError):  # no other backend would differ
                raise
            except TFLiteError as error:
                errors.append(error)
    raise errors[-1]

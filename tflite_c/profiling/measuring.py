"""Runs a copy of an interpreter under the profiler, and sums up the runs."""

from __future__ import annotations

import numbers
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ..core.engine import Profiler, Recording
from ..errors import ArgumentError, CancelledError, UnsupportedError
from ..runner import Runner
from .result import Profile, Span
from .timeline import Key, Stretch, TimelineReader

_WARM_UP_SECONDS = 0.03
_SECONDS, _FEWEST_RUNS, _MOST_RUNS = 0.3, 5, 200  # unless `runs` is given
# Reading events between runs would cool the caches, so they wait, up to this many fields.
_MOST_WAITING = 400_000


def profile_of(runner: Runner, inputs: Sequence[Any], runs: int | None) -> Profile:
    if runs is not None and not (isinstance(runs, numbers.Integral) and runs > 0):
        raise ArgumentError(f"runs must be None or a whole number from 1 up, not {runs!r}.")
    copy = runner._profiled_copy()
    executor = copy._ref.executor
    try:
        buffers = executor.buffers[copy.subgraph.index]
        if inputs:
            copy._feed(executor, buffers, inputs)
        while True:  # twice only if XNNPACK fails, and the default kernels take over
            executor.allocate(buffers)
            session = executor.session
            assert session is not None
            profiler = session.profiler()
            record = partial(_record, copy, profiler)
            record()
            if executor.session is session:
                reader = TimelineReader(executor.engine.graph, session, profiler)
                return _measure(record, profiler, reader, runs)
    finally:
        copy._ref.close()


def _record(runner: Runner, profiler: Profiler) -> Recording:
    try:
        runner.invoke()
        recording = profiler.take()
    except CancelledError:
        if not profiler.overflowed:
            raise
    if profiler.overflowed:
        raise UnsupportedError(
            f"One inference runs more than {profiler.most_events // 2:,} operators, which is too "
            "many to profile. Give inputs that make the model's loops shorter."
        )
    return recording


def _measure(
    record: Callable[[], Recording], profiler: Profiler, reader: TimelineReader, runs: int | None
) -> Profile:
    warm = time.perf_counter() + _WARM_UP_SECONDS
    for _ in range(_MOST_RUNS):
        record()
        if time.perf_counter() > warm:
            break
    reader.calibrate(record)

    done, deadline = 0, time.perf_counter() + _SECONDS

    def wants_more() -> bool:
        if runs is not None:
            return done < runs
        return done < _FEWEST_RUNS or (done < _MOST_RUNS and time.perf_counter() < deadline)

    times: defaultdict[Key, list[float]] = defaultdict(list)
    calls: Counter[Key] = Counter()
    totals: list[float] = []
    typical: list[Stretch] = []
    while not done or wants_more():
        recordings: list[Recording] = []
        waiting = 0
        while not recordings or (wants_more() and waiting < _MOST_WAITING):
            recordings.append(record())
            waiting += len(recordings[-1]) + 1
            done += 1
        cost = profiler.event_cost(recordings)
        timelines = [reader.read(recording, cost) for recording in recordings]
        totals += [_add_run(timeline, times, calls) for timeline in timelines]
        timelines.sort(key=lambda timeline: max((s.end for s in timeline), default=0))
        typical = timelines[len(timelines) // 2]

    usual = {key: _typical(own, done) for key, own in times.items()}
    # Most runs have a delay somewhere, though most runs of any one operator have none.
    scale = _typical(totals, done) / (sum(usual.values()) or 1)
    described = reader.operators | {
        key: reader.operators[key]._replace(calls=calls[key] / done, time_us=scale * time_us)
        for key, time_us in usual.items()
    }
    spans = (Span(described[s.key], s.start, s.end - s.start) for s in typical)
    return Profile(tuple(described[key] for key in times), done, tuple(spans))


def _add_run(
    timeline: list[Stretch], times: defaultdict[Key, list[float]], calls: Counter[Key]
) -> float:
    """Returns the run's whole time."""
    totals: defaultdict[Key, float] = defaultdict(float)
    for key, _, _, own in timeline:
        if own is not None:
            totals[key] += own
            calls[key] += 1
    for key, total in totals.items():
        times[key].append(total)
    return sum(totals.values())


def _typical(times: list[float], runs: int) -> float:
    """The mean of the middle half: as robust as a median, but finer than XNNPACK's microsecond.

    An operator in a branch counts in proportion to the runs that took the branch.
    """
    quarter = (len(times) + 1) // 4
    middle = sorted(times)[quarter : len(times) - quarter]
    return sum(middle) / len(middle) * len(times) / runs

"""Drives the configurations in turn, so that one runs at a time and all meet the same noise."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from numbers import Integral, Real
from typing import NamedTuple

from ..delegation import Delegation
from ..dtypes import Array
from ..errors import ArgumentError, LibraryError, TFLiteError
from ..tools.child import Child
from .configuration import EXPORTED, REFERENCE, XNNPACK, Configuration
from .speedup import FEWEST_ROUNDS
from .worker import MOST_SAMPLE_BYTES, Round, Start, Worker

Progress = Callable[[float, str], object]  # the part done, from 0 to 1, and the present step

_TIMED = 6.0  # seconds for all configurations; starts and pauses bring it to about ten
_MOST_ROUNDS = 20
_SHORTEST_ROUND = 0.075  # seconds; below this, the pauses between rounds take over
_SHORTEST_SAMPLE = 5e-6  # seconds; reading the clock takes about 1% of this
_WARM_UP = 0.1  # seconds
_COMPARING = 0.25  # seconds that the slowest configuration may spend on further inputs


class Schedule(NamedTuple):
    seconds: float | None  # the least time for each configuration
    runs: int | None  # the least number of timed calls
    warmup_runs: int | None
    delay: float
    timeout: float

    def check(self) -> None:
        for name, value in self._asdict().items():
            is_count, positive = name.endswith("runs"), name in ("runs", "timeout")
            if value is None and (is_count or name == "seconds"):
                continue
            is_number = isinstance(value, Integral if is_count else Real) and math.isfinite(value)
            if not is_number or value < 0 or (positive and not value):
                kind = "an integer" if is_count else "a number"
                bound = "above 0" if positive else "of 0 or more"
                raise ArgumentError(f"{name} must be {kind} {bound}, not {value!r}.")


class Trial:
    """What has been measured of one configuration. It stops at its first error."""

    start: Start
    delegation: Delegation
    outputs: list[tuple[Array, ...]]  # for each sample

    def __init__(self, configuration: Configuration, timeout: float, children: ExitStack) -> None:
        self.configuration = configuration
        self.label, self.threads = configuration.label, configuration.threads or 1
        self.child = children.enter_context(closing(Child(Worker(configuration), timeout)))
        self.rounds: list[Round] = []
        self.batch = 1  # calls that are timed as one
        self.error: TFLiteError | None = None

    @property
    def times(self) -> list[Array]:
        return [measured.times for measured in self.rounds]

    @contextmanager
    def attempt(self) -> Iterator[Child]:
        try:
            yield self.child
        except LibraryError:  # a wrong path is the caller's mistake, and no finding
            raise
        except TFLiteError as error:
            self.error = error
            self.child.close()


def run_trials(
    configurations: Sequence[Configuration],
    samples: list[list[Array]],
    schedule: Schedule,
    progress: Progress,
    children: ExitStack,
) -> list[Trial]:
    """Where rewrites change what XNNPACK runs, this adds a trial of the file as exported."""
    trials = [Trial(each, schedule.timeout, children) for each in configurations]
    starting = samples[0], schedule, progress
    _start(trials, *starting)
    for trial in alive(trials):
        own = trial.configuration
        if (own.backend, own.threads) == (XNNPACK, trials[0].threads) and trial.start.rewrites:
            exported = own.having(XNNPACK, optimize=False)._replace(label=own.label + EXPORTED)
            _start([twin := Trial(exported, schedule.timeout, children)], *starting)
            if twin.error or twin.start.rewrites != trial.start.rewrites:
                trials.append(twin)
            else:  # they are not for speed, and stay
                twin.child.close()
    if alive(trials):
        _time(alive(trials), schedule, progress)
        progress(0.97, "comparing outputs")
        _end(alive(trials), samples)
    return sorted(trials, key=lambda trial: trial.label == REFERENCE)


def alive(trials: Sequence[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.error is None]


def _start(
    trials: list[Trial], inputs: list[Array], schedule: Schedule, progress: Progress
) -> None:
    for trial in trials:  # so that no import runs beside a load
        with trial.attempt() as child:
            child.wait_until_ready()
    warm_up = (0, _WARM_UP) if schedule.warmup_runs is None else (schedule.warmup_runs, 0.0)
    for trial in alive(trials):
        progress(0.05, f"loading {trial.label}, {trial.threads} thread(s)")
        with trial.attempt() as child:
            trial.start = child.call(Worker.start, inputs, *warm_up)
            if not schedule.delay:
                trial.batch = math.ceil(_SHORTEST_SAMPLE / max(trial.start.call, 1e-7))


def _time(trials: list[Trial], schedule: Schedule, progress: Progress) -> None:
    total = schedule.seconds
    if total is None:
        total = _TIMED / len(trials) if schedule.runs is None else 0
    slowest = max(trial.start.call for trial in trials) + schedule.delay
    count = min(max(int(total / max(slowest, _SHORTEST_ROUND)), FEWEST_ROUNDS), _MOST_ROUNDS)
    runs = schedule.runs or count
    if not total:
        count = min(runs, 2 * FEWEST_ROUNDS)
    seconds, rewarm, shuffler = total / count, schedule.warmup_runs != 0, random.Random(0)
    for number in range(count):
        calls = (runs + number) // count  # these add up to `runs`
        order = shuffler.sample(alive(trials), len(alive(trials)))
        for position, trial in enumerate(order):
            done = (number + position / len(order)) / count
            progress(0.15 + 0.8 * done, f"round {number + 1} of {count}")
            with trial.attempt() as child:
                child.timeout = schedule.timeout + seconds + 2 * calls * slowest
                turn = -(-calls // trial.batch), seconds, trial.batch, schedule.delay, rewarm
                trial.rounds.append(child.call(Worker.round, *turn))


def _end(trials: list[Trial], samples: list[list[Array]]) -> None:
    count = len(samples)
    for trial in trials:
        time_for = int(_COMPARING / max(trial.start.call, 1e-9))
        count = min(count, time_for, MOST_SAMPLE_BYTES // max(trial.start.output_bytes, 1))
    for trial in trials:
        with trial.attempt() as child:
            trial.delegation, trial.outputs = child.call(Worker.end, samples[: max(count, 1)])

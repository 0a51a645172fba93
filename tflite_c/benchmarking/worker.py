"""What runs in a child process: one configuration's interpreter, when its parent asks."""

from __future__ import annotations

import time
from array import array
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ..delegation import Delegation
from ..dtypes import Array, Shape
from ..errors import ShapeError
from ..interpreter import Interpreter
from ..profiling import Profile
from ..quantization import Quantization
from ..tools import Normalization, self_test
from ..tools.feeding import Feeder
from ..tools.input_files import FilePath, by_input
from ..tools.predictions import Detector, find_detector
from ..tools.random_inputs import Range, generate_inputs
from .configuration import Configuration
from .machine import peak_memory, reset_peak_memory, time_without_a_core, wait_until_idle
from .results import InputInfo

MOST_SAMPLE_BYTES = 32_000_000

_MOST_SAMPLES = 16
_REWARMING = 0.005  # seconds, to wake the threads and refill the caches before each round


class InputSources(NamedTuple):
    arrays: Mapping[Any, Any]
    files: Sequence[FilePath]
    normalization: Normalization | None
    sample_rate: int | None
    ranges: Mapping[Any, Range] | None
    seed: int


class Survey(NamedTuple):
    """What every configuration will be fed, and what comes out."""

    inputs: tuple[InputInfo, ...]
    samples: list[list[Array]]  # each has one array for each input; the first is timed
    shapes: dict[int, Shape]  # that differ from the file's, by position
    outputs: list[tuple[int, str, Quantization | None]]  # tensor index, name and quantization
    detector: Detector | None
    engine: str
    engine_reason: str


class Start(NamedTuple):
    """How a configuration began. Times are in seconds."""

    load: float
    first_inference: float
    call: float  # a rough figure, from the warm-up
    peak_memory: int | None
    output_bytes: int
    rewrites: tuple[str, ...]
    library_version: str
    library_path: str


class Round(NamedTuple):
    times: Array  # of one call in each sample, in microseconds
    cpu_seconds: float
    waiting: float  # the time that its threads waited for a core, over the time that passed


def survey(configuration: Configuration, sources: InputSources) -> Survey:
    net, runner = configuration.open()
    tensors = runner.inputs
    feeder = Feeder(net.model, runner, sources.normalization, sources.sample_rate)
    feeds = list(islice(feeder.feeds(sources.files), _MOST_SAMPLES))
    given = [by_input([*sources.arrays.items(), *feed.arrays.items()], tensors) for feed in feeds]
    samples: list[list[Array]] = []
    for number in range(_MOST_SAMPLES if len(given[0]) < len(tensors) else len(given)):
        known, seed = given[number % len(given)], sources.seed + number
        samples.append(generate_inputs(runner, known, ranges=sources.ranges, seed=seed))
        if (number + 2) * sum(values.nbytes for values in samples[0]) > MOST_SAMPLE_BYTES:
            break
    for key, shape in configuration.shapes.items():
        if tensors[key].shape != tuple(shape):
            raise ShapeError(
                f"Input {tensors[key].name!r} is to have shape {tuple(shape)}, but its array "
                f"has {tensors[key].shape}. Give only one of the two."
            )
    inputs = tuple(
        InputInfo(t.name, t.info.element.name, t.shape, t.shape_signature, i not in given[0])
        for i, t in enumerate(tensors)
    )
    shapes = {i: t.shape for i, t in enumerate(tensors) if t.shape != t.info.shape}
    outs = [(t.index, t.name, t.quantization if t.is_quantized else None) for t in runner.outputs]
    detector = find_detector(runner.subgraph)
    return Survey(inputs, samples, shapes, outs, detector, net.engine, net.engine_reason)


class Worker:
    def __init__(self, configuration: Configuration) -> None:
        self._configuration = configuration

    def start(self, inputs: Sequence[Array], runs: int, seconds: float) -> Start:
        """Load the model, run it once, and warm it up for `runs` calls and `seconds`."""
        # The engine's own start is no cost of this model.
        engine, library = self._configuration.engine, self._configuration.settings().get("library")
        Interpreter(self_test.MODEL, 1, xnnpack=False, engine=engine, library=library).close()
        reset_peak_memory()
        memory_before, started = peak_memory(), time.perf_counter()
        self._net, self._runner = self._configuration.open()
        load = time.perf_counter() - started
        for tensor, values in zip(self._runner.inputs, inputs, strict=True):
            tensor.set(values)
        self._call = first = self._time(1, 0)[0] / 1e9
        peak = peak_memory()  # before the timings take up room
        memory = None if peak is None or memory_before is None else peak - memory_before
        if runs or seconds > first:
            self._call = min(self._time(runs, seconds)) / 1e9
        output_bytes = sum(tensor.numpy().nbytes for tensor in self._runner.outputs)
        self._settle()
        facts = self._net.rewrites, self._net.library.version, self._net.library.path
        return Start(load, first, self._call, memory, output_bytes, *facts)

    def round(self, samples: int, seconds: float, batch: int, delay: float, rewarm: bool) -> Round:
        """Take at least `samples` timings of `batch` calls each, for at least `seconds`."""
        began, waited_before = time.perf_counter(), time_without_a_core()
        if rewarm and self._call < 4 * _REWARMING:
            self._time(1, _REWARMING, batch)
        wall_before, cpu_before = time.perf_counter(), time.process_time()
        times = self._time(samples, seconds, batch, delay)
        cpu_seconds = time.process_time() - cpu_before
        wall_seconds = time.perf_counter() - wall_before
        if not delay:  # leave out the loop's own time; spinning through a delay does count
            cpu_seconds *= sum(times) / 1e9 / wall_seconds
        waiting = (time_without_a_core() - waited_before) / (time.perf_counter() - began)
        self._settle()
        return Round(np.maximum(times, 1) / (1000 * batch), cpu_seconds, waiting)

    def end(self, samples: list[list[Array]]) -> tuple[Delegation, list[tuple[Array, ...]]]:
        self._net.reset()  # each configuration has made another number of calls
        return self._runner.delegation(), [tuple(self._runner.run(*each)) for each in samples]

    def profile(self, inputs: Sequence[Array]) -> Profile:
        return self._runner.profile(*inputs)

    def _time(self, samples: int, seconds: float, batch: int = 1, delay: float = 0) -> array[int]:
        """The nanoseconds of each sample."""
        invoke, clock, calls = self._runner.invoke, time.perf_counter_ns, range(batch)
        times = array("q")
        deadline = clock() + seconds * 1e9
        while True:
            if delay:
                time.sleep(delay)
            before = clock()
            for _ in calls:
                invoke()
            after = clock()
            times.append(after - before)
            if after >= deadline and len(times) >= samples:
                return times

    def _settle(self) -> None:
        if self._net.threads > 1 or "delegates" in self._configuration.keywords:
            wait_until_idle()

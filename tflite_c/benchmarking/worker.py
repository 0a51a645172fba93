"""The child process. It holds one interpreter, and runs it only when its parent asks."""

from __future__ import annotations

import math
import os
import pickle
import signal
import sys
import threading
import time
import warnings
from array import array
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ..delegation import Delegation
from ..dtypes import Array, Shape
from ..engines.tflite.library import load_library
from ..errors import ArgumentError, RunError, ShapeError, TFLiteError
from ..quantization import Quantization
from .configuration import Configuration
from .inputs import Range, generate_inputs
from .machine import peak_memory, reset_peak_memory, time_without_a_core, wait_until_idle
from .results import InputInfo

READY = b"tflite_c worker ready\n"
MOST_SAMPLE_BYTES = 32_000_000

_MOST_SAMPLES = 16
_SHORTEST_SAMPLE = 5e-6  # reading the clock takes about 1% of this
_REWARMING = 0.005  # seconds, to wake the threads and refill the caches before each round


class Survey(NamedTuple):
    """What every configuration will be fed, and what comes out."""

    inputs: tuple[InputInfo, ...]
    samples: list[list[Array]]  # each has one array for each input; the first is timed
    shapes: dict[int, Shape]  # that differ from the file's, by position
    outputs: list[tuple[str, Quantization | None]]
    library_version: str
    library_path: str


class Start(NamedTuple):
    """How a configuration began. Times are in seconds."""

    load: float
    first_inference: float
    call: float  # a rough figure, from the warm-up
    peak_memory: int | None
    output_bytes: int


class Round(NamedTuple):
    times: Array  # of one call in each sample, in microseconds
    cpu_seconds: float
    waiting: float  # the time that its threads waited for a core, over the time that passed


class End(NamedTuple):
    delegation: Delegation
    outputs: list[tuple[Array, ...]]  # for each sample
    warnings: tuple[str, ...]


class Worker:
    def __init__(self) -> None:
        self._warnings: dict[str, None] = {}
        warnings.showwarning = lambda message, *_, **__: self._warnings.update({str(message): None})

    def survey(
        self,
        configuration: Configuration,
        given: Mapping[Any, Any],
        ranges: Mapping[Any, Range],
        seed: int,
    ) -> Survey:
        net, runner = configuration.open()
        tensors = runner.inputs
        first = generate_inputs(runner, given, ranges=ranges, seed=seed)
        for key, shape in configuration.shapes.items():
            if tensors[key].shape != tuple(shape):
                raise ShapeError(
                    f"Input {tensors[key].name!r} is to have shape {tuple(shape)}, but its array "
                    f"has {tensors[key].shape}. Give only one of the two."
                )
        fixed = {tensors.position(key) for key in given}
        room = MOST_SAMPLE_BYTES // max(1, sum(values.nbytes for values in first))
        count = min(_MOST_SAMPLES, room) if len(fixed) < len(tensors) else 1
        more = [
            generate_inputs(runner, given, ranges=ranges, seed=seed + n) for n in range(1, count)
        ]
        return Survey(
            tuple(
                InputInfo(t.name, t.info.element.name, t.shape, t.shape_signature, i not in fixed)
                for i, t in enumerate(tensors)
            ),
            [first, *more],
            {i: t.shape for i, t in enumerate(tensors) if t.shape != t.info.shape},
            [(t.name, t.quantization if t.is_quantized else None) for t in runner.outputs],
            net.library.version,
            net.library.path,
        )

    def start(
        self, configuration: Configuration, inputs: Sequence[Array], runs: int, seconds: float
    ) -> Start:
        """Load the model, run it once, and warm it up for `runs` calls and `seconds`."""
        self._has_threads = configuration.threads > 1 or configuration.delegate is not None
        load_library(configuration.library)
        reset_peak_memory()
        memory_before = peak_memory()
        started = time.perf_counter()
        self._net, self._runner = configuration.open()
        loaded = time.perf_counter()
        for tensor, values in zip(self._runner.inputs, inputs, strict=True):
            tensor.set(values)
        fed = time.perf_counter()
        self._runner.invoke()
        self._call = first = time.perf_counter() - fed
        peak = peak_memory()  # before the timings take up room
        memory = None if peak is None or memory_before is None else peak - memory_before
        if runs or seconds > first:
            self._call = min(self._time(runs, seconds)) / 1e9
        output_bytes = sum(tensor.numpy().nbytes for tensor in self._runner.outputs)
        self._settle()
        return Start(loaded - started, first, self._call, memory, output_bytes)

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

    def end(self, samples: Sequence[Sequence[Array]]) -> End:
        delegation = self._runner.delegation()
        self._net.reset()  # each configuration has made another number of calls
        outputs = [tuple(self._runner.run(*sample)) for sample in samples]
        return End(delegation, outputs, tuple(self._warnings))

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
        if self._has_threads:
            wait_until_idle()


def batch_size(call: float) -> int:
    """How many calls of this many seconds to time as one."""
    return math.ceil(_SHORTEST_SAMPLE / max(call, 1e-7))


def serve() -> None:
    """Answer each pickled (method, arguments) on stdin with a pickled value or error."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a delegate may print
    threading.Thread(target=_exit_with_parent, args=[os.getppid()], daemon=True).start()
    worker = Worker()
    with suppress(EOFError, BrokenPipeError):
        replies.write(READY)
        while True:
            replies.flush()
            request = pickle.load(sys.stdin.buffer)
            try:
                method, arguments = _unpickled(request)
                del request
                reply = getattr(worker, method)(*arguments)
            except TFLiteError as error:
                reply = error
            except Exception as error:
                reply = RunError(f"{type(error).__name__}: {error}")
            pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)


def _unpickled(request: bytes) -> Any:
    try:
        return pickle.loads(request)
    except (AttributeError, ImportError) as error:
        raise unfit_for_child(error) from None


def unfit_for_child(error: Exception) -> ArgumentError:
    return ArgumentError(
        f"A benchmark runs in child processes, so its arguments must pickle: {error}. Define "
        "operators and delegates at the top level of a module that the script imports."
    )


def _exit_with_parent(parent: int) -> None:
    """A model that never ends would outlive a parent that was killed."""
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)

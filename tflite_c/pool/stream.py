"""One call of `map`.

A thread of its own reads the source, since a read may block for as long as a result is withheld.
The crew takes whatever has arrived, so samples are grouped only when they come faster than they
are run. The consumer touches nothing that Ctrl-C could leave locked.
"""

from __future__ import annotations

import contextvars
import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from queue import SimpleQueue
from time import perf_counter
from typing import Any

import numpy as np

from ..core.named import Named
from ..errors import TFLiteError
from ..runner import Outputs
from .crew import Crew
from .folding import Folder
from .pace import Pace
from .samples import are_alike, at_position, copy_of, snapshot, stacked
from .workers import Worker, Workers, ring

Sample = tuple[Any, ...]

_LARGEST_GROUP = 256
_SECONDS_FOR_A_READ_TO_END = 0.1
_ndarray = np.ndarray


class _Group:
    """Consecutive samples. `error` comes after `results`, and ends the stream."""

    __slots__ = ("done", "error", "results", "samples", "start")

    def __init__(self, start: int, samples: list[Sample]) -> None:
        self.start = start
        self.samples = samples
        self.results: list[Outputs] = []
        self.error: BaseException | None = None
        self.done = False


class Stream:
    def __init__(self, workers: Workers, crew: Crew, folder: Folder, read_ahead: int) -> None:
        net = workers.all[0].net
        self._inputs = net.inputs
        self._outputs_type: type[Named[Any]] = type(net.outputs)
        self._workers = workers
        self._crew = crew
        self._folder = folder
        self._read_ahead = read_ahead
        self._pace = Pace(folder.cost(None).seconds())
        self._step = 1  # samples in one inference, lately
        self._lock = threading.Lock()
        self._arrived: deque[Sample] = deque()
        self._groups: deque[_Group] = deque()
        self._grouped = 0
        self._runners = 0
        self._permitted = 0  # how many items may have been read
        self._total: int | None = None  # once the source has ended
        self._source_error: BaseException | None = None
        self._stopped = False
        self._stop_reason: BaseException | None = None
        self._wake_reader: SimpleQueue[None] = SimpleQueue()
        self._wake_consumer: SimpleQueue[None] = SimpleQueue()
        self._reader: threading.Thread | None = None

    def results(self, source: Iterator[Any]) -> Iterator[Outputs]:
        delivered, groups = 0, self._groups
        try:
            self._permit(delivered)
            self._reader = threading.Thread(
                target=contextvars.copy_context().run,
                args=(self._read, source),
                name="tflite_c map",
                daemon=True,
            )
            self._reader.start()
            while delivered != self._total:
                is_ready = groups and groups[0].done
                if self._stop_reason is not None:  # after which a group may be cut short
                    raise self._stop_reason
                if not is_ready:
                    self._wake_consumer.get()
                    continue
                group = groups.popleft()
                yield from group.results
                if group.error is not None:
                    raise group.error
                delivered += len(group.results)
                self._permit(delivered)
            if self._source_error is not None:
                raise self._source_error
        finally:
            self.stop()
            self.join()

    def stop(self, reason: BaseException | None = None) -> None:
        self._stop_reason, self._stopped = reason, True
        ring(self._wake_reader)
        ring(self._wake_consumer)

    def join(self) -> None:
        """A read that blocks cannot be interrupted. Its thread ends when it returns."""
        reader = None if sys.is_finalizing() else self._reader  # by then, no thread can end
        if reader is not None and reader.is_alive() and reader is not threading.current_thread():
            reader.join(_SECONDS_FOR_A_READ_TO_END)

    def _group_size(self) -> int:
        return min(self._pace.piece(self._step, _LARGEST_GROUP), _LARGEST_GROUP)

    def _permit(self, delivered: int) -> None:
        """Two groups for each worker, but no more than the consumer has shown a use for."""
        least = 2 * len(self._workers.all) + 1
        ahead = min(least * self._group_size(), least + delivered, self._read_ahead)
        self._permitted = delivered + ahead
        ring(self._wake_reader)

    def _read(self, source: Iterator[Any]) -> None:
        count, arrive, most = 0, self._arrived.append, len(self._workers.all)
        takes_one = len(self._inputs) == 1
        try:
            for item in source:
                try:
                    is_plain = takes_one and type(item) is _ndarray
                    arrive((copy_of(item),) if is_plain else snapshot(self._inputs, item))
                except Exception as error:
                    at_position(error, count)
                    raise
                count += 1
                if self._runners < most:
                    self._recruit()
                while count >= self._permitted and not self._stopped:
                    self._wake_reader.get()
                if self._stopped:
                    return
        except BaseException as error:
            self._source_error = error
        self._total = count
        ring(self._wake_consumer)

    def _recruit(self) -> None:
        if self._runners and not self._pace.suits_threads(self._step):
            return
        with self._lock:
            self._runners += 1
        try:
            self._crew.submit(self._run_next)
        except RuntimeError as error:  # closed, or out of threads
            self.stop(error)

    def _run_next(self) -> bool:
        arrived = self._arrived
        with self._lock:
            # Step down before looking, so that the reader cannot count on a runner that has left.
            self._runners -= 1
            if self._stopped or not arrived:
                return False
            if self._runners and not self._pace.suits_threads(self._step):
                return False
            self._runners += 1
            count = min(len(arrived), self._group_size())
            group = _Group(self._grouped, [arrived.popleft() for _ in range(count)])
            self._grouped += count
            self._groups.append(group)
        try:
            self._workers.call(self._run_group, group)
        except BaseException as error:
            group.error = at_position(error, group.start + len(group.results))
        group.samples, group.done = [], True
        ring(self._wake_consumer)
        return True

    def _run_group(self, worker: Worker, group: _Group) -> None:
        samples, results, run = group.samples, group.results, worker.net.run
        fold = None
        if len(samples) > 1 and self._inputs:
            columns = list(zip(*samples, strict=True))
            if all(map(are_alike, columns)):
                shapes = tuple(value.shape for value in samples[0])
                fold = self._folder.if_worthwhile(worker, shapes, len(samples))
            self._step = 1 if fold is None else fold.size
        began = perf_counter()
        with suppress(TFLiteError):  # one at a time, the sample at fault will show
            while fold is not None and len(samples) - len(results) >= fold.least:
                part = slice(len(results), len(results) + fold.size)
                outputs = fold.run(worker, [stacked(column[part]) for column in columns])
                # Copies, so that a result that is kept does not hold those of its whole group.
                rows = (map(copy_of, output) for output in outputs)
                results += map(self._outputs_type, zip(*rows, strict=True))
        for sample in samples[len(results) :]:
            if self._stopped:
                return
            results.append(run(*sample))
        self._pace.record(len(samples), perf_counter() - began)

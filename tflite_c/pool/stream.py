"""One call of `map`: reads its source ahead, and hands out the results one by one.

A thread of its own reads the source, since a read may block for as long as a result is withheld.
Runners take whatever has arrived, so samples are grouped only when they come faster than they are
run. The consumer touches nothing that Ctrl-C could leave locked.
"""

from __future__ import annotations

import contextvars
import sys
import threading
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..core.named import Named
from ..runner import Outputs
from .folding import FoldCache
from .samples import at_position, copy_of, read_item
from .scheduler import Scheduler
from .threads import TaskThreads
from .workers import Wakeup, Workers

_LARGEST_PIECE = 256
_SECONDS_FOR_A_READ_TO_END = 0.1
_ndarray = np.ndarray


class Stream:
    def __init__(
        self, workers: Workers, threads: TaskThreads, folds: FoldCache, read_ahead: int
    ) -> None:
        net = workers.all[0].net
        self._inputs = net.inputs
        self._outputs_type: type[Named[Any]] = type(net.outputs)
        self._read_ahead = read_ahead
        self._pieces_ahead = 2 * len(workers.all) + 1
        arrived: deque[tuple[Any, ...]] = deque()
        self._arrive = arrived.append

        def take(start: int, stop: int) -> list[tuple[Any, ...]]:
            return list(zip(*[arrived.popleft() for _ in range(start, stop)], strict=True))

        self._scheduler = Scheduler(workers, threads, folds, take, _LARGEST_PIECE)
        self._permitted = 0  # how many items may have been read
        self._may_read = Wakeup()
        self._source_error: BaseException | None = None
        self._reader: threading.Thread | None = None

    def results(self, source: Iterator[Any]) -> Iterator[Outputs]:
        try:
            self._permit(0)
            self._reader = threading.Thread(
                target=contextvars.copy_context().run,
                args=(self._read, source),
                name="tflite_c map",
                daemon=True,
            )
            self._reader.start()
            for piece in self._scheduler.results():
                for outputs in piece.folded:
                    # Copies, so that a result that is kept does not hold those of its whole fold.
                    rows = (map(copy_of, output) for output in outputs)
                    yield from map(self._outputs_type, zip(*rows, strict=True))
                yield from piece.single
                self._permit(piece.first_single + len(piece.single))
            if self._source_error is not None:
                raise self._source_error
        finally:
            self.stop()
            self.join()

    def stop(self, reason: BaseException | None = None) -> None:
        self._scheduler.stop(reason)
        self._may_read.send()

    def join(self) -> None:
        """A read that blocks cannot be interrupted. Its thread ends when it returns."""
        reader = None if sys.is_finalizing() else self._reader  # by then, no thread can end
        if reader is not None and reader.is_alive() and reader is not threading.current_thread():
            reader.join(_SECONDS_FOR_A_READ_TO_END)

    def _permit(self, delivered: int) -> None:
        """Two pieces for each worker, but no more than the consumer has shown a use for."""
        pieces = self._pieces_ahead
        ahead = min(pieces * self._scheduler.piece_size(), pieces + delivered, self._read_ahead)
        self._permitted = delivered + ahead
        self._may_read.send()

    def _read(self, source: Iterator[Any]) -> None:
        scheduler, arrive, takes_one = self._scheduler, self._arrive, len(self._inputs) == 1
        try:
            for position, item in enumerate(source):
                try:
                    is_plain = takes_one and type(item) is _ndarray
                    arrive((copy_of(item),) if is_plain else read_item(self._inputs, item))
                except Exception as error:
                    at_position(error, position)
                    raise
                scheduler.add_sample()
                while position + 1 >= self._permitted and not scheduler.stopped:
                    self._may_read.wait()
                if scheduler.stopped:
                    return
        except BaseException as error:
            self._source_error = error
        scheduler.end_samples()

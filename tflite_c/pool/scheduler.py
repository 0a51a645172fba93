"""Shares the samples of one `run_batch` or `map` among the workers, and keeps their order.

A *runner* is a thread that takes pieces of consecutive samples for as long as any are waiting. The
pool's threads become runners when there is work enough, and the caller of `run_batch` is one too.
"""

from __future__ import annotations

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import repeat
from time import perf_counter
from typing import Any

from ..dtypes import Array
from ..errors import TFLiteError
from ..runner import Outputs
from .batch import BatchResults
from .folding import Fold, FoldCache, Shapes
from .samples import are_alike, at_position, stacked
from .threads import TaskThreads
from .workers import Wakeup, Worker, Workers, closed_error

Columns = Sequence[Any]  # for each input, its values: as one array, or else in a sequence

# A piece hides the cost of handing it out, yet lets other callers in soon.
_SECONDS_PER_PIECE = 1e-3
_SECONDS_WORTH_A_THREAD = 50e-6
# Threads that come back for the GIL more often than this only slow each other down.
_LEAST_SECONDS_PER_INVOKE = 15e-6


class Piece:
    """The results of consecutive samples: `folded`, then `single`, and then perhaps an `error`."""

    __slots__ = ("done", "error", "first_single", "folded", "single")

    def __init__(self, start: int) -> None:
        self.folded: list[list[Array]] = []  # the stacked outputs of each inference
        self.first_single = start  # the position of the first sample that was not folded
        self.single: list[Outputs] = []
        self.error: BaseException | None = None
        self.done = False


class Scheduler:
    """`take(start, stop)` gives those samples. It is asked for each once, in order."""

    def __init__(
        self,
        workers: Workers,
        threads: TaskThreads,
        folds: FoldCache,
        take: Callable[[int, int], Columns],
        largest_piece: int = sys.maxsize,
    ) -> None:
        self.stopped = False
        self._workers = workers
        self._threads = threads
        self._folds = folds
        self._take = take
        self._largest_piece = largest_piece
        self._lock = threading.Lock()
        self._pieces: deque[Piece] = deque()
        self._piece_done = Wakeup()
        self._stop_reason: BaseException | None = None
        self._most_runners = len(workers.all)
        self._arrived = self._taken = self._runners = 0
        self._is_complete = False  # whether all samples have arrived
        self._batch: BatchResults | None = None
        self._fold: Fold | None = None  # the one last chosen
        self._step = 1  # the samples in one of its inferences
        # This estimate may be far too low, so pieces grow only as they are timed.
        self._set_speed(folds.cost(None).seconds())
        self._piece_limit = 1

    def run_batch(self, count: int, shapes: Shapes | None, results: BatchResults) -> None:
        """Run all the samples, with this thread as a runner. `shapes` are those of each."""
        self._arrived, self._is_complete, self._runners, self._batch = count, True, 1, results
        if shapes is not None and count > 1:
            self._workers.call(lambda worker, _: self._choose_fold(worker, shapes, count), None)
        fold = self._fold
        self._set_speed(
            self._folds.cost(shapes).seconds() if fold is None else fold.seconds_per_sample
        )
        try:
            for piece in self.results():
                if piece.single:
                    results.store_single(piece.first_single, piece.single)
        finally:
            self.stop()

    def add_sample(self) -> None:
        self._arrived += 1
        if not self._runners or (self._runners < self._most_runners and self._suits_threads):
            self._add_runner()

    def end_samples(self) -> None:
        self._is_complete = True
        self._piece_done.send()

    def results(self) -> Iterator[Piece]:
        """The pieces in order. The first bad sample raises, after all that came before it."""
        pieces = self._pieces
        while not (self._is_complete and self._taken == self._arrived and not pieces):
            is_ready = pieces and pieces[0].done
            if self._stop_reason is not None:  # after which a piece may be cut short
                raise self._stop_reason
            if is_ready:
                yield (piece := pieces.popleft())
                if piece.error is not None:
                    try:
                        raise piece.error
                    finally:
                        piece.error = None  # its traceback leads back here
            elif self._batch and self._taken < self._arrived:
                self._workers.call(self._run_piece, Exception)
            else:
                self._piece_done.wait()

    def stop(self, reason: BaseException | None = None) -> None:
        self._stop_reason, self.stopped = reason, True
        self._piece_done.send()

    def piece_size(self) -> int:
        """Whole folds, as many as suit the time that samples have been taking."""
        size = min(int(_SECONDS_PER_PIECE / self._seconds_per_sample), self._piece_limit)
        if self._is_complete:  # shrink toward the end, so that all runners finish together
            size = min(size, (self._arrived - self._taken) // (2 * self._most_runners))
        return min(max(size // self._step, 1) * self._step, self._largest_piece)

    def _set_speed(self, seconds_per_sample: float) -> None:
        self._seconds_per_sample = max(seconds_per_sample, 1e-9)
        self._suits_threads = seconds_per_sample * self._step > _LEAST_SECONDS_PER_INVOKE

    def _needs_runner(self) -> bool:
        """Whether there is work for one more runner."""
        waiting = 0 if self.stopped else self._arrived - self._taken
        if not self._runners:
            return waiting > 0
        return (
            self._runners < self._most_runners
            and self._suits_threads
            and self._seconds_per_sample * waiting > _SECONDS_WORTH_A_THREAD
        )

    def _add_runner(self) -> None:
        with self._lock:
            if not self._needs_runner():
                return
            self._runners += 1
        try:
            self._threads.submit(self._run_in_pool_thread)
        except RuntimeError as error:  # closed, or out of threads
            if not self._batch:  # whose caller can do it all
                self.stop(error)

    def _run_in_pool_thread(self) -> bool:
        with self._lock:
            # Step down before looking, so that `add_sample` cannot count on a runner that has left.
            self._runners -= 1
            if not self._needs_runner():
                return False
            self._runners += 1
        try:
            self._workers.call(self._run_piece, BaseException)
        except TFLiteError as error:  # closed
            self.stop(error)
        return True

    def _run_piece(self, worker: Worker, caught: type[BaseException]) -> None:
        """`caught` is what counts as a sample's error. In the caller's thread, Ctrl-C does not."""
        with self._lock:
            start = self._taken
            stop = min(start + self.piece_size(), self._arrived)
            if start == stop:
                return
            columns, piece = self._take(start, stop), Piece(start)
            self._pieces.append(piece)
            self._taken = stop
        self._add_runner()
        try:
            self._compute(worker, columns, stop - start, piece)
        except caught as error:
            position = piece.first_single + len(piece.single)
            closed = self._workers.closed
            piece.error = closed_error() if closed else at_position(error, position)
        piece.done = True
        self._piece_done.send()

    def _compute(self, worker: Worker, columns: Columns, count: int, piece: Piece) -> None:
        fold = self._fold if self._batch else None
        if not self._batch and count > 1 and columns:
            is_regular = all(map(are_alike, columns))
            shapes = tuple(column[0].shape for column in columns) if is_regular else None
            fold = self._choose_fold(worker, shapes, count)
        began, done = perf_counter(), 0
        with suppress(TFLiteError):  # one at a time, the sample at fault will show
            while fold is not None and count - done >= fold.least:
                part = [stacked(column[done : done + fold.size]) for column in columns]
                if self._batch:  # at once, while the outputs are still in the processor's cache
                    self._batch.store_folded(piece.first_single, fold.run(worker, part))
                else:
                    piece.folded.append(fold.run(worker, part))
                done += len(part[0])
                piece.first_single += len(part[0])
        run, keep = worker.net.run, piece.single.append
        rest = [column[done:] for column in columns]
        for sample in zip(*rest) if rest else repeat((), count):  # noqa: B905 (slow)
            if self.stopped:
                return
            keep(run(*sample))
        self._set_speed((perf_counter() - began) / count)
        self._piece_limit = max(self._piece_limit, 4 * count)

    def _choose_fold(self, worker: Worker, shapes: Shapes | None, count: int) -> Fold | None:
        fold = None if shapes is None else self._folds.if_worthwhile(worker, shapes, count)
        self._fold, self._step = fold, 1 if fold is None else fold.size
        return fold

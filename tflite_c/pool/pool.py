"""The pool itself: its settings, its calls and its life."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import time
import weakref
from collections.abc import Coroutine, Iterable, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from ..core.conversion import allowed_shapes, as_timeout
from ..core.named import Named
from ..core.threads import thread_count, usable_cores
from ..errors import ArgumentError, StateError, UnsupportedError
from ..interpreter import Interpreter
from ..model import ModelSource, as_model
from ..runner import Destinations, Outputs
from ..tensor import Tensor
from ..xnnpack import WeightsCache, XNNPack
from .batch import BatchResults
from .folding import FoldCache, Folding
from .samples import at_position, read_batch, read_item, snapshot
from .scheduler import Scheduler
from .stream import Stream
from .threads import TaskThreads
from .workers import Worker, Workers, closed_error

if TYPE_CHECKING:
    from .awaiting import AsyncCall

_LARGEST_FOLD = 65_536
_SECONDS_TO_END_AT_EXIT = 2.0

_pools: weakref.WeakSet[Pool] = weakref.WeakSet()


class Pool:
    """Interpreters of one model that share its weights. Every method is safe from any thread.

    Args:
        model: A `Model`, or anything that `Model` takes.
        workers: How many inferences may run at once. None fills the cores that this process may
            use. A stateful model gets one.
        threads: For each worker. None gives each one.
        fold: Whether `run_batch` and `map` may put many samples into one inference, or how many.
        keywords: Any others that `Interpreter` takes.
    """

    def __init__(
        self,
        model: ModelSource,
        workers: int | None = None,
        *,
        threads: int | None = None,
        fold: bool | int = True,
        **keywords: Any,
    ) -> None:
        self.model = as_model(model)
        self.threads = 1 if threads is None else thread_count(threads)
        if not (isinstance(fold, int) and 0 <= fold <= _LARGEST_FOLD):
            raise ArgumentError(
                f"fold must be True, False or up to {_LARGEST_FOLD:,} samples, not {fold!r}."
            )
        keywords = {name: _lasting(value) for name, value in keywords.items()}
        self._settings = {"workers": workers, "threads": threads, "fold": fold, **keywords}

        self._keywords = {**keywords, "threads": self.threads}
        own_cache = None if workers == 1 else self._share_weights()
        try:
            net = Interpreter(self.model, **self._keywords)
        except UnsupportedError:  # perhaps an old library, which has no weights cache
            self._keywords = {**keywords, "threads": self.threads}
            net = Interpreter(self.model, **self._keywords)
        self.library = net.library
        self.is_stateful = net.is_stateful
        self.workers = _worker_count(workers, self.threads, is_stateful=net.is_stateful)
        others = [Interpreter(self.model, **self._keywords) for _ in range(self.workers - 1)]
        self._workers = Workers([net, *others])
        if own_cache is not None:
            own_cache.finalize(hard=True)

        self._inputs = net.inputs
        self._outputs_type: type[Named[Any]] = type(net.outputs)
        self._shapes = tuple(tensor.shape for tensor in net.inputs)
        self._allowed = tuple(allowed_shapes(t.shape, t.shape_signature) for t in net.inputs)
        self._folds = FoldCache(net, self._keywords, self._allowed, fold)
        self._threads = TaskThreads(self.workers)
        self._streams: set[Stream] = set()
        weakref.finalize(self, self._threads.close).atexit = False
        _pools.add(self)

    @property
    def inputs(self) -> Named[Tensor]:
        """Names, shapes, types and quantization. These tensors belong to no worker."""
        return self._description.inputs

    @property
    def outputs(self) -> Named[Tensor]:
        return self._description.outputs

    @property
    def closed(self) -> bool:
        return self._workers.closed

    def run(
        self, *inputs: Any, out: Destinations | None = None, timeout: float | None = None
    ) -> Outputs:
        """`Interpreter.run` on a free worker, in this thread. `timeout` includes the wait."""
        if out is None and timeout is None:
            return self._workers.call(_run, inputs)
        wait = as_timeout(timeout)
        work = partial(_run_by, out, None if wait is None else time.monotonic() + wait)
        return self._workers.call(work, inputs, float("inf") if wait is None else wait)

    def run_async(self, *inputs: Any) -> Coroutine[Any, Any, Outputs]:
        """`run` on one of the pool's threads, to be awaited. Cancelling it stops the inference.

        The inputs are copied by this call, so their arrays may be filled again at once.
        """
        from .awaiting import AsyncCall

        return self._awaited(AsyncCall(self._workers, tuple(map(snapshot, inputs))))

    def run_batch(self, *inputs: Any) -> Outputs:
        """Run every sample along the first axis of the inputs, and stack the outputs likewise.

        Samples may come with or without the model's own batch axis of 1, and the outputs follow.
        """
        self._workers.check_open()
        batch = read_batch(self._inputs, self._allowed, inputs)
        scheduler = Scheduler(self._workers, self._threads, self._folds, batch.take)
        results = BatchResults(batch)
        scheduler.run_batch(batch.size, batch.shapes, results)
        if not batch.size:
            self._workers.call(results.store_nothing, None)
        arrays = results.arrays
        if batch.added_axis:
            arrays = [array[:, 0] if array.shape[1:2] == (1,) else array for array in arrays]
        return self._outputs_type(arrays)

    def map(self, items: Iterable[Any], *, read_ahead: int | None = None) -> Iterator[Outputs]:
        """The outputs for each item, in order. An item is what `run` takes, or a tuple of that.

        Another thread reads `items`, a bounded way ahead and at most `read_ahead`. With 0, or a
        stateful model, this thread reads and runs each item only when its result is asked for.
        """
        self._workers.check_open()
        if read_ahead is not None and not (isinstance(read_ahead, int) and read_ahead >= 0):
            raise ArgumentError(f"read_ahead must be None or from 0 up, not {read_ahead!r}.")
        if read_ahead == 0 or self.is_stateful:
            return self._map_in_step(iter(items))
        return self._map_ahead(iter(items), read_ahead or sys.maxsize)

    def folding(self) -> Folding:
        """How `run_batch` and `map` treat many samples that have the pool's starting shapes."""
        found = self._workers.call(self._folds.find, self._shapes)
        return Folding(1, found) if isinstance(found, str) else Folding(found.size)

    def reset(self) -> None:
        """Return a stateful model to its first state."""
        self._workers.call(lambda worker, _: worker.net.reset(), None)

    def close(self) -> None:
        """Inferences under way finish. All other calls, waiting or later, raise `ClosedError`."""
        self._workers.close()
        self._folds.close()
        if "_description" in self.__dict__:
            self._description.close()
        for thread in self._stop_threads():
            thread.join()

    def __enter__(self) -> Pool:
        self._workers.check_open()
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        self._workers.check_open()
        return partial(type(self), **self._settings), (self.model,)

    def __repr__(self) -> str:
        return f"<{'closed ' * self.closed}Pool of {self.model!r}, {self.workers} worker(s)>"

    @cached_property
    def _description(self) -> Interpreter:
        self._workers.check_open()
        return Interpreter(self.model, **{**self._keywords, "threads": 1})

    def _share_weights(self) -> WeightsCache | None:
        """Give the workers a weights cache, unless the user has. Returns it if it is ours."""
        xnnpack = self._keywords.get("xnnpack", True)
        xnnpack = XNNPack() if xnnpack is True else xnnpack
        if not isinstance(xnnpack, XNNPack) or xnnpack.weights_cache is not None:
            return None
        cache = WeightsCache()
        self._keywords["xnnpack"] = xnnpack._replace(weights_cache=cache)
        return cache

    async def _awaited(self, call: AsyncCall) -> Outputs:
        """Holds the pool, whose threads end when nothing does."""
        return await call.result(self._threads)

    def _map_in_step(self, items: Iterator[Any]) -> Iterator[Outputs]:
        for position, item in enumerate(items):
            try:
                outputs = self.run(*read_item(self._inputs, item))
            except Exception as error:
                at_position(error, position)
                raise
            yield outputs

    def _map_ahead(self, items: Iterator[Any], read_ahead: int) -> Iterator[Outputs]:
        stream = Stream(self._workers, self._threads, self._folds, read_ahead)
        try:
            self._streams.add(stream)
            self._workers.check_open()
            yield from stream.results(items)
        finally:
            self._streams.discard(stream)

    def _stop_threads(self) -> list[threading.Thread]:
        """Returns the threads that may still be finishing an inference."""
        for stream in self._streams.copy():
            stream.stop(closed_error())
            stream.join()
        this = threading.current_thread()
        return [t for t in self._threads.close() if t.is_alive() and t is not this]


def _run(worker: Worker, inputs: tuple[Any, ...]) -> Outputs:
    return worker.net.run(*inputs)


def _run_by(out: Any, deadline: float | None, worker: Worker, inputs: tuple[Any, ...]) -> Outputs:
    left = None if deadline is None else max(deadline - time.monotonic(), 0)
    return worker.net.run(*inputs, out=out, timeout=left)


def _worker_count(workers: int | None, threads: int, *, is_stateful: bool) -> int:
    if workers is None:
        return 1 if is_stateful else max(usable_cores() // threads, 1)
    count = thread_count(workers, "workers")
    if count > 1 and is_stateful:
        raise ArgumentError(
            f"The model is stateful, so each of {count} workers would see only a part of its "
            "history. Use workers=1, or an Interpreter for each stream of data."
        )
    return count


def _lasting(value: Any) -> Any:
    """A setting that can be read for each worker, and that the caller cannot change later."""
    if isinstance(value, (Iterator, list, set)):
        return tuple(value)
    if isinstance(value, dict):
        return {key: _lasting(item) for key, item in value.items()}
    return value


def _after_fork() -> None:
    for pool in list(_pools):
        for part in (pool._workers, pool._threads, pool._folds):
            part.after_fork()
        for stream in pool._streams.copy():
            stream.stop(StateError("A map() cannot go on in a forked process. Start another."))


@atexit.register
def _end_threads() -> None:
    """Python kills a daemon thread wherever it is, and inside the library that can abort."""
    deadline = time.monotonic() + _SECONDS_TO_END_AT_EXIT
    for pool in list(_pools):
        for thread in pool._stop_threads():
            thread.join(0.01)
            while thread.is_alive() and time.monotonic() < deadline:
                for worker in pool._workers.all:
                    worker.cancel()
                pool._workers.close()
                thread.join(0.01)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

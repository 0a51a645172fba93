"""One call of `run_async`."""

from __future__ import annotations

import asyncio
import threading
from contextlib import suppress
from functools import partial
from typing import Any

from ..core.cancellation import keep_cancelling
from ..runner import Outputs
from .threads import TaskThreads
from .workers import Worker, Workers


class AsyncCall:
    def __init__(self, workers: Workers, inputs: tuple[Any, ...]) -> None:
        self._workers = workers
        self._inputs = inputs
        self._lock = threading.Lock()
        self._abandoned = False
        self._worker: Worker | None = None
        self._running = threading.Lock()
        self._canceller: threading.Thread | None = None

    async def result(self, threads: TaskThreads) -> Outputs:
        future: asyncio.Future[Outputs] = asyncio.get_running_loop().create_future()
        threads.submit(partial(self._run, future))
        try:
            return await future
        except asyncio.CancelledError:
            with self._lock:
                self._abandoned, worker = True, self._worker
                # Half an inference would leave a stateful model with half its new state.
                if worker is not None and not worker.net.is_stateful:
                    self._canceller = keep_cancelling(worker.cancel, self._running)
            raise

    def _run(self, future: asyncio.Future[Outputs]) -> bool:
        outcome: Outputs | BaseException | None
        try:
            outcome = None if self._abandoned else self._workers.call(self._run_on, None)
        except BaseException as error:
            outcome = error
        with suppress(RuntimeError):  # the loop has closed
            future.get_loop().call_soon_threadsafe(_settle, future, outcome)
        return False

    def _run_on(self, worker: Worker, _: None) -> Outputs | None:
        try:
            with self._running:
                self._worker = worker
                with self._lock:
                    if self._abandoned:
                        return None
                return worker.net.run(*self._inputs)
        finally:
            with self._lock:
                self._worker = None
            if self._canceller is not None:
                self._canceller.join()


def _settle(future: asyncio.Future[Outputs], outcome: Outputs | BaseException | None) -> None:
    if outcome is None or future.done():
        return
    if isinstance(outcome, BaseException):
        future.set_exception(outcome)
    else:
        future.set_result(outcome)

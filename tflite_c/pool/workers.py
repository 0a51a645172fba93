"""The pool's interpreters, and whose turn it is to use one."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any, TypeVar

from ..errors import ClosedError, RunTimeoutError, TFLiteError
from ..interpreter import Interpreter

T = TypeVar("T")

# Strict turns would cost a thread switch for each call. So a newcomer may take a free worker,
# until someone has waited this long.
_QUEUE_JUMPING_SECONDS = 0.002
# Ctrl-C can stop a thread just before it wakes the next.
_RECHECK_SECONDS = 0.1


class Worker:
    """Claimed by deleting `idle`, which Ctrl-C cannot leave half done."""

    __slots__ = ("idle", "net")

    def __init__(self, net: Interpreter) -> None:
        self.net = net
        self.idle = True

    def cancel(self) -> None:
        with suppress(TFLiteError):  # a library with no cancellation
            self.net.cancel()


class Wakeup(SimpleQueue[None]):
    """Wakes the one thread that waits on it, or will. Unlike an Event, it is safe from Ctrl-C."""

    def send(self) -> None:
        if self.empty():
            self.put(None)

    def wait(self, timeout: float | None = None) -> None:
        with suppress(Empty):
            self.get(timeout=timeout)


class _Waiter(Wakeup):
    def __init__(self) -> None:
        self.has_priority_at = monotonic() + _QUEUE_JUMPING_SECONDS


class Workers:
    def __init__(self, nets: Iterable[Interpreter]) -> None:
        self.all = tuple(map(Worker, nets))
        self.closed = False
        self._waiters: deque[_Waiter] = deque()

    def call(self, work: Callable[[Worker, Any], T], argument: Any, wait: float = math.inf) -> T:
        """Do `work` in this thread, with the first worker that is free within `wait` seconds."""
        waiters, waiter = self._waiters, None
        try:
            while not self.closed:
                if not waiters or self._may_claim(waiter):
                    for worker in self.all:
                        try:
                            del worker.idle
                        except AttributeError:
                            continue
                        try:
                            if waiter is not None:
                                self._leave(waiter)
                                waiter = None
                            return work(worker, argument)
                        finally:
                            worker.idle = True
                            if waiters:
                                self._wake_first()
                if waiter is None:  # and look again, since a worker may just have been freed
                    waiter, deadline = _Waiter(), monotonic() + wait
                    waiters.append(waiter)
                elif (left := deadline - monotonic()) > 0:
                    waiter.wait(min(left, _RECHECK_SECONDS))
                else:
                    raise RunTimeoutError(f"No worker became free within {wait:g} s.")
        except ClosedError:
            if not self.closed:
                raise
        finally:
            if waiter is not None:
                self._leave(waiter)
        raise closed_error()

    def check_open(self) -> None:
        if self.closed:
            raise closed_error()

    def close(self) -> None:
        self.closed = True
        self._wake_first()
        for worker in self.all:
            worker.net.close()

    def after_fork(self) -> None:
        """The threads that held or awaited workers do not exist in the child."""
        self._waiters.clear()
        for worker in self.all:
            worker.idle = True

    def _may_claim(self, waiter: _Waiter | None) -> bool:
        try:
            first = self._waiters[0]
        except IndexError:
            return True
        return first is waiter or monotonic() < first.has_priority_at

    def _leave(self, waiter: _Waiter) -> None:
        with suppress(ValueError):
            self._waiters.remove(waiter)
        if self.closed or any(hasattr(worker, "idle") for worker in self.all):
            self._wake_first()

    def _wake_first(self) -> None:
        with suppress(IndexError):
            self._waiters[0].send()


def closed_error() -> ClosedError:
    return ClosedError("This Pool is closed. Make a new one.")

"""How an interpreter, its signatures and its tensors reach their executor, one call at a time."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from ..errors import BusyError, ClosedError, StateError
from .executor import Executor

T = TypeVar("T")


class ExecutorRef:
    """Closing deletes `executor`. A running call has its own reference, so it finishes safely.

    A call claims the executor by deleting its `idle` attribute, which is atomic, and restores it in
    a `finally`. No signal handler can run in between, whereas Ctrl-C can strand a lock. The hot
    paths spell out what `call` does, since one more call would cost a tenth of a small inference.
    """

    __slots__ = ("executor",)

    executor: Executor

    def call(self, work: Callable[[Executor], T]) -> T:
        try:
            executor = self.executor
            del executor.idle
        except AttributeError:
            raise self.refusal() from None
        try:
            return work(executor)
        finally:
            executor.idle = True

    def unclaimed(self) -> Executor:
        """The executor, for what is safe beside a running call."""
        try:
            return self.executor
        except AttributeError:
            raise self.refusal() from None

    def refusal(self) -> StateError:
        if self.closed:
            return ClosedError("This interpreter is closed. Make a new one.")
        return BusyError(
            "Another call is using this interpreter. "
            "Give each thread an Interpreter of its own, or share a tflite_c.Pool."
        )

    @property
    def closed(self) -> bool:
        return not hasattr(self, "executor")

    def close(self) -> None:
        try:
            del self.executor
        except AttributeError:
            return

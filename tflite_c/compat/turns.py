"""Has threads wait for each other where the real interpreter would refuse the second one."""

from __future__ import annotations

import os
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_SECONDS_FOR_A_WAITER_TO_WAKE = 2e-4

_instances: weakref.WeakSet[Turns] = weakref.WeakSet()


class Turns:
    """A lock that a loop of inferences cannot keep to itself."""

    __slots__ = ("__weakref__", "lock", "waiters")

    def __init__(self) -> None:
        self.reset()
        _instances.add(self)

    def reset(self) -> None:
        self.lock = threading.RLock()
        self.waiters: list[None] = []  # append and pop are atomic, as += is not

    def call(self, work: Callable[..., T], *arguments: Any) -> T:
        self.waiters.append(None)
        try:
            with self.lock:
                return work(*arguments)
        finally:
            self.waiters.pop()

    def give_way(self) -> None:
        """Call before taking `lock` directly. A released lock goes to whoever asks first, and a
        thread that was asleep would always be too late."""
        time.sleep(_SECONDS_FOR_A_WAITER_TO_WAKE)


def _after_fork() -> None:
    """The threads that held or awaited a lock do not exist in the child."""
    for turns in list(_instances):
        turns.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

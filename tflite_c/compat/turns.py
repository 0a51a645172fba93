"""Has threads wait for each other where the real interpreter would refuse the second one."""

from __future__ import annotations

import os
import time
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_SECONDS_BETWEEN_LOOKS = 2e-4

_instances: weakref.WeakSet[Turns] = weakref.WeakSet()


class Turns:
    """A turn is taken by deleting `idle`, which costs less than a lock and is safe from Ctrl-C.

    `invoke` does that by itself while the `queue` is empty. Otherwise it joins the queue, so that a
    loop of inferences cannot keep other threads out.
    """

    __slots__ = ("__weakref__", "idle", "queue")

    def __init__(self) -> None:
        self.reset()
        _instances.add(self)

    def reset(self) -> None:
        self.idle = True
        self.queue: list[object] = []

    def call(self, work: Callable[..., T], *arguments: Any) -> T:
        queue, ticket = self.queue, object()
        try:
            queue.append(ticket)
            while True:
                if queue[0] is ticket:
                    try:
                        del self.idle
                    except AttributeError:
                        pass
                    else:
                        try:
                            return work(*arguments)
                        finally:
                            self.idle = True
                time.sleep(_SECONDS_BETWEEN_LOOKS)
        finally:
            if ticket in queue:
                queue.remove(ticket)


def _after_fork() -> None:
    """The threads that had or awaited a turn do not exist in the child."""
    for turns in list(_instances):
        turns.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

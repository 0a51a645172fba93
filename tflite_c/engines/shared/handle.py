"""Ownership of native memory: whatever can touch it holds its `Handle`."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable
from typing import Any


class Handle:
    """A pointer that is freed when its last holder lets go, and before anything it `needs`."""

    __slots__ = ("__weakref__", "_needs", "holds", "pointer")

    def __init__(self, pointer: Any, free: Callable[[Any], object], *needs: object) -> None:
        self.pointer = pointer
        self._needs = needs  # at exit, the finalizer lets go of them while a thread may still run
        # Unlike `needs`, this may refer back to the holder without making both immortal.
        self.holds: object = None
        # Unlike __del__ and ffi.gc, this keeps the order inside a reference cycle.
        finalizer = weakref.finalize(self, _free, free, pointer, os.getpid(), needs)
        finalizer.atexit = False


def _free(free: Callable[[Any], object], pointer: Any, creator: int, _needs: object) -> None:
    # A forked child would wait forever for worker threads that only its parent has.
    if os.getpid() == creator:
        free(pointer)

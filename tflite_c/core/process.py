"""What happens to live engines when the process forks or exits."""

from __future__ import annotations

import atexit
import ctypes
import os
import weakref
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .executor import Engine

engines: weakref.WeakSet[Engine] = weakref.WeakSet()


def _after_fork() -> None:
    for engine in list(engines):
        engine.after_fork()


@atexit.register
def _outlive_python() -> None:
    """A daemon thread may still be inside the library while Python frees its last objects."""
    for engine in list(engines):
        if not hasattr(engine, "idle"):
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

"""What happens to live executors when the process forks or exits."""

from __future__ import annotations

import atexit
import ctypes
import os
import sys
import weakref
from typing import Protocol


class _Executor(Protocol):
    def after_fork(self) -> None: ...


executors: weakref.WeakSet[_Executor] = weakref.WeakSet()


def _after_fork() -> None:
    for executor in list(executors):
        executor.after_fork()


@atexit.register
def _outlive_python() -> None:
    """A daemon thread may yet enter the library, and be there as Python frees its objects."""
    if len(sys._current_frames()) > 1:
        for executor in list(executors):
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(executor))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

"""The pool's own threads. They start when first needed, and sleep between tasks."""

from __future__ import annotations

import threading
from collections.abc import Callable
from queue import SimpleQueue

from .workers import closed_error

# A task raises nothing. It does one short piece of work, and says whether there is more.
Task = Callable[[], bool]


class TaskThreads:
    """Unlike an executor's, these threads take turns among long jobs and never delay an exit."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._closed = False
        self.after_fork()

    def after_fork(self) -> None:
        self._lock = threading.RLock()
        self._tasks: SimpleQueue[Task | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []

    def submit(self, task: Task) -> None:
        with self._lock:
            if self._closed:
                raise closed_error()
            if len(self._threads) < self._size:
                thread = threading.Thread(
                    target=_serve, args=(self._tasks,), name="tflite_c pool", daemon=True
                )
                thread.start()
                self._threads.append(thread)
            self._tasks.put(task)

    def close(self) -> list[threading.Thread]:
        """Have the threads end after the tasks that they have been given. Returns them."""
        with self._lock:
            self._closed = True
            self._tasks.put(None)
            return self._threads


def _serve(tasks: SimpleQueue[Task | None]) -> None:
    while (task := tasks.get()) is not None:
        while task():
            if not tasks.empty():
                tasks.put(task)
                break
        del task  # or a sleeping thread would keep its pool alive
    tasks.put(None)

"""Cancels a running invoke from another thread, at once or when its time runs out."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from threading import Lock, Thread

_RETRY_SECONDS = 0.001


def keep_cancelling(cancel: Callable[[], None], running: Lock, delay: float = 0) -> Thread:
    """After `delay` seconds, call `cancel` again and again until `running` is released.

    The library forgets a cancel that comes just before the invoke starts, so one is not enough.
    Join the thread before the next invoke, or a late cancel may hit that one.
    """
    import threading

    def watch() -> None:
        wait = delay
        while not running.acquire(timeout=wait):
            wait = _RETRY_SECONDS
            cancel()

    thread = threading.Thread(target=watch, name="tflite_c cancel", daemon=True)
    thread.start()
    return thread


def call_with_deadline(
    invoke: Callable[[], int], cancel: Callable[[], None], seconds: float
) -> tuple[int, bool]:
    """The status of `invoke`, and whether its time ran out."""
    import threading

    expired = False

    def expire() -> None:
        nonlocal expired
        expired = True
        cancel()

    running = threading.Lock()
    with running:
        canceller = keep_cancelling(expire, running, seconds)
        status = invoke()
    canceller.join()
    return status, expired

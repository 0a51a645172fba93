"""Cancels an invoke that outlasts its timeout."""

from __future__ import annotations

from collections.abc import Callable

_RETRY_SECONDS = 0.001


def call_with_deadline(
    invoke: Callable[[], int], cancel: Callable[[], None], seconds: float
) -> tuple[int, bool]:
    """The status of `invoke`, and whether its time ran out."""
    import threading

    running = threading.Lock()
    expired = False

    def watch() -> None:
        nonlocal expired
        wait = seconds
        # The library forgets a cancel that comes just before the invoke starts, so repeat it.
        while not running.acquire(timeout=wait):
            expired, wait = True, _RETRY_SECONDS
            cancel()

    watcher = threading.Thread(target=watch, name="tflite_c timeout", daemon=True)
    with running:
        watcher.start()
        status = invoke()
    watcher.join()  # so that no late cancel can hit the next invoke
    return status, expired

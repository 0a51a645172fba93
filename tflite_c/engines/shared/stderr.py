"""Keep one line that the library prints off stderr, and pass everything else through."""

from __future__ import annotations

import _thread
import os
from collections.abc import Callable
from contextlib import suppress

_PREFIX = b"INFO: "
_END = b"\0end of the filtered call\0"


def call_without_info_line(call: Callable[[], object], message: bytes) -> None:
    """Run `call` with descriptor 2 diverted through a filter. Only one thread may at a time.

    The filter reads a pipe to its end, so it also serves a write that is under way when the
    descriptor is put back, and a child process that was started meanwhile.
    """
    try:
        inheritable, original = os.get_inheritable(2), os.dup(2)
    except OSError:  # stderr is closed
        call()
        return
    source, sink = os.pipe()
    finished = _thread.allocate_lock()
    finished.acquire()
    try:
        try:
            _thread.start_new_thread(_forward, (source, os.dup(original), message, finished))
            os.dup2(sink, 2, inheritable)
        except RuntimeError:  # no thread can start, as at exit: let the line through
            finished.release()
        call()
    finally:
        os.dup2(original, 2, inheritable)
        os.write(sink, _END)
        os.close(sink)
        os.close(original)
    finished.acquire(timeout=1)  # a child process may keep the pipe open


def _forward(source: int, target: int, message: bytes, finished: _thread.LockType) -> None:
    with suppress(OSError), open(source, "rb", 0) as pipe, open(target, "wb") as stderr:
        held = bytearray()
        while _END not in held and (chunk := pipe.read(65536)):
            held += chunk
        chunk = _without_line(bytes(held).replace(_END, b""), message)
        while True:
            stderr.write(chunk)
            stderr.flush()
            if not (chunk := pipe.read(65536)):
                break
    finished.release()


def _without_line(text: bytes, message: bytes) -> bytes:
    """The line is printed in three writes, and other threads' text may come between them."""
    before, found, after = text.partition(message)
    if not found:
        return text
    head, _, tail = before.rpartition(_PREFIX)
    # Among other threads' whole lines, the line's own end is the first empty one.
    end = (b"\n" + after).find(b"\n\n")
    end = end if end >= 0 else after.find(b"\n")
    return head + tail + (after[:end] + after[end + 1 :] if end >= 0 else after)

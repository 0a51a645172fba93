"""Takes the library's own lines out of stderr, and passes everything else through."""

from __future__ import annotations

import _thread
import os
from collections.abc import Callable
from contextlib import suppress

_PREFIX = b"INFO: "
_BANNER = b"Created TensorFlow Lite XNNPACK delegate for CPU."
_END = b"\0end of the filtered call\0"
_ERROR = b"ERROR: "

_diverting = _thread.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_diverting._at_fork_reinit)  # type: ignore[attr-defined]


def call_without_banner(call: Callable[[], object]) -> None:
    """Each library announces the first XNNPACK delegate that it makes."""
    with _diverting:
        _call_filtered(call, _without_banner)


def errors_printed_by(call: Callable[[], object]) -> list[str]:
    """The lines of errors that `call` writes to stderr, which then do not appear there."""
    errors: list[str] = []

    def take(text: bytes) -> bytes:
        lines = text.splitlines(keepends=True)
        own = (line.removeprefix(_ERROR) for line in lines if line.startswith(_ERROR))
        errors.extend(line.decode(errors="replace").strip() for line in own)
        return b"".join(line for line in lines if not line.startswith(_ERROR))

    with _diverting:
        _call_filtered(call, take)
    return errors


def _call_filtered(call: Callable[[], object], change: Callable[[bytes], bytes]) -> None:
    """Run `call` with descriptor 2 diverted through a filter.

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
            _thread.start_new_thread(_forward, (source, os.dup(original), change, finished))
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


def _forward(
    source: int, target: int, change: Callable[[bytes], bytes], finished: _thread.LockType
) -> None:
    with suppress(OSError), open(source, "rb", 0) as pipe, open(target, "wb") as stderr:
        held = bytearray()
        while _END not in held and (chunk := pipe.read(65536)):
            held += chunk
        chunk = change(bytes(held).replace(_END, b""))
        while True:
            stderr.write(chunk)
            stderr.flush()
            if not (chunk := pipe.read(65536)):
                break
    finished.release()


def _without_banner(text: bytes) -> bytes:
    """The line is printed in three writes, and other threads' text may come between them."""
    before, found, after = text.partition(_BANNER)
    if not found:
        return text
    head, _, tail = before.rpartition(_PREFIX)
    # Among other threads' whole lines, the line's own end is the first empty one.
    end = (b"\n" + after).find(b"\n\n")
    end = end if end >= 0 else after.find(b"\n")
    return head + tail + (after[:end] + after[end + 1 :] if end >= 0 else after)

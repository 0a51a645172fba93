"""A folder that keeps packed weights between runs. Whatever goes wrong, they are packed anew.

An entry is `KEY-DIGEST.packed`, and counts only if its bytes have that digest. Hashing takes
longer than packing, so a file `STAMP.digest` remembers the digest of each version of a file.
"""

from __future__ import annotations

import hashlib
import mmap
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from itertools import takewhile
from typing import Any

import numpy as np

from ...graph import Graph
from ...graph.source import FileStamp, file_stamp

SIZE_LIMIT = 16 * 2**30
_OURS = re.compile(r"[0-9a-f]{32}(-[0-9a-f]{32}\.packed|\.digest|\.partial)")
_ABANDONED_SECONDS = 3600
_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))


class Entry:
    """The place for one model's weights. `packing` is a text for all that shapes them."""

    def __init__(self, folder: str, graph: Graph, packing: str) -> None:
        self._folder = folder
        model = self._digest_of(graph.stamp, lambda: graph.data)
        self._key = _digest(repr((model, packing, _build(), os.getuid())).encode())

    def open(self) -> int | None:
        """A read-only descriptor, if the folder holds these weights, whole."""
        for name in self._names():
            if name.startswith(self._key):
                with suppress(OSError, ValueError), self._opened(name) as file:
                    stamp = file_stamp(file.fileno(), settled=False)
                    digest = self._digest_of(stamp, lambda: _mapped(file.fileno()))
                    if name == f"{self._key}-{digest}.packed":
                        return os.dup(file.fileno())
                self._remove(name)
        return None

    def store(self, descriptor: int) -> None:
        with suppress(OSError, ValueError), _mapped(descriptor) as data:
            if len(data) <= SIZE_LIMIT and not any(n.startswith(self._key) for n in self._names()):
                self._trim(SIZE_LIMIT - len(data))
                digest = _digest(data)
                self._remember(self._write(f"{self._key}-{digest}.packed", data), digest)

    def _digest_of(self, stamp: FileStamp | None, contents: Callable[[], Any]) -> str:
        if stamp:
            with suppress(OSError, ValueError), self._opened(_memo_name(stamp)) as file:
                digest, proof = file.read(100).decode().split()
                if proof == _digest(f"{digest}{stamp}".encode()):
                    return str(digest)
        digest = _digest(contents())
        self._remember(stamp, digest)
        return digest

    def _remember(self, stamp: FileStamp | None, digest: str) -> None:
        if stamp:
            proof = _digest(f"{digest}{stamp}".encode())
            with suppress(OSError):
                self._write(_memo_name(stamp), f"{digest} {proof}".encode())

    def _opened(self, name: str) -> Any:
        """Only a file that nobody else can have written."""
        descriptor = os.open(os.path.join(self._folder, name), os.O_RDONLY | os.O_NONBLOCK)
        status = os.fstat(descriptor)
        if status.st_uid != os.geteuid() or status.st_mode & 0o022 or not status.st_size:
            os.close(descriptor)
            raise PermissionError(name)
        return open(descriptor, "rb")

    def _write(self, name: str, data: Any) -> FileStamp | None:
        """The file appears whole or not at all."""
        os.makedirs(self._folder, 0o700, exist_ok=True)
        partial = f"{os.urandom(16).hex()}.partial"
        path = os.path.join(self._folder, partial)
        try:
            with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(data)
                file.flush()
                # With a time in the past, even a write in this very clock tick changes the stamp.
                os.utime(path, (time.time(), time.time() - 10))
                os.fsync(file.fileno())
                os.replace(path, os.path.join(self._folder, name))
                return file_stamp(file.fileno(), settled=False)
        finally:
            self._remove(partial)

    def _trim(self, room: int) -> None:
        """Remove the files that were used longest ago, and those of writers that were killed."""
        files = {}
        for name in self._names():
            with suppress(OSError):
                files[name] = os.stat(os.path.join(self._folder, name))
        for name in sorted(files, key=lambda name: -files[name].st_atime):
            room -= files[name].st_size
            age = time.time() - files[name].st_mtime
            if room < 0 or (name.endswith(".partial") and age > _ABANDONED_SECONDS):
                self._remove(name)

    def _names(self) -> list[str]:
        with suppress(OSError):
            return list(filter(_OURS.fullmatch, os.listdir(self._folder)))
        return []

    def _remove(self, name: str) -> None:
        with suppress(OSError):
            os.unlink(os.path.join(self._folder, name))


def _digest(data: Any) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _memo_name(stamp: FileStamp) -> str:
    return f"{_digest(repr((stamp, os.getuid())).encode())}.digest"


def _mapped(descriptor: int) -> mmap.mmap:
    return mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)


@cache
def _build() -> object:
    """The library, the code that rewrites models for it, and the processor."""
    folders = (os.path.join(_PACKAGE, name) for name in ("engines", "graph"))
    return sorted(file for folder in folders for file in _files(folder)), np.__version__, _cpu()


def _files(folder: str) -> Iterator[tuple[str, int, int]]:
    for file in os.scandir(folder):
        if file.is_file():
            yield file.name, file.stat().st_size, file.stat().st_mtime_ns
        elif file.name != "__pycache__":
            yield from _files(file.path)


def _cpu() -> object:
    with suppress(OSError), open("/proc/cpuinfo") as file:
        first = takewhile(str.strip, file)
        return [line for line in first if line.startswith(("flags", "Features", "model", "CPU"))]
    return tuple(os.uname())  # on macOS, this names the chip

"""Zip archives: the files packed behind a model, and the models packed into a bundle."""

from __future__ import annotations

import contextlib
import io
import struct
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np

from ..dtypes import Array
from ..errors import ModelError
from .schema import IDENTIFIER

MAX_UNPACKED_BYTES = 256 * 2**20  # for packed files and inner archives, beyond the file's own size
MAX_NESTING = 4
_PIECE_BYTES = 2**20


class ArrayFile(io.RawIOBase):
    """An array's bytes as a file. `io.BytesIO` would copy them."""

    def __init__(self, data: Array) -> None:
        self._data, self._position = data, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(0, offset + (0, self._position, self._data.size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        piece = self._data[self._position : self._position + len(buffer)]
        buffer[: piece.size] = piece.data
        self._position += piece.size
        return piece.size


class Member(NamedTuple):
    """A model in a bundle."""

    archive: zipfile.ZipFile
    entry: zipfile.ZipInfo
    offset: int | None  # of its bytes in the outermost file, unless they are compressed

    def read_into(self, data: Array) -> None:
        with _reading("The bundle"), _open(self.archive, self.entry) as file:
            for start in range(0, data.size, _PIECE_BYTES):
                piece = data[start : start + _PIECE_BYTES]
                piece.data[:] = np.frombuffer(file.read(piece.size), np.uint8).data


def find_models(file: Any) -> dict[str, Member]:
    """The models in a bundle. One in an inner archive is named `inner.task/model.tflite`."""
    models: dict[str, Member] = {}
    with _reading("The bundle"):
        allowance = file.seek(0, io.SEEK_END) + MAX_UNPACKED_BYTES
        pending: list[tuple[Any, str, int | None, int]] = [(file, "", 0, 0)]
        for outer, prefix, start, depth in pending:
            archive = zipfile.ZipFile(outer)
            for entry in archive.infolist():
                with _open(archive, entry) as inner:
                    head = inner.read(8)
                    offset = _offset(outer, entry, start)
                    if head[4:] == IDENTIFIER:
                        models[prefix + entry.filename] = Member(archive, entry, offset)
                    elif head.lstrip(b"\0").startswith(b"PK\x03\x04") and depth < MAX_NESTING:
                        allowance -= entry.file_size
                        _require_room(allowance)
                        content = io.BytesIO(head + inner.read(entry.file_size))
                        pending.append((content, f"{prefix}{entry.filename}/", offset, depth + 1))
    return models


def read_packed_files(data: Array) -> dict[str, bytes]:
    # An archive ends with this record and a comment of under 64 KiB.
    if b"PK\x05\x06" not in data[-(2**16 + 22) :].tobytes():
        return {}
    files = {}
    with _reading("The files packed into the model"), zipfile.ZipFile(ArrayFile(data)) as archive:
        entries = [entry for entry in archive.infolist() if not entry.is_dir()]
        _require_room(data.size + MAX_UNPACKED_BYTES - sum(entry.file_size for entry in entries))
        for entry in entries:
            with _open(archive, entry) as file:
                files[entry.filename] = file.read(entry.file_size)
    return files


def _offset(file: IO[bytes], entry: zipfile.ZipInfo, start: int | None) -> int | None:
    if start is None or entry.compress_type != zipfile.ZIP_STORED:
        return None
    # An entry's header has 30 bytes, and ends with the lengths of two fields that follow it.
    file.seek(entry.header_offset + 26)
    lengths: tuple[int, int] = struct.unpack("<HH", file.read(4))
    return start + entry.header_offset + 30 + sum(lengths)


def _open(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> IO[bytes]:
    # Only with these methods, and a size, does zipfile bound what it unpacks.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{entry.filename!r} is neither stored nor deflated")
    return archive.open(entry)


def _require_room(bytes_left: int) -> None:
    if bytes_left < 0:
        raise ValueError(f"the contents would unpack to more than {MAX_UNPACKED_BYTES >> 20} MiB")


@contextlib.contextmanager
def _reading(subject: str) -> Iterator[None]:
    try:
        yield
    except (
        zipfile.BadZipFile,
        zlib.error,
        struct.error,
        EOFError,
        IndexError,
        OSError,
        OverflowError,
        RuntimeError,
        ValueError,
    ) as error:
        raise ModelError(f"{subject} cannot be read: {error}. Download the file again.") from error

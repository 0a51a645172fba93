"""Getting a model's bytes into memory, from a file, a buffer or a bundle."""

from __future__ import annotations

import contextlib
import mmap as mapping
import os
import stat
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..dtypes import Array
from ..errors import ArgumentError, DTypeError, ModelError, ModelFileError, ModelNotFoundError
from .schema import IDENTIFIER, MAX_FLATBUFFER_BYTES

Source = str | os.PathLike[str] | bytes | bytearray | memoryview | Array
FileStamp = tuple[object, ...]

ALIGNMENT = 64
PADDING = 64  # XNNPACK's kernels and our Reader may read a little past the end of a tensor
_HEAD_BYTES = 4096
_MAPPED_BYTES = 2**18


def aligned_bytes(size: int, *, zeroed: bool = True) -> Array:
    """Bytes aligned and padded for the library. Large ones take memory only once written."""
    if zeroed and size >= _MAPPED_BYTES:  # calloc may write its zeros, but a mapping never does
        with contextlib.suppress(OSError, OverflowError):
            pages = mapping.mmap(-1, size + PADDING, access=mapping.ACCESS_COPY)
            return np.frombuffer(pages, np.uint8, size)
    block = (np.zeros if zeroed else np.empty)(size + ALIGNMENT + PADDING, np.uint8)
    start = -block.ctypes.data % ALIGNMENT
    return block[start : start + size]


def aligned_copy(data: Array) -> Array:
    copy = aligned_bytes(data.size, zeroed=False)
    copy[:] = data
    copy.flags.writeable = False
    return copy


def require_flatbuffer_size(size: int, subject: str) -> None:
    if size > MAX_FLATBUFFER_BYTES:
        raise ModelError(
            f"{subject} {size:,} bytes, past FlatBuffers' 2 GB limit. Export the model with its "
            "weights behind the flatbuffer (buffer offsets), quantize it further, or split it."
        )


def load(source: Source, member: str | None = None, mmap: bool = False) -> Array:
    """A model's bytes, read-only and followed by `PADDING` readable ones."""
    with _opened(source) as (file, subject):
        if mmap and isinstance(file, np.ndarray):
            raise ArgumentError("mmap=True needs the path of a regular file. Leave it out.")
        head = _head(file)
        if head[4:8] != IDENTIFIER or member is not None:
            data = _load_member(file, subject, member, mmap)
        elif isinstance(file, np.ndarray):
            data = aligned_copy(file)
        elif mmap:
            data = _map(file)
        else:
            data = aligned_bytes(file.seek(0, os.SEEK_END), zeroed=False)
            file.seek(0)
            data = data[: file.readinto(data.data)]
    data.flags.writeable = False
    return data


def file_stamp(file: object, *, settled: bool = True) -> FileStamp | None:
    """What tells this version of a file from all others, for a path or a descriptor.

    A second write in the same tick of the file system's clock leaves no trace, so a file has no
    `settled` stamp until that tick is over.
    """
    if isinstance(file, str | os.PathLike | int):
        with contextlib.suppress(OSError, ValueError, OverflowError):
            status = os.stat(file)
            changed = status.st_ctime_ns  # which no program can set
            tick = 20_000_000 if changed % 10**7 else 2 * 10**9
            if stat.S_ISREG(status.st_mode) and not (settled and time.time_ns() < changed + tick):
                return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, changed
    return None


def bundle_members(source: Source) -> list[str]:
    """The models in a zip archive, such as a MediaPipe `.task` bundle. Other files have none."""
    with _opened(source) as (file, _):
        return list(_members(file))


@contextlib.contextmanager
def _opened(source: Source) -> Iterator[tuple[Any, str]]:
    """A file that can seek or else an array of bytes, and what to call it in errors."""
    if not isinstance(source, str | os.PathLike):
        yield _as_bytes(source), "The data"
        return
    path = os.fspath(source)
    if os.path.isdir(path):
        raise ModelFileError(
            f"{path!r} is a directory, not a TFLite model. Pass the .tflite file itself; a "
            "TensorFlow SavedModel must first be converted with tf.lite.TFLiteConverter."
        )
    try:
        with open(path, "rb") as file:
            if file.seekable():
                yield file, repr(path)
            else:  # a pipe, which may never end unless it holds a model
                head = file.read(_HEAD_BYTES)
                rest = file.read() if head[4:8] == IDENTIFIER or _is_zip(head) else b""
                yield np.frombuffer(head + rest, np.uint8), repr(path)
    except FileNotFoundError:
        raise ModelNotFoundError(
            f"No such file: {path!r}. Check the path and the working directory."
        ) from None
    except (ModelError, ArgumentError):
        raise
    except MemoryError:
        raise ModelFileError(f"{path!r} does not fit in memory. Try mmap=True.") from None
    except (OSError, ValueError) as error:
        raise ModelFileError(f"Could not read the model {path[:200]!r}: {error}") from error


def _as_bytes(source: Any) -> Array:
    try:
        view = memoryview(source)
    except (TypeError, ValueError):
        raise DTypeError(
            f"A model is a path or a bytes-like object, not {type(source).__name__}. "
            "For an open file, pass file.read()."
        ) from None
    return np.frombuffer(view if view.c_contiguous else view.tobytes(), np.uint8)


def _head(file: Any) -> bytes:
    if isinstance(file, np.ndarray):
        return file[:_HEAD_BYTES].tobytes()
    file.seek(0)
    return bytes(file.read(_HEAD_BYTES))


def _is_zip(head: bytes) -> bool:
    # MediaPipe puts a few bytes in front of the archive, to align what it holds.
    return head[4:8] != IDENTIFIER and b"PK\x03\x04" in head


def _members(file: Any) -> dict[str, Any]:
    if not _is_zip(_head(file)):
        return {}
    from .archives import ArrayFile, find_models

    return find_models(ArrayFile(file) if isinstance(file, np.ndarray) else file)


def _load_member(file: Any, subject: str, name: str | None, mmap: bool) -> Array:
    from .other_formats import describe

    head = _head(file)
    if head[4:8] == IDENTIFIER:
        raise ArgumentError(f"{subject} is a single model, not a bundle. Leave out member=.")
    try:
        members = _members(file)
    except ModelError as error:
        raise ModelError(f"{subject} is not a TFLite model: {describe(head)} {error}") from error
    if not members:
        raise ModelError(f"{subject} is not a TFLite model: {describe(head)}")
    if name not in members:
        problem = "is a bundle of models" if name is None else f"has no model named {name!r}"
        raise ModelError(
            f"{subject} {problem}. Choose one with Model(path, member=...): "
            f"{', '.join(map(repr, members))}."
        )
    member = members[name]
    size, offset = member.entry.file_size, member.offset
    if mmap and offset is not None and offset % 4 == 0:  # a flatbuffer's least alignment
        return _map(file)[offset : offset + size]
    try:
        data = aligned_bytes(size, zeroed=False)
    except (MemoryError, ValueError):
        raise ModelError(f"{name!r} has {size:,} bytes, which do not fit in memory.") from None
    member.read_into(data)
    return data


def _map(file: Any) -> Array:
    size = file.seek(0, os.SEEK_END)
    if -size % mapping.PAGESIZE >= PADDING:  # the rest of the last page is the padding
        return np.frombuffer(
            mapping.mmap(file.fileno(), size, access=mapping.ACCESS_READ), np.uint8
        )
    if os.name == "nt":
        file.seek(0)
        return aligned_copy(np.fromfile(file, np.uint8))
    # Python cannot map past a file's end, so lay the file over a longer, empty mapping.
    import ctypes

    region = mapping.mmap(-1, size + PADDING, mapping.MAP_PRIVATE, mapping.PROT_READ)
    data = np.frombuffer(region, np.uint8, size)
    call, map_fixed = ctypes.CDLL(None, use_errno=True).mmap, 0x10
    call.restype = ctypes.c_void_p
    call.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
    address = data.ctypes.data
    if (
        call(address, size, mapping.PROT_READ, mapping.MAP_SHARED | map_fixed, file.fileno(), 0)
        != address
    ):
        raise OSError(os.strerror(ctypes.get_errno()))
    return data

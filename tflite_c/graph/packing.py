"""Writing FlatBuffers in front of an existing one, whose contents stay usable where they are.

References only point forward, so objects are added back to front. Positions count from the start
of the old bytes: old objects keep theirs, new ones are negative, and 0 means absent.
"""

from __future__ import annotations

import mmap
import struct
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ..dtypes import Array
from .schema import IDENTIFIER, Layout
from .source import ALIGNMENT, PADDING, require_flatbuffer_size


class Packer:
    def __init__(self) -> None:
        self._start = 0
        self._tail = 0  # how far hollow buffers reach
        self._pieces: list[tuple[int, bytes | memoryview]] = []

    def vector(self, items: bytes | memoryview, count: int, alignment: int = 4) -> int:
        position = self._reserve(len(items), alignment)
        self._pieces += [(position, items), (position - 4, struct.pack("<I", count))]
        self._start -= 4
        return self._start

    def references(self, targets: Sequence[int] | Array) -> int:
        first = self._reserve(0, 4) - 4 * len(targets)
        offsets = np.asarray(targets, np.int64) - first - 4 * np.arange(len(targets))
        return self.vector(offsets.astype("<u4").tobytes(), len(targets))

    def table(self, layout: Layout, /, **fields: Any) -> int:
        """Strings and vectors are given by value, other references by position."""
        scalars: list[tuple[str, Any] | None] = []
        for name, kind in layout.kinds.items():
            value = fields.get(name)
            if value is None or (kind == "@" and not value):
                scalars.append(None)
            elif kind == "s":
                text = value.encode()
                scalars.append(("@", self.vector(text + b"\0", len(text))))
            elif kind[0] == "[":
                items = value if kind == "[B" else np.asarray(value, kind[1]).tobytes()
                scalars.append(("@", self.vector(items, len(value), 16 if kind == "[B" else 8)))
            else:
                scalars.append((kind, value))
        while scalars and scalars[-1] is None:
            scalars.pop()
        # Eight bytes for each field keep all of them aligned.
        body = bytearray(8 + 8 * sum(scalar is not None for scalar in scalars))
        position = self._reserve(len(body), 8)
        offsets, offset = [], 0
        for scalar in scalars:
            if scalar is not None:
                kind, value = scalar
                offset += 8
                if kind == "@":
                    kind, value = "I", (value - position - offset) & 0xFFFFFFFF
                struct.pack_into("<" + kind, body, offset, value)
            offsets.append(offset if scalar else 0)
        vtable = struct.pack(f"<{len(offsets) + 2}H", 2 * len(offsets) + 4, len(body), *offsets)
        body[0] = len(vtable)
        self._start -= len(vtable)
        self._pieces.append((self._start, vtable + body))
        return position

    def hollow_buffers(self, sizes: Sequence[int]) -> list[int]:
        """Buffer tables that state these sizes and hold nothing, so each overlaps what follows."""
        # Padding, which aligns the contents; the way to the vtable, and to the vector; its size.
        records = np.zeros((len(sizes), 4), "<u4")
        first = self._reserve(records.nbytes, 16)
        vtable = self._reserve(6, 4)
        positions = first + 4 + 16 * np.arange(len(sizes))
        records[:, 1], records[:, 2], records[:, 3] = positions - vtable, 4, sizes
        self._pieces += [(first, records.tobytes()), (vtable, struct.pack("<3H", 6, 8, 4))]
        self._tail = max([self._tail, *sizes])
        listed: list[int] = positions.tolist()
        return listed

    def finish(self, root: int, old: Array, unused: Iterable[tuple[int, int]] = ()) -> Array:
        """The whole file. The `unused` spans of `old` are left untouched, so take no memory."""
        shift = -self._reserve(8, ALIGNMENT)
        require_flatbuffer_size(shift + old.size, "Rewritten, the model would have")
        size = shift + max(old.size, self._tail)
        memory = mmap.mmap(-1, size + PADDING, access=mmap.ACCESS_COPY)
        if hasattr(mmap, "MADV_NOHUGEPAGE"):  # one written byte would take 2 MB
            with suppress(OSError):
                memory.madvise(mmap.MADV_NOHUGEPAGE)
        memory[:8] = struct.pack("<I", shift + root) + IDENTIFIER
        for position, piece in self._pieces:
            memory[shift + position : shift + position + len(piece)] = piece
        data, done = np.frombuffer(memory, np.uint8, size), 0
        for start, end in [*sorted(unused), (old.size, old.size)]:
            data[shift + done : shift + start] = old[done:start]
            done = max(done, end)
        return data

    def offset_of(self, position: int) -> int:
        """Where an object is in the finished file."""
        return position - self._start

    def _reserve(self, size: int, alignment: int) -> int:
        self._start = (self._start - size) // alignment * alignment
        return self._start

"""Checked FlatBuffers reading, many tables or vectors to a call so that NumPy does the looping.

A position is a byte offset into the file, and position 0 stands for an absent field.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from itertools import count, pairwise
from typing import Any

import numpy as np

from ..dtypes import Array
from ..errors import ModelError
from .schema import Layout

MAX_TABLES = 1_000_000  # where the library's own verifier gives up
UNKNOWN_FIELDS = "unknown fields"  # the column that marks tables written with a newer schema
_LONG_VECTOR = 32  # from this many items on, copying each vector beats gathering each item


def damaged(problem: str) -> ModelError:
    return ModelError(
        f"The model is damaged: {problem}. Download it again, or export it again from its source."
    )


def split(items: Any, counts: Array) -> list[Any]:
    """Cut a sequence into consecutive runs of the given lengths."""
    return [items[start:end] for start, end in pairwise([0, *counts.cumsum().tolist()])]


def indices_within(counts: Array) -> list[int]:
    """Each item's index in its own run, for consecutive runs of the given lengths."""
    indices: list[int] = (
        np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
    ).tolist()
    return indices


def records(*columns: Array) -> list[bytes]:
    """Each row of these integer columns as one hashable value."""
    matrix = np.ascontiguousarray(np.array(columns, np.int64).T)
    rows: list[bytes] = matrix.view(f"V{8 * len(columns)}").reshape(-1).tolist()
    return rows


def first_equals(keys: Iterable[Hashable]) -> list[int]:
    """For each key, the position of the first one that equals it."""
    firsts: dict[Hashable, int] = {}
    return list(map(firsts.setdefault, keys, count()))


class Reader:
    """Reads `data`, which must be aligned to 4 bytes and have 8 readable bytes behind it."""

    def __init__(self, data: Array) -> None:
        self.data = data
        self.extent = 0  # the end of the last thing read
        self._tables_left = MAX_TABLES
        # Tables may share vectors, so a small file could otherwise unfold without limit.
        self._bytes_left = 4 * data.size + 2**16
        self._shorts: Array = data[: data.size & -2].view("<u2")
        self._ints: Array = data[: data.size & -4].view("<i4")
        # The eight bytes at each position, whatever its alignment.
        first = data[:8].view("<i8")
        self._words: Array = np.lib.stride_tricks.as_strided(first, (data.size + 1,), (1,))

    def root(self) -> Array:
        return self._words[:1] & 0xFFFFFFFF

    def tables(self, positions: Array, layout: Layout) -> dict[str, Array]:
        """One int64 column for each field. References become positions; floats stay bits."""
        if not positions.size:
            return dict.fromkeys([*layout.kinds, UNKNOWN_FIELDS], positions)
        values, unknown = self._fields(positions, layout.columns, len(layout.kinds))
        return dict(zip([*layout.kinds, UNKNOWN_FIELDS], [*values, unknown], strict=True))

    def mixed_tables(
        self, positions: Array, layouts: Sequence[Layout], choices: Array
    ) -> tuple[Array, Array]:
        """Tables that each have the layout `layouts[choice]`.

        Returns a row of values for each slot, and which tables have unknown fields.
        """
        counts = [len(layout.kinds) for layout in layouts]
        columns = np.zeros((4, max(counts), len(layouts)), np.int64)
        columns[0] = 2**16  # a slot that no vtable reaches
        for index, layout in enumerate(layouts):
            columns[:, : counts[index], index] = layout.columns[:, :, 0]
        return self._fields(positions, columns.take(choices, 2), np.take(counts, choices))

    def _fields(self, positions: Array, columns: Array, known: Array | int) -> tuple[Array, Array]:
        self._tables_left -= positions.size
        if self._tables_left < 0:
            raise ModelError(
                f"The model has more than {MAX_TABLES:,} tensors, operators and other records, "
                "which is the most that TFLite loads. Split it into smaller models."
            )
        self.spend(16 * positions.size)
        self._require(positions, positions + 4, 4)
        vtables = positions - self._ints.take(positions >> 2)
        vtable_sizes = self._shorts.take(vtables >> 1, mode="clip")
        self._require(vtables, vtables + np.maximum(vtable_sizes, 4), 2)
        slots, bits, is_reference, defaults = columns
        offsets = self._shorts.take((vtables + slots) >> 1, mode="clip") * (slots < vtable_sizes)
        places, present, spare = positions + offsets, offsets != 0, 64 - bits
        self._reach(places + (bits >> 3) * present)
        values = self._words[places] << spare >> spare
        if ((values <= 0) & present & (is_reference != 0)).any():
            raise damaged("a reference in it points backwards")
        unknown = (extra := vtable_sizes.astype(np.int64) // 2 - 2 - known) > 0
        for row in unknown.nonzero()[0].tolist():
            unknown[row] = self._sets_last(int(positions[row]), int(vtables[row]), int(extra[row]))
        return np.where(present, values + places * is_reference, defaults), unknown

    def _sets_last(self, table: int, vtable: int, slots: int) -> bool:
        """Whether one of a table's last fields is more than a zero, or an empty vector or text."""
        first = vtable // 2
        _, size, *offsets = self._shorts[first : first + self._shorts[first] // 2].tolist()
        self.spend(2 * len(offsets))
        following = dict(pairwise(sorted({size, *offsets})))
        for offset in filter(None, offsets[-slots:]):
            stored = self.data[table + offset : table + following.get(offset, offset)][:8].tobytes()
            target = offset + int.from_bytes(stored, "little")
            is_reference = len(stored) >= 4 and target >= size and target % 4 == 0
            length = self.data[table + target :][:4].tobytes() if is_reference else None
            if not stored or (any(stored) and length != bytes(4)):
                return True
        return False

    def lengths(self, positions: Array, item_size: int) -> Array:
        """The length of each vector, whose items start 4 bytes after its position."""
        stored = self._ints.take(positions >> 2, mode="clip").view("<u4")
        counts: Array = np.multiply(stored, positions != 0, dtype=np.int64)
        self._require(positions, positions + 4 + counts * item_size, 4)
        return counts

    def items(self, positions: Array, kind: str) -> tuple[Array, Array]:
        """The items of all these vectors in one array, and how many each vector has."""
        dtype = np.dtype(kind)
        counts = self.lengths(positions, dtype.itemsize)
        total = int(counts.sum())
        self.spend(total * max(dtype.itemsize, 4))
        if dtype.itemsize == 4 and total < _LONG_VECTOR * counts.size:
            return self._ints.take(_item_indices(positions, counts, total)).view(dtype), counts
        joined = b"".join(self._views(positions[counts != 0], counts[counts != 0] * dtype.itemsize))
        return np.frombuffer(joined, dtype), counts

    def tuples(self, positions: Array, kind: str = "i") -> list[tuple[Any, ...]]:
        if not positions.any():
            return [()] * positions.size
        items, counts = self.items(positions, kind)
        return split(tuple(items.tolist()), counts)

    def children(self, positions: Array) -> tuple[Array, Array]:
        """The tables that these vectors list, and how many each vector has."""
        counts = self.lengths(positions, 4)
        total = int(counts.sum())
        self.spend(4 * total)
        indices = _item_indices(positions, counts, total)
        return 4 * indices + self._ints.take(indices).view("<u4"), counts

    def check_blobs(self, positions: Array) -> Array:
        """Vouch for byte vectors or strings that are read later. Returns their lengths."""
        counts = self.lengths(positions, 1)
        self.spend(int(counts.sum()))
        return counts

    def blobs(self, positions: Array) -> list[bytes]:
        return list(map(bytes, self._views(positions, self.check_blobs(positions))))

    def strings(self, positions: Array) -> list[str]:
        views = self._views(positions, self.check_blobs(positions))
        return [str(view, "utf-8", "replace") for view in views]

    def arrays(self, positions: Array, kind: str) -> list[Array]:
        """These vectors, sharing the file's memory."""
        dtype = np.dtype(kind)
        counts = self.lengths(positions, dtype.itemsize)
        self.spend(int(counts.sum()) * dtype.itemsize)
        spans = zip(counts.tolist(), (positions + 4).tolist(), strict=True)
        return [np.frombuffer(self.data, dtype, count, start) for count, start in spans]

    def require_within(self, end: int) -> None:
        if end > self.data.size:
            raise ModelError(
                f"The model seems to be cut short (truncated): it has {self.data.size:,} bytes "
                f"but refers to byte {end:,}. Download or copy it again."
            )

    def spend(self, size: int) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise damaged("its records overlap, and would unfold to many times the file's size")

    def _views(self, positions: Array, sizes: Array) -> list[memoryview]:
        view, starts = self.data.data, positions + 4
        spans = zip(starts.tolist(), (starts + sizes).tolist(), strict=True)
        return [view[start:end] for start, end in spans]

    def _require(self, starts: Array, ends: Array, alignment: int) -> None:
        # One pass finds both a sign bit and a low bit that should not be there.
        bits = int(np.bitwise_or.reduce(starts))
        if bits < 0 or bits % alignment:
            raise damaged("a reference in it is negative or misaligned")
        self._reach(ends)

    def _reach(self, ends: Array) -> None:
        self.extent = int(np.maximum.reduce(ends, axis=None, initial=self.extent))
        self.require_within(self.extent)


def _item_indices(positions: Array, counts: Array, total: int) -> Array:
    """Where the 4-byte items of these vectors are, counted in such items."""
    firsts = (positions >> 2) + 1 - (counts.cumsum() - counts)
    indices: Array = firsts.repeat(counts) + np.arange(total)
    return indices

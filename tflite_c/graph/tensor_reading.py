"""Reading a model's buffers and tensors."""

from __future__ import annotations

from functools import cache

import numpy as np

from ..dtypes import BY_SCHEMA_CODE, VARIANT, Array, ElementType
from . import schema
from .flatbuffer import UNKNOWN_FIELDS, Reader, damaged
from .source import aligned_copy
from .sparsity import read_sparsities
from .structure import Blockwise, StoredQuantization, TensorInfo

MAX_RANK = 32  # the most that every supported NumPy can hold
EXTERNAL_WEIGHTS = "weights in external files"

_OTHER_DETAILS = {1: "custom quantization", 3: "multi-axis quantization"}
_ALIGNMENTS = np.ones(256, np.int64)  # by a type's code
_ALIGNMENTS[list(BY_SCHEMA_CODE)] = [element.alignment for element in BY_SCHEMA_CODE.values()]


class Buffers:
    """The file's buffers. Each has stored bytes or None, and may lie behind the flatbuffer."""

    def __init__(self, reader: Reader, vector: Array, unsupported: set[str]) -> None:
        self._reader = reader
        self.tables = reader.children(vector)[0]
        columns = reader.tables(self.tables, schema.BUFFER)
        inline, offsets = columns["data"], columns["offset"]
        # An offset of 1 is the converter's placeholder for "no data".
        self.is_behind = (inline == 0) & (offsets != 0) & (offsets != 1)
        self.starts = np.where(self.is_behind, offsets, inline + 4)
        self.sizes = np.where(self.is_behind, columns["size"], reader.lengths(inline, 1))
        if (self.starts < 0).any() or (self.sizes < 0).any():
            raise damaged("a buffer has a negative offset or size")
        spans = list(zip(self.starts.tolist(), self.sizes.tolist(), strict=True))
        reader.require_within(max(map(sum, spans), default=0))
        file = reader.data
        self.contents = [file[start : start + size] if size else None for start, size in spans]
        if columns[UNKNOWN_FIELDS].any():
            unsupported.add("buffer fields from a newer schema")

    def align(self, indices: Array, type_codes: Array) -> None:
        """Copy the buffers whose address does not suit the type of a tensor that uses them."""
        used = indices != 0
        indices, alignments = indices[used], _ALIGNMENTS[type_codes[used]]
        addresses = self.starts[indices] + self._reader.data.ctypes.data % 8
        for index in set(indices[addresses % alignments != 0].tolist()):
            if (data := self.contents[index]) is not None:
                self._reader.spend(data.size)
                self.contents[index] = aligned_copy(data)

    def as_bytes(self, index: int) -> bytes:
        data = self.contents[index]
        return b"" if data is None else data.tobytes()


@cache
def _newer_element(code: int) -> ElementType:
    return type(VARIANT)(f"type_{code}", code, -1, object)


class TensorReader:
    """Reads the tensors of all subgraphs at once, noting features that no library here honours."""

    def __init__(self, reader: Reader, buffers: Buffers, unsupported: set[str]) -> None:
        self._reader = reader
        self._buffers = buffers
        self._unsupported = unsupported

    def read(self, tables: Array, indices: list[int]) -> list[TensorInfo]:
        reader = self._reader
        columns = reader.tables(tables, schema.TENSOR)
        if columns[UNKNOWN_FIELDS].any():
            self._unsupported.add("tensor fields from a newer schema")
        if columns["external_buffer"].any():
            self._unsupported.add(EXTERNAL_WEIGHTS)
        shapes = reader.tuples(columns["shape"])
        if max(map(len, shapes), default=0) > MAX_RANK:
            raise damaged(f"a tensor has more than {MAX_RANK} dimensions")
        buffers = columns["buffer"].tolist()
        count = max(len(self._buffers.contents), 1)
        if buffers and not 0 <= min(buffers) <= max(buffers) < count:
            raise damaged(f"a tensor names a buffer outside the {count} that exist")
        self._buffers.align(columns["buffer"], columns["type"])
        contents = [None, *self._buffers.contents[1:]]  # the library never reads buffer 0
        quantizations, blockwise = self._quantizations(columns["quantization"])
        sparse = columns["sparsity"]
        sparsities = read_sparsities(reader, sparse[sparse != 0]) if sparse.any() else {}
        return list(
            map(
                TensorInfo,
                indices,
                reader.strings(columns["name"]),
                shapes,
                reader.tuples(columns["shape_signature"]),
                self._elements(columns["type"].tolist()),
                [contents[buffer] for buffer in buffers],
                quantizations,
                (columns["is_variable"] != 0).tolist(),
                map(sparsities.get, sparse.tolist()),
                blockwise,
                buffers,
                tables.tolist(),
            )
        )

    def _elements(self, codes: list[int]) -> list[ElementType]:
        newer = {code: _newer_element(code) for code in set(codes) - BY_SCHEMA_CODE.keys()}
        self._unsupported.update(f"{element} tensors" for element in newer.values())
        elements = BY_SCHEMA_CODE | newer
        return [elements[code] for code in codes]

    def _quantizations(
        self, positions: Array
    ) -> tuple[list[StoredQuantization | None], list[Blockwise | None]]:
        reader = self._reader
        affine: list[StoredQuantization | None] = [None] * positions.size
        blockwise: list[Blockwise | None] = [None] * positions.size
        rows = positions.nonzero()[0]
        columns = reader.tables(positions[rows], schema.QUANTIZATION)
        if columns[UNKNOWN_FIELDS].any():
            self._unsupported.add("quantization fields from a newer schema")
        for kind in set(columns["details_type"].tolist()) - {0, schema.IN_BLOCKS}:
            self._unsupported.add(_OTHER_DETAILS.get(kind, "quantization from a newer schema"))
        in_blocks = columns["details_type"] == schema.IN_BLOCKS
        if in_blocks.any():
            for row, blocks in zip(
                rows[in_blocks].tolist(), self._blocks(columns["details"][in_blocks]), strict=True
            ):
                blockwise[row] = blocks
        if not columns["scale"].any():
            return affine, blockwise

        scales, counts = reader.items(columns["scale"], "f")
        if ((reader.lengths(columns["zero_point"], 8) != counts) & (counts != 0)).any():
            raise damaged("a quantized tensor has unequal numbers of scales and zero points")
        if not np.isfinite(scales).all() or (scales < 0).any():
            raise damaged("a quantization scale is negative or not finite")
        zero_points = reader.items(columns["zero_point"] * (counts != 0), "q")[0]
        if (zero_points != zero_points.astype(np.int32)).any():
            raise damaged("a quantization zero point does not fit in 32 bits")
        stored = np.array(
            [rows, columns["scale"] + 4, columns["zero_point"] + 4, counts, columns["axis"]]
        )
        for row, at, zeros_at, count, axis in stored.T[(counts != 0) & ~in_blocks].tolist():
            affine[row] = (reader.data, at, zeros_at, count, axis)
        return affine, blockwise

    def _blocks(self, positions: Array) -> list[Blockwise]:
        if not positions.all():
            raise damaged("a blockwise-quantized tensor lacks its parameters")
        columns = self._reader.tables(positions, schema.BLOCKWISE)
        if columns[UNKNOWN_FIELDS].any() or self._reader.lengths(columns["block_shape"], 4).any():
            self._unsupported.add("blockwise quantization with a block shape")
        return list(map(Blockwise, *(columns[name].tolist() for name in Blockwise._fields)))

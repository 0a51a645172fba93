"""Reading how a model's tensors are quantized."""

from __future__ import annotations

import numpy as np

from ..dtypes import Array
from . import schema
from .flatbuffer import UNKNOWN_FIELDS, Reader, damaged
from .structure import Blockwise, StoredQuantization

_OTHER_DETAILS = {1: "custom quantization", 3: "multi-axis quantization"}


class Quantizations:
    """The quantization tables at these positions, one or none for each tensor."""

    def __init__(self, reader: Reader, positions: Array, unsupported: set[str]) -> None:
        self.affine: list[StoredQuantization | None] = [None] * positions.size
        self.blockwise: list[Blockwise | None] = [None] * positions.size
        self.in_blocks = np.zeros(positions.size, bool)
        self.traits: list[Array] = []  # columns that tell kinds of tensors apart
        self.odd_scales: list[int] = []
        rows = positions.nonzero()[0]
        columns = reader.tables(positions[rows], schema.QUANTIZATION)
        if columns[UNKNOWN_FIELDS].any():
            unsupported.add("quantization fields from a newer schema")
        for kind in set(columns["details_type"].tolist()) - {0, schema.IN_BLOCKS}:
            unsupported.add(_OTHER_DETAILS.get(kind, "quantization from a newer schema"))
        in_blocks = columns["details_type"] == schema.IN_BLOCKS
        if in_blocks.any():
            self._read_blocks(reader, rows[in_blocks], columns["details"][in_blocks], unsupported)
        if columns["scale"].any():
            is_affine = (reader.lengths(columns["scale"], 4) != 0) & ~in_blocks
            fields = (columns[name][is_affine] for name in ("scale", "zero_point", "axis"))
            self._read_affine(reader, rows[is_affine], *fields)

    def _read_affine(
        self, reader: Reader, rows: Array, scales_at: Array, zeros_at: Array, axes: Array
    ) -> None:
        scales, counts = reader.items(scales_at, "f")
        zero_points, zero_counts = reader.items(zeros_at, "q")
        if (zero_counts != counts).any():
            raise damaged("a quantized tensor has unequal numbers of scales and zero points")
        if not -(2**31) <= zero_points.min(initial=0) <= zero_points.max(initial=0) < 2**31:
            raise damaged("a quantization zero point does not fit in 32 bits")
        if not 0 <= scales.min(initial=0) <= scales.max(initial=0) < np.inf:
            is_odd = ~np.isfinite(scales) | np.signbit(scales)
            self.odd_scales = sorted(set(rows.repeat(counts)[is_odd].tolist()))
        stored = np.array([scales_at + 4, zeros_at + 4, counts, axes]).tolist()
        for row, entry in zip(rows.tolist(), zip(*stored, strict=True), strict=True):
            self.affine[row] = entry
        firsts = counts.cumsum() - counts
        traits = np.zeros((4, len(self.affine)), np.int64)
        traits[:, rows] = counts, axes, scales.view(np.int32)[firsts], zero_points[firsts]
        traits[2:, rows[counts > 1]] = 0
        self.traits = list(traits)

    def _read_blocks(
        self, reader: Reader, rows: Array, positions: Array, unsupported: set[str]
    ) -> None:
        if not positions.all():
            raise damaged("a blockwise-quantized tensor lacks its parameters")
        columns = reader.tables(positions, schema.BLOCKWISE)
        if columns[UNKNOWN_FIELDS].any():
            unsupported.add("blockwise quantization from a newer schema")
        numbers = (columns[name].tolist() for name in ("scales", "zero_points", "block_size"))
        shapes = [shape or None for shape in reader.tuples(columns["block_shape"])]
        for row, blocks in zip(rows.tolist(), map(Blockwise, *numbers, shapes), strict=True):
            self.blockwise[row] = blocks
        self.in_blocks[rows] = True

"""Sparse constants: reading their index structure, checking it, and making them dense."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..dtypes import Array, ElementType, Shape
from . import schema
from .flatbuffer import Reader, damaged, split

_INDEX_KINDS = {1: "i", 2: "H", 3: "B"}


class SparseDimension(NamedTuple):
    """One level of the traversal: dense with a size, or compressed with segments and indices."""

    dense_size: int
    segments: Array | None
    indices: Array | None


class Sparsity(NamedTuple):
    """How a constant's stored values map to its elements. Block axes follow the tensor's own."""

    traversal_order: tuple[int, ...]
    block_map: tuple[int, ...]
    dimensions: tuple[SparseDimension, ...]
    table: int  # where the file describes it

    def stored_count(self, shape: Shape) -> int:
        """How many values the constant must store. Raises if the structure is inconsistent."""
        count = 1
        for (dense_size, segments, indices), extent in zip(
            self.dimensions, self._extents(shape), strict=True
        ):
            if segments is None or indices is None:
                if dense_size != extent:
                    raise damaged("a sparse tensor's dense axis disagrees with its shape")
                count *= extent
                continue
            if (
                segments.size != count + 1
                or (segments[0], segments[-1]) != (0, indices.size)
                or (segments[1:] < segments[:-1]).any()
                or (indices.size and not 0 <= int(indices.min()) <= int(indices.max()) < extent)
            ):
                raise damaged("a sparse tensor's indices do not fit its shape")
            count = indices.size
        return count

    def densify(self, data: Array, element: ElementType, shape: Shape) -> Array:
        strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        strides += [strides[axis] for axis in self.block_map]
        for axis, size in self._block_sizes(len(shape)).items():
            strides[axis] *= size
        places: Array = np.zeros(1, np.int64)
        for axis, (size, segments, indices) in zip(
            self.traversal_order, self.dimensions, strict=True
        ):
            if segments is None or indices is None:
                places = (places[:, None] + np.arange(size) * strides[axis]).reshape(-1)
            else:
                places = places.repeat(np.diff(segments)) + indices.astype(np.int64) * strides[axis]
        dense = np.zeros(math.prod(shape), element.dtype)
        dense[places] = element.decode(data, places.shape)
        return dense.reshape(shape)

    def _block_sizes(self, rank: int) -> dict[int, int]:
        return {
            axis: self.dimensions[self.traversal_order.index(rank + block)].dense_size
            for block, axis in enumerate(self.block_map)
        }

    def _extents(self, shape: Shape) -> list[int]:
        """The length of each level, in traversal order."""
        rank, order, blocked = len(shape), self.traversal_order, list(self.block_map)
        if (
            not rank
            or sorted(order[:rank]) + sorted(order[rank:]) != list(range(rank + len(blocked)))
            or len(self.dimensions) != len(order)
            or blocked != sorted(set(blocked) & set(range(rank)))
        ):
            raise damaged("a sparse tensor's traversal order does not fit its shape")
        extents = list(shape)
        for axis, size in self._block_sizes(rank).items():
            if size < 1 or shape[axis] % size:
                raise damaged("a sparse tensor's blocks do not divide its shape")
            extents[axis] //= size
            extents.append(size)
        return [extents[axis] for axis in order]


def read_sparsities(reader: Reader, positions: Array) -> dict[int, Sparsity]:
    """The sparsity tables at these positions, by position."""
    tables = reader.tables(positions, schema.SPARSITY)
    level_tables, counts = reader.children(tables["dim_metadata"])
    levels = reader.tables(level_tables, schema.DIMENSION)
    if not set(levels["format"].tolist()) <= {0, 1}:
        raise damaged("a sparse tensor has an unknown format")
    compressed = levels["format"] == 1

    def index_vectors(field: str) -> list[Array | None]:
        vectors: list[Array | None] = [None] * compressed.size
        tags, places = levels[f"array_{field}_type"], levels[f"array_{field}"]
        for tag, kind in _INDEX_KINDS.items():
            rows = (compressed & (tags == tag) & (places != 0)).nonzero()[0]
            values = reader.tables(places[rows], schema.INDEX_VECTOR)["values"]
            for row, vector in zip(rows.tolist(), reader.arrays(values, kind), strict=True):
                vectors[row] = vector
        if sum(vector is not None for vector in vectors) != compressed.sum():
            raise damaged(f"a sparse tensor lacks its {field}")
        return vectors

    sizes = (levels["dense_size"] * ~compressed).tolist()
    dimensions = map(SparseDimension, sizes, index_vectors("segments"), index_vectors("indices"))
    sparsities = map(
        Sparsity,
        reader.tuples(tables["traversal_order"]),
        reader.tuples(tables["block_map"]),
        split(tuple(dimensions), counts),
        positions.tolist(),
    )
    return {sparsity.table: sparsity for sparsity in sparsities}

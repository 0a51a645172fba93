"""Reading a model's buffers and tensors."""

from __future__ import annotations

from functools import cache
from itertools import repeat

import numpy as np

from ..dtypes import BY_SCHEMA_CODE, STRING, VARIANT, Array, ElementType
from . import schema
from .flatbuffer import UNKNOWN_FIELDS, Reader, damaged, first_equals, indices_within, records
from .quantization_reading import Quantizations
from .source import aligned_copy
from .structure import TensorInfo

MAX_RANK = 32  # the most that every supported NumPy can hold
SMALL_BYTES = 8 * MAX_RANK  # a constant of axes or sizes has no more
EXTERNAL_WEIGHTS = "weights in external files"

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
        self.is_moved = self.is_behind.copy()  # whether a rewritten file needs a new place for it
        self.starts = np.where(self.is_behind, offsets, inline + 4)
        self.sizes = np.where(self.is_behind, columns["size"], reader.lengths(inline, 1))
        if (self.starts < 0).any() or (self.sizes < 0).any():
            raise damaged("a buffer has a negative offset or size")
        self.contents: list[Array | None] = [None] * self.tables.size
        filled, file = self.sizes.nonzero()[0], reader.data
        for index, start, size in np.array(
            [filled, self.starts[filled], self.sizes[filled]]
        ).T.tolist():
            if start + size > file.size:
                reader.require_within(start + size)
            self.contents[index] = file[start : start + size]
        if columns[UNKNOWN_FIELDS].any():
            unsupported.add("buffer fields from a newer schema")

    def for_tensors(self, indices: Array, type_codes: Array) -> tuple[list[Array | None], Array]:
        """Each tensor's bytes and their number. Those whose address misfits the type are copied."""
        count = max(len(self.contents), 1)
        if ((indices < 0) | (indices >= count)).any():
            raise damaged(f"a tensor names a buffer outside the {count} that exist")
        sizes = np.append(0, self.sizes[1:])[indices]  # the library never reads buffer 0
        filled = indices[sizes != 0]
        addresses = self.starts[filled] + self._reader.data.ctypes.data % 8
        for index in set(filled[addresses % _ALIGNMENTS[type_codes[sizes != 0]] != 0].tolist()):
            if (data := self.contents[index]) is not None:
                self._reader.spend(data.size)
                self.contents[index], self.is_moved[index] = aligned_copy(data), True
        return list(map([None, *self.contents[1:]].__getitem__, indices.tolist())), sizes

    def as_bytes(self, index: int) -> bytes:
        data = self.contents[index]
        return b"" if data is None else data.tobytes()


@cache
def _newer_element(code: int) -> ElementType:
    return type(VARIANT)(f"type_{code}", code, -1, object)


class TensorTable:
    """The tensors of all subgraphs, one after another, and the columns that checks work on.

    Tensors of one kind have the same type, shape, number and axis of scales, and number of stored
    bytes. They also have the same scale and zero point if there is only one, and the same bytes if
    there are few. Layers repeat, so even a large model has few kinds.
    """

    def __init__(
        self, reader: Reader, vectors: Array, buffers: Buffers, unsupported: set[str]
    ) -> None:
        tables, counts = reader.children(vectors)
        columns = reader.tables(tables, schema.TENSOR)
        if columns[UNKNOWN_FIELDS].any():
            unsupported.add("tensor fields from a newer schema")
        if columns["external_buffer"].any():
            unsupported.add(EXTERNAL_WEIGHTS)
        reader.check_blobs(columns["name"])
        shapes, signatures = (reader.tuples(columns[name]) for name in ("shape", "shape_signature"))
        types, stored_in, sparse = columns["type"], columns["buffer"], columns["sparsity"]
        contents, sizes = buffers.for_tensors(stored_in, types)
        sparsities = {}
        if sparse.any():
            from .sparsity import read_sparsities

            sparsities = read_sparsities(reader, sparse[sparse != 0])
        quantized = Quantizations(reader, columns["quantization"], unsupported)
        is_variable = columns["is_variable"] != 0
        tensors = list(
            map(
                TensorInfo,
                indices_within(counts),
                columns["name"].tolist(),
                shapes,
                signatures,
                _elements(types.tolist(), unsupported),
                contents,
                quantized.affine,
                is_variable.tolist(),
                map(sparsities.get, sparse.tolist()) if sparsities else repeat(None),
                quantized.blockwise,
                stored_in.tolist(),
                tables.tolist(),
                repeat(reader.data),
            )
        )
        is_unique = (sparse != 0) | (types == STRING.schema_code) | quantized.in_blocks
        small_buffers = stored_in * ((sizes > 0) & (sizes <= SMALL_BYTES))
        traits = records(
            types * 2 + is_variable,
            sizes,
            np.where(is_unique, -np.arange(1, tables.size + 1), small_buffers),
            *quantized.traits,
        )
        kinds = np.array(first_equals(zip(traits, shapes, signatures, strict=True)), np.int64)
        is_loose = np.zeros(kinds.size, bool)
        samples = (kinds == np.arange(kinds.size)).nonzero()[0].tolist()
        for row in samples:
            is_loose[row] = _tightened(tensors[row]) is not tensors[row]
        for row in is_loose[kinds].nonzero()[0].tolist():
            tensors[row] = _tightened(tensors[row])
        self.tensors = tensors
        self.counts = counts  # by subgraph
        self.kinds = kinds  # the row of the first tensor of the same kind
        self.samples: list[int] = samples  # those first rows
        self.has_value = (sizes > 0) | is_variable
        self.odd_scales = quantized.odd_scales  # the rows with one that is negative or not finite


def _elements(codes: list[int], unsupported: set[str]) -> list[ElementType]:
    newer = {code: _newer_element(code) for code in set(codes) - BY_SCHEMA_CODE.keys()}
    unsupported.update(f"{element} tensors" for element in newer.values())
    return list(map((BY_SCHEMA_CODE | newer).__getitem__, codes))


def _tightened(tensor: TensorInfo) -> TensorInfo:
    """Mend what LiteRT tolerates, so that neither an engine nor a rewrite meets it."""
    shape, signature, data = tensor.shape, tensor.shape_signature, tensor.data
    if len(shape) > MAX_RANK:
        raise damaged(f"a tensor has more than {MAX_RANK} dimensions")
    if signature is not shape and (len(signature) != len(shape) or min(signature) < -1):
        # It cannot say which axes may change.
        any_size = (-1,) * len(shape) if min(signature) < 0 else shape
        tensor = tensor.replace(shape_signature=any_size)
    if data is not None and not tensor.sparsity and min(shape, default=0) >= 0:
        needed = tensor.element.byte_size(tensor.size)
        if needed is not None and needed < data.size:  # kernels would copy the surplus too
            tensor = tensor.replace(data=data[:needed] if needed else None)
    return tensor

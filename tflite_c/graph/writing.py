"""Turning edited subgraphs into a model file, writing only what differs from the user's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..dtypes import Array
from ..errors import ModelError
from . import schema
from .node_reading import OperatorCode
from .operators import CODES, CUSTOM
from .packing import Packer
from .reading import Graph
from .schema import SECOND_UNION
from .source import ALIGNMENT
from .structure import Node, SignatureDef, Subgraph, TensorInfo

_PLACEHOLDER: OperatorCode = ("ADD", CODES["ADD"], 1)
_WORTH_SKIPPING = 4096  # a page


class Outline(NamedTuple):
    """A model file that leaves its weights where they are, so it is small whatever their size.

    It declares every constant, but those in `external` hold nothing. Before anything runs, the
    engine must point each of these tensors at its `data`.
    """

    data: Array
    external: list[list[TensorInfo]]  # by subgraph
    empty_root: int  # the offset of a second root table, of a model with nothing in it


def write_model(graph: Graph, subgraphs: Sequence[Subgraph]) -> Array:
    """A complete file."""
    return _ModelWriter(graph, hollow=False).write(subgraphs, None).data


def write_outline(
    graph: Graph, subgraphs: Sequence[Subgraph], signatures: Sequence[SignatureDef] | None = None
) -> Outline:
    """`signatures` replace the file's."""
    return _ModelWriter(graph, hollow=True).write(subgraphs, signatures)


def probe_model(code: int, version: int) -> Outline:
    """A model without nodes, which a library can load exactly if it has this builtin operator."""
    packer = Packer()
    root, empty = _empty_model(packer, [("", code, version)]), _empty_model(packer, [])
    return Outline(packer.finish(root, np.zeros(0, np.uint8)), [[]], packer.offset_of(empty))


def _empty_model(packer: Packer, codes: Sequence[OperatorCode]) -> int:
    none = packer.references([])
    subgraph = packer.table(schema.SUBGRAPH, tensors=none, inputs=(), outputs=(), operators=none)
    return packer.table(
        schema.MODEL,
        version=schema.SCHEMA_VERSION,
        operator_codes=packer.references([_code_table(packer, code) for code in codes]),
        subgraphs=packer.references([subgraph]),
        buffers=packer.references([packer.table(schema.BUFFER)]),
    )


def _code_table(packer: Packer, operator: OperatorCode) -> int:
    name, code, version = operator
    return packer.table(
        schema.OPERATOR_CODE,
        deprecated_builtin_code=min(code, 127),
        custom_code=name if code == CUSTOM else None,
        version=version,
        builtin_code=code,
    )


class _ModelWriter:
    def __init__(self, graph: Graph, *, hollow: bool) -> None:
        self._graph = graph
        self._hollow = hollow
        self._packer = Packer()
        self._buffers: list[int] = graph.buffers.tables.tolist() or [self._buffer(None)]
        self._unwritten: dict[int, Array | None] = {}  # by buffer
        self._new_buffers: dict[int, int] = {}  # by the id of their data
        self._codes = list(graph.operator_codes)
        self._code_indices = {code: index for index, code in enumerate(self._codes)}

    def write(
        self, subgraphs: Sequence[Subgraph], signatures: Sequence[SignatureDef] | None
    ) -> Outline:
        graph, packer, stored = self._graph, self._packer, self._graph.buffers
        for index in stored.is_moved.nonzero()[0].tolist():
            self._unwritten[index] = stored.contents[index]
        tables = [subgraph.table or self._subgraph(subgraph) for subgraph in subgraphs]
        absent = self._write_buffers()
        skipped = self._skippable_buffers() if self._hollow else {}
        # The library wants a kernel even for a code that no node uses any more.
        used = {(n.name, n.code, n.version) for subgraph in subgraphs for n in subgraph.operators}
        codes = [_code_table(packer, c if c in used else _PLACEHOLDER) for c in self._codes]
        root = packer.table(
            schema.MODEL,
            version=schema.SCHEMA_VERSION,
            operator_codes=packer.references(codes),
            subgraphs=packer.references(tables),
            buffers=packer.references(self._buffers),
            metadata=graph.root_fields["metadata"],
            signature_defs=graph.root_fields["signature_defs"]
            if signatures is None
            else packer.references([self._signature(signature) for signature in signatures]),
        )
        empty = _empty_model(packer, [])
        behind = stored.starts[stored.is_behind]
        end = max(graph.flatbuffer_end + 1, int(behind.min(initial=graph.data.size)))
        file = packer.finish(root, graph.data[:end], skipped.values())
        absent.update(skipped, [0] * self._hollow)
        external = [
            [t for t in subgraph.tensors if t.data is not None and t.buffer in absent]
            for subgraph in subgraphs
        ]
        return Outline(file, external, packer.offset_of(empty))

    def _write_buffers(self) -> set[int]:
        """Those that are new or lay behind the flatbuffer. Returns which were left hollow."""
        sizes = {}
        for index, data in self._unwritten.items():
            if self._hollow and data is not None and index not in self._graph.metadata_buffers:
                sizes[index] = data.size
            else:
                self._buffers[index] = self._buffer(data)
        if max(sizes.values(), default=0) >= 2**32:
            raise ModelError("The model has a tensor of over 4 GB. Quantize it, or split it.")
        for index, table in zip(sizes, self._packer.hollow_buffers([*sizes.values()]), strict=True):
            self._buffers[index] = table
        return set(sizes)

    def _skippable_buffers(self) -> dict[int, tuple[int, int]]:
        """The spans of the large buffers inside the flatbuffer."""
        graph, stored = self._graph, self._graph.buffers
        large = ((stored.sizes >= _WORTH_SKIPPING) & ~stored.is_moved).nonzero()[0]
        if not large.size:
            return {}
        # In a damaged file a buffer may lie over other records, which must stay as checked.
        tensors = [tensor.table for subgraph in graph.subgraphs for tensor in subgraph.tensors]
        nodes = [node.table for subgraph in graph.subgraphs for node in subgraph.operators]
        records = np.sort(np.concatenate([tensors + nodes, stored.tables, stored.starts - 4]))
        starts, ends = stored.starts[large], stored.starts[large] + stored.sizes[large]
        is_alone = records.searchsorted(starts) == records.searchsorted(ends)
        return {
            index: (start, end)
            for index, start, end in np.array([large, starts, ends]).T[is_alone].tolist()
            if index not in graph.metadata_buffers
        }

    def _buffer(self, data: Array | None) -> int:
        vector = 0 if data is None else self._packer.vector(data.data, data.size, ALIGNMENT)
        return self._packer.table(schema.BUFFER, data=vector)

    def _signature(self, signature: SignatureDef) -> int:
        packer = self._packer
        inputs, outputs = (
            [packer.table(schema.TENSOR_MAP, name=n, tensor_index=i) for n, i in side.items()]
            for side in (signature.inputs, signature.outputs)
        )
        return packer.table(
            schema.SIGNATURE,
            inputs=packer.references(inputs),
            outputs=packer.references(outputs),
            key=signature.key,
            subgraph_index=signature.subgraph,
        )

    def _subgraph(self, subgraph: Subgraph) -> int:
        packer = self._packer
        return packer.table(
            schema.SUBGRAPH,
            tensors=packer.references([t.table or self._tensor(t) for t in subgraph.tensors]),
            inputs=subgraph.inputs,
            outputs=subgraph.outputs,
            operators=packer.references([n.table or self._node(n) for n in subgraph.operators]),
            name=subgraph.name,
        )

    def _tensor(self, tensor: TensorInfo) -> int:
        buffer = tensor.buffer
        if tensor.data is not None and not buffer:
            buffer = self._new_buffers.setdefault(id(tensor.data), len(self._buffers))
            if buffer == len(self._buffers):
                self._buffers.append(0)
                self._unwritten[buffer] = tensor.data
        signature = tensor.shape_signature
        return self._packer.table(
            schema.TENSOR,
            shape=tensor.shape,
            type=tensor.element.schema_code,
            buffer=buffer,
            name=tensor.name,
            quantization=self._quantization(tensor),
            is_variable=tensor.is_variable or None,
            sparsity=tensor.sparsity.table if tensor.sparsity else None,
            shape_signature=None if signature == tensor.shape else signature,
        )

    def _quantization(self, tensor: TensorInfo) -> int:
        packer = self._packer
        if tensor.blockwise:
            details = packer.table(schema.BLOCKWISE, **tensor.blockwise._asdict())
            return packer.table(schema.QUANTIZATION, details_type=schema.IN_BLOCKS, details=details)
        if quantization := tensor.quantization:
            scales, zero_points, axis = quantization
            return packer.table(
                schema.QUANTIZATION, scale=scales, zero_point=zero_points, axis=axis
            )
        return 0

    def _node(self, node: Node) -> int:
        code = (node.name, node.code, node.version)
        if code not in self._code_indices:
            self._code_indices[code] = len(self._codes)
            self._codes.append(code)
        options, fields = node.options, {}
        if options.tag:
            union = "options_2" if options.tag >= SECOND_UNION else "options"
            fields[union] = options.table or self._packer.table(
                schema.options_layout(options.tag), **options
            )
            # Tags are unsigned in the file, and our one-byte kind is signed.
            fields[f"{union}_type"] = (options.tag + 128) % SECOND_UNION - 128
        return self._packer.table(
            schema.OPERATOR,
            opcode_index=self._code_indices[code],
            inputs=node.inputs,
            outputs=node.outputs,
            custom_options=node.custom_options or None,
            intermediates=node.intermediates or None,
            **fields,
        )

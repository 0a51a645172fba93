"""Turning edited subgraphs into a model file, writing only what differs from the user's."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..dtypes import Array
from . import schema
from .node_reading import OperatorCode
from .operators import CODES, CUSTOM
from .packing import Packer
from .reading import Graph
from .schema import SECOND_UNION
from .source import ALIGNMENT
from .structure import Node, Subgraph, TensorInfo

_PLACEHOLDER: OperatorCode = ("ADD", CODES["ADD"], 1)
_WORTH_SKIPPING = 4096  # a page


def probe_model(code: int, version: int, custom_name: str | None = None) -> bytes:
    """A model without nodes that lists one operator code.

    The library builds an interpreter from it exactly if it has that builtin operator.
    """
    packer = Packer()
    subgraph = packer.table(schema.SUBGRAPH, tensors=packer.references([]), inputs=(), outputs=())
    root = packer.table(
        schema.MODEL,
        version=schema.SCHEMA_VERSION,
        operator_codes=packer.references([_code_table(packer, (custom_name or "", code, version))]),
        subgraphs=packer.references([subgraph]),
        buffers=packer.references([packer.table(schema.BUFFER)]),
    )
    return packer.finish(root, np.zeros(0, np.uint8)).tobytes()


def write_model(graph: Graph, subgraphs: Sequence[Subgraph]) -> Array:
    return _ModelWriter(graph).write(subgraphs)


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
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._packer = Packer()
        self._empty_buffer = self._packer.table(schema.BUFFER)
        self._buffers: list[int] = graph.buffers.tables.tolist() or [self._empty_buffer]
        self._new_buffers: dict[int, int] = {}  # by the id of their data
        self._vectors: dict[int, int] = {}  # positions, likewise
        self._codes = list(graph.operator_codes)
        self._code_indices = {code: index for index, code in enumerate(self._codes)}

    def write(self, subgraphs: Sequence[Subgraph]) -> Array:
        graph, packer = self._graph, self._packer
        unused = self._settle_buffers(subgraphs)
        tables = [subgraph.table or self._subgraph(subgraph) for subgraph in subgraphs]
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
            signature_defs=graph.root_fields["signature_defs"],
        )
        behind = graph.buffers.starts[graph.buffers.is_behind]
        end = max(graph.flatbuffer_end + 1, int(behind.min(initial=graph.data.size)))
        file = packer.finish(root, graph.data[:end], unused)
        # New constants now live in the file. Their first copies need not take memory too.
        moved: dict[int, Array] = {}
        for tensor in (tensor for subgraph in subgraphs for tensor in subgraph.tensors):
            if tensor.data is not None and (key := id(tensor.data)) in self._new_buffers:
                start = packer.offset_of(self._vectors[key]) + 4
                tensor.data = moved.setdefault(key, file[start : start + tensor.data.size])
        return file

    def _settle_buffers(self, subgraphs: Sequence[Subgraph]) -> list[tuple[int, int]]:
        """Inline the buffers behind the flatbuffer. Drop unneeded ones, and return their spans."""
        buffers = self._graph.buffers
        before, after = (
            {tensor.buffer for subgraph in version for tensor in subgraph.tensors}
            for version in (self._graph.subgraphs, subgraphs)
        )
        dropped = before - after - self._graph.metadata_buffers - {0}
        unused = []
        for index in dropped:
            self._buffers[index] = self._empty_buffer
            start, size = int(buffers.starts[index]), int(buffers.sizes[index])
            if size >= _WORTH_SKIPPING and not buffers.is_behind[index]:
                unused.append((start, start + size))
        for index in set(buffers.is_behind.nonzero()[0].tolist()) - dropped:
            self._buffers[index] = self._buffer(buffers.contents[index])
        # Two buffers may share their bytes.
        live = {start for i, start in enumerate(buffers.starts.tolist()) if i not in dropped}
        return [span for span in unused if span[0] not in live]

    def _buffer(self, data: Array | None) -> int:
        if data is None:
            return self._empty_buffer
        vector = self._packer.vector(data.data, data.size, ALIGNMENT)
        self._vectors[id(data)] = vector
        return self._packer.table(schema.BUFFER, data=vector)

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
                self._buffers.append(self._buffer(tensor.data))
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

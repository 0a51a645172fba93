"""XNNPACK's packed weights in a file, which is the only way in which libLiteRt shares them."""

from __future__ import annotations

import os
import resource
import weakref
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager

from ...graph import Node, Subgraph, TensorInfo
from ..shared.session import Packing

_PACKERS = {
    *("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "Convolution2DTransposeBias"),
    *("FULLY_CONNECTED", "BATCH_MATMUL"),
}
# XNNPACK applies these to constants as it loads, and knows the result by the original's name.
_FOLDED = {"DEQUANTIZE", "DENSIFY", "RESHAPE", "TRANSPOSE", "EXPAND_DIMS", "SQUEEZE"}


class PackedFile:
    """The first session fills it, unless `folder` has it already, and later ones map it.

    It is filled in memory, because XNNPACK aborts the process when a write fails.
    """

    sealed = False

    def __init__(self, folder: str | None, packing: Packing) -> None:
        self._entry = None
        if folder is not None:
            from .cache_folder import Entry

            program, *rest = packing
            self._entry = Entry(folder, program.graph, repr((program.variant, rest)))
        self._filled = self._entry.open() if self._entry else None
        if self._filled is not None:
            weakref.finalize(self, os.close, self._filled)
        self._can_fill = self._filled is None and _can_fill(packing.program.subgraphs)

    def finalize(self, *, hard: bool = False) -> None:
        """The file is complete as soon as its first session exists."""

    @contextmanager
    def lent(self) -> Iterator[int]:
        """A descriptor for XNNPACK, which closes it, or -1 for none. Compile within the block."""
        if self._filled is not None or not self._can_fill:
            yield -1 if self._filled is None else os.dup(self._filled)
            return
        with open(_nameless_file(), "rb") as file:
            yield os.dup(file.fileno())
            # XNNPACK would rewrite a file that it finds fault with, under those who map it.
            self._filled = os.open(f"/dev/fd/{file.fileno()}", os.O_RDONLY)
        weakref.finalize(self, os.close, self._filled)
        if self._entry:
            self._entry.store(self._filled)


def _can_fill(subgraphs: Sequence[Subgraph]) -> bool:
    """The file knows packed weights by their filter's and their bias's buffers alone. Nodes that
    have both in common would get the same bytes, even if their scales differ."""
    if resource.getrlimit(resource.RLIMIT_FSIZE)[0] != resource.RLIM_INFINITY:
        return False  # that limit holds for files in memory too
    users: dict[Hashable, list[tuple[Subgraph, list[Node]]]] = {}
    for subgraph in subgraphs:
        folded = {node.outputs[0]: node for node in subgraph.operators if node.name in _FOLDED}
        for node in subgraph.operators:
            if node.name in _PACKERS:
                chain, buffers = [node], []
                for stored in node.inputs[1 : 4 : 2 if node.name == "TRANSPOSE_CONV" else 1]:
                    index = stored
                    while index in folded:
                        chain.append(folded[index])
                        index = chain[-1].inputs[0]
                    if index >= 0 and (tensor := subgraph.tensors[index]).data is not None:
                        buffers.append(tensor.buffer or -id(tensor.data))
                if buffers:
                    users.setdefault(tuple(buffers), []).append((subgraph, chain))
    shared = (group for group in users.values() if len(group) > 1)
    return all(len({_form(*user) for user in group}) == 1 for group in shared)


def _form(subgraph: Subgraph, chain: Sequence[Node]) -> Hashable:
    """All else that may enter the packed bytes."""
    tensors = (subgraph.tensors[i] for n in chain for i in (*n.inputs, *n.outputs) if i >= 0)
    nodes = ((n.name, repr(n.options), n.custom_options) for n in chain)
    return *nodes, *(_tensor_form(tensor, subgraph) for tensor in tensors)


def _tensor_form(tensor: TensorInfo, subgraph: Subgraph) -> Hashable:
    form: list[Hashable] = [tensor.element, tensor.data is not None and tensor.shape]
    if quantization := tensor.quantization:
        form += [quantization.scales.tobytes(), quantization.zero_points.tobytes()]
    if tensor.blockwise:
        form += [tensor.blockwise[2:], subgraph.tensors[tensor.blockwise.scales].buffer]
    return tuple(form)


def _nameless_file() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("tflite_c packed weights")
    import tempfile

    descriptor, name = tempfile.mkstemp()
    os.unlink(name)
    return descriptor

"""Drives one subgraph of a compiled model.

libLiteRt wants a buffer of the right size for each output before it runs, which rules out sizes
that depend on the data. It also refuses empty and scalar shapes. So each of our signatures names
only placeholder tensors, and the real inputs and outputs are reached through the context.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from ...dtypes import UINT8
from ...graph import SignatureDef, Subgraph, TensorInfo
from ...graph.source import aligned_bytes
from ..shared._ffi import ffi
from ..shared.handle import Handle
from ..shared.subgraph import NativeSubgraph
from .compiling import made

_NO_OUTPUTS = 1  # the status with which an allocation then ends


def with_placeholders(
    subgraphs: Sequence[Subgraph], entries: Iterable[int]
) -> tuple[list[Subgraph], list[SignatureDef]]:
    """The subgraphs, with two more tensors in each entry, and a signature for each entry."""
    changed, signatures = list(subgraphs), []
    for index in entries:
        old = subgraphs[index]
        source = TensorInfo(len(old.tensors), "input", (1,), (), UINT8)
        # The library copies a constant output. Any other it would enter in its table of custom
        # allocations, and then insist that ours are there too.
        result = source.replace(index=source.index + 1, name="output", data=aligned_bytes(1))
        tensors = (*old.tensors, source, result)
        changed[index] = Subgraph(index, old.name, tensors, old.inputs, old.outputs, old.operators)
        ends = {source.name: source.index}, {result.name: result.index}
        signatures.append(SignatureDef(str(index), index, *ends))
    return changed, signatures


class LiteRtSubgraph(NativeSubgraph):
    def __init__(self, signature: int, cancelled: Any, *parts: Any) -> None:
        super().__init__(*parts)
        lib, compiled = self._library.lib, self._interpreter.pointer
        inputs, outputs = len(self.subgraph.inputs), len(self.subgraph.outputs)
        self._resize = partial(
            lib.LiteRtCompiledModelResizeInputTensorNonStrict, compiled, signature
        )
        self._make_runner()
        layouts = ffi.new("LiteRtLayout[]", outputs + 1)
        self._allocate = partial(
            lib.LiteRtGetCompiledModelOutputTensorLayouts,
            compiled,
            signature,
            outputs,
            layouts,
            True,
        )
        self._buffer = _placeholder_buffer(lib)
        run = partial(
            lib.LiteRtRunCompiledModel,
            compiled,
            signature,
            inputs,
            ffi.new("LiteRtTensorBuffer[]", inputs + 1),
            outputs,
            ffi.new("LiteRtTensorBuffer[]", [self._buffer.pointer] * (outputs + 1)),
        )

        def invoke() -> int:
            cancelled[0] = 0
            return run()  # type: ignore[no-any-return]

        self._invoke_graph = invoke

    def allocate(self) -> int:
        status: int = self._allocate()
        return 0 if status == _NO_OUTPUTS and not self.subgraph.outputs else status

    def invalidate(self, resized_input: int) -> int:
        (size,) = self.shape(len(self.subgraph.tensors))
        status: int = self._resize(0, [size % 2 + 1], 1)
        return status

    def _make_runner(self) -> None:
        """The library's runner looks up the subgraph's inputs and outputs once, when it is made.
        Let it find a placeholder in each place."""
        lib, context = self._library.lib, ffi.cast("TfLiteOpaqueContext *", self.context.pointer)
        ends = []
        for list_them in (lib.TfLiteOpaqueContextGetInputs, lib.TfLiteOpaqueContextGetOutputs):
            indices, count = ffi.new("const int **"), ffi.new("int *")
            list_them(context, indices, count)
            places = ffi.cast("int *", indices[0])
            ends.append((places, list(places[0 : count[0]])))
        try:
            for placeholder, (places, real) in enumerate(ends, len(self.subgraph.tensors)):
                places[0 : len(real)] = [placeholder] * len(real)
            self._resize(0, [1], 1)  # which changes nothing else
        finally:
            for places, real in ends:
                places[0 : len(real)] = real


def _placeholder_buffer(lib: Any) -> Handle:
    memory = ffi.from_buffer(aligned_bytes(1))
    kind = ffi.new("LiteRtRankedTensorType *", [UINT8.c_code, [1, [len(memory)]]])
    create = lib.LiteRtCreateTensorBufferFromHostMemory
    pointer = made(create, "LiteRtTensorBuffer", kind, memory, len(memory), ffi.NULL)
    return Handle(pointer, lib.LiteRtDestroyTensorBuffer, memory)

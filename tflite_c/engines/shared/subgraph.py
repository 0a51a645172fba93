"""One subgraph of a session that can be called: the first, or a signature's."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from ...core.engine import XNNPACK, Allocation, Bytes
from ...dtypes import RESOURCE, Array, Shape
from ...errors import ModelError
from ...graph import Subgraph
from ._ffi import ffi
from .context import ARENA, CUSTOM, Context, tensor_bytes, tensor_values
from .handle import Handle
from .library import Library


class NativeSubgraph(ABC):
    """All but allocating and invoking goes through the context, alike on both engines."""

    invoke: Callable[[], int]
    _invoke_graph: Callable[[], int]  # the library's own way

    def __init__(
        self, library: Library, interpreter: Handle, context: Context, subgraph: Subgraph
    ) -> None:
        self.context = context
        self.subgraph = subgraph
        self.shape = context.shape
        self._library = library
        self._interpreter = interpreter
        self._bound: dict[int, Any] = {}
        self.is_static = False
        self._waits_for_handles = False

    @abstractmethod
    def allocate(self) -> int:
        """Prepare the nodes and plan the memory. Returns 0 for success."""

    @abstractmethod
    def invalidate(self, resized_input: int) -> int:
        """Make the next `allocate` plan the graph anew. Returns 0 for success."""

    def bind(self, index: int, memory: Array) -> None:
        """This is what TfLiteInterpreterSetCustomAllocationForTensor does, but that reaches no
        signature's subgraph and cannot be undone."""
        tensor = self.context.tensor(index)
        pointer = self._bound[index] = ffi.from_buffer(memory)
        tensor.allocation_type, tensor.data.raw, tensor.bytes = CUSTOM, pointer, memory.nbytes

    def bytes_of(self, index: int) -> Bytes:
        memory: Bytes = ffi.buffer(self._bound[index])
        return memory

    def unbind_outputs(self) -> None:
        """Hand them back to the library, which may then give them any size."""
        for index in self._bound.keys() - set(self.subgraph.inputs):
            tensor = self.context.tensor(index)
            tensor.allocation_type, tensor.data.raw = ARENA, ffi.NULL
            del self._bound[index]

    def finish_allocation(self, *, may_be_direct: bool) -> None:
        """Where XNNPACK has the whole graph, call its kernel directly. The library would only add
        its own cost for each call, which on libLiteRt is more than a small model's work."""
        types, plan = self.dynamic_types(), self.context.plan()
        self.is_static = not types
        # A variable's handle only puts off the planning until the first invoke.
        self._waits_for_handles = types == {RESOURCE.c_code}
        self.invoke = self._invoke_graph
        is_whole = len(plan) == 1 and plan[0] >= len(self.subgraph.operators)
        if may_be_direct and is_whole and self.is_static:
            node, registration = self.context.node(plan[0])
            if self.context.delegate_name(plan[0]) == XNNPACK:
                self.invoke = partial(registration.invoke, self.context.pointer, node)

    def fixed_outputs(self, *, has_run: bool) -> Mapping[int, Shape]:
        is_static = self.is_static
        if has_run and self._waits_for_handles:
            is_static = self.dynamic_types() == {RESOURCE.c_code}
        if not is_static:
            return {}
        tensors, context = self.subgraph.tensors, self.context
        return {
            index: context.shape(index)
            for index in self.subgraph.outputs
            if tensors[index].element.plain and context.tensor(index).allocation_type == ARENA
        }

    def read(self, index: int) -> Array:
        return tensor_values(self.context.tensor(index))

    def write(self, index: int, stored: Array) -> None:
        tensor_bytes(self.context.tensor(index))[...] = stored

    def dynamic_types(self) -> set[int]:
        """The TfLiteTypes of the tensors that get their size only during an invoke."""
        return {tensor.type for tensor in self.context.dynamic_tensors(len(self.subgraph.tensors))}

    def check_output_types(self) -> None:
        """Some kernels give their output the type of their input, whatever the file says."""
        for index in self.subgraph.outputs:
            declared = self.subgraph.tensors[index]
            if self.context.tensor(index).type != declared.element.c_code:
                raise ModelError(
                    f"The model declares output {declared.name!r} as {declared.element}, but "
                    "computes another type. Convert it again."
                )

    def allocation(self, index: int) -> Allocation:
        self._library.require("allocation queries", "TfLiteOpaqueTensorGetAllocationStrategy")
        tensor = ffi.cast("TfLiteOpaqueTensor *", self.context.tensor(index))

        def ask(question: str, enum: str) -> str:
            value = getattr(self._library.lib, f"TfLiteOpaqueTensorGet{question}")(tensor)
            name: str = ffi.string(ffi.cast(enum, value))
            return name.removeprefix(f"k{enum}").removeprefix("kTfLite").lower()

        return Allocation(
            ask("AllocationType", "TfLiteAllocationType"),
            ask("AllocationStrategy", "TfLiteAllocationStrategy"),
            ask("BufferAddressStability", "TfLiteRunStability"),
            ask("DataStability", "TfLiteRunStability"),
            ask("DataKnownStep", "TfLiteRunStep"),
            ask("ShapeKnownStep", "TfLiteRunStep"),
        )

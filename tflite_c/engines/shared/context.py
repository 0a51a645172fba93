"""Access to the tensors and nodes of each subgraph of a native interpreter."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...core.engine import DEFAULT_KERNELS, XNNPACK
from ...dtypes import BY_C_CODE, Array, Shape
from ._ffi import ffi
from .reporter import Reporter, address

# TfLiteAllocationType
IN_MODEL_FILE, ARENA, DYNAMIC, COMPUTED_EARLY, CUSTOM = 1, 2, 4, 5, 6
_ALLOW_DYNAMIC_TENSORS = 1


def integers(array: Any) -> Shape:
    """The contents of a TfLiteIntArray."""
    return tuple(ffi.unpack(array.data, array.size)) if array else ()


def tensor_bytes(tensor: Any) -> Array:
    """A TfLiteTensor's memory. Be done with it before the next call into the library."""
    size = tensor.bytes if tensor.data.raw else 0
    return np.frombuffer(ffi.buffer(tensor.data.raw, size), np.uint8)


def tensor_values(tensor: Any) -> Array:
    """A TfLiteTensor's values, which may share the memory of `tensor_bytes`."""
    element, dims, data = BY_C_CODE[tensor.type], tensor.dims, tensor.data.raw
    if element.plain and data:
        shape = ffi.unpack(dims.data, dims.size)
        return np.ndarray(shape, element.dtype, ffi.buffer(data, tensor.bytes))
    return element.decode(tensor_bytes(tensor), integers(dims))


def replaced_nodes(context: Context, index: int, count: int) -> list[int]:
    """The model's nodes that node `index` runs. Those from `count` up are delegates' kernels."""
    if index < count:
        return [index]
    members = integers(partition_parameters(context, index).nodes_to_replace)
    return [node for member in members for node in replaced_nodes(context, member, count)]


def partition_parameters(context: Context, index: int) -> Any:
    data = context.node(index)[0].builtin_data
    parameters = ffi.cast("TfLiteDelegateParams *", data)
    # Either form is followed at once by its list of nodes, which tells them apart.
    if address(parameters.nodes_to_replace) == address(parameters + 1):
        return parameters
    return ffi.cast("TfLiteOpaqueDelegateParams *", data)


class Context:
    """One subgraph's TfLiteContext. It is valid for as long as its interpreter is."""

    def __init__(self, pointer: Any, lib: Any) -> None:
        self.pointer = pointer
        self._lib = lib
        # The library lends these two only while a delegate prepares, but they work at any time.
        self._get_plan = pointer.GetExecutionPlan
        self._get_node = pointer.GetNodeAndRegistration

    def tensor(self, index: int) -> Any:
        """A TfLiteTensor*. Allocating or invoking may move it, so don't keep it."""
        return self.pointer.tensors + index

    def shape(self, index: int) -> Shape:
        return integers(self.pointer.tensors[index].dims)

    def set_shape(self, index: int, shape: Shape) -> int:
        """Give any tensor a shape, as a kernel does, and return the library's status."""
        dims = self._lib.TfLiteIntArrayCreate(len(shape))
        dims.data[0 : len(shape)] = shape
        status: int = self.pointer.ResizeTensor(self.pointer, self.tensor(index), dims)
        return status

    def ranks(self, count: int) -> Array:
        """Those of the first `count` tensors, read without a call for each."""
        places = self.column("dims")[:count]
        if not count:
            return np.empty(0, np.int32)
        first, last = int(places.min()), int(places.max())
        # Of all this span of the heap, only the shapes' own first words are touched.
        span = np.frombuffer(ffi.buffer(ffi.cast("char *", first), last - first + 4), np.int32)
        ranks: Array = span[(places - first) >> 2]
        return ranks

    def node(self, index: int) -> tuple[Any, Any]:
        """A TfLiteNode* and its TfLiteRegistration*. Applying a delegate may move them."""
        node, registration = ffi.new("TfLiteNode **"), ffi.new("TfLiteRegistration **")
        if self._get_node(self.pointer, index, node, registration):
            raise IndexError(index)
        return node[0], registration[0]

    def plan(self) -> Shape:
        """The nodes that an invoke runs, in order. A delegate's partition counts as one."""
        plan = ffi.new("TfLiteIntArray **")
        self._get_plan(self.pointer, plan)
        return integers(plan[0])

    def delegate_name(self, index: int) -> str:
        """That of the delegate whose partition node `index` is."""
        pointer = self.node(index)[1].custom_name
        name: str = ffi.string(pointer).decode(errors="replace") if pointer else ""
        if name == "TfLiteXNNPackDelegate":
            return XNNPACK
        return "delegate" if name in ("", DEFAULT_KERNELS) else name

    def dynamic_tensors(self, count: int) -> Iterator[Any]:
        """Those of the first `count` tensors that get their size and memory during an invoke."""
        is_dynamic = self.column("allocation_type")[:count] == DYNAMIC
        return map(self.tensor, is_dynamic.nonzero()[0].tolist())

    def column(self, field: str) -> Array:
        """One field of every tensor, such as bytes. Like `tensor`, it is not to be kept."""
        count, size = self.pointer.tensors_size, ffi.sizeof("TfLiteTensor")
        dtype = np.int32 if field == "allocation_type" else np.uintp
        if not count:
            return np.empty(0, dtype)
        memory = ffi.buffer(self.pointer.tensors, count * size)
        return np.ndarray(count, dtype, memory, ffi.offsetof("TfLiteTensor", field), (size,))


class ContextCollector:
    """A delegate that takes no node. Only delegates are shown the contexts of all subgraphs."""

    def __init__(self, reporter: Reporter, lib: Any) -> None:
        contexts: dict[Any, Context] = {}
        self._contexts = contexts

        def prepare(context: Any, _delegate: Any) -> int:
            contexts.setdefault(context, Context(context, lib))
            return 0

        self._prepare = reporter.callback(
            "TfLiteStatus(TfLiteContext *, TfLiteDelegate *)", prepare, failure=1
        )
        self.pointer = ffi.new(
            "TfLiteDelegate *", {"Prepare": self._prepare, "flags": _ALLOW_DYNAMIC_TENSORS}
        )

    def contexts(self, subgraph_names: list[str]) -> dict[int, Context]:
        """By subgraph index. The library hides its self-test subgraphs from delegates."""
        shown = [i for i, name in enumerate(subgraph_names) if not name.startswith("VALIDATION:")]
        return dict(zip(shown, self._contexts.values(), strict=True))

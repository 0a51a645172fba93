"""The native side of a delegate that is written in Python, over the opaque delegate API."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any, NamedTuple

from ...errors import StateError
from ._ffi import ffi
from .context import Context, integers
from .handle import Handle
from .kernel import Callbacks
from .library import Library
from .plugins import Host, NodeKernel
from .reporter import Reporter

# The library keeps one kernel for each name and version, and drops any other.
_kernel_versions = count(1)


class PartitionIndices(NamedTuple):
    subgraph: int
    nodes: tuple[int, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


class OfferedSubgraph:
    """A subgraph's TfLiteOpaqueContext*. It may be used until the delegate has chosen its nodes."""

    def __init__(self, library: Library, native: Any, index: int) -> None:
        self.index = index
        self._library = library
        self._native = native
        plan = ffi.new("TfLiteIntArray **")
        if library.lib.TfLiteOpaqueContextGetExecutionPlan(native, plan):
            raise StateError(f"The library does not show the nodes of subgraph {index}.")
        self.plan = integers(plan[0])

    def other(self, index: int) -> OfferedSubgraph:
        self._library.require("subgraph contexts", "TfLiteOpaqueContextAcquireSubgraphContext")
        lib, acquired = self._library.lib, ffi.new("TfLiteOpaqueContext **")
        if lib.TfLiteOpaqueContextAcquireSubgraphContext(self._native, index, acquired):
            raise StateError(f"The library does not lend the context of subgraph {index}.")
        try:
            return OfferedSubgraph(self._library, acquired[0], index)
        finally:
            lib.TfLiteOpaqueContextReleaseSubgraphContext(self._native, index)

    def skip(self, index: int) -> None:
        name = "TfLiteOpaqueContextMarkSubgraphAsDelegationSkippable"
        self._library.require("subgraph contexts", name)
        if getattr(self._library.lib, name)(self._native, index):
            raise StateError(f"Subgraph {index} cannot be skipped. Name one that a node calls.")


def new_delegate(
    library: Library,
    reporter: Reporter,
    host: Host,
    name: str,
    select: Callable[[OfferedSubgraph], Sequence[int]],
    make_kernel: Callable[[PartitionIndices], NodeKernel],
) -> Handle:
    """A TfLiteDelegate* that takes the nodes that `select` gives, in ascending order."""
    library.require("Python delegates", "TfLiteOpaqueDelegateCreate", "TfLiteOperatorCreate")
    lib, indices = library.lib, host.indices  # not `host`: a cycle would put off the calls to free
    native_name, version = ffi.new("char[]", name.encode()), next(_kernel_versions) % 2**31

    def init(context: Any, buffer: Any, _length: int) -> NodeKernel:
        given = ffi.cast("TfLiteOpaqueDelegateParams *", buffer)
        lists = given.nodes_to_replace, given.input_tensors, given.output_tensors
        return make_kernel(PartitionIndices(indices[context], *map(integers, lists)))

    callbacks = Callbacks(library, reporter, host, init)
    host.held.append(select)
    selector: Callable[[], Any] = weakref.ref(select)  # see Callbacks

    def take_nodes(native: Any, delegate: Any, _data: Any) -> int:
        context = ffi.cast("TfLiteContext *", native)
        nodes = selector()(OfferedSubgraph(library, native, indices[context]))
        if not nodes:
            return 0
        # The library owns this operator from here on.
        kernel = lib.TfLiteOperatorCreate(lib.kTfLiteBuiltinDelegate, native_name, version)
        for step, function in callbacks.functions.items():
            setter = getattr(lib, f"TfLiteOperatorSet{step.capitalize()}")
            setter(kernel, ffi.cast("void *", function))
        status: int = lib.TfLiteOpaqueContextReplaceNodeSubsetsWithDelegateKernels(
            native, kernel, ffi.new("TfLiteIntArray *", [len(nodes), nodes]), delegate
        )
        # The library leaves an opaque delegate's nodes nameless in errors and profiles.
        taken = Context(context, lib)
        for node, registration in map(taken.node, taken.plan()):
            if node.delegate == delegate:
                registration.custom_name = native_name
        return status

    # The reporter has the exception. Told of it, the library would undo every delegate and
    # allocate the graph, which leaves float16 inputs pointing nowhere.
    signature = "int(TfLiteOpaqueContext *, TfLiteDelegate *, void *)"
    prepare = reporter.callback(signature, take_nodes, failure=0)
    builder = ffi.new("TfLiteOpaqueDelegateBuilder *")
    builder.Prepare = ffi.cast("void *", prepare)
    builder.flags = lib.kTfLiteDelegateFlagsAllowDynamicTensors
    return Handle(lib.TfLiteOpaqueDelegateCreate(builder), lib.TfLiteOpaqueDelegateDelete, prepare)

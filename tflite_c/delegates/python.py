"""Delegates written in Python, over the opaque delegate API."""

from __future__ import annotations

import weakref
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from itertools import count
from typing import Any

from ..dtypes import Array, Shape
from ..engines.shared._ffi import ffi
from ..engines.shared.context import Context, integers
from ..engines.shared.handle import Handle
from ..engines.shared.kernel import Callbacks, Kernel
from ..engines.shared.plugins import DelegatePlugin, Host
from ..engines.shared.reporter import Reporter
from ..engines.tflite.library import FEATURES, Library
from ..errors import ArgumentError, DelegateError, DTypeError
from ..graph import Node, Subgraph, TensorInfo
from .python_context import SubgraphContext, lend_context

# The library keeps one kernel for each name and version, and drops any other.
_kernel_versions = count(1)


class Partition:
    """Nodes that a delegate runs in one go.

    Attributes:
        nodes: In an order in which they can run.
        subgraph: The one that they are in. Its `tensors` describe every tensor.
        subgraphs: All of the model's, for nodes that call others.
        inputs: What the nodes read and do not compute, with the present shapes; constants too.
        outputs: What the rest of the graph reads.
        state: What `init` returned. The delegate may replace it.
    """

    def __init__(self, subgraphs: Sequence[Subgraph], subgraph: int, parameters: Any) -> None:
        self.subgraphs = subgraphs
        self.subgraph = own = subgraphs[subgraph]
        self.nodes = tuple(own.operators[i] for i in integers(parameters.nodes_to_replace))
        self.inputs = tuple(own.tensors[i] for i in integers(parameters.input_tensors) if i >= 0)
        self.outputs = tuple(own.tensors[i] for i in integers(parameters.output_tensors))
        self.state: Any = None


class Delegate(DelegatePlugin):
    """A delegate: subclass this, and pass an instance in `delegates=`.

    Define `supports` or `select` to choose nodes, and `invoke` to run them. One instance serves
    every interpreter and thread, so whatever belongs to one partition goes in `partition.state`.

    Attributes:
        name: What reports call it. By default, the class's name.
        stateful: Whether `partition.state` carries over from one invoke to the next. By default,
            true of a class that defines `init`.
    """

    @cached_property
    def name(self) -> str:
        return type(self).__name__

    @cached_property
    def stateful(self) -> bool:  # type: ignore[override]
        return type(self).init is not Delegate.init

    def __repr__(self) -> str:
        return f"<delegate {self.name!r}>"

    def supports(self, node: Node, context: SubgraphContext) -> bool:
        """Whether to take this node."""
        raise ArgumentError(f"{self} must define supports() or select().")

    def select(self, context: SubgraphContext) -> Iterable[Node]:
        """Which of `context.nodes` to take. Called for each subgraph."""
        return [node for node in context.nodes if self.supports(node, context)]

    def init(self, partition: Partition) -> Any:
        """Called once for each partition. Returns its `state`."""

    def prepare(self, partition: Partition) -> Mapping[int, Shape | None] | None:
        """Called whenever the input shapes change. Returns output shapes by tensor index.

        Each invoke decides the shapes that this leaves out.
        """

    @abstractmethod
    def invoke(self, partition: Partition, values: dict[int, Array]) -> Mapping[int, Any]:
        """From the inputs to the outputs, by tensor index. It may add to `values` and return it."""

    def free(self, state: Any) -> None:
        """Called once for each partition whose `init` succeeded."""

    def _create(self, library: Library, reporter: Reporter, host: Host) -> Handle:
        library.require("Python delegates", *FEATURES["opaque delegates"], "TfLiteOperatorCreate")
        lib = library.lib
        attachment = _Attachment(self, library, reporter, host)
        host.held.append(attachment)
        attached: Callable[[], Any] = weakref.ref(attachment)  # see Callbacks

        def prepare(context: Any, delegate: Any, _data: Any) -> int:
            return int(attached().take_nodes(context, delegate))

        # The reporter has the exception. Told of it, the library would undo every delegate and
        # allocate the graph, which leaves float16 inputs pointing nowhere.
        signature = "int(TfLiteOpaqueContext *, TfLiteDelegate *, void *)"
        callback = reporter.callback(signature, prepare, failure=0)
        builder = ffi.new("TfLiteOpaqueDelegateBuilder *")
        builder.Prepare = ffi.cast("void *", callback)
        builder.flags = lib.kTfLiteDelegateFlagsAllowDynamicTensors
        pointer = lib.TfLiteOpaqueDelegateCreate(builder)
        needs = callback, attachment.callbacks, attachment.name
        return Handle(pointer, lib.TfLiteOpaqueDelegateDelete, *needs)


class _Attachment:
    """A delegate's dealings with one native interpreter."""

    def __init__(
        self, delegate: Delegate, library: Library, reporter: Reporter, host: Host
    ) -> None:
        self._delegate = delegate
        self._library = library
        # Not `host` itself, which holds this: a cycle would put off the calls to free.
        self._subgraphs, self._indices = host.subgraphs, host.indices
        self._version = next(_kernel_versions) % 2**31
        self.name = ffi.new("char[]", str(delegate.name).encode())
        make = partial(_PartitionKernel, delegate, host.subgraphs, host.indices)
        self.callbacks = Callbacks(library, reporter, host, make)

    def take_nodes(self, native: Any, delegate: Any) -> int:
        lib, index = self._library.lib, self._indices[ffi.cast("TfLiteContext *", native)]
        with lend_context(self._library, native, self._subgraphs, index) as context:
            chosen = list(self._delegate.select(context))
        offered = set(context.nodes)
        for node in chosen:
            if not isinstance(node, Node) or node not in offered:
                raise ArgumentError(
                    f"{self._delegate} selected {node!r}, which is not one of context.nodes."
                )
        if not chosen:
            return 0
        nodes = sorted({node.index for node in chosen})
        # The library owns this operator from here on.
        kernel = self.callbacks.new_operator(lib.kTfLiteBuiltinDelegate, self.name, self._version)
        status: int = lib.TfLiteOpaqueContextReplaceNodeSubsetsWithDelegateKernels(
            native, kernel, ffi.new("TfLiteIntArray *", [len(nodes), nodes]), delegate
        )
        self._name_partitions(Context(ffi.cast("TfLiteContext *", native)), delegate)
        return status

    def _name_partitions(self, context: Context, delegate: Any) -> None:
        """The library leaves an opaque delegate's nodes nameless in errors and profiles."""
        for node, registration in map(context.node, context.plan()):
            if node.delegate == delegate:
                registration.custom_name = self.name


class _PartitionKernel(Kernel):
    __slots__ = ("_delegate", "_indices", "_partition")

    def __init__(
        self,
        delegate: Delegate,
        subgraphs: Sequence[Subgraph],
        indices: Mapping[Any, int],
        context: Any,
        buffer: Any,
        _length: int,
    ) -> None:
        super().__init__(f"delegate {delegate.name!r}")
        parameters = ffi.cast("TfLiteOpaqueDelegateParams *", buffer)
        self._delegate = delegate
        self._indices = integers(parameters.input_tensors), integers(parameters.output_tensors)
        self._partition = Partition(subgraphs, indices[context], parameters)
        self._partition.state = delegate.init(self._partition)

    def shapes(
        self, inputs: tuple[TensorInfo | None, ...], outputs: tuple[TensorInfo, ...]
    ) -> Sequence[Any]:
        self._partition.inputs = tuple(filter(None, inputs))
        shapes = self._delegate.prepare(self._partition)
        shapes = {} if shapes is None else self._mapping(shapes, "prepare")
        return [shapes.get(output.index) for output in outputs]

    def compute(self, inputs: list[Any]) -> Sequence[Any]:
        sources, results = self._indices
        given = dict(zip(sources, inputs, strict=True))
        values = self._mapping(self._delegate.invoke(self._partition, given), "invoke")
        if missing := [index for index in results if index not in values]:
            raise DelegateError(
                f"The result of {self._owner} lacks tensors {missing}. "
                "Return a value for each of partition.outputs."
            )
        return [values[index] for index in results]

    def free(self) -> None:
        self._delegate.free(self._partition.state)

    def _mapping(self, result: Any, step: str) -> Mapping[int, Any]:
        if type(result) is not dict and not isinstance(result, Mapping):
            raise DTypeError(
                f"{step}() of {self._owner} must return a dict by tensor index, "
                f"not a {type(result).__name__}."
            )
        return result

"""Delegates written in Python."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from threading import get_ident
from typing import Any

from ..dtypes import Array, Shape
from ..engines.shared.handle import Handle
from ..engines.shared.kernel import Kernel
from ..engines.shared.library import Library
from ..engines.shared.opaque_delegate import OfferedSubgraph, PartitionIndices, new_delegate
from ..engines.shared.plugins import DelegatePlugin, Host
from ..engines.shared.reporter import Reporter
from ..errors import ArgumentError, DelegateError, DTypeError, NotFoundError, StateError
from ..graph import Node, Subgraph, TensorInfo


class SubgraphContext:
    """A subgraph on offer.

    Attributes:
        index, name, tensors, inputs, outputs: As in the model's `Subgraph`.
        nodes: Those that no delegate has taken yet, in the order in which they run.
    """

    def __init__(
        self, offered: OfferedSubgraph, subgraphs: Sequence[Subgraph], threads: set[int]
    ) -> None:
        """`threads` holds the thread that is choosing nodes, until it is done."""
        self._offered, self._subgraphs, self._threads = offered, subgraphs, threads
        own = subgraphs[offered.index]
        self.index, self.name, self.tensors = own.index, own.name, own.tensors
        self.inputs, self.outputs = own.inputs, own.outputs
        self.nodes = tuple(own.operators[i] for i in offered.plan if i < len(own.operators))

    def subgraph(self, index: int) -> SubgraphContext:
        """The context of another subgraph, such as one of `node.called_subgraphs`."""
        self._check_reachable(index)
        return SubgraphContext(self._offered.other(index), self._subgraphs, self._threads)

    def skip_subgraph(self, index: int) -> None:
        """Offer a subgraph to no delegate, since this one runs the nodes that call it."""
        self._check_reachable(index)
        self._offered.skip(index)

    def _check_reachable(self, index: int) -> None:
        if get_ident() not in self._threads:
            raise StateError("A context reaches other subgraphs only inside supports or select.")
        if not isinstance(index, int) or not 0 <= index < len(self._subgraphs):
            raise NotFoundError(
                f"The subgraphs are 0 to {len(self._subgraphs) - 1}, not {index!r}."
            )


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

    def __init__(self, subgraphs: Sequence[Subgraph], indices: PartitionIndices) -> None:
        self.subgraphs = subgraphs
        self.subgraph = own = subgraphs[indices.subgraph]
        self.nodes = tuple(own.operators[i] for i in indices.nodes)
        self.inputs = tuple(own.tensors[i] for i in indices.inputs if i >= 0)
        self.outputs = tuple(own.tensors[i] for i in indices.outputs)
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
        select = partial(self._select_indices, host.subgraphs)
        make_kernel = partial(_PartitionKernel, self, host.subgraphs)
        return new_delegate(library, reporter, host, str(self.name), select, make_kernel)

    def _select_indices(self, subgraphs: Sequence[Subgraph], offered: OfferedSubgraph) -> list[int]:
        threads = {get_ident()}
        context = SubgraphContext(offered, subgraphs, threads)
        try:
            chosen = list(self.select(context))
        finally:
            threads.clear()
        on_offer = set(context.nodes)
        for node in chosen:
            if not isinstance(node, Node) or node not in on_offer:
                raise ArgumentError(f"{self} selected {node!r}, which is not one of context.nodes.")
        return sorted({node.index for node in chosen})


class _PartitionKernel(Kernel):
    __slots__ = ("_delegate", "_indices", "_partition")

    def __init__(
        self, delegate: Delegate, subgraphs: Sequence[Subgraph], indices: PartitionIndices
    ) -> None:
        super().__init__(f"delegate {delegate.name!r}")
        self._delegate = delegate
        self._indices = indices.inputs, indices.outputs
        self._partition = Partition(subgraphs, indices)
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

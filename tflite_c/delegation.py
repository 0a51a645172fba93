"""Which node runs where, read from the native interpreter's own execution plan."""

from __future__ import annotations

from typing import Any, NamedTuple

from .core.executor import Engine
from .engines.shared._ffi import ffi
from .engines.shared.context import Context, integers
from .engines.shared.reporter import address
from .engines.shared.session import Session
from .graph import Node
from .graph.calls import reachable

DEFAULT = "default"
XNNPACK = "XNNPACK"


class Placement(NamedTuple):
    """Where one node of the user's file runs.

    A rewrite may turn a node into several, or into none. `backends` has an entry for each: a
    delegate's name, or "default" for the default kernels.
    """

    index: int  # type: ignore[assignment]  # hides tuple.index
    name: str
    backends: tuple[str, ...]
    partition: int | None  # the first that runs any of it, counted from 0

    @property
    def delegate(self) -> str | None:
        """The delegate that runs all of this node, if one does."""
        return self.backends[0] if self.where in set(self.backends) - {DEFAULT} else None

    @property
    def removed(self) -> bool:
        """Whether its work was done once, at load time."""
        return not self.backends

    @property
    def where(self) -> str:
        """A backend's name, several joined by "+", or "removed"."""
        return "+".join(sorted(set(self.backends))) or "removed"


class Delegation(NamedTuple):
    """Where the nodes of one subgraph run."""

    subgraph: int
    nodes: tuple[Placement, ...]
    partitions: int  # runs of nodes that a delegate executes as one
    called: tuple[Delegation, ...] = ()  # the bodies of its loops and branches, at any depth

    @property
    def share(self) -> float:
        """The delegated part of the nodes that run, from 0 to 1. A split node counts in part."""
        parts = [1 - n.backends.count(DEFAULT) / len(n.backends) for n in self.nodes if n.backends]
        return sum(parts) / len(parts) if parts else 0.0

    @property
    def fully_delegated(self) -> bool:
        """Whether delegates run everything."""
        return self.partitions > 0 and not self.left

    @property
    def left(self) -> tuple[Placement, ...]:
        """The nodes that the default kernels run, wholly or in part."""
        return tuple(node for node in self.nodes if DEFAULT in node.backends)

    def as_dict(self) -> dict[str, Any]:
        """Plain data, for JSON."""
        return {
            "subgraph": self.subgraph,
            "partitions": self.partitions,
            "share": self.share,
            "fully_delegated": self.fully_delegated,
            "nodes": [
                {
                    "index": node.index,
                    "name": node.name,
                    "delegate": node.delegate,
                    "where": node.where,
                    "partition": node.partition,
                }
                for node in self.nodes
            ],
            "called": [called.as_dict() for called in self.called],
        }

    def __repr__(self) -> str:
        return (
            f"<Delegation: {self.share:.0%} of {len(self.nodes)} node(s) "
            f"in {self.partitions} partition(s)>"
        )


class Step(NamedTuple):
    """One entry of an execution plan: a node, or a delegate's partition."""

    backend: str
    partition: int | None
    nodes: tuple[Node, ...]  # of the rewritten model


def delegation_of(engine: Engine, subgraph: int) -> Delegation:
    # A library that applies XNNPACK on its own does so at the first allocation.
    engine.allocate(engine.stages[subgraph])
    session = engine.session
    assert session is not None
    called = reachable(session.program.subgraphs, [subgraph]) & session.contexts.keys() - {subgraph}
    return _delegation(session, subgraph)._replace(
        called=tuple(_delegation(session, index) for index in sorted(called))
    )


def plan_of(session: Session, subgraph: int) -> dict[int, Step]:
    """What an invoke runs, in order, by the library's node index."""
    context, nodes = session.contexts[subgraph], session.program.subgraphs[subgraph].operators
    steps, partitions = {}, 0
    for index in context.plan():
        if index < len(nodes):
            steps[index] = Step(DEFAULT, None, (nodes[index],))
        else:
            members = tuple(nodes[i] for i in _replaced(context, index, len(nodes)))
            steps[index] = Step(_delegate_name(context, index), partitions, members)
            partitions += 1
    return steps


def _delegation(session: Session, subgraph: int) -> Delegation:
    steps = plan_of(session, subgraph).values()
    parts: dict[int, list[Step]] = {}
    for step in steps:
        for node in step.nodes:
            parts.setdefault(node.origin, []).append(step)

    def placement(node: Node) -> Placement:
        own = parts.get(node.index, [])
        first = next((step.partition for step in own if step.partition is not None), None)
        return Placement(node.index, node.name, tuple(step.backend for step in own), first)

    nodes = session.program.graph.subgraphs[subgraph].operators
    partitions = sum(step.partition is not None for step in steps)
    return Delegation(subgraph, tuple(map(placement, nodes)), partitions)


def _replaced(context: Context, index: int, count: int) -> list[int]:
    """The model's nodes that node `index` runs. Those from `count` up are delegates' kernels."""
    if index < count:
        return [index]
    data = context.node(index)[0].builtin_data
    parameters = ffi.cast("TfLiteDelegateParams *", data)
    # Either form is followed at once by its list of nodes, which tells them apart.
    if address(parameters.nodes_to_replace) != address(parameters + 1):
        parameters = ffi.cast("TfLiteOpaqueDelegateParams *", data)
    members = integers(parameters.nodes_to_replace)
    return [node for member in members for node in _replaced(context, member, count)]


def _delegate_name(context: Context, index: int) -> str:
    pointer = context.node(index)[1].custom_name
    name: str = ffi.string(pointer).decode(errors="replace") if pointer else ""
    if name == "TfLiteXNNPackDelegate":
        return XNNPACK
    return "delegate" if name in ("", DEFAULT) else name

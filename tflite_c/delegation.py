"""Which node runs where, read from the native interpreter's own execution plan."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

from .core.engine import DEFAULT_KERNELS, XNNPACK, Step
from .core.executor import Executor
from .graph import Node, Subgraph

__all__ = ["DEFAULT_KERNELS", "XNNPACK", "Delegation", "Placement", "delegation_of"]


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
        return self.backends[0] if self.where in set(self.backends) - {DEFAULT_KERNELS} else None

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
        parts = [
            1 - n.backends.count(DEFAULT_KERNELS) / len(n.backends)
            for n in self.nodes
            if n.backends
        ]
        return sum(parts) / len(parts) if parts else 0.0

    @property
    def fully_delegated(self) -> bool:
        """Whether delegates run everything."""
        return self.partitions > 0 and not self.left

    @property
    def left(self) -> tuple[Placement, ...]:
        """The nodes that the default kernels run, wholly or in part."""
        return tuple(node for node in self.nodes if DEFAULT_KERNELS in node.backends)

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


def delegation_of(executor: Executor, subgraph: int) -> Delegation:
    # A library that applies XNNPACK on its own does so at the first allocation.
    executor.allocate(executor.buffers[subgraph])
    session, file = executor.session, executor.engine.graph.subgraphs
    assert session is not None
    steps: dict[int, Collection[Step]] = {}
    pending = [subgraph]
    while pending:  # a delegate that takes a composite never runs its body
        index = pending.pop()
        steps[index] = session.steps(index).values()
        nodes = (step.nodes[0] for step in steps[index] if step.partition is None)
        pending += {callee for node in nodes for callee in node.called_subgraphs} - steps.keys()
    called = sorted(steps.keys() - {subgraph})
    own, *others = (_delegation(file[index], steps[index]) for index in (subgraph, *called))
    return own._replace(called=tuple(others))


def _delegation(subgraph: Subgraph, steps: Collection[Step]) -> Delegation:
    parts: dict[int, list[Step]] = {}
    for step in steps:
        for node in step.nodes:
            parts.setdefault(node.origin, []).append(step)

    def placement(node: Node) -> Placement:
        own = parts.get(node.index, [])
        first = next((step.partition for step in own if step.partition is not None), None)
        return Placement(node.index, node.name, tuple(step.backend for step in own), first)

    partitions = sum(step.partition is not None for step in steps)
    return Delegation(subgraph.index, tuple(map(placement, subgraph.operators)), partitions)

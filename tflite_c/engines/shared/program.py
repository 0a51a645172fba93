"""A model in the form that one library runs."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence, Set
from functools import cached_property, partial
from typing import Any, NamedTuple

from ...errors import ModelError
from ...graph import Graph, Node, TensorInfo
from ...graph.calls import reachable
from ...graph.rules import Rule, Site, channel_axis, rewrite, speed_rules
from ..quirks import Kernels, Operands, Quirk, Remedy, Surroundings, by_operator, quirks_of
from .handle import Handle
from .library import Library

NodeSet = frozenset[tuple[int, int]]  # (subgraph, node)

# The custom operators that come with every full build of the library.
LIBRARY_OPERATORS = {"TFLite_Detection_PostProcess", "AudioSpectrogram", "Mfcc", "NumericVerify"}


class Variant(NamedTuple):
    """Which rewrites a program has."""

    keep: tuple[int, ...]
    repaired: Kernels  # those whose faults it is rewritten to avoid
    optimize: bool | str = False


class LoadedModel(NamedTuple):
    """A library's own model of a program."""

    handle: Handle
    external: Sequence[Sequence[TensorInfo]]  # see `Outline.external`


class Program:
    """The user's graph after the rewrites. Interpreters of one `Model` share it."""

    def __init__(
        self,
        graph: Graph,
        library: Library,
        has_operator: Callable[[int, int], bool],
        variant: Variant,
    ) -> None:
        if graph.unsupported:
            raise ModelError(
                f"The model uses {', '.join(graph.unsupported)}, which neither engine reads "
                "rightly. Export it without that feature."
            )
        self.graph = graph
        self.library = library
        self.variant = variant
        self.quirks = tuple(
            quirk
            for quirk in quirks_of(library.engine, library.version)
            if quirk.needs_tensor is None or any(map(quirk.needs_tensor, graph.sample_tensors))
        )
        self.plans: dict[Hashable, Any] = {}  # see shape_check.py
        self.native: LoadedModel | None = None  # once there is a session
        self._has_operator = has_operator

        around = Surroundings(graph.subgraphs, has_operator, {})
        repairs = [
            Rule(q.name, q.operators, partial(_holds_at, q, around), q.remedy)
            for q in self.quirks
            if callable(q.remedy) and q.kernels & variant.repaired
        ]
        faster = speed_rules(graph, variant.optimize == "exact") if variant.optimize else ()
        rules = [channel_axis.RULE, *repairs, *faster]
        self.subgraphs, self.rewrites, self.assumed = rewrite(graph, rules, variant.keep)
        self.is_optimized = any(rule.name in self.rewrites for rule in faster)

        self._nodes: dict[str, list[tuple[int, Node]]] = {}
        for subgraph in self.subgraphs:
            for node in subgraph.operators:
                self._nodes.setdefault(node.name, []).append((subgraph.index, node))
        self.custom_nodes = [pair for pair in self.nodes_named(self._nodes) if pair[1].is_custom]
        called = (index for _, node in self.nodes_named(["IF"]) for index in node.called_subgraphs)
        self._branches = reachable(self.subgraphs, called)
        self.around = self.surroundings()
        for quirk, it, problem in self.matches(by_operator(self.quirks, Remedy.OTHER_ENGINE)):
            raise ModelError(
                f"The model's {node_label(it)} {problem}, which {library.title} "
                f"{library.version} cannot run rightly.{other_engine(quirk, library)}"
            )
        # The faults of the default kernels were left alone where XNNPACK is expected to step in.
        self.unrepaired: dict[str, list[Quirk]] = {}
        for quirk in self.quirks:
            if callable(quirk.remedy) and quirk.kernels is Kernels.DEFAULT:
                for name in quirk.operators if Kernels.DEFAULT not in variant.repaired else ():
                    self.unrepaired.setdefault(name, []).append(quirk)

    @cached_property
    def has_scratch(self) -> NodeSet:
        return self.matching_nodes(by_operator(self.quirks, Remedy.NESTED_SHAPES))

    @cached_property
    def unshared(self) -> NodeSet:
        return self.matching_nodes(by_operator(self.quirks, Remedy.OWN_MEMORY))

    def surroundings(self, **more: Any) -> Surroundings:
        return Surroundings(self.subgraphs, self._has_operator, {}, self._branches, **more)

    def nodes_named(self, names: Iterable[str]) -> list[tuple[int, Node]]:
        """The nodes of these operators, each with its subgraph's index."""
        return [pair for name in names for pair in self._nodes.get(name, ())]

    def matches(
        self,
        quirks: Mapping[str, list[Quirk]],
        around: Surroundings | None = None,
        among: Mapping[int, Set[int]] | None = None,  # nodes, by subgraph
    ) -> Iterator[tuple[Quirk, Operands, object]]:
        """Each node that meets the condition of one of these, and what the condition returned."""
        for index, node in self.nodes_named(self._nodes.keys() & quirks.keys()):
            if (among is None or node.index in among.get(index, ())) and not is_impostor(node):
                it = Operands(around or self.around, index, self.subgraphs[index].tensors, node)
                for quirk in quirks[node.name]:
                    if result := quirk.condition(it):
                        yield quirk, it, result

    def matching_nodes(
        self, quirks: Mapping[str, list[Quirk]], around: Surroundings | None = None
    ) -> NodeSet:
        found = self.matches(quirks, around)
        return frozenset((it.subgraph.index, it.node.index) for _, it, _ in found)

    def unknown_operators(self, provided: Set[str]) -> list[Node]:
        """The nodes that neither the library nor the `provided` custom operators implement."""

        def is_unknown(node: Node) -> bool:
            if node.is_custom:
                return node.name not in provided and node.name not in LIBRARY_OPERATORS
            return not self._has_operator(node.code, node.version)

        return [node for _, node in self.nodes_named(self._nodes) if is_unknown(node)]


def is_impostor(node: Node) -> bool:
    """Whether it is a custom operator under a builtin's name, which no quirk is about."""
    return node.is_custom and node.name.isupper()


def node_label(it: Operands) -> str:
    where = f" of subgraph {it.subgraph.index}" if it.subgraph.index else ""
    return f"node {it.node.origin} ({it.node.name}){where}"


def other_engine(quirk: Quirk, library: Library) -> str:
    """Advice for an error's end, if the other engine is free of this quirk."""
    other = "litert" if library.engine == "tflite" else "tflite"
    return "" if other in quirk.affects else f' Use engine="{other}", which can.'


def _holds_at(quirk: Quirk, around: Surroundings, site: Site) -> object:
    it = Operands(around, site.subgraph.index, site.tensors, site.node)
    it.subgraph = site.subgraph  # type: ignore[assignment]  # with the tensors that are kept
    return quirk.condition(it)

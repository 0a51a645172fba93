"""A whole model in the course of one rewriting, and the shapes that the rules rely on."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property
from typing import Any

from ...dtypes import Shape
from ..calls import calling_nodes, reachable
from ..editing import SubgraphEditor
from ..reading import Graph

Place = tuple[int, int]  # a subgraph and a tensor


class Draft:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.subgraphs = [SubgraphEditor(subgraph) for subgraph in graph.subgraphs]
        self.assumed: dict[Place, Shape] = {}
        self.traced: set[Place] = set()  # new tensors whose sources are in `assumed`
        self.shared: dict[Hashable, Any] = {}  # results that hold for every subgraph
        self._has_inputs = False

    def assume(self, place: Place, pattern: Shape) -> None:
        if place in self._sized_late:
            # The converter worked these sizes out from the model's inputs, so check those instead.
            pattern = (-1,) * len(pattern)
            self._assume_inputs()
        self._note(place, pattern)

    def _note(self, place: Place, pattern: Shape) -> None:
        self.assumed[place] = tuple(map(max, pattern, self.assumed.get(place, pattern)))

    def _assume_inputs(self) -> None:
        for index in () if self._has_inputs else self.graph.entries:
            subgraph = self.graph.subgraphs[index]
            for port in subgraph.inputs:
                self._note((index, port), subgraph.tensors[port].shape_signature)
        self._has_inputs = True

    @cached_property
    def _sized_late(self) -> set[Place]:
        """The tensors whose sizes the library may learn only while it runs.

        They are those from a subgraph's first loop or dynamic size on, and in what is called there.
        """
        places: set[Place] = set()
        subgraphs, called = self.graph.subgraphs, []
        for subgraph in subgraphs:
            dynamic = {t.index for t in subgraph.tensors if -1 in t.shape_signature}
            nodes = subgraph.operators
            starts = (
                n.index for n in nodes if n.name == "WHILE" or dynamic.intersection(n.outputs)
            )
            later = nodes[next(starts, len(nodes)) :]
            places.update((subgraph.index, index) for node in later for index in node.outputs)
            called += [index for node in calling_nodes(later) for index in node.called_subgraphs]
        for index in reachable(subgraphs, called):
            places.update((index, tensor.index) for tensor in subgraphs[index].tensors)
        return places

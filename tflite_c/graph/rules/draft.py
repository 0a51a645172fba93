"""A whole model in the course of one rewriting, and the shapes that the rules rely on."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property
from typing import Any

from ...dtypes import Shape
from ..calls import reachable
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
        self.assumed[place] = tuple(map(max, pattern, self.assumed.get(place, pattern)))

    def assume_inputs(self) -> None:
        """Rely on the model being given only shapes that its file foresees."""
        for index in () if self._has_inputs else self.graph.entries:
            subgraph = self.graph.subgraphs[index]
            for port in subgraph.inputs:
                self.assume((index, port), subgraph.tensors[port].shape_signature)
        self._has_inputs = True

    @cached_property
    def after_loops(self) -> set[Place]:
        """The tensors in and after loops. The library may learn their sizes only while it runs."""
        places: set[Place] = set()
        subgraphs, bodies = self.graph.subgraphs, []
        for subgraph in subgraphs:
            loops = [node for node in subgraph.operators if node.name == "WHILE"]
            later = subgraph.operators[loops[0].index :] if loops else ()
            places.update((subgraph.index, index) for node in later for index in node.outputs)
            bodies += [index for node in later for index in node.called_subgraphs]
        for index in reachable(subgraphs, bodies):
            places.update((index, tensor.index) for tensor in subgraphs[index].tensors)
        return places

"""A whole model in the course of one rewriting, and the shapes that the rules rely on."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from ...dtypes import Shape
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

    def assume(self, place: Place, pattern: Shape) -> None:
        self.assumed[place] = tuple(map(max, pattern, self.assumed.get(place, pattern)))

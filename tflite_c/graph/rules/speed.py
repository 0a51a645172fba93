"""The rules that only add speed. They are tuned for libLiteRt 2.5.1 with XNNPACK."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import NamedTuple

from ..reading import Graph
from .engine import Rule


class _Entry(NamedTuple):
    module: str
    signs: tuple[str, ...]  # operators or element types; without any of them it is not imported
    exact: bool  # whether it leaves integer results as they were, bit for bit


# In the order in which they run.
_ENTRIES = (_Entry("narrow_axis", ("SLICE", "STRIDED_SLICE"), exact=True),)


def speed_rules(graph: Graph, exact: bool) -> Sequence[Rule]:
    """The rules that may speed up a model. With `exact`, those that change no integer result."""
    signs = {name for name, _, _ in graph.operator_codes}
    signs.update({t.element.name for subgraph in graph.subgraphs for t in subgraph.tensors})
    return [
        import_module(f"{__package__}.{entry.module}").RULE._replace(optional=True)
        for entry in _ENTRIES
        if (entry.exact or not exact) and not signs.isdisjoint(entry.signs)
    ]

"""Which subgraphs run which, through WHILE, IF, CALL_ONCE, composites and the like."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ..errors import ModelError
from .flatbuffer import damaged
from .operators import CODES
from .structure import Node, Subgraph

MAX_CALL_DEPTH = 64

CALLERS = {CODES[name] for name in ("CALL", "IF", "WHILE", "CALL_ONCE")} | {
    code for name, code in CODES.items() if name.startswith("STABLEHLO_")
}


def calling_nodes(nodes: Iterable[Node]) -> list[Node]:
    return [node for node in nodes if node.code in CALLERS and node.called_subgraphs]


def reachable(subgraphs: Sequence[Subgraph], entries: Iterable[int], skip: str = "") -> set[int]:
    """The entries and all that they call, except through the operator named `skip`."""
    found, pending = set(), list(entries)
    while pending:
        index = pending.pop()
        if index not in found:
            found.add(index)
            for node in calling_nodes(subgraphs[index].operators):
                if node.name != skip:
                    pending += node.called_subgraphs
    return found


def callees_first(subgraphs: Sequence[Subgraph]) -> list[int]:
    """Every subgraph's index, after those that it calls. Raises on recursion."""
    callers = (calling_nodes(subgraph.operators) for subgraph in subgraphs)
    return order_callees_first(
        [[i for n in nodes for i in n.called_subgraphs] for nodes in callers]
    )


def order_callees_first(callees: Sequence[Sequence[int]]) -> list[int]:
    """The same, given what each subgraph calls."""
    heights: dict[int, int] = {}

    def visit(index: int, callers: tuple[int, ...]) -> int:
        if not 0 <= index < len(callees):
            raise damaged(f"subgraph {callers[-1]} calls subgraph {index}, which does not exist")
        if index in callers:
            raise damaged(f"subgraph {index} calls itself, which TFLite cannot prepare")
        if len(callers) + heights.get(index, 0) > MAX_CALL_DEPTH:
            raise ModelError(
                f"The model nests subgraphs more than {MAX_CALL_DEPTH} deep. Flatten its control "
                "flow and export it again."
            )
        if index not in heights:
            called = callees[index]
            heights[index] = max((1 + visit(i, (*callers, index)) for i in called), default=0)
        return heights[index]

    for index in range(len(callees)):
        visit(index, ())
    return list(heights)

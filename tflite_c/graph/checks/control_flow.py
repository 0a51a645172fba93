"""Checks that a node and the subgraphs that it calls agree on what passes between them."""

from __future__ import annotations

from collections.abc import Sequence

from ...dtypes import BOOL, ElementType
from ..calls import order_callees_first
from ..structure import Node, Subgraph
from .dataflow import fault

_Types = list[ElementType]


def check_calls(
    subgraphs: Sequence[Subgraph], callers: list[tuple[Subgraph, Node]], entries: set[int]
) -> None:
    callees: list[list[int]] = [[] for _ in subgraphs]
    for subgraph, node in callers:
        callees[subgraph.index] += node.called_subgraphs
    order_callees_first(callees)
    for subgraph, node in callers:
        if problem := _call_problem(node, subgraph, subgraphs):
            raise fault(subgraph, node, problem)
        # These resize the inputs of what they call, which here would be the user's arrays.
        if node.name in ("WHILE", "IF") and entries.intersection(node.called_subgraphs):
            raise fault(subgraph, node, "calls a subgraph that is also an entry point")


def _call_problem(node: Node, caller: Subgraph, subgraphs: Sequence[Subgraph]) -> str | None:
    inputs, outputs = _types(caller, node.inputs), _types(caller, node.outputs)
    called = node.called_subgraphs
    expected: list[tuple[_Types, _Types]] = []
    if node.name == "WHILE":
        if inputs != outputs:
            return "has outputs that differ from its inputs in number or type"
        expected = [(inputs, [BOOL]), (inputs, outputs)]
    elif node.name in ("IF", "STABLEHLO_CASE"):
        expected = [(inputs[1:], outputs)] * len(called)
    elif node.name in ("STABLEHLO_COMPOSITE", "CALL_ONCE"):
        expected = [(inputs, outputs)]
    for index, ends in zip(called, expected, strict=False):
        callee = subgraphs[index]
        if (_types(callee, callee.inputs), _types(callee, callee.outputs)) != ends:
            return f"calls subgraph {index}, whose inputs or outputs differ in number or type"
        if not callee.operators and any(
            not callee.tensors[output].is_constant
            for output in set(callee.outputs) - set(callee.inputs)
        ):
            return f"calls subgraph {index}, which never writes its outputs"
    return None


def _types(subgraph: Subgraph, indices: tuple[int, ...]) -> _Types:
    return [subgraph.tensors[index].element for index in indices]

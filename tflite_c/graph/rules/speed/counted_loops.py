"""Recognizes the WHILE loops into which converters turn recurrent layers."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from ....dtypes import INT32
from ...calls import calling_nodes
from ..site import Site
from .sizes import Unknown, integers


class Loop(NamedTuple):
    """A loop that runs until a counter, going from 0 in steps of 1, reaches a bound."""

    condition: Site
    body: Site
    counters: dict[int, int]  # in the body: each counter, and its next value
    bound: int | Unknown  # in the caller


def counted_loop(site: Site) -> Loop | None:
    """The loop of a WHILE node, if it is counted and no other node calls its subgraphs."""
    node, shared = site.node, site.draft.shared
    if "calls" not in shared:
        nodes = (n for subgraph in site.draft.subgraphs for n in calling_nodes(subgraph.operators))
        shared["calls"] = Counter(index for n in nodes for index in n.called_subgraphs)
        shared["calls"].update(site.draft.graph.entries)
    if any(shared["calls"][index] != 1 for index in node.called_subgraphs):
        return None
    condition, body = map(site.enter, node.called_subgraphs)
    inputs, outputs = body.subgraph.inputs, body.subgraph.outputs
    # Once a body has static shapes, the library copies its outputs over its inputs one by one.
    if any(new != old and new in inputs for old, new in zip(inputs, outputs, strict=True)):
        return None
    positions = {
        position
        for position, (old, new) in enumerate(zip(inputs, outputs, strict=True))
        if body.tensors[old].element is INT32
        and integers(site, node.inputs[position]) == [0]
        and (step := body.producer(new, "ADD"))
        and step.inputs[0] == old
        and body.integers(step.inputs[1]) == [1]
        and not step.options.fused_activation_function
    }
    bounds = _bounds(site, condition, body, positions)
    if not bounds or len(bounds) > 1:
        return None
    return Loop(condition, body, {inputs[p]: outputs[p] for p in positions}, bounds.pop())


def _bounds(site: Site, condition: Site, body: Site, counters: set[int]) -> set[int | Unknown]:
    """Each b of a condition `counter < b and ...`. Empty for any other condition."""
    positions = {index: position for position, index in enumerate(condition.subgraph.inputs)}
    both = condition.producer(condition.subgraph.outputs[0], "LOGICAL_AND")
    bounds: set[int | Unknown] = set()
    for index in both.inputs if both else condition.subgraph.outputs:
        less = condition.producer(index, "LESS")
        if not less or positions.get(less.inputs[0]) not in counters:
            return set()
        bound, position = condition.integers(less.inputs[1]), positions.get(less.inputs[1])
        if bound:
            bounds.update(bound)
        elif position is not None and is_invariant(body, position):
            bounds.update(integers(site, site.node.inputs[position]))
        else:
            return set()
    return bounds


def is_invariant(body: Site, position: int) -> bool:
    return body.subgraph.inputs[position] == body.subgraph.outputs[position]

"""Checks the shapes that the default kernels have planned, and what they would cost."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ...dtypes import Shape
from ...errors import ShapeError
from ...graph import Node, Subgraph
from ...graph.calls import calling_nodes
from ...graph.checks.tensors import LARGE, MAX_ELEMENTS, STALE_FACTOR
from ...graph.cost import node_cost
from ..quirks.operands import RULES, Operands
from .context import ARENA, DYNAMIC, Context, integers
from .session import Session

MAX_NODE_COST = 5 * 10**13  # multiply-adds: up to hours of work that nothing can cancel
_ARENA_ALIGNMENT = 64


def check_plan(
    session: Session, subgraph: Subgraph, nodes: Sequence[Node], checked: set[int] | None = None
) -> tuple[list[Shape], int]:
    """Raises `ShapeError` for what the default kernels have let pass and would fail on.

    Returns every tensor's shape, and how many of `nodes` come before the first of unknown size.
    """
    checked = set() if checked is None else checked
    context = session.contexts[subgraph.index]
    tensors, native = subgraph.tensors, context.pointer.tensors
    shapes = [integers(native[t.index].dims) if t.data is None else t.shape for t in tensors]
    dynamic = set((context.column("allocation_type") == DYNAMIC).nonzero()[0].tolist())
    unplanned = (at for at, node in enumerate(nodes) if not dynamic.isdisjoint(node.outputs))
    planned = next(unplanned, len(nodes)) if dynamic else len(nodes)
    is_large = context.column("bytes").max(initial=0) >= LARGE
    is_as_stored = all(shapes[index] == tensors[index].shape for index in subgraph.inputs)
    for node in nodes[: planned + 1]:  # the first of unknown size has been prepared too
        if node.name in RULES:
            it = Operands(context, subgraph, node)
            if not must_wait(it, session):
                it.check()
        for index in node.outputs:
            shape = shapes[index]
            if shape != tensors[index].shape:
                read = max((math.prod(shapes[i]) for i in node.inputs[:1] if i >= 0), default=0)
                declared = tensors[index].shape_signature if is_as_stored else ()
                if problem := _size_problem(shape, declared, read):
                    raise Operands(context, subgraph, node).refusal(problem)
        if is_large and (cost := _cost(node, subgraph, shapes)) > MAX_NODE_COST:
            raise Operands(context, subgraph, node).refusal(
                f"would take {cost:.0e} multiply-adds, past the limit of {MAX_NODE_COST:.0e}"
            )
    if is_large:
        _check_memory(context)
    for node in calling_nodes(nodes[: planned + 1]):
        # A branch is often there to keep empty tensors from the other one.
        if node.name in ("WHILE", "IF") and all(0 not in shapes[index] for index in node.inputs):
            for index in set(node.called_subgraphs) & session.contexts.keys() - checked:
                checked.add(index)
                callee = session.program.subgraphs[index]
                check_plan(session, callee, callee.operators, checked)
    return shapes, planned


def must_wait(it: Operands, session: Session) -> bool:
    """Whether a node's rule can be applied only as it runs.

    A branch often takes a slice that its condition has shown to exist.
    """
    return it.awaits_values() or (it.node.name == "SLICE" and is_conditional(it, session))


def is_conditional(it: Operands, session: Session) -> bool:
    """Whether the node is in a branch, and may be prepared for shapes that it never runs on."""
    tensors = (it.subgraph.tensors[index] for index in it.node.inputs if index >= 0)
    return it.subgraph.index in session.program.branches and any(
        -1 in tensor.shape_signature for tensor in tensors
    )


def _size_problem(shape: Shape, declared: Shape, read: int) -> str | None:
    """`read` is the size of the node's first input."""
    if min(shape, default=0) < 0:
        return f"would give the negative shape {shape}, so its input is too small for it"
    size = math.prod(shape)
    if size > MAX_ELEMENTS:
        return f"would give shape {shape}, past the limit of {MAX_ELEMENTS:,} elements"
    if max(size, read) > LARGE and len(declared) == len(shape):
        foreseen = (new if old < 0 else old for old, new in zip(declared, shape, strict=True))
        if size > STALE_FACTOR * math.prod(foreseen):
            return f"would give shape {shape}, where the file says {declared}"
    return None


def _cost(node: Node, subgraph: Subgraph, shapes: list[Shape]) -> int:
    operands = (index for index in (*node.inputs, *node.outputs) if index >= 0)
    return node_cost(node, {i: subgraph.tensors[i].replace(shape=shapes[i]) for i in operands})


def _check_memory(context: Context) -> None:
    """The library does not notice that its arena could not be had, and counts up from NULL."""
    in_arena = context.column("allocation_type") == ARENA
    starts, sizes = (context.column(name)[in_arena].tolist() for name in ("data", "bytes"))
    spans = [(start, start + size) for start, size in zip(starts, sizes, strict=True) if start]
    needed = largest = max(sizes, default=0)
    try:
        if spans:
            needed = max(end for _, end in spans) - min(spans)[0]
            if min(spans)[0] <= largest + _ARENA_ALIGNMENT:
                raise MemoryError
        if not any(end - start == largest for start, end in spans):
            np.empty(largest, np.uint8)  # reserves addresses, and touches none
    except (MemoryError, ValueError):
        raise ShapeError(
            f"With these input shapes the model needs {max(needed, largest):,} bytes or more, "
            "which this process cannot have. Use smaller shapes."
        ) from None

"""Refuses planned shapes that are past a limit of size, work or memory."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ...dtypes import Shape
from ...errors import ShapeError
from ...graph import Node, Subgraph
from ...graph.checks.tensors import LARGE, MAX_ELEMENTS, STALE_FACTOR
from ...graph.cost import MULTIPLYING, node_cost
from .context import ARENA, Context
from .guards import LiveOperands
from .program import Program

MAX_NODE_COST = 5 * 10**13  # multiply-adds: up to hours of work that nothing can cancel
_ARENA_ALIGNMENT = 64


def check_limits(
    program: Program, context: Context, subgraph: Subgraph, nodes: Sequence[Node]
) -> None:
    """Raises `ShapeError`. `nodes` are those that have been prepared."""
    tensors = subgraph.tensors
    shapes = [context.shape(t.index) if t.data is None else t.shape for t in tensors]
    is_as_stored = all(shapes[index] == tensors[index].shape for index in subgraph.inputs)
    for node in nodes:
        problem = None
        for index in node.outputs:
            if shapes[index] != tensors[index].shape:
                read = max((math.prod(shapes[i]) for i in node.inputs[:1] if i >= 0), default=0)
                declared = tensors[index].shape_signature if is_as_stored else ()
                problem = problem or _size_problem(shapes[index], declared, read)
        if not problem and (cost := _cost(node, subgraph, shapes)) > MAX_NODE_COST:
            problem = f"would take {cost:.0e} multiply-adds, past the limit of {MAX_NODE_COST:.0e}"
        if problem:
            raise LiveOperands(program, context, subgraph.index, node).refusal(problem)
    _check_memory(context)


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
    if not node.name.endswith(MULTIPLYING):  # the limit on elements bounds its work
        return 0
    operands = (index for index in (*node.inputs, *node.outputs) if index >= 0)
    tensors = {index: subgraph.tensors[index] for index in operands}
    resized = {
        i: t if t.shape == shapes[i] else t.replace(shape=shapes[i]) for i, t in tensors.items()
    }
    return node_cost(node, resized)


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

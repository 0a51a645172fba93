"""f(x) = transpose(f'(transpose(x))), for a region f of slicing and elementwise arithmetic.

This moves a narrow last axis to the front.
The kernels make one call for each contiguous run of elements. Code that takes pairs or box
coordinates apart has runs of one or two, so the calls cost many times the arithmetic.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from ....dtypes import Shape
from ...structure import Node
from ..engine import Rule
from ..site import Site, is_float, permuted

# MAXIMUM and MINIMUM are left out: which operand's NaN they pass on depends on the layout.
_BINARY = ("ADD", "SUB", "MUL", "DIV", "SQUARED_DIFFERENCE")
_UNARY = ("ABS", "COS", "EXP", "LOGISTIC", "NEG", "RSQRT", "SIN", "SQRT", "SQUARE", "TANH")
_SLICES = ("SLICE", "STRIDED_SLICE")
_RESHAPING_OPTIONS = ("ellipsis_mask", "new_axis_mask", "shrink_axis_mask", "offset")
_WIDEST = 8
_MAX_RANK = 4  # of every default kernel above

# Estimates, in nanoseconds.
_CALL = 4.0
_TRANSPOSED_ELEMENT = 1.0
_LEAST_SAVING = 10_000.0


class _Region(NamedTuple):
    nodes: list[Node]  # in running order
    leaving: set[int]  # the tensors that it computes for other nodes
    order: Shape


def _gaining_region(site: Site) -> _Region | None:
    """The region of the site's node, once for each region, if moving its axis saves time."""
    if "regions" not in site.notes:
        site.notes["regions"] = _regions(site)
    nodes = site.notes["regions"].pop(site.node, None)
    if not nodes:
        return None
    members, made = set(nodes), {node.outputs[0] for node in nodes}
    graph = site.subgraph
    leaving = {i for i in made if graph.is_port(i) or not members.issuperset(graph.consumers(i))}
    entering = {index for node in nodes for index in _operands(node)} - made
    rank = len(site.output().shape)
    order = (rank - 1, *range(rank - 1))
    calls_before, calls_after = (
        sum(_calls(site, node, layout) for node in nodes) for layout in (range(rank), order)
    )
    border = sum(t.size for i in entering | leaving if not (t := site.tensors[i]).is_constant)
    saving = (calls_before - calls_after) * _CALL - border * _TRANSPOSED_ELEMENT
    return _Region(nodes, leaving, order) if saving >= _LEAST_SAVING else None


def _operands(node: Node) -> Sequence[int]:
    return node.inputs[:1] if node.name in _SLICES else node.inputs


def _regions(site: Site) -> dict[Node, list[Node]]:
    """Groups of movable nodes that share tensors, each under its first slicing node."""
    names = {*_BINARY, *_UNARY, *_SLICES, "CONCATENATION"}
    nodes = [n for n in site.nodes if n.name in names and not n.is_custom and _is_movable(site, n)]
    parents: dict[int, int] = {}

    def root(index: int) -> int:
        while (parent := parents.setdefault(index, index)) != index:
            parents[index] = parents[parent]
            index = parent
        return index

    for node in nodes:
        for index in _operands(node):
            if not site.tensors[index].is_constant:
                parents[root(node.outputs[0])] = root(index)
    regions: dict[int, list[Node]] = {}
    for node in nodes:
        regions.setdefault(root(node.outputs[0]), []).append(node)
    return {
        slices[0]: region
        for region in regions.values()
        if (slices := [node for node in region if node.name in _SLICES])
    }


def _is_movable(site: Site, node: Node) -> bool:
    tensors = [site.tensors[index] for index in (*node.outputs, *_operands(node))]
    rank = len(tensors[0].shape)
    if not 2 <= rank <= _MAX_RANK or any(node.options.get(name) for name in _RESHAPING_OPTIONS):
        return False
    for tensor in tensors:
        broadcast = tensor.is_constant and node.name in _BINARY and len(tensor.shape) < rank
        if not (
            is_float(tensor)
            and (broadcast or len(tensor.shape) == rank)
            and all(0 < size <= _WIDEST for size in tensor.shape_signature[-1:])
        ):
            return False
    if node.name == "CONCATENATION":
        return bool(-rank <= node.options.axis < rank)
    bounds = map(site.integers, node.inputs[len(_operands(node)) :])
    return all(b and len(b) == rank and max(map(abs, b)) < 2**31 for b in bounds)


def _padded(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def _calls(site: Site, node: Node, order: Sequence[int]) -> int:
    """How many contiguous runs the node works through, with its axes in `order`."""
    result, *operands = (
        permuted(_padded(site.tensors[index].shape, len(order)), order)
        for index in (*node.outputs, *_operands(node))
    )
    if node.name not in _BINARY:  # a run spans the last axis that is cut or joined
        cuts = [axis for axis, size in enumerate(result) if size != operands[0][axis]]
        return math.prod(result[: max(cuts, default=0)]) * len(operands)
    # A run ends where another operand starts to be broadcast.
    sizes = [axis for axis in zip(result, *operands, strict=True) if axis[0] > 1]
    patterns = [[size == 1 for size in axis] for axis in sizes]
    cuts = [axis + 1 for axis, pattern in enumerate(patterns) if pattern != patterns[-1]]
    return math.prod(axis[0] for axis in sizes[: max(cuts, default=0)])


def _move(site: Site) -> None:
    region, leaving, order = site.match
    moved: dict[int, int] = {}

    def enter(index: int) -> int:
        if index not in moved:
            tensor = site.tensors[index]
            if tensor.is_constant:
                value = tensor.value().reshape(_padded(tensor.shape, len(order)))
                moved[index] = site.constant(value.transpose(order))
            else:
                site.assume(index)
                moved[index] = site.transpose(index, order)
        return moved[index]

    for node in region:
        inputs = [enter(index) for index in _operands(node)]
        for bounds in node.inputs[len(inputs) :]:
            inputs.append(site.constant(site.tensors[bounds].value().reshape(-1)[list(order)]))
        result = node.outputs[0]
        moved[result] = site.permuted_tensor(result, order)
        site.add_copy(node, inputs, [moved[result]], **_moved_options(node, order))
        if result in leaving:
            site.transpose(moved[result], (*range(1, len(order)), 0), result)
        site.replace(node)


def _moved_options(node: Node, order: Shape) -> dict[str, int]:
    if node.name == "CONCATENATION":
        return {"axis": order.index(node.options.axis % len(order))}
    if node.name == "STRIDED_SLICE":
        return {
            mask: sum((node.options[mask] >> old & 1) << new for new, old in enumerate(order))
            for mask in ("begin_mask", "end_mask")
        }
    return {}


RULE = Rule("narrow_axis", _SLICES, _gaining_region, _move)

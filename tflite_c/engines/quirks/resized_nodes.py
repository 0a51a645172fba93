"""What XNNPACK makes of shapes other than the stored ones. It checks none of this."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from ...core.conversion import fits
from ...dtypes import FLOAT32, Shape
from ...graph import Node, Subgraph

# XNNPACK builds these for the stored number of channels, and these others for the stored rank.
_FIXED_CHANNELS = {
    *("CONV_2D", "DEPTHWISE_CONV_2D", "MAX_POOL_2D", "AVERAGE_POOL_2D", "RESIZE_BILINEAR"),
    *("DEPTH_TO_SPACE", "SPACE_TO_DEPTH", "PRELU"),
}
_FIXED_RANK = {"MEAN", "SUM", "PAD", "CONCATENATION", "SPLIT", "BATCH_MATMUL", *_FIXED_CHANNELS}
_NOT_ELEMENTWISE = {"FULLY_CONNECTED", "SOFTMAX", "RESHAPE", "TRANSPOSE", *_FIXED_RANK}
_BROADCASTING = {"ADD", "SUB", "MUL", "DIV", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE"}
_SHAPE_SENSITIVE = _BROADCASTING | _FIXED_RANK - {"CONV_2D", "DEPTHWISE_CONV_2D", "BATCH_MATMUL"}
# It takes the shapes of these from the file. After a resize, see xnnpack_limits.py.
_SIZED_BY_FILE = {"SLICE", "STRIDED_SLICE", "TRANSPOSE_CONV", "RESHAPE"}


class Departure(NamedTuple):
    """How a subgraph's shapes differ from the stored ones, as far as XNNPACK cares."""

    misfits: frozenset[int] = frozenset()  # nodes that it would compute wrongly
    # It writes a result over an operand of the same size, and goes on doing so when a resize
    # makes that operand broadcast. So it has to start afresh whenever this changes.
    broadcasts: frozenset[Hashable] = frozenset()
    # Likewise: it corrupts the heap when the batch size of a hybrid convolution changes.
    batches: frozenset[tuple[int, int]] = frozenset()


def departure_of(subgraph: Subgraph, shapes: Sequence[Shape], planned: int) -> Departure:
    """`shapes` are those of all tensors once the first `planned` nodes have been prepared."""
    stored = [tensor.shape for tensor in subgraph.tensors]
    is_resized = any(shapes[index] != stored[index] for index in subgraph.inputs)
    unplanned = subgraph.operators[planned:]
    misfits = {n.index for n in unplanned if _cannot_follow(n, subgraph, is_resized=is_resized)}
    if shapes == stored:
        return Departure(frozenset(misfits))
    broadcasts: set[Hashable] = set()
    batches: set[tuple[int, int]] = set()
    if is_resized and unplanned:
        misfits.update(_possible_misfits(subgraph, planned, shapes))
        broadcasts.update(_unit_axes(subgraph, shapes) ^ _unit_axes(subgraph, stored))
    for node in subgraph.operators[:planned]:
        if is_misfit(node, shapes, stored) or (
            node.name in _SIZED_BY_FILE
            and not is_resized
            and any(shapes[index] != stored[index] for index in (*node.inputs, *node.outputs))
        ):
            misfits.add(node.index)
        elif node.name == "CONV_2D" and is_hybrid(node, subgraph):
            if (batch := shapes[node.inputs[0]][0]) != stored[node.inputs[0]][0]:
                batches.add((node.index, batch))
        elif node.name in _BROADCASTING:
            broadcasts.update(
                (node.index, index)
                for index in node.inputs
                if not subgraph.tensors[index].is_constant
                and _is_broadcast(index, node, shapes) != _is_broadcast(index, node, stored)
            )
    return Departure(frozenset(misfits), frozenset(broadcasts), frozenset(batches))


def is_hybrid(node: Node, subgraph: Subgraph) -> bool:
    """Whether it applies integer weights to floats, as after dynamic-range quantization."""
    data, weights = subgraph.tensors[node.inputs[0]], subgraph.tensors[node.inputs[1]]
    return data.element is FLOAT32 and weights.dtype.kind == "i"


def misfits_at_any_shape(subgraph: Subgraph, *, is_resized: bool) -> list[int]:
    """What to withhold where XNNPACK must take any shapes that come, as in a loop or branch."""
    return [
        node.index
        for node in subgraph.operators
        if _cannot_follow(node, subgraph, is_resized=is_resized)
        or (
            node.name in _SHAPE_SENSITIVE
            and (is_resized or any(-1 in subgraph.tensors[i].shape_signature for i in node.inputs))
        )
    ]


def _cannot_follow(node: Node, subgraph: Subgraph, *, is_resized: bool) -> bool:
    """Whether the file foresees shapes that XNNPACK would have to start afresh for, or refuse."""
    tensors = subgraph.tensors
    if node.name == "CONV_2D" and is_hybrid(node, subgraph):
        return is_resized or tensors[node.inputs[0]].shape_signature[:1] == (-1,)
    if node.name in ("MEAN", "SUM"):  # over the width alone; see is_misfit
        given, axes = tensors[node.inputs[0]].shape_signature, tensors[node.inputs[1]]
        return len(given) == 4 and given[1] == -1 and axes.size == 1
    if node.name not in _BROADCASTING:
        return False
    result = tensors[node.outputs[0]]
    return any(
        not operand.is_constant
        and operand.size == result.size
        and operand.shape_signature.count(-1) < result.shape_signature.count(-1)
        for operand in (tensors[index] for index in node.inputs)
    )


def is_misfit(
    node: Node, shapes: Sequence[Shape], stored: Sequence[Shape], *, is_late: bool = False
) -> bool:
    """`is_late` is for shapes that an inference gave. Those are often empty, so judge closely."""
    empty = [shapes[i] for i in (*node.inputs, *node.outputs) if i >= 0 and 0 in shapes[i]]
    if empty and is_late and node.name != "BATCH_MATMUL":
        if node.name in _NOT_ELEMENTWISE and any(0 in shape[1:] for shape in empty):
            return True
    elif empty:
        return True
    if node.name not in _FIXED_RANK:
        return False
    if node.name in ("MEAN", "SUM"):  # over an image's width, it keeps the stored height
        given, result = shapes[node.inputs[0]], shapes[node.outputs[0]]
        keeps_height = len(given) == 4 and result[1:2] + result[-1:] == given[1::2]
        if keeps_height and len(result) > 2 and result[1:2] != stored[node.outputs[0]][1:2]:
            return True
    return any(
        len(shapes[index]) != len(stored[index])
        or (node.name in _FIXED_CHANNELS and shapes[index][-1:] != stored[index][-1:])
        for index in node.inputs
        if index >= 0
    )


def _is_broadcast(index: int, node: Node, shapes: Sequence[Shape]) -> bool:
    return math.prod(shapes[index]) != math.prod(shapes[node.outputs[0]])


def _possible_misfits(subgraph: Subgraph, first: int, shapes: Sequence[Shape]) -> list[int]:
    """Among unplanned nodes, go by the file's word on which dimensions may change."""
    tensors = subgraph.tensors
    foreseen = all(fits(shapes[i], tensors[i].shape_signature) for i in subgraph.inputs)
    empty = any(0 in shapes[index] for index in subgraph.inputs)
    return [
        node.index
        for node in subgraph.operators[first:]
        if empty
        or (node.name in _FIXED_RANK and not foreseen)
        or (node.name in _FIXED_CHANNELS and tensors[node.inputs[0]].shape_signature[-1:] == (-1,))
    ]


def _unit_axes(subgraph: Subgraph, shapes: Sequence[Shape]) -> set[Hashable]:
    """The inputs' axes of size 1, which decide what broadcasts. A shared batch size does not."""
    batches = {shapes[index][:1] for index in subgraph.inputs}
    return {
        ("input", index, axis)
        for index in subgraph.inputs
        for axis, size in enumerate(shapes[index])
        if size == 1 and (axis or len(batches) > 1)
    }

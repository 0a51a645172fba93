"""Guards XNNPACK's partitions against shapes that only an inference computes.

It would take whatever comes. The executor answers a `LateShapeError` by running the inference
again, with the nodes of unknown shape left to the default kernels.
"""

from __future__ import annotations

from collections.abc import Sequence, Set
from functools import partial

from ...core.conversion import fits
from ...core.engine import XNNPACK, LateShapeError
from ...graph import Node, Subgraph, TensorInfo
from .context import Context, integers, replaced_nodes
from .guards import Call, Guards

_VALID = 1  # padding
_WINDOWED = ("CONV_2D", "DEPTHWISE_CONV_2D", "MAX_POOL_2D", "AVERAGE_POOL_2D")


def guard_partitions(
    guards: Guards, context: Context, subgraph: Subgraph, unplanned: Set[tuple[int, int]]
) -> None:
    tensors, nodes = subgraph.tensors, subgraph.operators
    for position in context.plan():
        if position >= len(nodes) and context.delegate_name(position) == XNNPACK:
            indices = integers(context.node(position)[0].inputs)
            inputs = [
                tensors[i] for i in indices if 0 <= i < len(tensors) and tensors[i].data is None
            ]
            members = [nodes[i] for i in replaced_nodes(context, position, len(nodes))]
            if unplanned.isdisjoint((subgraph.index, node.origin) for node in members):
                continue
            least = [_least_size(members, tensors, axis) for axis in (1, 2)]
            guards.replace(
                context, position, "prepare", partial(_check, context, members, inputs, least)
            )


def _check(
    context: Context,
    nodes: Sequence[Node],
    inputs: Sequence[TensorInfo],
    least: list[int],
    call: Call,
) -> int:
    shapes = [context.shape(tensor.index) for tensor in inputs]
    empty = {tensor.index for tensor, shape in zip(inputs, shapes, strict=True) if 0 in shape}
    # A Keras loop joins the steps so far, none at first, to the new one. XNNPACK can do that.
    users = (node for node in nodes if not empty.isdisjoint(node.inputs))
    if empty and all(n.name == "CONCATENATION" and not empty.issuperset(n.inputs) for n in users):
        empty.clear()
    for tensor, shape in zip(inputs, shapes, strict=True):
        declared = tensor.shape_signature
        is_new_image = len(shape) == 4 and shape[1:3] != declared[1:3]
        if (
            tensor.index in empty
            or len(shape) != len(declared)
            or not fits(shape[-1:], declared[-1:])
            or (is_new_image and (shape[1] < least[0] or shape[2] < least[1]))
        ):
            raise LateShapeError(f"XNNPACK cannot take shape {shape} for tensor {tensor.index}.")
    return call()


def _least_size(nodes: Sequence[Node], tensors: Sequence[TensorInfo], axis: int) -> int:
    """The height or width that is enough for every window, were the nodes all in a row."""
    size, letter, word = 1, "hw"[axis - 1], ("height", "width")[axis - 1]
    for node in reversed(nodes):
        if node.name in _WINDOWED and not node.is_custom:
            options, reach = node.options, 0
            if options.padding == _VALID:
                taps = options.get(f"filter_{word}") or tensors[node.inputs[1]].shape[axis]
                reach = (taps - 1) * options.get(f"dilation_{letter}_factor", 1)
            size = (size - 1) * options[f"stride_{letter}"] + reach + 1
    return size

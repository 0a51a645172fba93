"""Which of MediaPipe's pooling nodes XNNPACK would accept, and then get wrong or crash on.

It stores indices as uint32 inside the float32 tensor, counts them column by column, and trusts
them. So it must run both the node that writes them and all that read them, or none.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence

from ...dtypes import FLOAT32
from ...graph import Node, Subgraph
from .quirk import Operands

POOLING = _POOL, _UNPOOL = "MaxPoolingWithArgmax2D", "MaxUnpooling2D"
TRANSPOSED_CONVOLUTION = "Convolution2DTransposeBias"
SAME, VALID = 1, 2  # TfLitePadding


def shows_its_indices(paddings: tuple[int, ...], it: Operands) -> bool:
    """`paddings` are those with which XNNPACK takes an unpooling."""
    notes = it.around.notes
    if it.subgraph.index or not it.around.is_undisturbed:
        return True
    if "private pooling" not in notes:
        notes["private pooling"] = _private_pooling(it, paddings)
    return it.node not in notes["private pooling"]


def _private_pooling(it: Operands, paddings: tuple[int, ...]) -> set[Node]:
    return {
        node
        for pool in it.subgraph.operators
        if pool.name == _POOL and len(pool.outputs) == 2
        for readers in [it.readers(pool.outputs[1])]
        if all(_window(reader)[0] in paddings for reader in readers)
        and _keeps_indices_inside(it.subgraph, pool, readers)
        for node in (pool, *readers)
    }


def _window(node: Node) -> tuple[int, ...]:
    """TfLitePoolParams: the padding, two strides, the width and height, and an activation."""
    return struct.unpack_from("<6i", node.custom_options.ljust(24, b"\0"))


def _keeps_indices_inside(subgraph: Subgraph, pool: Node, readers: Sequence[Node]) -> bool:
    indices = pool.outputs[1]
    padding, across, down, width, height, activation = window = _window(pool)
    tensors = [subgraph.tensors[i] for n in (pool, *readers) for i in (*n.inputs, *n.outputs)]
    return (
        indices not in subgraph.outputs
        and (width, height) == (across, down) != (1, 1)
        and min(width, height) > 0
        and not activation  # which XNNPACK ignores
        and all(len(tensor.shape) == 4 and tensor.element is FLOAT32 for tensor in tensors)
        # It pads with the edge's values, so an index could point into padding in front.
        and not (
            padding == SAME and max(-tensors[0].shape[1] % height, -tensors[0].shape[2] % width) > 1
        )
        and all(
            node.name == _UNPOOL
            and node.inputs[1:] == (indices,) != node.inputs[:1]
            and _window(node)[1:] == window[1:]
            for node in readers
        )
    )

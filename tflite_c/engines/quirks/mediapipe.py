"""Which of MediaPipe's pooling nodes XNNPACK would accept, and then get wrong or crash on.

It stores indices as uint32 inside the float32 tensor, counts them column by column, and trusts
them. So it must run both the node that writes them and all that read them, or none.
"""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress

from ...dtypes import FLOAT32, Shape
from ...errors import ModelError
from ...graph import Node, Subgraph
from ...operators.mediapipe import SAME, MaxPoolingWithArgmax2D, MaxUnpooling2D, Window

_POOL, _UNPOOL = MaxPoolingWithArgmax2D(), MaxUnpooling2D()


def pooling_to_withhold(subgraph: Subgraph, *, all_on_offer: bool) -> set[int]:
    """Node indices. `all_on_offer`: shapes are static and as stored, with no other delegate."""
    nodes = [node for node in subgraph.operators if node.name in (_POOL.name, _UNPOOL.name)]
    withheld = {node.index for node in nodes}
    if not (nodes and all_on_offer):
        return withheld
    readers: dict[int, list[Node]] = defaultdict(list)
    for node in subgraph.operators:
        for index in node.inputs:
            readers[index].append(node)
    for pool in nodes:
        if pool.name == _POOL.name and len(pool.outputs) == 2:
            unpools = readers[pool.outputs[1]]
            with suppress(ModelError):  # a user's own operator may have other options
                if _keeps_indices_inside(subgraph, pool, unpools):
                    withheld -= {node.index for node in (pool, *unpools)}
    return withheld


def _keeps_indices_inside(subgraph: Subgraph, pool: Node, readers: list[Node]) -> bool:
    indices, window = pool.outputs[1], _POOL.decode_options(pool.custom_options)
    tensors = [subgraph.tensors[i] for n in (pool, *readers) for i in (*n.inputs, *n.outputs)]
    return (
        indices not in subgraph.outputs
        and (window.width, window.height) == (window.stride_width, window.stride_height) != (1, 1)
        and not window.activation  # which XNNPACK ignores
        and all(len(tensor.shape) == 4 and tensor.element is FLOAT32 for tensor in tensors)
        and not _pads_in_front(tensors[0].shape, window)
        and all(
            node.name == _UNPOOL.name
            and node.inputs[1:] == (indices,) != node.inputs[:1]
            and _UNPOOL.decode_options(node.custom_options)[1:] == window[1:]
            for node in readers
        )
    )


def _pads_in_front(shape: Shape, window: Window) -> bool:
    """XNNPACK pads with the edge's values, so an index could point into the padding."""
    return window.padding == SAME and max(-shape[1] % window.height, -shape[2] % window.width) > 1

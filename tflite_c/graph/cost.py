"""A rough measure of the work in one inference."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from .calls import calling_nodes
from .reading import Graph
from .structure import Node, TensorInfo

_RECURRENT = ("LSTM", "RNN", "SVDF")
# How the names end of all operators that may cost more than the elements that they touch.
MULTIPLYING = ("CONV", "CONV_2D", "CONV_3D", "3D_TRANSPOSE", "CONNECTED", "MATMUL", *_RECURRENT)


def estimate_cost(graph: Graph, subgraph: int = 0) -> int:
    """Multiply-adds plus elements touched, at the stored shapes. A loop counts as one pass."""
    costs: dict[int, int] = {}
    by_kind: dict[int, int] = {}

    def cost(index: int) -> int:
        if index not in costs:
            tensors, nodes = graph.subgraphs[index].tensors, graph.subgraphs[index].operators
            kinds = graph.node_kinds[index]
            for kind, node in dict(zip(kinds, nodes, strict=True)).items():
                if kind not in by_kind:
                    by_kind[kind] = node_cost(node, tensors)
            costs[index] = sum(map(by_kind.__getitem__, kinds)) + sum(
                cost(callee)
                for node in calling_nodes(nodes)
                if node.name != "CALL_ONCE"
                for callee in node.called_subgraphs
            )
        return costs[index]

    return cost(subgraph)


def node_cost(node: Node, tensors: Sequence[TensorInfo] | Mapping[int, TensorInfo]) -> int:
    if not node.inputs or not node.outputs or min(node.inputs[0], node.outputs[0]) < 0:
        return 0
    name, first, written = node.name, tensors[node.inputs[0]], tensors[node.outputs[0]].size
    if node.is_custom:
        return first.size + written
    if name in ("CONV_2D", "FULLY_CONNECTED"):
        return written * math.prod(tensors[node.inputs[1]].shape[1:])
    if name in ("DEPTHWISE_CONV_2D", "CONV_3D"):
        return written * math.prod(tensors[node.inputs[1]].shape[:-1])
    if name in ("TRANSPOSE_CONV", "CONV_3D_TRANSPOSE"):
        return tensors[node.inputs[2]].size * math.prod(tensors[node.inputs[1]].shape[:-1])
    if name == "BATCH_MATMUL":
        return written * math.prod(
            first.shape[-2:-1] if node.options["adj_x"] else first.shape[-1:]
        )
    if name.endswith(_RECURRENT):
        weights = sum(tensors[index].size for index in node.inputs[1:] if index >= 0)
        return weights * math.prod(first.shape[:-1])
    if first.is_constant:  # a lookup, or weights being unpacked, which happens once
        return 0 if name in ("DEQUANTIZE", "DENSIFY") else written
    return first.size + written

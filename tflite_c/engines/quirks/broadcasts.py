"""The broadcasts on which the default kernels of 2024 and earlier abort the process."""

from __future__ import annotations

import math

from ...dtypes import FLOAT32, INT32
from ...graph import Node, TensorInfo
from .operands import Operands

# The most dimensions that each takes.
BROADCAST_RANKS = {
    **dict.fromkeys(("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"), 4),
    **dict.fromkeys(("LOGICAL_AND", "LOGICAL_OR", "BITWISE_XOR", "RIGHT_SHIFT"), 4),
    **dict.fromkeys(("POW", "FLOOR_DIV", "FLOOR_MOD", "PRELU"), 4),
    **dict.fromkeys(("DIV", "MAXIMUM", "MINIMUM", "SELECT_V2"), 5),
    **dict.fromkeys(("MUL", "SQUARED_DIFFERENCE"), 6),
}


def check_broadcast(it: Operands) -> None:
    node, most = it.node, BROADCAST_RANKS.get(it.node.name, math.inf)
    shapes = [it.shape(position) for position in range(len(node.inputs))]
    second = it.subgraph.tensors[node.inputs[1]]
    if node.name == "SQUARED_DIFFERENCE" and second.element is INT32:
        most = 4
    elif node.name == "DIV" and second.element is FLOAT32:
        most = 6
    if max(map(len, shapes)) > most and len(set(shapes)) > 1 and not _is_whole_power(node, second):
        raise it.refusal(
            f"broadcasts {' with '.join(map(str, shapes))}, and this library's kernel does so "
            f"in at most {most} dimensions"
        )


def _is_whole_power(node: Node, exponent: TensorInfo) -> bool:
    """POW has a separate path for these, at any rank."""
    if node.name != "POW" or not exponent.is_constant or exponent.size != 1:
        return False
    value = exponent.value().item() if exponent.dtype.kind in "fi" else 0
    return value >= 1 and value % 1 == 0

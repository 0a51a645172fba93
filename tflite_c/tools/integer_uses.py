"""Which values an integer input may take, judged by the nodes that read it."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from ..dtypes import Array, Shape
from ..graph import Node, Subgraph

_PLAIN_RANGE = (0, 99)
_UNSURE_RANGE = (0, 1)

# Their outputs hold values of their data input, unchanged.
_COPYING = {
    *("BROADCAST_TO", "CAST", "CONCATENATION", "EXPAND_DIMS", "GATHER", "PACK", "RESHAPE"),
    *("SLICE", "SPLIT", "SPLIT_V", "SQUEEZE", "STRIDED_SLICE", "TILE", "TRANSPOSE", "UNPACK"),
    *("SELECT", "SELECT_V2"),
}
# Every integer suits them, at any input.
_ARITHMETIC = {
    *("ABS", "ADD", "ADD_N", "CAST", "CONCATENATION", "EQUAL", "GREATER", "GREATER_EQUAL", "LESS"),
    *("LESS_EQUAL", "MAXIMUM", "MINIMUM", "MUL", "NEG", "NOT_EQUAL", "PACK", "SELECT", "SELECT_V2"),
    *("SHAPE", "SQUARED_DIFFERENCE", "SUB", "BITWISE_XOR", "BATCH_MATMUL"),
}
# Operator and input position -> values that are always valid.
_FIXED_RANGES = {
    **{(name, 1): (1, 9) for name in ("DIV", "FLOOR_DIV", "FLOOR_MOD")},
    **{(name, 1): (1, 1) for name in ("TILE", "TOPK_V2", "RANGE")},
    ("RANGE", 0): (0, 0),
    ("RANGE", 2): (1, 1),
    ("STRIDED_SLICE", 2): (1, 1),
    ("STRIDED_SLICE", 3): (1, 1),
    ("SLICE", 2): (1, 1),
    ("SPLIT", 0): (0, 0),
    ("SCATTER_ND", 0): (0, 0),
    ("SPARSE_TO_DENSE", 0): (0, 0),
    ("EMBEDDING_LOOKUP_SPARSE", 0): (0, 0),
}
# Operator and input position -> the part of the output's shape that this input spells out.
_OUTPUT_SHAPES = {
    **dict.fromkeys(
        [("RESHAPE", 1), ("FILL", 0), ("BROADCAST_TO", 1), ("SCATTER_ND", 2), ("SLICE", 2)],
        slice(None),
    ),
    **dict.fromkeys([("TRANSPOSE_CONV", 0), ("SPARSE_TO_DENSE", 1)], slice(None)),
    **dict.fromkeys([("RESIZE_BILINEAR", 1), ("RESIZE_NEAREST_NEIGHBOR", 1)], slice(1, 3)),
}


class IntegerUses:
    def __init__(self, subgraph: Subgraph) -> None:
        self._tensors = subgraph.tensors
        self._readers: defaultdict[int, list[tuple[Node, int]]] = defaultdict(list)
        for node in subgraph.operators:
            for position, index in enumerate(node.inputs):
                self._readers[index].append((node, position))

    def required_value(self, index: int, shape: Shape) -> Array | None:
        """The value of an input that is a shape or a permutation, where chance would not do."""
        for node, position in self._readers[index]:
            if (node.name, position) == ("TRANSPOSE", 1) and len(shape) == 1:
                return np.arange(shape[0])
            part = _OUTPUT_SHAPES.get((node.name, position))
            if part is not None:
                sizes = self._tensors[node.outputs[0]].shape[part]
                if shape == (len(sizes),):
                    return np.array(sizes)
                if node.name == "RESHAPE" and len(shape) == 1 and shape[0]:
                    return np.array([1] * (shape[0] - 1) + [-1])
                if len(shape) == 1:
                    return np.ones(shape, int)
        return None

    def safe_range(self, index: int) -> tuple[int, int]:
        """The least and greatest value that every node downstream of an input accepts."""
        element = self._tensors[index].element
        found = []
        pending, seen = [(index, True)], {(index, True)}
        while pending:
            tensor, unchanged = pending.pop()
            for node, position in self._readers[tensor]:
                limits = self._limits(node, position)
                if limits is not None:
                    # After arithmetic, only the smallest values are likely to stay in range.
                    found.append(limits if unchanged else (limits[0], limits[0]))
                    continue
                for output in node.outputs:
                    step = (output, unchanged and node.name in _COPYING)
                    if self._tensors[output].dtype.kind in "iu" and step not in seen:
                        seen.add(step)
                        pending.append(step)
        if not found:  # narrow integers are mostly pixels or sound
            return element.limits() if element.dtype.itemsize <= 2 else _PLAIN_RANGE
        low = max(low for low, _ in found)
        return low, max(low, min(element.limits()[1], *(high for _, high in found)))

    def _limits(self, node: Node, position: int) -> tuple[int, int] | None:
        """What one input of a node accepts, or None if it is data, which may be anything."""
        use = (node.name, position)
        if use in _FIXED_RANGES:
            return _FIXED_RANGES[use]
        if (count := self._choices(node, position)) is not None:
            return 0, count - 1
        if node.is_custom or node.called_subgraphs:
            narrow = self._tensors[node.inputs[position]].dtype.itemsize <= 2
            return None if narrow else _UNSURE_RANGE
        is_data = position == 0 or node.name in _ARITHMETIC or use == ("SPLIT", 1)
        if is_data or self._tensors[node.inputs[position]].dtype.itemsize <= 2:
            return None
        return 0, 0  # an axis, an offset or a padding

    def _choices(self, node: Node, position: int) -> int | None:
        """How many entries an index input chooses among."""
        tensors = [self._tensors[index] for index in node.inputs]
        match node.name, position:
            case "GATHER", 1:
                table, axis = tensors[0].shape, node.options.get("axis", 0)
                return table[axis] if -len(table) <= axis < len(table) else 1
            case "GATHER_ND", 1:
                depth = tensors[1].shape[-1] if tensors[1].shape else 1
                return min(tensors[0].shape[:depth], default=1)
            case "EMBEDDING_LOOKUP", 0 if len(tensors) > 1 and tensors[1].shape:
                return tensors[1].shape[0]
            case "ONE_HOT", 0 if len(tensors) > 1 and tensors[1].is_constant:
                return int(tensors[1].value().max(initial=1))
        return None

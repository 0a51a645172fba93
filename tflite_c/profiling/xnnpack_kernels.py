"""Tells which node each of XNNPACK's kernels computes.

XNNPACK reports only their names, in running order. It fuses some nodes into their neighbours, and
adds conversions and reshapes of its own.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..dtypes import Array
from ..graph import Node

# The operators that a family of kernels computes, where its name is not simply theirs.
_OPERATORS = {
    "Average Pooling": "AVERAGE_POOL_2D",
    "Bankers Rounding": "ROUND",
    "Batch Matrix Multiply": "BATCH_MATMUL",
    "Ceiling": "CEIL",
    "Clamp": "RELU RELU6 RELU_N1_TO_1 MAXIMUM MINIMUM AVERAGE_POOL_2D MAX_POOL_2D",
    "Constant Pad": "PAD",
    "Convert": "QUANTIZE DEQUANTIZE",
    "Convolution": "CONV_2D DEPTHWISE_CONV_2D",
    "Cosine": "COS",
    "Copy": "RESHAPE EXPAND_DIMS CONCATENATION SPLIT",
    "Deconvolution": "TRANSPOSE_CONV Convolution2DTransposeBias",
    "Divide": "DIV",
    "Dynamic Fully Connected": "FULLY_CONNECTED BATCH_MATMUL",
    "Fully Connected": "FULLY_CONNECTED BATCH_MATMUL CONV_2D",
    "Global Average Pooling": "MEAN AVERAGE_POOL_2D",
    "Global Sum Pooling": "SUM",
    "HardSwish": "HARD_SWISH",
    "Max Pooling": "MAX_POOL_2D",
    "Multiply": "MUL",
    "Negate": "NEG",
    "Reciprocal Square Root": "RSQRT",
    "Sigmoid": "LOGISTIC",
    "Sine": "SIN",
    "Slice": "SLICE STRIDED_SLICE",
    "Square": "SQUARE MUL",
    "Square Root": "SQRT",
    "Static Reshape": "RESHAPE EXPAND_DIMS SQUEEZE",
    "Subtract": "SUB",
}


def family(kernel: str) -> str:
    """For "Convolution (NHWC, F32) IGEMM", "Convolution"."""
    return kernel.partition(" (")[0]


def match_kernels(kernels: Sequence[str], nodes: Sequence[Node]) -> list[Node | None]:
    """The node of each kernel, or None where the order of the two lists leaves any doubt."""
    names = [node.name for node in nodes]
    rows = {kernel: np.isin(names, list(_fits(kernel))) for kernel in set(kernels)}
    fits = [rows[kernel] for kernel in kernels]
    before = _most_matches(fits, len(nodes))
    after = _most_matches([row[::-1] for row in fits[::-1]], len(nodes))[::-1, ::-1]
    matched: list[Node | None] = []
    for position, row in enumerate(fits):
        # The nodes that it has in any alignment of the two lists with as many matches as can be.
        (best,) = (
            row & (before[position, :-1] + 1 + after[position + 1, 1:] == after[0, 0])
        ).nonzero()
        matched.append(nodes[best[0]] if best.size == 1 else None)
    for position in reversed(range(len(kernels) - 1)):
        if _quantizes_for_next(kernels[position]):
            matched[position] = matched[position + 1]
    return matched


def _quantizes_for_next(kernel: str) -> bool:
    """Whether this is the first half of a node with dynamic-range quantization."""
    return family(kernel) == "Convert" and ("QD" in kernel or "QP" in kernel)


def _fits(kernel: str) -> set[str]:
    name = family(kernel)
    if _quantizes_for_next(kernel) or (name == "Convert" and "F16" in kernel):
        return set()
    return set(_OPERATORS.get(name, name.upper().replace(" ", "_")).split())


def _most_matches(fits: Sequence[Array], nodes: int) -> Array:
    """The table of a longest common subsequence: by how many kernels and nodes it may use."""
    table = np.zeros((len(fits) + 1, nodes + 1), np.min_scalar_type(nodes + 1))
    for position, row in enumerate(fits):
        last = table[position]
        table[position + 1, 1:] = np.maximum.accumulate(np.maximum(last[1:], last[:-1] + row))
    return table

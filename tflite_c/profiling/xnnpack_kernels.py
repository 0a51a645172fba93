"""Tells which node each of XNNPACK's kernels computes.

XNNPACK reports only their names, in running order. It fuses some nodes into their neighbours, and
adds conversions of its own.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..graph import Node

# The operators that a family of kernels computes, where its name is not simply theirs.
_OPERATORS = {
    "Average Pooling": "AVERAGE_POOL_2D",
    "Bankers Rounding": "ROUND",
    "Batch Matrix Multiply": "BATCH_MATMUL",
    "Ceiling": "CEIL",
    "Clamp": "RELU RELU6 RELU_N1_TO_1 AVERAGE_POOL_2D MAX_POOL_2D",
    "Constant Pad": "PAD",
    "Convert": "QUANTIZE DEQUANTIZE",
    "Convolution": "CONV_2D DEPTHWISE_CONV_2D",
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
    present = {node.name for node in nodes}
    wanted = {i: names for i, kernel in enumerate(kernels) if (names := _fits(kernel) & present)}
    earliest = _first_fit(list(wanted.values()), nodes)
    latest = _first_fit(list(wanted.values())[::-1], nodes[::-1])[::-1]
    matched: list[Node | None] = [None] * len(kernels)
    for position, early, late in zip(wanted, earliest, latest, strict=False):
        matched[position] = early if early is late else None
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


def _first_fit(wanted: list[set[str]], nodes: Sequence[Node]) -> list[Node]:
    """For each set of names in turn, the next node that has one. Empty if the nodes run out."""
    remaining = iter(nodes)
    found = [next((node for node in remaining if node.name in names), None) for names in wanted]
    return [] if None in found else [node for node in found if node]

"""Spares a sequence model the full check of its shapes for each new length.

That check can cost as much as the inference. It is not needed for a length near those that have
passed, if no operator of the model has a least size, and each notices by itself when its operands
disagree. tests/engines/test_known_lengths.py holds the list below against XNNPACK.
"""

from __future__ import annotations

from collections.abc import Mapping

from ...core.conversion import fits
from ...dtypes import Shape
from ...graph import Subgraph

SELF_CHECKING = frozenset(
    """ABS ADD BATCH_MATMUL CAST CONCATENATION COS CUMSUM DEQUANTIZE DIV EMBEDDING_LOOKUP EQUAL EXP
    EXPAND_DIMS FILL FULLY_CONNECTED GATHER GELU GREATER GREATER_EQUAL LESS LESS_EQUAL LOG
    LOGICAL_AND LOGICAL_NOT LOGICAL_OR LOGISTIC MAXIMUM MEAN MINIMUM MUL NEG NOT_EQUAL PACK POW
    QUANTIZE RANGE REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_PROD RELU RESHAPE RSQRT SELECT_V2 SHAPE
    SIN SOFTMAX SQRT SQUARE SQUARED_DIFFERENCE STRIDED_SLICE SUB SUM TANH TRANSPOSE""".split()  # noqa: SIM905
)
_MOST_GROWTH = 2  # over the largest checked size, so that no limit of size or work is far passed


class KnownLengths:
    """The sizes of one subgraph's inputs that have passed the full check on ordinary terms."""

    def __init__(self, subgraph: Subgraph) -> None:
        self._tensors = subgraph.tensors
        self._applies = all(n.name in SELF_CHECKING and not n.is_custom for n in subgraph.operators)
        self._least: list[int] = []  # all inputs' sizes in a row
        self._most: list[int] = []

    def smallest_like(self, shapes: Mapping[int, Shape]) -> dict[int, Shape] | None:
        """Shapes that are worth checking first, as they would vouch for all up to these."""
        if self._least or not (self._applies and self._are_foreseen(shapes)):
            return None
        return {
            index: tuple(
                n if n == old else min(n, 2)
                for n, old in zip(shape, self._tensors[index].shape, strict=True)
            )
            for index, shape in shapes.items()
        }

    def add(self, shapes: Mapping[int, Shape]) -> None:
        if self._applies and self._are_foreseen(shapes):
            sizes = _in_a_row(shapes)
            self._least = list(map(min, sizes, self._least or sizes))
            self._most = list(map(max, sizes, self._most or sizes))

    def vouches_for(self, shapes: Mapping[int, Shape]) -> bool:
        if not (self._least and self._are_foreseen(shapes)):
            return False
        # An axis must have been seen to vary, since only that shows which tensors follow it.
        return all(
            least <= size <= (_MOST_GROWTH * most if most > least else most)
            for least, size, most in zip(self._least, _in_a_row(shapes), self._most, strict=True)
        )

    def _are_foreseen(self, shapes: Mapping[int, Shape]) -> bool:
        return all(fits(shape, self._tensors[i].shape_signature) for i, shape in shapes.items())


def _in_a_row(shapes: Mapping[int, Shape]) -> list[int]:
    return [size for shape in shapes.values() for size in shape]

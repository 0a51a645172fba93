"""Ordinary nodes that the TFLite library's default kernels compute wrongly."""

from __future__ import annotations

from ...dtypes import FLOAT32
from .quirk import OLD, Kernels, Operands, Quirk
from .repairs import rewrite_by


def _transposes_its_left(it: Operands) -> bool:
    """The kernel miscounts the batches then, if the right operand is broadcast."""
    return bool(it.node.options.adj_x) and len(it.shape(0)) > 2


def _may_meet_infinity(it: Operands) -> bool:
    """The root of it comes out as NaN, and that of a number near it too large."""
    return it.element(0) is FLOAT32


def _may_meet_huge_logits(it: Operands) -> bool:
    """With AVX-512, the result is NaN beyond 4e26. The remedy broadcasts in at most five axes."""
    return it.element(0) is FLOAT32 and len(it.shape(0)) <= 5


_ROWS = (
    ("transposed_left", "BATCH_MATMUL", _transposes_its_left, "transpose_left_operand"),
    ("square_root", "SQRT", _may_meet_infinity, "root_as_power"),
    ("huge_logits", "LOGISTIC", _may_meet_huge_logits, "clamp_logits"),
)
QUIRKS = tuple(
    Quirk(name, OLD, Kernels.ALL, (operator,), condition, rewrite_by("restating", replacement))
    for name, operator, condition, replacement in _ROWS
)

"""Ordinary nodes that the default kernels compute wrongly."""

from __future__ import annotations

from ...dtypes import FLOAT32
from .quirk import BOTH, NEVER, OLD, Kernels, Operands, Quirk, Remedy
from .repairs import rewrite_by

_TANH = 4  # of the fused activations


def _transposes_its_left(it: Operands) -> bool:
    """The kernel miscounts the batches then, if the right operand is broadcast."""
    return bool(it.node.options.adj_x) and len(it.shape(0)) > 2


def _may_meet_infinity(it: Operands) -> bool:
    """The root of it comes out as NaN, and that of a number near it too large."""
    return it.element(0) is FLOAT32


def _may_meet_huge_logits(it: Operands) -> bool:
    """With AVX-512, the result is NaN beyond 4e26. The remedy broadcasts in at most five axes."""
    return it.element(0) is FLOAT32 and len(it.shape(0)) <= 5


def _has_fused_tanh(it: Operands) -> bool:
    """Most kernels know only the activations that clamp, and leave this one out."""
    return it.node.options.fused_activation_function == _TANH and it.output().element is FLOAT32


def _views_a_shared_tensor(it: Operands) -> bool:
    """Nodes work in place along a chain, and the planner counts the readers only at its two ends.
    So a tensor in the middle can be overwritten through a view while others still need it."""
    source = it.node.inputs[0]
    producer = it.producer(source)
    return bool(producer and producer.name in _IN_PLACE) and len(it.readers(source)) > 1


_VIEWS = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "BITCAST")
_IN_PLACE = (*_VIEWS, "ADD", "SUB", "MUL", "DIV", "SOFTMAX", "DYNAMIC_UPDATE_SLICE")
_FUSING = "ADD SUB MUL DIV FULLY_CONNECTED CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV CONV_3D"
_POOLS = "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D"
_ROWS = (
    ("fused_tanh", BOTH, f"{_FUSING} {_POOLS}", _has_fused_tanh, "unfuse_tanh"),
    ("transposed_left", OLD, "BATCH_MATMUL", _transposes_its_left, "transpose_left_operand"),
    ("square_root", OLD, "SQRT", _may_meet_infinity, "root_as_power"),
    ("huge_logits", OLD, "LOGISTIC", _may_meet_huge_logits, "clamp_logits"),
)
QUIRKS = tuple(
    Quirk(name, affects, Kernels.ALL, tuple(names.split()), condition, rewrite_by("restating", how))
    for name, affects, names, condition, how in _ROWS
)
_SHARING = {"tflite": ((2, 14), NEVER)}  # older ones have no field for it
QUIRKS += (
    Quirk("shared_view", _SHARING, Kernels.ALL, _VIEWS, _views_a_shared_tensor, Remedy.OWN_MEMORY),
)

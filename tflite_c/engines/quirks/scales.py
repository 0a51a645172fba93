"""Integer nodes whose kernels ignore the scales, need some, or overflow on them."""

from __future__ import annotations

import math

import numpy as np

from ...dtypes import FLOAT32, INT8, INT16, INT64, UINT8
from ...graph import TensorInfo
from ...graph.checks.types import COMPARISONS
from .quirk import BOTH, OLD, Kernels, Operands, Quirk
from .repairs import IN_FLOAT, rewrite_by

_NARROW = (INT8, UINT8, INT16)
_IN_INT32 = rewrite_by("widening", "run_in_int32")
_CLAMP_FIRST = rewrite_by("restating", "clamp_before_quantizing")
# The kernels of these move or pick stored values, as if every operand had the result's scale.
_COPYING = (
    "RESHAPE SQUEEZE EXPAND_DIMS TRANSPOSE PAD PADV2 MIRROR_PAD SLICE STRIDED_SLICE TILE GATHER "
    "GATHER_ND REVERSE_V2 BROADCAST_TO SPLIT SPLIT_V SPACE_TO_DEPTH DEPTH_TO_SPACE SELECT "
    "SELECT_V2 SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND MAXIMUM MINIMUM MAX_POOL_2D AVERAGE_POOL_2D "
    "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR CONCATENATION DYNAMIC_UPDATE_SLICE"
)
_PRODUCTS = "FULLY_CONNECTED CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV BATCH_MATMUL MUL"
_RESCALING = "ADD SUB DIV MEAN SUM REDUCE_PROD ABS SQRT RELU RELU6 LEAKY_RELU QUANTIZE"
# The most by which a node may magnify its steps before the default kernels overflow int32: for a
# 16-bit value, for a product with an 8-bit factor (where XNNPACK fails too), and for one without.
_MOST_GAIN, _MOST_IN_PRODUCTS, _MOST_IN_WIDE_PRODUCTS = 2**15, 2**8, 2
_TINY_SCALE = 1e-5


def _is_narrow(tensor: TensorInfo) -> bool:
    return tensor.element in _NARROW


def _scaled(it: Operands) -> list[TensorInfo]:
    """The small integers with a scale among the inputs and the outputs."""
    return [t for t in it.all_tensors() if t.is_quantized and t.element in _NARROW]


def _is_quantized(it: Operands) -> bool:
    return it.input(0).is_quantized and it.element(0) in _NARROW


def _differ(tensors: list[TensorInfo]) -> bool:
    """Whether a stored value can mean half a step more in one than in another."""
    steps = [t.quantization for t in tensors]
    pairs = {(q.scales.item(), q.zero_points.item()) for q in steps if q and q.scales.size == 1}
    if len(pairs) < 2:
        return False
    scales, zero_points = zip(*pairs, strict=True)
    low, high = tensors[0].element.limits()
    return len(set(zero_points)) > 1 or (max(scales) - min(scales)) * (high - low) > max(scales) / 2


def _changes_scale(it: Operands) -> bool:
    if not it.output().is_quantized or it.output().element not in _NARROW:
        return False
    is_rescaled = it.node.name == "CONCATENATION" and it.element(0) is UINT8
    return not is_rescaled and _differ(_scaled(it))


def _compares_unlike_int16(it: Operands) -> bool:
    return it.element(0) is INT16 and _differ(_scaled(it))


def _has_int16_slopes(it: Operands) -> bool:
    """The kernel reads them as int8."""
    return _is_quantized(it) and it.element(1) is INT16


def _largest_scale(tensor: TensorInfo) -> float:
    assert tensor.quantization
    scales = tensor.quantization.scales
    return float(scales.item(scales.argmax()))  # several times as quick as max()


def _has_extreme_gain(it: Operands) -> bool:
    result = it.output()
    if not result.is_quantized or result.element not in _NARROW:
        return False
    tensors = _scaled(it)
    *inputs, output = map(_largest_scale, tensors)
    is_16_bit = [tensor.element is INT16 for tensor in tensors[:-1]]
    if it.node.name in _PRODUCTS.split():
        most = _MOST_IN_WIDE_PRODUCTS if all(is_16_bit) else _MOST_IN_PRODUCTS
        return len(inputs) > 1 and math.prod(inputs) >= most * output
    return max(inputs, default=0) >= _MOST_GAIN * (1 if any(is_16_bit) else 256) * output


def _may_overflow_int32(it: Operands) -> bool:
    """Without an int64 bias, the kernels add up products of 16 and 8 bits in int32."""
    weights, bias = it.input(1), 3 if it.node.name == "TRANSPOSE_CONV" else 2
    if it.output().element is not INT16 or (it.has_input(bias) and it.element(bias) is INT64):
        return False
    if not (weights.is_quantized and weights.shape and weights.shape[0]):
        return False
    room, largest = 2**31 // 2**15, -weights.element.limits()[0]
    if weights.size // weights.shape[0] * largest < room:
        return False
    if not weights.is_constant:
        return True
    sizes = np.abs(weights.value().reshape(weights.shape[0], -1), dtype=np.int32)
    return bool(sizes.sum(1).max() >= room)


def _may_wrap_around(it: Operands) -> bool:
    """The kernel converts to int32 before it clamps. A repair of an extreme gain gets that far."""
    q = it.output().quantization
    is_repair = not it.node.table and it.element(0) is FLOAT32
    return is_repair and bool(q and not q.per_channel and q.scale < _TINY_SCALE)


def _lacks_scales(it: Operands) -> bool:
    """The kernels rescale such integers all the same, by 0 / 0."""
    return it.output().element in _NARROW and not any(t.is_quantized for t in it.all_tensors())


def _has_unusual_range(it: Operands) -> bool:
    """The default kernels refuse all but one scale for the result, or XNNPACK fails on them."""
    result, q = it.output(), it.output().quantization
    if not q or result.element is not it.element(0) or result.element not in (INT8, UINT8):
        return False
    if it.node.name == "SOFTMAX" and result.element is UINT8:
        return False  # which follows any
    scale, zero_point = (1 / 128, 0) if it.node.name == "TANH" else (1 / 256, -128)
    return (q.scales[0], q.zero_points[0] - 128 * (result.element is UINT8)) != (scale, zero_point)


def _has_five_axes(it: Operands) -> bool:
    return _is_quantized(it) and it.input(1).size > 4


_ROWS = (
    ("ignored_scales", BOTH, _COPYING, _changes_scale, IN_FLOAT),
    ("ignored_scales", BOTH, "NEG FLOOR_DIV FLOOR_MOD", _is_quantized, IN_FLOAT),
    ("int16_comparisons", OLD, COMPARISONS, _compares_unlike_int16, IN_FLOAT),
    ("int16_slopes", BOTH, "PRELU", _has_int16_slopes, IN_FLOAT),
    ("quantized_division", OLD, "DIV", _is_quantized, IN_FLOAT),
    ("extreme_gain", BOTH, f"{_PRODUCTS} {_RESCALING}", _has_extreme_gain, IN_FLOAT),
    ("wrapped_steps", BOTH, "QUANTIZE", _may_wrap_around, _CLAMP_FIRST),
    ("int16_sums", BOTH, "FULLY_CONNECTED CONV_2D TRANSPOSE_CONV", _may_overflow_int32, IN_FLOAT),
    ("plain_integers", BOTH, "SUB MUL DIV MEAN SUM RELU BATCH_MATMUL", _lacks_scales, _IN_INT32),
    ("unusual_range", BOTH, "LOGISTIC SOFTMAX", _has_unusual_range, IN_FLOAT),
    ("unusual_range", OLD, "TANH", _has_unusual_range, IN_FLOAT),
    ("many_axes", OLD, "MEAN", _has_five_axes, IN_FLOAT),
)
QUIRKS = tuple(
    Quirk(name, affects, Kernels.ALL, tuple(operators.split()), condition, remedy, _is_narrow)
    for name, affects, operators, condition, remedy in _ROWS
)

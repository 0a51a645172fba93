"""Checks of what single kernels assume, and abort or read out of bounds without."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ...dtypes import INT2, INT4, INT8, INT16, INT32, UINT4, UINT8
from ..operators import CODES, operator_spec
from ..structure import Node, TensorInfo
from .tensors import LARGE, MAX_ELEMENTS, STALE_FACTOR, range_problem
from .types import COMPARISONS, FILTERS, type_problem

_Tensors = Sequence[TensorInfo]
_NARROW = (INT8, UINT8, INT16)
_NEED_SCALES = (*_NARROW, INT4, UINT4, INT2)


def kernel_problem(node: Node, tensors: _Tensors) -> str | None:
    inputs, spec = node.inputs, operator_spec(node.code)
    if spec is None:
        return None
    if not (len(inputs) in spec.input_counts and len(node.outputs) in spec.output_counts):
        return f"cannot have {len(inputs)} inputs and {len(node.outputs)} outputs"
    for position, index in enumerate(inputs if -1 in inputs else ()):
        if index == -1 and position not in spec.optional_inputs:
            return f"lacks its input {position}"
    if problem := type_problem(node, tensors):
        return problem
    for check in _CHECKS.get(node.code, ()):
        if problem := check(node, tensors):
            return problem
    return None


def _filter(node: Node, tensors: _Tensors) -> str | None:
    weights = tensors[node.inputs[1]]
    rank = {"FULLY_CONNECTED": 2, "CONV_3D": 5, "CONV_3D_TRANSPOSE": 5}.get(node.name, 4)
    if weights.shape[-1:] == (0,) or (rank > 2 and tensors[node.inputs[0]].shape[-1:] == (0,)):
        return "has an operand without channels"
    if weights.element in _NEED_SCALES and not (weights.channels[0] or weights.blockwise):
        return "has integer weights without quantization"
    if not weights.is_constant:
        return None
    if len(weights.shape) != rank:
        return f"has weights of shape {list(weights.shape)}, not of {rank} dimensions"
    axis = {"DEPTHWISE_CONV_2D": 3, "CONV_3D": 4, "CONV_3D_TRANSPOSE": 3}.get(node.name, 0)
    channels = weights.shape[axis]
    if weights.channels[0] > 1 and weights.channels != (channels, axis):
        return f"has weights quantized along an axis other than {axis}"
    position = 3 if "TRANSPOSE" in node.name else 2
    for index in node.inputs[position:]:
        if index >= 0 and tensors[index].is_constant and tensors[index].size != channels:
            return f"has a bias of {tensors[index].size} values for {channels} channels"
    return None


def _rescaling(node: Node, tensors: _Tensors) -> str | None:
    """Integer kernels derive a multiplier from the scales, and abort if it is out of range."""
    output = tensors[node.outputs[0]]
    if output.element not in _NARROW:
        return None
    quantization = output.quantization
    if quantization is None or quantization.per_channel:
        return None
    low, high = output.element.limits()
    scale = float(quantization.scales[0])
    if not (scale > 1e-30 and low <= quantization.zero_points[0] <= high):
        return f"has an output with scale {scale:g} and zero point {quantization.zero_points[0]}"
    for source in (tensors[index] for index in node.inputs if index >= 0):
        if source.element in _NARROW and not (source.is_quantized or source.blockwise):
            return f"has a quantized output, but its input {source.index} has no scale"
    return None


def _scaled_alike(node: Node, tensors: _Tensors) -> str | None:
    """These kernels rescale small integers, and abort on one that has no scale."""
    operands = [tensors[index] for index in (*node.inputs, *node.outputs)]
    if any(tensor.blockwise for tensor in operands):
        return None  # the engines compute such a node in float, or refuse it in better words
    if node.name == "ADD" and operands[-1].element is not operands[1].element:
        operands[-1] = operands[-1].replace(element=operands[1].element)  # as the kernel does
    is_scaled = {t.is_quantized for t in operands if t.element in _NARROW}
    if len(is_scaled) > 1:
        return "mixes integers that have a scale with integers that have none"
    if is_scaled == {False} and operands[-1].element in (INT8, UINT8):
        return "computes with 8-bit integers that have no scale"
    return None


def _requantizing(node: Node, tensors: _Tensors) -> str | None:
    source = tensors[node.inputs[0]]
    quantization = source.quantization if source.element in _NARROW else None
    if quantization and (
        range_problem(source) or quantization.per_channel or not 1e-30 < quantization.scale < 1e30
    ):
        return "has an input whose scale or zero point is out of range"
    return None


def is_permutation(axes: Sequence[int]) -> bool:
    rank = len(axes)
    return sorted(axis + rank if axis < 0 else axis for axis in axes) == list(range(rank))


def _permutation(node: Node, tensors: _Tensors) -> str | None:
    order = tensors[node.inputs[1]]
    if order.is_constant and not (
        order.size <= 32 and is_permutation(order.value().ravel().tolist())
    ):
        return "has an order of axes that is not a permutation"
    return None


def _reshape(node: Node, tensors: _Tensors) -> str | None:
    return "lacks its shape" if -1 in node.inputs else None


def _generating(node: Node, tensors: _Tensors) -> str | None:
    """Constants set the size of these outputs, and the library may fill them as it prepares."""
    source, *rest = operands = [tensors[index] for index in node.inputs]
    given = operands if node.name == "RANGE" else rest[:1]
    if not all(t.is_constant and t.dtype.kind in "if" and 0 < t.size <= 32 for t in given):
        return None
    values = [float(value) for tensor in given for value in tensor.value().flat]
    if node.name == "RANGE":
        size = abs((values[1] - values[0]) / (values[2] or 1))
        if source.element is INT32 and abs(values[1] - values[0]) > MAX_ELEMENTS:
            return "spans more than int32 can hold"
    else:
        size = source.size * math.prod(values)
    result = tensors[node.outputs[0]]
    is_sized = min(result.shape_signature, default=-1) >= 0
    if is_sized and size > max(LARGE, STALE_FACTOR * result.size):
        return f"would give {size:.0f} values, where the file says {result.size}"
    return None


def _split(node: Node, _: _Tensors) -> str | None:
    parts = node.options.num_splits
    return None if parts == len(node.outputs) else f"has {len(node.outputs)} outputs, not {parts}"


def _densify(node: Node, tensors: _Tensors) -> str | None:
    source, result = tensors[node.inputs[0]], tensors[node.outputs[0]]
    if source.sparsity is None or (source.shape, source.element) != (result.shape, result.element):
        return "needs a sparse input with the shape and type of its output"
    return None


def _dequantize(node: Node, tensors: _Tensors) -> str | None:
    source, result = tensors[node.inputs[0]], tensors[node.outputs[0]]
    if source.element in _NEED_SCALES and not (source.is_quantized or source.blockwise):
        return "has an integer input without quantization"
    if source.is_constant and source.size != result.size:
        return f"turns weights of shape {list(source.shape)} into {list(result.shape)}"
    return None


_CHECKS: dict[int, list[Callable[[Node, _Tensors], str | None]]] = {}
for _check, _names in (
    (_filter, FILTERS),
    (_rescaling, f"{FILTERS} ADD SUB MUL DIV MEAN SUM QUANTIZE BATCH_MATMUL AVERAGE_POOL_2D"),
    (_scaled_alike, f"ADD SUB SQUARED_DIFFERENCE {COMPARISONS}"),
    (_requantizing, "QUANTIZE"),
    (_permutation, "TRANSPOSE"),
    (_reshape, "RESHAPE"),
    (_generating, "RANGE TILE ONE_HOT"),
    (_split, "SPLIT SPLIT_V"),
    (_densify, "DENSIFY"),
    (_dequantize, "DEQUANTIZE"),
):
    for _name in _names.split():
        _CHECKS.setdefault(CODES[_name], []).append(_check)

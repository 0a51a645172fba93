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
    if node.name == "DEPTHWISE_CONV_2D" and len(node.inputs) < 3:
        return "lacks its bias"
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


def _adding(node: Node, tensors: _Tensors) -> str | None:
    element = tensors[node.inputs[1]].element  # the kernel gives the output this type
    if element not in _NARROW or (element is INT16 and not tensors[node.inputs[0]].is_quantized):
        return None
    if any(tensors[index].blockwise for index in node.inputs):
        return None  # `prepare` refuses this, in better words
    first, second, output = (_scale(tensors[index]) for index in (*node.inputs, *node.outputs))
    # Inputs are shifted left, and the multiplier that undoes this must stay below 1.
    if node.name == "SQUARED_DIFFERENCE":
        needed = max(first, second) ** 2 / 2**12
    else:
        needed = max(first, second) / (2**14 if element is INT16 else 2**19)
    if not (first and second and needed < output):
        return f"cannot combine the quantization scales {first:g} and {second:g} into {output:g}"
    return None


def _comparing(node: Node, tensors: _Tensors) -> str | None:
    for source in (tensors[index] for index in node.inputs):
        if source.element in (INT8, UINT8) and _scale(source) in (0, 1):
            return f"compares {source.element} with no scale or a scale of 1, on which it aborts"
    return None


def _requantizing(node: Node, tensors: _Tensors) -> str | None:
    source = tensors[node.inputs[0]]
    if (
        source.element in _NARROW
        and source.is_quantized
        and (range_problem(source) or not _scale(source))
    ):
        return "has an input whose scale or zero point is out of range"
    return None


def _scale(tensor: TensorInfo) -> float:
    """0 for none, or for one that float32 arithmetic would turn into 0 or infinity."""
    quantization = tensor.quantization
    scale = quantization.scale if quantization and not quantization.per_channel else 0
    return scale if 1e-30 < scale < 1e30 else 0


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
    (_adding, "ADD SUB SQUARED_DIFFERENCE"),
    (_comparing, COMPARISONS),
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

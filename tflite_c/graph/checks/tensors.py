"""Checks of one tensor: its shape, stored bytes and quantization."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ...dtypes import INT8, INT16, RESOURCE, STRING, UINT8, VARIANT, Array
from ..structure import Blockwise, Node, TensorInfo

MAX_ELEMENTS = 2**31 - 1  # the kernels count in int
LARGE = 2**24  # elements; nothing smaller is slow, or worth a look at the memory
STALE_FACTOR = 1000  # a file edited by hand may understate a size by this much
MAX_STRINGS = 2**22  # in an input or a result, where each is a Python object


def tensor_problem(tensor: TensorInfo, tensors: Sequence[TensorInfo]) -> str | None:
    shape = tensor.shape
    count = math.prod(shape)
    if shape and min(shape) < 0:
        return f"has the negative shape {list(shape)}"
    if (count or math.prod(filter(None, shape))) > MAX_ELEMENTS:
        return f"has shape {list(shape)}, past the limit of {MAX_ELEMENTS:,} elements"
    scales, axis = tensor.channels
    if scales and (problem := _quantization_problem(tensor, scales, axis)):
        return problem
    if tensor.blockwise and (problem := _blocks_problem(tensor, tensor.blockwise, tensors)):
        return problem
    if tensor.data is None:
        if count > MAX_STRINGS and tensor.element is STRING:
            return f"has shape {list(shape)}, past the limit of {MAX_STRINGS:,} strings"
        if tensor.is_variable and scales and (problem := range_problem(tensor)):
            return problem
        if tensor.sparsity and tensor.sparsity.stored_count(shape):
            return "is sparse but stores no values"
        return None
    if tensor.is_variable or tensor.element in (RESOURCE, VARIANT):
        return "is a variable or a handle, but has stored data"
    if tensor.element is STRING:
        return "is a sparse string" if tensor.sparsity else _strings_problem(tensor.data, count)
    needed = tensor.element.byte_size(
        tensor.sparsity.stored_count(shape) if tensor.sparsity else count
    )
    if needed is not None and needed > tensor.data.size:
        stored = f"{tensor.data.size:,} bytes"
        return f"stores {stored}, but {tensor.element}{list(shape)} takes {needed:,}"
    return None


def range_problem(tensor: TensorInfo) -> str | None:
    quantization = tensor.quantization if tensor.channels[0] == 1 else None
    if quantization and tensor.element in (INT8, UINT8, INT16):
        low, high = tensor.element.limits()
        if not low <= quantization.zero_points[0] <= high:
            return f"has the zero point {quantization.zero_points[0]}, which is out of range"
    return None


def scales_problem(
    tensor: TensorInfo, readers: list[Node], tensors: Sequence[TensorInfo]
) -> str | None:
    """For a tensor with a scale that is negative or not finite."""
    quantization = tensor.quantization
    if not quantization or tensor.dtype.kind == "f":  # nothing reads a float tensor's scales
        return None
    if not np.isfinite(quantization.scales).all():
        return (
            "has a quantization scale that is not finite. Quantizers write that for a tensor that "
            "holds infinity, so keep the nodes that use it in float"
        )
    # Float arithmetic takes any scale, but integer kernels derive unsigned multipliers.
    results = (tensors[index] for node in readers for index in node.outputs)
    if tensor.is_constant and all(result.dtype.kind == "f" for result in results):
        return None
    return "has a negative quantization scale" if (quantization.scales < 0).any() else None


def _quantization_problem(tensor: TensorInfo, scales: int, axis: int) -> str | None:
    shape = tensor.shape or (1,)
    if len(shape) == 1:
        axis = min(axis, 0)  # see rules/channel_axis.py
    if not 0 <= axis < len(shape) or scales not in (1, shape[axis]):
        return f"has {scales} quantization scales along axis {axis} of shape {list(shape)}"
    return None


def _blocks_problem(
    tensor: TensorInfo, blocks: Blockwise, tensors: Sequence[TensorInfo]
) -> str | None:
    if not (0 <= blocks.scales < len(tensors) and -1 <= blocks.zero_points < len(tensors)):
        return "takes its blockwise scales or zero points from a tensor that does not exist"
    shape, lengths = tensor.shape, blocks.lengths(len(tensor.shape))
    if (
        len(lengths) != len(shape)
        or min(lengths) < 1
        or (not blocks.block_shape and shape[-1] % blocks.block_size)
    ):
        return f"has shape {list(shape)}, which blocks of {list(lengths[:32])} do not divide"
    if tensor.dtype.kind not in "iu" and tensor.element.c_code >= 0:
        return f"is quantized blockwise but holds {tensor.element}"
    for part in (tensors[index] for index in blocks[:2] if index >= 0):
        if (
            not part.is_constant
            or part.dtype.kind not in "fiu"
            or part.size != math.prod(blocks.counts(shape))
        ):
            return "lacks a constant scale or zero point for each of its blocks"
    return None


def _strings_problem(data: Array, count: int) -> str | None:
    header_size = 4 * (count + 2)
    if data.size >= header_size:
        header = np.frombuffer(data, np.int32, count + 2)
        offsets = header[1:]
        in_order = (offsets[:-1] <= offsets[1:]).all()
        if (
            header[0] == count
            and in_order
            and header_size <= offsets[0] <= offsets[-1] <= data.size
        ):
            return None
    return f"does not hold the {count} strings that its shape declares"

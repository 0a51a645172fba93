"""Sound nodes of an unusual form, on which kernels abort or which they misread."""

from __future__ import annotations

import numpy as np

from ...dtypes import FLOAT16, FLOAT32, INT8, INT16, INT32, INT64, UINT8
from ...graph import TensorInfo
from ...graph.checks.types import COMPARISONS
from ...graph.rules import Site
from ...quantization import Quantization
from .quirk import BOTH, OLD, Kernels, Operands, Quirk, Remedy
from .repairs import IN_FLOAT

_NARROW = (INT8, UINT8, INT16)
_LARGEST_FLOAT = float(np.finfo(np.float32).max)


def _scale(tensor: TensorInfo) -> float:
    """As these kernels see it, which is 0 unless there is exactly one."""
    quantization = tensor.quantization
    return quantization.scale if quantization and not quantization.per_channel else 0


def _has_distant_scales(it: Operands) -> bool:
    """Inputs are shifted left, and the kernel aborts unless a multiplier below 1 undoes that."""
    element = it.element(1)  # the kernel gives the output this type
    if element not in _NARROW or not all(t.is_quantized for t in it.all_tensors()):
        return False
    first, second, output = map(_scale, it.all_tensors())
    if it.node.name == "SQUARED_DIFFERENCE":
        shift, needed = 2**14, (2 * max(first, second)) ** 2
    else:
        shift, needed = 2**15 if element is INT16 else 2**20, 2 * max(first, second)
    return not (first and second and needed < shift * output < _LARGEST_FLOAT)


def _compares_plain_bytes(it: Operands) -> bool:
    """The kernel rescales them all the same, and aborts on their scale of 0."""
    operands = it.input(0), it.input(1)
    return all(t.element in _NARROW and not t.is_quantized for t in operands)


def _compare_as_int32(site: Site) -> None:
    node = site.node
    wide = [site.add("CAST", [i], site.tensor(i, element=INT32)) for i in node.inputs]
    site.add(node.name, wide, node.outputs[0])


def _compares_coarse_steps(it: Operands) -> bool:
    """The kernel takes each scale for a multiplier between 0 and 1."""
    operands = it.input(0), it.input(1)
    return any(t.element in _NARROW and t.is_quantized and not 0 < _scale(t) < 1 for t in operands)


def _lacks_bias(it: Operands) -> bool:
    return not it.has_input(2) and len(it.shape(1)) == 4


def _add_zero_bias(site: Site) -> None:
    data, weights = site.operand(0), site.operand(1)
    zeros = np.zeros(weights.shape[3])
    if data.quantization and weights.quantization and data.element in _NARROW:
        scales = data.quantization.scales[0] * weights.quantization.scales
        quantization = Quantization(scales, np.zeros(scales.size, np.int64))
        element = INT64 if data.element is INT16 else INT32
        bias = site.subgraph.add_constant("bias/rewritten", zeros, element, quantization)
    else:
        bias = site.constant(zeros, FLOAT16 if data.element is FLOAT16 else FLOAT32)
    site.add_copy(site.node, [data.index, weights.index, bias], site.node.outputs)


def _has_own_arithmetic(it: Operands) -> str | None:
    """The option changes what the stored weights mean, and older kernels do not know of it."""
    return "has a quant_spec" if it.node.options.quant_spec else None


_SUMS = ("ADD", "SUB", "SQUARED_DIFFERENCE")
_COMPARE = tuple(COMPARISONS.split())
_DENSE = ("FULLY_CONNECTED",)
_ALL = Kernels.ALL  # the default kernels prepare even the nodes that XNNPACK then takes
QUIRKS = (
    Quirk("distant_scales", BOTH, _ALL, _SUMS, _has_distant_scales, IN_FLOAT),
    Quirk("plain_comparisons", BOTH, _ALL, _COMPARE, _compares_plain_bytes, _compare_as_int32),
    Quirk("coarse_comparisons", BOTH, _ALL, _COMPARE, _compares_coarse_steps, IN_FLOAT),
    Quirk("depthwise_bias", BOTH, _ALL, ("DEPTHWISE_CONV_2D",), _lacks_bias, _add_zero_bias),
    Quirk("quant_spec", OLD, _ALL, _DENSE, _has_own_arithmetic, Remedy.OTHER_ENGINE),
)

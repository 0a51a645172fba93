"""op(q) = QUANTIZE(op(DEQUANTIZE(q))), within one step, for 8-bit nodes that XNNPACK leaves.

XNNPACK takes all three of the new nodes, and they run many times faster than the default kernel.
"""

from __future__ import annotations

from ....dtypes import INT8, UINT8
from ...structure import TensorInfo
from ..engine import Rule
from ..floats import has_float_range, run_in_float
from ..site import Site, may_reach

# XNNPACK 2.5.1 has these in float only.
FLOAT_ONLY = (
    *("ABS", "AVERAGE_POOL_2D", "DIV", "EXP", "GELU", "HARD_SWISH", "LOG", "PRELU", "RELU"),
    *("RELU6", "RELU_N1_TO_1", "RSQRT", "SOFTMAX", "SQRT", "SQUARED_DIFFERENCE"),
)
# It has these for some scales and zero points.
_SOMETIMES = ("ADD", "SUB", "MUL", "BATCH_MATMUL")

_LEAST_ELEMENTS = 64
# These are quick by default, or end a classifier, whose bits are worth more than a microsecond.
_QUICK = ("AVERAGE_POOL_2D", "EXP", "GELU", "LOG", "SOFTMAX")
_LEAST_QUICK_ELEMENTS = 2048
_FEWEST_ROWS = 8  # of a matrix product, to repay the conversion of its right operand


def _gains(site: Site) -> bool:
    node, result = site.node, site.output()
    operands = [site.tensors[index] for index in node.inputs]
    if result.element not in (INT8, UINT8) or not all(
        tensor.element is result.element and has_float_range(tensor)
        for tensor in (*operands, result)
    ):
        return False
    if node.name in _SOMETIMES and is_taken(node.name, *operands, result):
        return False
    if (
        node.name == "BATCH_MATMUL"
        and 0 <= min(result.shape_signature[-2:-1], default=0) < _FEWEST_ROWS
    ):
        return False
    return may_reach(result, _LEAST_QUICK_ELEMENTS if node.name in _QUICK else _LEAST_ELEMENTS)


def is_taken(operator: str, *tensors: TensorInfo) -> bool:
    """Whether XNNPACK takes one of `_SOMETIMES`, given its two operands and its result."""
    left, right, result = (tensor.quantization for tensor in tensors if tensor.quantization)
    if operator == "BATCH_MATMUL":
        return right.zero_point == 0
    if operator == "MUL":
        return bool(2**-16 <= left.scales[0] * right.scales[0] / result.scales[0] < 256)
    return all(2**-10 <= side.scales[0] / result.scales[0] < 256 for side in (left, right))


RULE = Rule("quantized_fallbacks", (*FLOAT_ONLY, *_SOMETIMES), _gains, run_in_float)

"""DEQUANTIZE(QUANTIZE(x)) = clamp(x), within half a step, so 16-bit nodes can run as float ones.

XNNPACK has no 16-bit kernel, not even for those two conversions. So from one such node to the
next, values stay in float: they saturate where the integers would, but are not rounded.
"""

from __future__ import annotations

from ....dtypes import FLOAT32, INT16
from ...structure import TensorInfo
from ..engine import Rule
from ..floats import WEIGHTED, float_input, float_node, has_float_range, is_quantized, real_key
from ..site import Site, may_reach

_ARITHMETIC = (
    *("ABS", "ADD", "AVERAGE_POOL_2D", "BATCH_MATMUL", "DIV", "EXP", "GELU", "HARD_SWISH"),
    *("LEAKY_RELU", "LOG", "LOGISTIC", "MEAN", "MUL", "PRELU", "RELU", "RELU6", "RSQRT"),
    *("RESIZE_BILINEAR", "SOFTMAX", "SQRT", "SQUARED_DIFFERENCE", "SUB", "SUM", "TANH", *WEIGHTED),
)
# These give values of their inputs. They gain only by sparing conversions.
_MOVES = (
    *("CONCATENATION", "DEPTH_TO_SPACE", "EXPAND_DIMS", "MAXIMUM", "MAX_POOL_2D", "MINIMUM"),
    *("PACK", "PAD", "PADV2", "REDUCE_MAX", "RESHAPE", "RESIZE_NEAREST_NEIGHBOR", "SLICE"),
    *("SPACE_TO_DEPTH", "SPLIT", "SPLIT_V", "SQUEEZE", "STRIDED_SLICE", "TRANSPOSE", "UNPACK"),
)
_NEVER_NEGATIVE = ("LOG", "RSQRT", "SQRT")  # a value that rounds to zero must not give NaN
_LEAST_ELEMENTS = 256


def _gains(site: Site) -> bool:
    node, result = site.node, site.output()
    operands = [site.tensors[index] for index in node.inputs if index >= 0]
    wide = [tensor for tensor in (*operands, result) if tensor.element is INT16]
    if not wide or not all(map(has_float_range, wide)):
        return False
    follows_float = any(real_key(tensor.index) in site.notes for tensor in operands)
    if node.name == "DEQUANTIZE":
        return follows_float and result.element is FLOAT32 and not _is_port(site, result)
    if node.name == "QUANTIZE" and operands[0].element is FLOAT32:
        return not _is_port(site, operands[0]) and not _is_port(site, result)
    if not (result.element is INT16 and all(_is_usable(tensor) for tensor in operands)):
        return False
    if node.name in _MOVES and node.name != "CONCATENATION" and len(set(map(_range, wide))) > 1:
        return False  # its kernel would pass the integers on as they are
    if node.name in WEIGHTED and operands[1].size >= _LEAST_ELEMENTS:
        return True
    is_large = any(may_reach(tensor, _LEAST_ELEMENTS) for tensor in wide)
    return follows_float or (node.name in _ARITHMETIC and is_large)


def _is_usable(tensor: TensorInfo) -> bool:
    """Whether an operand has real values, or is a bias, a shape or the like."""
    return is_quantized(tensor) or (tensor.dtype.kind == "i" and tensor.dtype.itemsize >= 4)


def _is_port(site: Site, tensor: TensorInfo) -> bool:
    """What users give and get is rounded as the file says."""
    return site.subgraph.is_port(tensor.index)


def _stay_in_float(site: Site) -> None:
    node = site.node
    if node.name in _NEVER_NEGATIVE:
        site.notes.pop(real_key(node.inputs[0]), None)
    inputs = [float_input(site, position) for position in range(len(node.inputs))]
    if node.name == "DEQUANTIZE":
        _clamp(site, inputs[0], site.operand(), node.outputs[0])
        return
    reals = inputs
    if node.name != "QUANTIZE":
        reals = [site.tensor(index, element=FLOAT32) for index in node.outputs]
        site.add_node(float_node(node, inputs, reals))
    operands = [site.tensors[i] for i in node.inputs if i >= 0 and site.tensors[i].element is INT16]
    for real, index in zip(reals, node.outputs, strict=True):
        result = site.tensors[index]
        if not _is_port(site, result):
            is_within = node.name in _MOVES and all(_range(t) == _range(result) for t in operands)
            site.notes[real_key(index)] = real = real if is_within else _clamp(site, real, result)
        site.add("QUANTIZE", [real], index)  # which goes, once no node reads the integers


def _range(tensor: TensorInfo) -> tuple[float, float]:
    quantization = tensor.quantization
    assert quantization
    low, high = ((end - quantization.zero_point) * quantization.scale for end in INT16.limits())
    return low, high


def _clamp(site: Site, real: int, stored: TensorInfo, output: int | None = None) -> int:
    """XNNPACK folds these two nodes into the one before them."""
    low, high = map(site.constant, _range(stored))
    real = site.add("MINIMUM", [real, high], site.tensor(real))
    return site.add("MAXIMUM", [real, low], site.tensor(real) if output is None else output)


RULE = Rule(
    "int16_activations",
    (*_ARITHMETIC, *_MOVES, "QUANTIZE", "DEQUANTIZE"),
    _gains,
    _stay_in_float,
)

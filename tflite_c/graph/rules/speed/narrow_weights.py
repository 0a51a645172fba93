"""Weights stand for the same real numbers in a wider type. Give them one that XNNPACK takes.

It has no convolution with int4 weights, no depthwise one of floats with int8 weights, and no
DEQUANTIZE of int4.
"""

from __future__ import annotations

from ....dtypes import FLOAT32, INT8
from ..engine import Rule
from ..floats import is_quantized, run_in_float
from ..site import Site


def _is_left(site: Site) -> bool:
    name = site.node.name
    weights = site.operand(0 if name == "DEQUANTIZE" else 1)
    if not (weights.is_constant and is_quantized(weights)):
        return False
    if _is_hybrid_depthwise(site):
        return True
    is_packed = weights.dtype == INT8.dtype and not weights.element.plain
    if name == "DEQUANTIZE":
        return is_packed and site.output().element is FLOAT32
    return is_packed and weights.is_quantized and site.output().element in (FLOAT32, INT8)


def _is_hybrid_depthwise(site: Site) -> bool:
    return site.node.name == "DEPTHWISE_CONV_2D" and site.operand().element is FLOAT32


def _widen(site: Site) -> None:
    node = site.node
    if node.name == "DEQUANTIZE" or _is_hybrid_depthwise(site):
        run_in_float(site)
        return
    weights = site.operand(1)
    data = site.shared_bytes(weights, "int8", lambda: INT8.encode(weights.value()))
    wide = site.subgraph.adopt(weights.replace(element=INT8, data=data))
    site.add_copy(node, [node.inputs[0], wide, *node.inputs[2:]], node.outputs)


_OPERATORS = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "DEQUANTIZE")
RULE = Rule("narrow_weights", _OPERATORS, _is_left, _widen)

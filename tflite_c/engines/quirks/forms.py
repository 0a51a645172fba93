"""The forms of weighted node that kernels are trusted with. Any other runs in float32.

A form is six words: the type of the data, the type of the weights, how the weights are scaled,
their traits, the type of the bias and the type of the result. In the table, "a|b" means either.
tests/engines/quirks/test_forms.py holds every entry against NumPy.

The scales are "none", one for the "tensor", one for each output "channel", one for each "block" as
the kernels read them, or "other". The traits are "plain", or some of these, joined by "+":

    zero    some zero point is not 0
    live    the weights are no constant
    odd     values are packed, and a row does not end with a byte
    sparse  the constant is stored sparse ("sparse16": in runs of 16 values along its rows)
"""

from __future__ import annotations

from functools import cache, partial
from itertools import product

import numpy as np

from ...dtypes import FLOAT16, INT2, INT4, INT8, INT16, UINT4, UINT8, ElementType
from ...graph import TensorInfo
from .quirk import NEW, OLD, Kernels, Operands, Quirk
from .repairs import IN_FLOAT32

# Who is trusted, first in the TFLite library and then in libLiteRt. With `_X`, XNNPACK is right
# where it takes the node. A form that it never takes has `_ALL` if the default kernels are right.
_ALL, _X, _NO = Kernels.ALL, Kernels.XNNPACK, Kernels(0)
_FILTER = (
    ("int8 int8 tensor|channel plain|live int32 int8", _ALL, _ALL),
    ("uint8 uint8 tensor plain|zero|live|zero+live int32 uint8", _ALL, _ALL),
)
TRUSTED = {
    "FULLY_CONNECTED": (
        ("float32 float32 none sparse|sparse4 none|float32 float32", _NO, _ALL),
        ("float32 int8 tensor|channel plain none|float32 float32", _ALL, _ALL),
        ("float32 int8 tensor|channel sparse16 none|float32 float32", _NO, _ALL),
        ("float32 uint8 tensor plain none|float32 float32", _ALL, _ALL),
        ("float32 int4 channel plain none|float32 float32", _X, _ALL),
        ("float32 int4|int2 tensor|channel plain|odd none|float32 float32", _NO, _ALL),
        ("float32 int4 block plain none|float32 float32", _NO, _ALL),
        ("float16 float16 none plain none|float16 float16", _NO, _X),
        ("float16 int8|int4 channel plain none float16", _NO, _X),
        ("int8 int8 tensor|channel plain|live none|int32 int8", _ALL, _ALL),
        ("int8 int8 tensor zero|zero+live none|int32 int8", _NO, _ALL),
        ("int8 int8 tensor|channel sparse16 none|int32 int8", _NO, _ALL),
        ("int8 int4|int2 tensor|channel plain|odd none|int32 int8", _NO, _ALL),
        ("uint8 uint8 tensor plain|zero|live|zero+live none|int32 uint8", _ALL, _ALL),
        ("uint8 uint8 tensor zero int32 int16", _ALL, _ALL),
        ("int16 int8 tensor plain|live none|int32|int64 int16", _ALL, _ALL),
        ("int16 int8|int16 tensor|channel plain none|int32|int64 int16", _NO, _ALL),
        ("int16 int16 tensor live none|int32|int64 int16", _NO, _ALL),
        ("int16 int4|int2 tensor|channel plain|odd none|int32|int64 int16", _NO, _ALL),
    ),
    "CONV_2D": (
        *_FILTER,
        ("float32 int8 tensor|channel plain float32 float32", _ALL, _ALL),
        ("float32 uint8 tensor plain float32 float32", _ALL, _ALL),
        ("float32 int4 tensor|channel plain|odd float32 float32", _NO, _ALL),
        ("float16 float16 none plain float16 float16", _NO, _X),
        ("int8 int4 tensor|channel plain|odd int32 int8", _ALL, _ALL),
        ("int16 int8 tensor|channel plain|live int64 int16", _ALL, _ALL),
        ("int16 int8|int4 tensor|channel plain|odd int32|int64 int16", _NO, _ALL),
    ),
    "DEPTHWISE_CONV_2D": (
        *_FILTER,
        ("float32 int8 channel plain|live float32 float32", _ALL, _ALL),
        ("float16 float16 none plain float16 float16", _NO, _X),
        ("int8 int4 tensor|channel plain|odd int32 int8", _ALL, _ALL),
        ("int16 int8 tensor|channel plain|live int64 int16", _ALL, _ALL),
    ),
    "TRANSPOSE_CONV": (
        ("float32 int8 channel plain|live none|float32 float32", _ALL, _ALL),
        ("float32 int8 tensor plain|live none|float32 float32", _NO, _ALL),
        ("int8 int8 tensor|channel plain|live none|int32 int8", _ALL, _ALL),
        ("uint8 uint8 tensor plain|zero|live|zero+live none|int32 uint8", _ALL, _ALL),
        ("int16 int8 tensor|channel plain|live none|int64 int16", _ALL, _ALL),
        ("int16 int8 tensor|channel plain|live int32 int16", _NO, _ALL),
    ),
    "BATCH_MATMUL": (
        ("float32 int8 tensor plain none float32", _ALL, _ALL),
        ("float32 int8 channel plain none float32", _NO, _ALL),
        ("float16 float16 none plain|live none float16", _NO, _X),
        ("int8 int8 tensor plain|zero|live|zero+live none int8", _ALL, _ALL),
        ("int8 int8 tensor plain|live none int32", _ALL, _ALL),
        ("int16 int16 tensor plain|live none int16", _ALL, _ALL),
        ("int16 int8 tensor plain|live none int16", _NO, _ALL),
    ),
    "CONV_3D": (),
    "CONV_3D_TRANSPOSE": (),
    "EMBEDDING_LOOKUP": (
        ("int32 int8|uint8 tensor plain none float32", _ALL, _ALL),
        ("int32 int8|uint8|int4|int2 tensor|channel plain none float32|float16", _NO, _ALL),
        ("int32 int8 tensor|channel live none float32", _NO, _ALL),
        ("int32 int4|int2 block plain none float32|float16", _NO, _ALL),
        ("int32 int8 tensor plain|zero|live|zero+live none int8", _ALL, _ALL),
        ("int32 uint8 tensor plain|zero|live|zero+live none uint8", _ALL, _ALL),
        ("int32 int16 tensor plain|live none int16", _NO, _ALL),
        ("int32 int4 tensor plain|zero none int4", _NO, _ALL),
        ("int32 float16 none plain|live none float16", _NO, _ALL),
    ),
    "GATHER": (
        ("int32 int8 tensor|channel|other plain|zero|live|zero+live none int8", _ALL, _ALL),
        ("int32 uint8 tensor|channel|other plain|zero|live|zero+live none uint8", _ALL, _ALL),
        ("int32 int16 tensor|channel|other plain|zero|live|zero+live none int16", _ALL, _ALL),
        ("int32 int4 tensor|channel|other plain|zero|live|zero+live none int4", _ALL, _ALL),
        ("int32 float16 none plain|live none float16", _NO, _ALL),
    ),
    "DEQUANTIZE": (
        ("none float16 none plain|live none float32", _ALL, _ALL),
        ("none int8|uint8 tensor|channel plain|zero|live|zero+live none float32", _ALL, _ALL),
        ("none int16 tensor plain|live none float32", _ALL, _ALL),
        ("none int4|uint4|int2 tensor|channel plain|zero|odd|zero+odd none float32", _NO, _ALL),
        ("none int4|uint4|int2 tensor|channel live|zero+live none float32", _NO, _ALL),
        ("none int8 tensor live|zero+live none float16", _NO, _X),
    ),
}
# The positions of the data, the weights and the bias, and the axis of the weights' channels.
_ROLES = {
    "FULLY_CONNECTED": (0, 1, 2, 0),
    "CONV_2D": (0, 1, 2, 0),
    "DEPTHWISE_CONV_2D": (0, 1, 2, 3),
    "TRANSPOSE_CONV": (2, 1, 3, 0),
    "CONV_3D": (0, 1, 2, 4),
    "CONV_3D_TRANSPOSE": (2, 1, 3, 3),
    "BATCH_MATMUL": (0, 1, 2, -1),
    "EMBEDDING_LOOKUP": (0, 1, 2, 0),
    "GATHER": (1, 0, 2, 0),
    "DEQUANTIZE": (1, 0, 2, 0),
}
_PER_BYTE: dict[ElementType, int] = {INT4: 2, UINT4: 2, INT2: 4}
_INTEGERS = (INT8, UINT8, INT16, *_PER_BYTE)
_NARROW = frozenset((*_INTEGERS, FLOAT16))


@cache
def trusted_forms(operator: str, is_new: bool) -> dict[str, Kernels]:
    found: dict[str, Kernels] = {}
    for pattern, *trust in TRUSTED[operator]:
        for words in product(*(word.split("|") for word in pattern.split())):
            form = " ".join(words)
            found[form] = found.get(form, _NO) | trust[is_new]
    return found


def form_of(it: Operands) -> str | None:
    """None for a node that has neither quantized, float16 nor sparse operands."""
    data_at, weights_at, bias_at, axis = _ROLES[it.node.name]
    weights = it.input(weights_at)
    data = it.input(data_at) if it.has_input(data_at) else None
    is_lookup = it.node.name in ("GATHER", "EMBEDDING_LOOKUP")  # whose data are indices
    if weights.element in _INTEGERS:
        if not (weights.is_quantized or weights.blockwise) or it.node.options.get("weights_format"):
            return None  # plain integers, or a layout of its own whose types the kernel checks
    elif not (_has_a_form(weights) or (data and not is_lookup and data.element in _NARROW)):
        return None
    source = "int32" if is_lookup else _activation(data) if data else "none"
    bias = it.element(bias_at).name if it.has_input(bias_at) else "none"
    result = it.output().element.name if is_lookup else _activation(it.output())
    scales = _scales(it, weights, axis)
    return f"{source} {weights.element.name} {scales} {_traits(weights)} {bias} {result}"


def _activation(tensor: TensorInfo) -> str:
    """No entry has an activation with several scales."""
    has_many = tensor.element in _INTEGERS and (tensor.blockwise or tensor.channels[0] > 1)
    return f"{tensor.element.name}/channel" if has_many else tensor.element.name


def _scales(it: Operands, weights: TensorInfo, axis: int) -> str:
    name, shape = it.node.name, weights.shape
    if blocks := weights.blockwise:
        is_usual = it.tensors[blocks.scales].element is FLOAT16 and blocks.zero_points < 0
        # The default kernel for blocks is its fast path, which has a least size.
        is_small = name == "FULLY_CONNECTED" and (shape[:1] < (4,) or shape[-1:] < (32,))
        fits = blocks.block_shape or not (is_small or blocks.block_size % 4)
        return "block" if is_usual and fits and len(shape) == 2 else "other"
    count, along = weights.channels
    if weights.element not in _INTEGERS:
        return "none"
    if count == 1:
        return "tensor"
    if name == "BATCH_MATMUL":
        axis = len(shape) - 1 - it.node.options.adj_y
    return "channel" if along == axis or name == "DEQUANTIZE" else "other"


def _traits(weights: TensorInfo) -> str:
    traits = []
    quantization = weights.quantization if weights.element in _INTEGERS else None
    if quantization and np.count_nonzero(quantization.zero_points):
        traits.append("zero")
    if weights.data is None:
        traits.append("live")
    if weights.shape and weights.shape[-1] % _PER_BYTE.get(weights.element, 1):
        traits.append("odd")
    if sparsity := weights.sparsity:
        runs = [str(level.dense_size) for level in sparsity.dimensions[len(weights.shape) :]]
        traits.append("".join(["sparse", *runs]) if sparsity.block_map in ((), (1,)) else "tiled")
    return "+".join(traits) or "plain"


def _is_untrusted(is_new: bool, kernels: Kernels, it: Operands) -> bool:
    form = form_of(it)
    return form is not None and kernels not in trusted_forms(it.node.name, is_new).get(form, _NO)


def _has_a_form(tensor: TensorInfo) -> object:
    return tensor.element in _NARROW or tensor.sparsity


QUIRKS = tuple(
    Quirk("forms", affects, kernels, tuple(TRUSTED), condition, IN_FLOAT32, _has_a_form)
    for affects, is_new in ((OLD, False), (NEW, True))
    for kernels in (Kernels.XNNPACK, Kernels.DEFAULT)
    for condition in [partial(_is_untrusted, is_new, kernels)]
)

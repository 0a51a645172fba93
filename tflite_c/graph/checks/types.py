"""Checks of operand types. Many kernels look at one operand's type, and assume the others'."""

from __future__ import annotations

from collections.abc import Sequence

from ...dtypes import (
    BFLOAT16,
    BOOL,
    FLOAT16,
    FLOAT32,
    INT8,
    INT16,
    INT32,
    INT64,
    RESOURCE,
    STRING,
    UINT8,
    VARIANT,
)
from ..operators import CODES
from ..structure import Node, TensorInfo

FILTERS = "CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED TRANSPOSE_CONV CONV_3D CONV_3D_TRANSPOSE"
COMPARISONS = "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL"
_REDUCTIONS = "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ANY REDUCE_ALL"
_RESIZES = "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR"
_RECURRENT = "LSTM UNIDIRECTIONAL_SEQUENCE_LSTM RNN UNIDIRECTIONAL_SEQUENCE_RNN SVDF"


def _codes(names: str) -> set[int]:
    return {CODES[name] for name in names.split()}


_KEEPS_TYPE = _codes(
    f"{_REDUCTIONS} {_RESIZES} ADD SUB DIV MAXIMUM MINIMUM SQUARED_DIFFERENCE POW FLOOR_DIV "
    "FLOOR_MOD PRELU NEG CUMSUM RESHAPE SQUEEZE EXPAND_DIMS TILE MIRROR_PAD GATHER_ND REVERSE_V2 "
    "ZEROS_LIKE FLOOR CEIL ROUND TOPK_V2 SPLIT_V ADD_N FAKE_QUANT SEGMENT_SUM MATRIX_DIAG"
)
# Integer kernels among these may give another width.
_ARITHMETIC = _codes(f"{FILTERS} {_RECURRENT} MUL SOFTMAX BATCH_MATMUL")
_OTHER_WIDTHS = {
    INT8: (INT16, INT32, FLOAT32),
    UINT8: (INT16,),
    INT16: (INT32,),
}
_FIXED_RESULTS = {
    **dict.fromkeys(_codes(COMPARISONS), (BOOL,)),
    **dict.fromkeys(_codes("ARG_MAX ARG_MIN SHAPE RANK WHERE"), (INT32, INT64)),
    CODES["DEQUANTIZE"]: (FLOAT32, FLOAT16, BFLOAT16),
    CODES["FAKE_QUANT"]: (FLOAT32,),
    CODES["VAR_HANDLE"]: (RESOURCE, INT32),
}
# The operands that give sizes, axes or positions.
_INDEX_INPUTS = {
    **dict.fromkeys(_codes(f"{_REDUCTIONS} {_RESIZES} TRANSPOSE MIRROR_PAD TILE"), (1,)),
    **dict.fromkeys(_codes("EXPAND_DIMS ONE_HOT TOPK_V2 BROADCAST_TO"), (1,)),
    **dict.fromkeys(_codes("SLICE SPLIT_V SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND"), (1, 2)),
    **dict.fromkeys(_codes("SPLIT TRANSPOSE_CONV FILL"), (0,)),
    **dict.fromkeys(_codes("BROADCAST_ARGS SPARSE_TO_DENSE"), (0, 1)),
}
_OTHER_INDEX = {"TOPK_V2": INT16, "TRANSPOSE": None}  # what these take besides int32
_NO_NUMBERS = (STRING, RESOURCE, VARIANT)


def type_problem(node: Node, tensors: Sequence[TensorInfo]) -> str | None:
    code, inputs = node.code, node.inputs
    for position in _INDEX_INPUTS.get(code, ()):
        element = tensors[inputs[position]].element
        if element is not INT32 and element is not _OTHER_INDEX.get(node.name, INT64):
            return f"cannot take {element} as its input {position}"
    if code in _FIXED_RESULTS:
        result = tensors[node.outputs[0]].element
        if result not in _FIXED_RESULTS[code]:
            return f"cannot give {result}"
    if code in _ARITHMETIC:
        for index in inputs:
            if index >= 0 and tensors[index].element in _NO_NUMBERS:
                return f"cannot compute with {tensors[index].element}"
    elif code not in _KEEPS_TYPE:
        return None
    # The transposed convolutions take a shape first.
    source = tensors[inputs[2 if "TRANSPOSE" in node.name else 0]].element
    result = tensors[node.outputs[0]].element
    if source is result or (code in _ARITHMETIC and result in _OTHER_WIDTHS.get(source, ())):
        return None
    if (source, result) == (INT16, INT8) and node.name in ("MUL", "FULLY_CONNECTED"):
        return None
    if (source, result) == (FLOAT16, FLOAT32) and node.name in ("MEAN", "SUM"):
        return None  # XNNPACK computes these, and the default kernels refuse them
    is_blockwise = node.name == "FULLY_CONNECTED" and tensors[inputs[1]].blockwise
    if is_blockwise and source in (INT8, FLOAT16, FLOAT32) and result in (FLOAT16, FLOAT32):
        return None
    is_quantized_sum = node.name == "ADD" and tensors[node.outputs[0]].is_quantized
    if is_quantized_sum and {source, result} in ({FLOAT32, INT8}, {FLOAT32, UINT8}):
        return None  # old files call some sums float32, and the kernel corrects that
    return f"cannot turn {source} into {result}"

"""The builtin operators: their names, options tables and operands."""

from __future__ import annotations

from functools import cache

from .schema import OPTIONS_TABLES
from .schema_tables import OPERATORS

NAMES: tuple[str, ...] = OPERATORS
CODES = {name: code for code, name in enumerate(NAMES)}
CUSTOM = CODES["CUSTOM"]

_Count = int | tuple[int, int]  # exactly, or at least and at most
_MANY = 2**31 - 1

# The schema does not say the rest. How many inputs and outputs each kernel takes:
_OPERAND_COUNTS: dict[tuple[_Count, _Count], str] = {
    (0, 0): "CALL_ONCE",
    (0, 1): "HASHTABLE VAR_HANDLE",
    (1, 1): (
        "ABS AVERAGE_POOL_2D BITCAST BUCKETIZE CAST CEIL COMPLEX_ABS COS DENSIFY DEPTH_TO_SPACE "
        "DEQUANTIZE ELU EXP FAKE_QUANT FLOOR GELU HARD_SWISH HASHTABLE_SIZE IMAG L2_NORMALIZATION "
        "L2_POOL_2D LEAKY_RELU LOCAL_RESPONSE_NORMALIZATION LOG LOGICAL_NOT LOGISTIC LOG_SOFTMAX "
        "MATRIX_DIAG MAX_POOL_2D NEG QUANTIZE RANDOM_STANDARD_NORMAL RANDOM_UNIFORM RANK "
        "READ_VARIABLE REAL RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND RSQRT SHAPE SIGN SIN "
        "SKIP_GRAM SOFTMAX SPACE_TO_DEPTH SQRT SQUARE SQUEEZE TANH WHERE ZEROS_LIKE"
    ),
    (1, (1, _MANY)): "UNPACK",
    (1, 2): "UNIQUE",
    ((1, _MANY), (0, _MANY)): "IF STABLEHLO_CASE",
    ((1, _MANY), 1): "CONCATENATION PACK",
    ((1, 2), 1): "RESHAPE",
    (2, 0): "ASSIGN_VARIABLE",
    (2, 1): (
        "ADD ARG_MAX ARG_MIN ATAN2 BATCH_MATMUL BITWISE_XOR BROADCAST_ARGS BROADCAST_TO CUMSUM DIV "
        "EMBEDDING_LOOKUP EQUAL EXPAND_DIMS FILL FLOOR_DIV FLOOR_MOD GATHER GATHER_ND GREATER "
        "GREATER_EQUAL LESS LESS_EQUAL LOGICAL_AND LOGICAL_OR MATRIX_SET_DIAG MAXIMUM MEAN MINIMUM "
        "MIRROR_PAD MUL MULTINOMIAL NOT_EQUAL POW PRELU REDUCE_ALL REDUCE_ANY REDUCE_MAX "
        "REDUCE_MIN REDUCE_PROD RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR REVERSE_SEQUENCE "
        "REVERSE_V2 RFFT2D RIGHT_SHIFT SEGMENT_SUM SQUARED_DIFFERENCE STABLEHLO_ADD STABLEHLO_AND "
        "STABLEHLO_GATHER STABLEHLO_MAXIMUM STABLEHLO_MINIMUM STABLEHLO_MULTIPLY STABLEHLO_PAD "
        "STABLEHLO_REDUCE_WINDOW STABLEHLO_SHIFT_LEFT SUB SUM TILE TRANSPOSE"
    ),
    (2, (1, _MANY)): "SPLIT",
    (2, 2): "STABLEHLO_RNG_BIT_GENERATOR TOPK_V2",
    ((2, _MANY), 1): "ADD_N",
    ((2, 3), 1): "CONV_2D CONV_3D DEPTHWISE_CONV_2D LSH_PROJECTION PAD PADV2",
    ((2, 3), (1, 2)): "FULLY_CONNECTED",
    (3, 0): "HASHTABLE_IMPORT",
    (3, 1): (
        "BATCH_TO_SPACE_ND DILATE DYNAMIC_UPDATE_SLICE HASHTABLE_FIND RANGE SCATTER_ND SELECT "
        "SELECT_V2 SLICE SPACE_TO_BATCH_ND STABLEHLO_SCATTER UNSORTED_SEGMENT_MAX "
        "UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM"
    ),
    (3, (1, _MANY)): "SPLIT_V",
    (3, 2): "HASHTABLE_LOOKUP",
    ((3, 4), 1): "CONV_3D_TRANSPOSE TRANSPOSE_CONV",
    (4, 1): "ONE_HOT SPARSE_TO_DENSE STRIDED_SLICE",
    (5, 1): "EMBEDDING_LOOKUP_SPARSE REDUCE_WINDOW RNN SVDF UNIDIRECTIONAL_SEQUENCE_RNN",
    (5, 2): "NON_MAX_SUPPRESSION_V4",
    ((5, 24), (1, 4)): "LSTM",
    (6, 3): "NON_MAX_SUPPRESSION_V5",
    (12, (1, 2)): "BIDIRECTIONAL_SEQUENCE_RNN",
    ((20, 24), 1): "UNIDIRECTIONAL_SEQUENCE_LSTM",
    (48, (1, 2)): "BIDIRECTIONAL_SEQUENCE_LSTM",
}

# The inputs that may be left out as -1.
_LSTM_GATES = (1, 5, 9, 10, 11, 12, 16, 17)
_OPTIONAL_INPUTS = {
    "RESHAPE": (1,),
    **dict.fromkeys(("CONV_2D", "CONV_3D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"), (2,)),
    **dict.fromkeys(("PAD", "PADV2"), (2,)),
    **dict.fromkeys(("TRANSPOSE_CONV", "CONV_3D_TRANSPOSE", "SVDF"), (3,)),
    **dict.fromkeys(("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM"), (*_LSTM_GATES, 20, 21, 22, 23)),
    "BIDIRECTIONAL_SEQUENCE_RNN": (9, 10, 11),
    "BIDIRECTIONAL_SEQUENCE_LSTM": (*_LSTM_GATES, *(17 + i for i in _LSTM_GATES), *range(39, 48)),
}

# An options table is named after its operator, as Conv2DOptions is after CONV_2D, but for these.
_OTHER_OPTIONS = {
    **dict.fromkeys(("AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D"), "Pool2DOptions"),
    **dict.fromkeys(("MEAN", "SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN"), "ReducerOptions"),
    **dict.fromkeys(("REDUCE_ANY", "REDUCE_ALL"), "ReducerOptions"),
    **dict.fromkeys(("MAXIMUM", "MINIMUM"), "MaximumMinimumOptions"),
    **dict.fromkeys(("RANDOM_STANDARD_NORMAL", "RANDOM_UNIFORM", "MULTINOMIAL"), "RandomOptions"),
    "CONV_3D_TRANSPOSE": "Conv3DOptions",
    "L2_NORMALIZATION": "L2NormOptions",
    "UNIDIRECTIONAL_SEQUENCE_RNN": "SequenceRNNOptions",
}

_COUNTS = {name: counts for counts, names in _OPERAND_COUNTS.items() for name in names.split()}
_TAGS = {table.upper(): tag for tag, table in OPTIONS_TABLES.items()}


class OperatorSpec:
    """What the library's kernel for one builtin operator takes."""

    def __init__(self, name: str) -> None:
        table = _OTHER_OPTIONS.get(name, name.replace("_", "") + "Options")
        self.options_tag = _TAGS.get(table.upper(), 0)
        self.input_counts, self.output_counts = map(_span, _COUNTS.get(name, [(0, _MANY)] * 2))
        self.optional_inputs: tuple[int, ...] = _OPTIONAL_INPUTS.get(name, ())


def _span(count: _Count) -> range:
    least, most = (count, count) if isinstance(count, int) else count
    return range(least, most + 1)


@cache
def _known_spec(code: int) -> OperatorSpec:
    return OperatorSpec(NAMES[code])


def operator_spec(code: int) -> OperatorSpec | None:
    """None for custom operators, and for builtin ones newer than this package."""
    return _known_spec(code) if code < len(NAMES) and code != CUSTOM else None


def operator_name(code: int) -> str:
    return NAMES[code] if code < len(NAMES) else f"BUILTIN_{code}"

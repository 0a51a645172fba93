"""Nodes that XNNPACK would accept and then compute wrongly or crash on, at once or when resized."""

from __future__ import annotations

import math
import struct
from functools import partial

from ...dtypes import FLOAT32
from ...graph import TensorInfo
from ...graph.checks.tensors import range_problem
from ...graph.operators import NAMES
from .mediapipe import POOLING, SAME, TRANSPOSED_CONVOLUTION, VALID, shows_its_indices
from .quirk import BOTH, NEW, OLD, Kernels, Operands, Quirk, Remedy, always, on_arm, tflite_before

_SAME_PADDING = 0  # in a builtin's options
_MOST_AXES = 6
_LEAST_NORMAL = 2.0**-126
_PRODUCTS = ("BATCH_MATMUL", "FULLY_CONNECTED")
_UNPACKERS = ("DEQUANTIZE", "DENSIFY")
_TRANSPOSED = ("TRANSPOSE_CONV", TRANSPOSED_CONVOLUTION)
_VARIABLES = ("VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE")


def _unpacks_over_others(it: Operands) -> bool:
    """Each subgraph's constants are unpacked into one buffer, over those of the one before."""
    notes = it.around.notes
    if it.subgraph.index == 0 or not it.input(0).is_constant:
        return False
    if "first unpacker" not in notes:
        notes["first unpacker"] = next(
            subgraph.index
            for subgraph in it.around.subgraphs
            for node in subgraph.operators
            if node.name in _UNPACKERS and subgraph.tensors[node.inputs[0]].is_constant
        )
    return bool(it.subgraph.index != notes["first unpacker"])


def _is_odd_hybrid(it: Operands) -> bool:
    """XNNPACK cannot prepare a FULLY_CONNECTED with one channel. It also overruns its scales as
    the rows grow, unless the file states their length."""
    data, weights = it.shape(0), it.shape(1)
    return it.is_hybrid() and (weights[:1] == (1,) or data[-1:] != weights[-1:])


def _slices_in_a_branch(it: Operands) -> bool:
    """A branch often takes a slice that its condition has shown to exist. XNNPACK fails on the
    other shapes as it prepares, or does not notice them."""
    return it.subgraph.index in it.around.branches and -1 in it.input(0).shape_signature


def _outstrides_output(it: Operands) -> bool:
    """A transposed convolution whose output is shorter than its stride."""
    node = it.node
    if node.is_custom:
        _, across, down = struct.unpack_from("<3i", node.custom_options.ljust(12, b"\0"))
    else:
        across, down = node.options.stride_w, node.options.stride_h
    shapes = [it.tensors[index].shape[1:3] for index in node.outputs]
    return any(n < step for shape in shapes for n, step in zip(shape, (down, across), strict=False))


def _has_unread_output(it: Operands) -> bool:
    return any(not it.readers(i) and i not in it.subgraph.outputs for i in it.node.outputs)


def _may_share_variables(it: Operands) -> bool:
    """It crashes on variables that more than one subgraph uses."""
    return it.around.flags.get("variable_operators", False) and len(it.around.subgraphs) > 1


def _variables_are_turned_off(it: Operands) -> bool:
    """The flag for them has come to be ignored."""
    return not it.around.flags.get("variable_operators", True)


def _skips_rows_or_columns(it: Operands) -> bool:
    """SAME padding then comes out below 0, and wraps around. Without a window there is none."""
    options, (height, width) = it.node.options, (*it.shape(1), 1, 1, 1)[1:3]
    return (
        options.padding == _SAME_PADDING
        and (height, width) != (1, 1)
        and (
            options.stride_h > (height - 1) * options.dilation_h_factor + 1
            or options.stride_w > (width - 1) * options.dilation_w_factor + 1
        )
    )


def _is_of_high_rank(tensor: TensorInfo) -> bool:
    return len(tensor.shape) > _MOST_AXES


def _has_high_rank(it: Operands) -> bool:
    """XNNPACK takes some such nodes, and then fails as a whole or crashes."""
    return any(map(_is_of_high_rank, it.all_tensors()))


def _is_multiplied_by_itself(it: Operands) -> bool:
    """XNNPACK alters the transposition to suit the right operand, and so the left one too."""
    readers = it.readers(it.node.outputs[0])
    return any(n.name in _PRODUCTS and n.inputs[:1] == n.inputs[1:2] for n in readers)


def _may_meet_zero(it: Operands) -> bool:
    """XNNPACK gives NaN for it. A normalization adds an epsilon first, and may stay."""
    source = it.producer(it.node.inputs[0])
    while source and source.name == "RESHAPE" and not source.is_custom:
        source = it.producer(source.inputs[0])
    is_users = it.node.table and it.element(0) is FLOAT32
    return bool(is_users) and not (source and source.name in ("ADD", "MAXIMUM", "DEQUANTIZE"))


def _has_a_zero_operand(it: Operands) -> bool:
    """XNNPACK takes the result for a scalar, so MINIMUM and MAXIMUM no longer broadcast to it."""
    for tensor in (it.input(0), it.input(1)):
        if tensor.data is not None and tensor.size == 1:
            quantization = tensor.quantization
            if tensor.value().item() == (quantization.zero_points[0] if quantization else 0):
                return True
    return False


def _rescales_too_far(it: Operands) -> bool:
    """XNNPACK takes such a mean, and then cannot make it."""
    source, result = it.input(0).quantization, it.output().quantization
    if not (source and result):
        return False
    step, new_step = float(source.scales[0]), float(result.scales[0])
    return not new_step / 2**8 <= step < new_step * 2**8


def _sums_narrow_values(it: Operands) -> bool:
    return it.element(0) is not FLOAT32


def _has_an_empty_channel(it: Operands) -> bool:
    """XNNPACK takes a scale that is 0 or nearly so, and then cannot prepare."""
    quantization = it.input(1).quantization if it.is_hybrid() else None
    return bool(quantization and quantization.scales.min() < _LEAST_NORMAL)


def _has_unsound_steps(it: Operands) -> bool:
    """XNNPACK crashes on these. The checks refuse such a node, but a repair may add one."""
    return any(
        range_problem(tensor) or not _LEAST_NORMAL <= quantization.scales[0] < math.inf
        for tensor in it.all_tensors()
        if tensor.dtype.kind != "f" and (quantization := tensor.quantization)
    )


_WITHHELD = (
    ("unsound_steps", OLD, ("QUANTIZE", "DEQUANTIZE"), _has_unsound_steps),
    ("hybrid_product", on_arm(OLD), ("BATCH_MATMUL",), Operands.is_hybrid),
    ("zero_scale", BOTH, ("FULLY_CONNECTED",), _has_an_empty_channel),
    ("mean_scales", OLD, ("MEAN",), _rescales_too_far),
    ("skipping_stride", OLD, ("CONV_2D", "DEPTHWISE_CONV_2D"), _skips_rows_or_columns),
    ("own_transpose", NEW, ("TRANSPOSE",), _is_multiplied_by_itself),
    ("known_result", NEW, ("MUL", "DIV", "POW"), _has_a_zero_operand),
    ("reciprocal_root", BOTH, ("RSQRT",), _may_meet_zero),
    ("later_unpackers", OLD, _UNPACKERS, _unpacks_over_others),
    ("odd_hybrids", OLD, ("FULLY_CONNECTED",), _is_odd_hybrid),
    ("slice_in_a_branch", BOTH, ("SLICE",), _slices_in_a_branch),
    ("short_transposed_output", OLD, _TRANSPOSED, _outstrides_output),
    ("unread_split", OLD, ("SPLIT",), _has_unread_output),
    ("unread_output", tflite_before(2, 14), NAMES, _has_unread_output),
    ("shared_variables", OLD, _VARIABLES, _may_share_variables),
    ("variables_flag", NEW, _VARIABLES, _variables_are_turned_off),
    ("pooling_indices", OLD, POOLING, partial(shows_its_indices, (SAME, VALID))),
    ("pooling_indices", NEW, POOLING, partial(shows_its_indices, (VALID,))),
)
_STALE_AFTER_A_RESIZE = (
    # It keeps stored sizes, ranks, channel counts, index tables and its choice of operands to
    # overwrite, in so many operators that none is trusted.
    ("stale_state", OLD, (*NAMES, *POOLING, TRANSPOSED_CONVOLUTION), always),
    ("stored_output_size", NEW, (*_TRANSPOSED, *POOLING), always),
)
QUIRKS = tuple(
    Quirk(name, affects, Kernels.XNNPACK, operators, condition, remedy)
    for remedy, rows in ((Remedy.WITHHOLD, _WITHHELD), (Remedy.NEW_SESSION, _STALE_AFTER_A_RESIZE))
    for name, affects, operators, condition in rows
)
QUIRKS += (
    Quirk(
        "stale_scratch",
        NEW,
        Kernels.XNNPACK,
        ("MEAN", "SUM"),
        _sums_narrow_values,
        Remedy.NESTED_SHAPES,
    ),
    Quirk(
        "high_rank", BOTH, Kernels.XNNPACK, NAMES, _has_high_rank, Remedy.WITHHOLD, _is_of_high_rank
    ),
)

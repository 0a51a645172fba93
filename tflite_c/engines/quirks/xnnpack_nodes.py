"""Nodes that XNNPACK would accept and then compute wrongly or crash on, at once or when resized."""

from __future__ import annotations

import struct

from ...graph.operators import NAMES
from .mediapipe import POOLING, TRANSPOSED_CONVOLUTION, shows_its_indices
from .quirk import BOTH, NEW, OLD, Kernels, Operands, Quirk, Remedy, always, tflite_before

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


def _has_unpacked_integers(it: Operands) -> bool:
    return it.is_hybrid() and not it.is_known(1)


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
    subgraph, notes = it.subgraph, it.around.notes
    if (key := ("read", subgraph.index)) not in notes:
        notes[key] = {*subgraph.outputs, *(i for node in subgraph.operators for i in node.inputs)}
    return not notes[key].issuperset(it.node.outputs)


def _may_share_variables(it: Operands) -> bool:
    """It crashes on variables that more than one subgraph uses."""
    return it.around.flags.get("variable_operators", False) and len(it.around.subgraphs) > 1


def _variables_are_turned_off(it: Operands) -> bool:
    """The flag for them has come to be ignored."""
    return not it.around.flags.get("variable_operators", True)


_WITHHELD = (
    ("later_unpackers", OLD, _UNPACKERS, _unpacks_over_others),
    ("odd_hybrids", OLD, ("FULLY_CONNECTED",), _is_odd_hybrid),
    ("unpacked_integers", BOTH, ("FULLY_CONNECTED", "CONV_2D"), _has_unpacked_integers),
    ("slice_in_a_branch", BOTH, ("SLICE",), _slices_in_a_branch),
    ("short_transposed_output", BOTH, _TRANSPOSED, _outstrides_output),
    ("unread_split", BOTH, ("SPLIT",), _has_unread_output),
    ("unread_output", tflite_before(2, 14), NAMES, _has_unread_output),
    ("shared_variables", OLD, _VARIABLES, _may_share_variables),
    ("variables_flag", NEW, _VARIABLES, _variables_are_turned_off),
    ("pooling_indices", BOTH, POOLING, shows_its_indices),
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

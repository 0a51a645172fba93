"""The nodes that XNNPACK would accept and then compute wrongly or slowly, or crash on."""

from __future__ import annotations

from collections.abc import Mapping, Set
from typing import NamedTuple

from ...graph import Node, Subgraph
from ...xnnpack import XNNPack
from ..shared.program import Program
from ..tflite.xnnpack_abi import FLAGS_SYMBOLS
from .resized_nodes import Departure, is_hybrid, misfits_at_any_shape

NodeSet = frozenset[tuple[int, int]]  # (subgraph, node)

# XNNPACK fixes the output size of these from the shape that the file gives for their data operand
# (by position here), and keeps it when that shape changes.
_SIZED_ONCE = {"SLICE": 0, "STRIDED_SLICE": 0, "TRANSPOSE_CONV": 2, "Convolution2DTransposeBias": 0}
_POOLING = {"MaxPoolingWithArgmax2D", "MaxUnpooling2D"}
_TRANSPOSED_CONVOLUTIONS = {"TRANSPOSE_CONV", "Convolution2DTransposeBias"}
_VARIABLE_OPERATORS = {"VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE"}


class Offer(NamedTuple):
    """The terms on which XNNPACK gets a graph."""

    withheld: NodeSet = frozenset()
    departures: frozenset[tuple[int, Departure]] = frozenset()  # by subgraph

    def covers(self, other: Offer) -> bool:
        """Whether a graph delegated on these terms is still right on the other's."""
        return other.withheld <= self.withheld and other.departures == self.departures


def offer_for(
    program: Program,
    xnnpack: XNNPack,
    departures: Mapping[int, Departure],
    *,
    is_resized: bool,
    data_dependent: bool,
    is_stateful: bool,
    alone: bool,
    users_operators: Set[str],
) -> Offer:
    shapes_as_stored = not (is_resized or data_dependent)
    withheld = {(s, node) for s, departure in departures.items() for node in departure.misfits}
    withheld.update(_later_unpackers(program))
    withheld.update((s, n.index) for s, n in program.custom_nodes if n.name in users_operators)
    for subgraph, node in program.nodes_named(["FULLY_CONNECTED", "CONV_2D"]):
        if _is_odd_hybrid(node, program.subgraphs[subgraph]):
            withheld.add((subgraph, node.index))
    callers = program.nodes_named(["WHILE", "IF", "STABLEHLO_CASE", "STABLEHLO_COMPOSITE"])
    unchecked = {index for _, caller in callers for index in caller.called_subgraphs}
    if is_stateful and not is_resized:  # starting afresh would lose the state
        unchecked, departures = set(range(len(program.subgraphs))), {}
    for index in unchecked:
        found = misfits_at_any_shape(program.subgraphs[index], is_resized=is_resized)
        withheld.update((index, node) for node in found)
    for subgraph, node in program.nodes_named(_SIZED_ONCE):
        data = program.subgraphs[subgraph].tensors[node.inputs[_SIZED_ONCE[node.name]]]
        if not shapes_as_stored or -1 in data.shape_signature:
            withheld.add((subgraph, node.index))
    for subgraph in {index for index, node in program.custom_nodes if node.name in _POOLING}:
        from .mediapipe import pooling_to_withhold

        on_offer = alone and shapes_as_stored and subgraph == 0 and not _POOLING & users_operators
        nodes = pooling_to_withhold(program.subgraphs[subgraph], all_on_offer=on_offer)
        withheld.update((subgraph, index) for index in nodes)
    for subgraph, node in program.nodes_named(_TRANSPOSED_CONVOLUTIONS):
        if _outstrides_output(node, program.subgraphs[subgraph]):
            withheld.add((subgraph, node.index))
    # A result that nothing reads breaks SPLIT, and any node in libraries too old to show flags.
    is_old = not program.library.has(*FLAGS_SYMBOLS)
    if is_old or program.nodes_named(["SPLIT"]):
        ends = ((s.index, node) for s in program.subgraphs for node in _dead_ends(s))
        withheld.update((s, node.index) for s, node in ends if is_old or node.name == "SPLIT")
    # XNNPACK crashes on variables that more than one subgraph uses.
    if xnnpack.variable_operators and len(program.subgraphs) > 1:
        variables = program.nodes_named(_VARIABLE_OPERATORS)
        withheld.update((subgraph, node.index) for subgraph, node in variables)
    return Offer(
        frozenset(withheld), frozenset(item for item in departures.items() if any(item[1]))
    )


def _later_unpackers(program: Program) -> list[tuple[int, int]]:
    """XNNPACK unpacks each subgraph's constants into one buffer, over those of the one before."""
    if len(program.subgraphs) == 1:
        return []
    found = sorted(
        (subgraph, node.index)
        for subgraph, node in program.nodes_named(["DEQUANTIZE", "DENSIFY"])
        if program.subgraphs[subgraph].tensors[node.inputs[0]].is_constant
    )
    return [pair for pair in found if pair[0] != found[0][0]]


def _is_odd_hybrid(node: Node, subgraph: Subgraph) -> bool:
    """XNNPACK cannot prepare one with unpacked weights, nor a FULLY_CONNECTED with one channel.

    The latter also overruns its scales as the rows grow, unless the file states their length.
    """
    if not is_hybrid(node, subgraph):
        return False
    data, weights = subgraph.tensors[node.inputs[0]], subgraph.tensors[node.inputs[1]]
    return not weights.is_constant or (
        node.name == "FULLY_CONNECTED"
        and (weights.shape[:1] == (1,) or data.shape[-1:] != weights.shape[-1:])
    )


def _outstrides_output(node: Node, subgraph: Subgraph) -> bool:
    """XNNPACK crashes on a transposed convolution whose output is shorter than its stride."""
    if node.is_custom:
        strides = [int.from_bytes(node.custom_options[at : at + 4], "little") for at in (8, 4)]
    else:
        strides = [node.options.stride_h, node.options.stride_w]
    shapes = [subgraph.tensors[index].shape[1:3] for index in node.outputs]
    return any(n < stride for shape in shapes for n, stride in zip(shape, strides, strict=False))


def _dead_ends(subgraph: Subgraph) -> list[Node]:
    read = {*subgraph.outputs, *(index for node in subgraph.operators for index in node.inputs)}
    return [node for node in subgraph.operators if not read.issuperset(node.outputs)]

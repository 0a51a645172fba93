"""Has the library work out computed shapes as it prepares, or else admit that it has not.

Converters compute the target of a RESHAPE from SHAPE and a little arithmetic. Most kernels do that
arithmetic while they prepare. At one that does not, planning would stop, and nothing behind it
could be checked beforehand.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial

from ...graph import Node, Subgraph, TensorInfo
from ._ffi import ffi
from .context import ARENA, COMPUTED_EARLY, DYNAMIC, IN_MODEL_FILE, Context
from .guards import Call, Guards
from .program import Program

_SHAPE_NOT_KNOWN = 9  # TfLiteStatus
# These wait for the inference, yet need no scratch memory, which does not exist before it.
_WAITING = {
    *("PACK", "UNPACK", "SPLIT", "SPLIT_V", "EXPAND_DIMS", "SQUEEZE", "CAST"),
    *("ADD", "SUB", "FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "MINIMUM", "NEG"),
}
_MOST_SIZES = 32


def guard_shape_arithmetic(
    guards: Guards, program: Program, contexts: Mapping[int, Context]
) -> None:
    for index in {index for index, _ in program.nodes_named(["SHAPE"])} & contexts.keys():
        for node in _shape_arithmetic(program.subgraphs[index]):
            if node.name in _WAITING:
                compute = partial(_compute_early, contexts[index], node)
                guards.replace(contexts[index], node.index, "prepare", compute)
    for index, node in program.nodes_named(["RESHAPE"]):
        targets = [program.subgraphs[index].tensors[i] for i in node.inputs[1:]]
        if index in contexts and not (node.is_custom or all(t.is_constant for t in targets)):
            mark = partial(_mark_if_unknown, contexts[index], node.outputs[0])
            guards.replace(contexts[index], node.index, "prepare", mark)


def is_no_sizes(tensor: TensorInfo) -> bool:
    """Whether it is declared as a scalar's shape: a constant without bytes, or a result."""
    return tensor.shape_signature == (0,) and tensor.dtype.kind == "i"


def _shape_arithmetic(subgraph: Subgraph) -> Iterator[Node]:
    """The nodes that compute a few integers from shapes and constants alone."""
    tensors, sizes = subgraph.tensors, set[int]()
    for node in subgraph.operators:
        results = (tensors[index] for index in node.outputs)
        is_arithmetic = node.name == "SHAPE" or (
            not sizes.isdisjoint(node.inputs)
            and all(
                i in sizes or tensors[i].is_constant or is_no_sizes(tensors[i]) for i in node.inputs
            )
            and all(
                t.dtype.kind == "i" and t.size <= _MOST_SIZES and -1 not in t.shape_signature
                for t in results
            )
        )
        if is_arithmetic and not node.is_custom:
            sizes.update(node.outputs)
            yield node


def _compute_early(context: Context, node: Node, call: Call) -> int:
    status = call()
    kinds = {context.tensor(index).allocation_type for index in node.inputs}
    results = {context.tensor(index).allocation_type for index in node.outputs}
    if status or not (kinds <= {IN_MODEL_FILE, COMPUTED_EARLY} >= results - {ARENA}):
        return status
    for index in node.outputs:
        if (result := context.tensor(index)).allocation_type == ARENA:
            result.allocation_type, result.data.raw = COMPUTED_EARLY, ffi.NULL
            if status := context.set_shape(index, context.shape(index)):
                return status
    native, registration = context.node(node.index)
    return int(registration.invoke(context.pointer, native))


def _mark_if_unknown(context: Context, output: int, call: Call) -> int:
    """Newer kernels leave such an output looking as if it were planned, and may then run the
    following nodes with an earlier shape."""
    status = call()
    if status == _SHAPE_NOT_KNOWN and (tensor := context.tensor(output)).allocation_type != DYNAMIC:
        tensor.allocation_type, tensor.data.raw = DYNAMIC, ffi.NULL
    return status

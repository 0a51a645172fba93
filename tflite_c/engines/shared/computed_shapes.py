"""Has the library work out computed shapes as it prepares, or else admit that it has not.

Converters compute the target of a RESHAPE from SHAPE and a little arithmetic. Most kernels do that
arithmetic while they prepare. At one that does not, planning would stop, and nothing behind it
could be checked beforehand.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial

from ...graph import Node, Subgraph
from ._ffi import ffi
from .context import ARENA, COMPUTED_EARLY, DYNAMIC, IN_MODEL_FILE, Context
from .guards import Call, Guards
from .program import Program

_SHAPE_NOT_KNOWN = 9  # TfLiteStatus
# These wait for the inference, yet need no scratch memory, which does not exist before it.
_WAITING = {"PACK", "CAST", "ADD", "SUB", "FLOOR_DIV", "EXPAND_DIMS", "SQUEEZE"}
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


def _shape_arithmetic(subgraph: Subgraph) -> Iterator[Node]:
    """The nodes that compute a few integers from shapes and constants alone."""
    tensors, sizes = subgraph.tensors, set[int]()
    for node in subgraph.operators:
        if node.is_custom or len(node.outputs) != 1:
            continue
        result = tensors[node.outputs[0]]
        if node.name == "SHAPE" or (
            not sizes.isdisjoint(node.inputs)
            and all(index in sizes or tensors[index].is_constant for index in node.inputs)
            and result.dtype.kind == "i"
            and result.size <= _MOST_SIZES
            and -1 not in result.shape_signature
        ):
            sizes.add(result.index)
            yield node


def _compute_early(context: Context, node: Node, call: Call) -> int:
    status, result = call(), context.tensor(node.outputs[0])
    kinds = {context.tensor(index).allocation_type for index in node.inputs}
    if status or not kinds <= {IN_MODEL_FILE, COMPUTED_EARLY}:
        return status
    if result.allocation_type == ARENA:
        result.allocation_type, result.data.raw = COMPUTED_EARLY, ffi.NULL
        status = context.set_shape(node.outputs[0], context.shape(node.outputs[0]))
    if status or result.allocation_type != COMPUTED_EARLY:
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

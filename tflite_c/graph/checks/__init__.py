"""What the libraries take on trust, checked before they see the model.

Tensors and nodes are checked once for each kind (see `TensorTable`), so a check of one may depend
only on what its kind fixes.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ..calls import CALLERS
from ..flatbuffer import damaged
from ..node_reading import NodeTable
from ..operators import CODES
from ..structure import SignatureDef, Subgraph
from ..tensor_reading import TensorTable
from .dataflow import Dataflow, fault
from .kernels import kernel_problem
from .options import options_problem
from .tensors import scales_problem, tensor_problem


def check_model(
    subgraphs: Sequence[Subgraph],
    signatures: Mapping[str, SignatureDef],
    tensors: TensorTable,
    nodes: NodeTable,
    external_weights: bool,
) -> list[int]:
    """Returns each node's kind, which is the row of the first node like it."""
    flow = Dataflow(subgraphs, tensors, nodes)
    node_kinds = flow.node_kinds()
    for row in tensors.samples:
        subgraph, tensor = flow.tensor(row)
        if problem := tensor_problem(tensor, subgraph.tensors):
            raise fault(subgraph, tensor, problem)
    for row in dict(zip(nodes.kinds.tolist(), range(nodes.kinds.size), strict=True)).values():
        if problem := options_problem(nodes.nodes[row].options):
            raise fault(*flow.node(row), problem)
    for row in dict.fromkeys(node_kinds):
        subgraph, node = flow.node(row)
        if problem := kernel_problem(node, subgraph.tensors):
            raise fault(subgraph, node, problem)
    flow.check(external_weights)
    for row, readers in flow.readers(tensors.odd_scales).items():
        subgraph, tensor = flow.tensor(row)
        if problem := scales_problem(tensor, readers, subgraph.tensors):
            raise fault(subgraph, tensor, problem)
    is_caller = np.zeros(max(CALLERS) + 2, bool)
    is_caller[list(CALLERS)] = True
    callers = list(map(flow.node, is_caller.take(nodes.codes, mode="clip").nonzero()[0].tolist()))
    _check_signatures(subgraphs, signatures)
    if callers:
        from .control_flow import check_calls

        check_calls(subgraphs, callers, {0, *(entry.subgraph for entry in signatures.values())})
    if (nodes.codes == CODES["VAR_HANDLE"]).any():
        from .variables import check_variables

        check_variables(subgraphs)
    return node_kinds


def _check_signatures(
    subgraphs: Sequence[Subgraph], signatures: Mapping[str, SignatureDef]
) -> None:
    for key, index, _, _ in signatures.values():
        if not 0 <= index < len(subgraphs):
            raise damaged(f"signature {key!r} names subgraph {index}, which does not exist")
    ends = {
        index: (set(subgraphs[index].inputs), set(subgraphs[index].outputs))
        for index in {signature.subgraph for signature in signatures.values()}
    }
    for key, index, inputs, outputs in signatures.values():
        taken, given = ends[index]
        if not (taken.issuperset(inputs.values()) and given.issuperset(outputs.values())):
            raise damaged(f"signature {key!r} names a tensor that is not an input or an output")

"""Checks of how nodes connect: each tensor exists, and is written once, before it is read."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...dtypes import Array
from ...errors import ModelError
from ..flatbuffer import damaged, first_equals, records
from ..node_reading import NodeTable, Operands
from ..structure import Node, Subgraph, TensorInfo
from ..tensor_reading import TensorTable

_NEVER = 2**62
_USUAL_OPERANDS = (4, 1)  # a node with more inputs or outputs is a kind of its own


def fault(subgraph: Subgraph, part: TensorInfo | Node, problem: str) -> ModelError:
    kind = "node" if isinstance(part, Node) else "tensor"
    where = f" of subgraph {subgraph.index}" if subgraph.index else ""
    return damaged(f"{kind} {part.index} ({part.name[:80]!r}){where} {problem}")


class _Uses:
    """For each operand, the rows of its node and of its tensor (-1 if it is left out)."""

    def __init__(self, nodes: Array, tensors: Array) -> None:
        self.nodes, self.tensors = nodes, tensors


class Dataflow:
    """The connections in all subgraphs. Tensors and nodes go by their rows in their tables."""

    def __init__(
        self, subgraphs: Sequence[Subgraph], tensors: TensorTable, nodes: NodeTable
    ) -> None:
        self._subgraphs, self._tensors, self._nodes = subgraphs, tensors, nodes
        self._first_tensors = tensors.counts.cumsum() - tensors.counts
        self._tensor_owners = np.arange(len(subgraphs)).repeat(tensors.counts)
        self._node_owners = np.arange(len(subgraphs)).repeat(nodes.counts)
        for subgraph in subgraphs:
            ports, count = subgraph.inputs + subgraph.outputs, len(subgraph.tensors)
            if ports and not 0 <= min(ports) <= max(ports) < count:
                index = min(ports) if min(ports) < 0 else max(ports)
                raise damaged(f"subgraph {subgraph.index} lists tensor {index}, but has {count}")
        self._reads = self._locate(nodes.inputs, "reads", least=-1)
        self._writes = self._locate(nodes.outputs, "writes", least=0)
        self._locate(nodes.intermediates, "uses", least=0)

    def tensor(self, row: int) -> tuple[Subgraph, TensorInfo]:
        return self._subgraphs[self._tensor_owners.item(row)], self._tensors.tensors[row]

    def node(self, row: int) -> tuple[Subgraph, Node]:
        return self._subgraphs[self._node_owners.item(row)], self._nodes.nodes[row]

    def node_kinds(self) -> list[int]:
        """For each node, the first with the same operator, options and kinds of operands."""
        nodes, kinds = self._nodes, np.append(self._tensors.kinds, -1)
        rows = np.arange(nodes.kinds.size)
        columns = [nodes.kinds]
        for operands, uses, most in zip(
            (nodes.inputs, nodes.outputs), (self._reads, self._writes), _USUAL_OPERANDS, strict=True
        ):
            counts, slots = operands.counts, np.arange(most)[:, None]
            listed = np.append(kinds[uses.tensors], -1)
            found = listed.take(counts.cumsum() - counts + slots, mode="clip")
            columns += [np.where(counts > most, -rows - 1, counts), *(found * (slots < counts))]
        return first_equals(records(*columns))

    def readers(self, tensor_rows: list[int]) -> dict[int, list[Node]]:
        found: dict[int, list[Node]] = {row: [] for row in tensor_rows}
        for node, row in (
            np.array([self._reads.nodes, self._reads.tensors]).T.tolist() if found else ()
        ):
            if row in found:
                found[row].append(self._nodes.nodes[node])
        return found

    def check(self, external_weights: bool) -> None:
        reads, writes = self._reads, self._writes
        # The node that writes each tensor. The extra last one stands for an input that is left out.
        writers = np.where(np.append(self._tensors.has_value, True), -1, _NEVER)
        writers[self._ports("inputs", self._subgraphs)] = -1
        had_value = writers[writes.tensors] < 0
        writers[writes.tensors] = writes.nodes
        repeated = had_value | (np.bincount(writes.tensors)[writes.tensors] > 1)
        for at in repeated.nonzero()[0][-1:].tolist():
            raise self._fault(writes, at, "writes tensor {}, which already has a value")
        if external_weights:  # no engine runs these, and their constants look unwritten
            return
        for at in (writers[reads.tensors] >= reads.nodes).nonzero()[0].tolist():
            node, row = reads.nodes.item(at), reads.tensors.item(at)
            if writers[row] == node or not _needs_no_value(self._tensors.tensors[row]):
                raise self._fault(reads, at, "reads tensor {} before anything writes it")
        # Without nodes a subgraph computes nothing, and the library accepts such stubs.
        outputs = self._ports("outputs", [s for s in self._subgraphs if s.operators])
        for subgraph, tensor in map(self.tensor, outputs[writers[outputs] == _NEVER].tolist()):
            if not _needs_no_value(tensor):
                raise fault(subgraph, tensor, "is an output that nothing writes")

    def _locate(self, operands: Operands, verb: str, least: int) -> _Uses:
        indices, nodes = operands.indices, np.arange(operands.counts.size).repeat(operands.counts)
        owners = self._node_owners[nodes]
        is_outside = (indices < least) | (indices >= self._tensors.counts[owners])
        for at in is_outside.nonzero()[0][:1].tolist():
            problem = f"{verb} tensor {indices[at]}, which does not exist"
            raise fault(*self.node(nodes.item(at)), problem)
        return _Uses(nodes, np.where(indices < 0, -1, indices + self._first_tensors[owners]))

    def _ports(self, side: str, subgraphs: Sequence[Subgraph]) -> Array:
        firsts = self._first_tensors.tolist()
        rows = [firsts[s.index] + index for s in subgraphs for index in getattr(s, side)]
        return np.array(rows, np.int64)

    def _fault(self, uses: _Uses, at: int, problem: str) -> ModelError:
        index = self._tensors.tensors[uses.tensors.item(at)].index
        return fault(*self.node(uses.nodes.item(at)), problem.format(index))


def _needs_no_value(tensor: TensorInfo) -> bool:
    """Empty constants have no bytes to mark them. Engines refuse the others, in better words."""
    return bool(0 in tensor.shape or tensor.sparsity or tensor.blockwise)

"""LiteRT's private `Interpreter._interpreter`, as far as programs use it to walk the graph."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..dtypes import Array

if TYPE_CHECKING:
    from .backend import Backend


class InterpreterWrapper:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def NumTensors(self, subgraph_index: int = 0) -> int:
        return len(self._backend.entry(subgraph_index).subgraph.tensors)

    def TensorName(self, tensor_index: int, subgraph_index: int = 0) -> str:
        return self._backend.entry(subgraph_index).info(tensor_index).name

    def NumNodes(self) -> int:
        return len(self._backend.operators())

    def NodeName(self, node_index: int) -> str:
        name: str = self._backend.operator_details(node_index)["op_name"]
        return name

    def NodeInputs(self, node_index: int) -> Array:
        indices: Array = self._backend.operator_details(node_index)["inputs"]
        return indices

    def NodeOutputs(self, node_index: int) -> Array:
        indices: Array = self._backend.operator_details(node_index)["outputs"]
        return indices

"""Checks that each resource variable keeps one type. XNNPACK sizes it by the first that it sees."""

from __future__ import annotations

from collections.abc import Sequence

from ...dtypes import ElementType
from ..structure import Subgraph
from .dataflow import fault


def check_variables(subgraphs: Sequence[Subgraph]) -> None:
    types: dict[tuple[str, str], ElementType] = {}
    for subgraph in subgraphs:
        names: dict[int, tuple[str, str]] = {}  # by the tensor that holds the handle
        for node in (node for node in subgraph.operators if not node.is_custom):
            if node.name == "VAR_HANDLE":
                names[node.outputs[0]] = node.options.container, node.options.shared_name
            elif node.name in ("READ_VARIABLE", "ASSIGN_VARIABLE") and node.inputs[0] in names:
                element = subgraph.tensors[(*node.inputs, *node.outputs)[1]].element
                if (first := types.setdefault(names[node.inputs[0]], element)) is not element:
                    raise fault(subgraph, node, f"takes a variable of {first} for {element}")

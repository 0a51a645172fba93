"""LiteRT's dictionaries that describe tensors, operators and signatures."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..dtypes import STRING, Array, Shape
from ..graph import SignatureDef, Subgraph, TensorInfo

if TYPE_CHECKING:
    from ..delegation import Delegation
    from ..graph.sparsity import Sparsity

Details = dict[str, Any]
Indices = tuple[int, ...]
Operator = tuple[str, Indices, Indices]  # its name, inputs and outputs


class TensorDescription:
    """Works out once what never changes. Callers may alter what they get, so they get copies."""

    def __init__(self, subgraph: Subgraph, info: TensorInfo, *, one_zero_point: bool) -> None:
        self._info, self._name = info, info.name
        self._dtype = _scalar_type(info)
        self._scales, self._zero_points = np.empty(0, np.float32), np.empty(0, np.int32)
        self._per_tensor, self._axis, self._block_size = (0.0, 0), 0, 0
        if (quantization := info.quantization) is not None:
            self._scales, self._axis = quantization.scales, quantization.axis
            self._zero_points = quantization.zero_points.astype(np.int32)
            if not quantization.per_channel:
                self._per_tensor = quantization.scale, quantization.zero_point
            if one_zero_point and (self._zero_points == self._zero_points[0]).all():
                self._zero_points = self._zero_points[:1]
        elif (blocks := info.blockwise) is not None:
            self._scales = subgraph.tensors[blocks.scales].value().reshape(-1)
            self._block_size = blocks.block_size
            if blocks.zero_points >= 0:
                self._zero_points = _int32(subgraph.tensors[blocks.zero_points].value().flat)

    def details(self, shape: Shape) -> Details:
        info = self._info
        return {
            "name": self._name,
            "index": info.index,
            "shape": np.array(shape, np.int32),
            "shape_signature": np.array(shape_signature(info, shape), np.int32),
            "dtype": self._dtype,
            "quantization": self._per_tensor,
            "quantization_parameters": {
                "scales": self._scales.copy(),
                "zero_points": self._zero_points.copy(),
                "quantized_dimension": self._axis,
                "block_size": self._block_size,
            },
            "sparsity_parameters": {} if info.sparsity is None else _sparsity(info.sparsity),
        }


def shape_signature(info: TensorInfo, shape: Shape) -> Shape:
    """Without a dynamic dimension, a tensor's signature follows its present shape."""
    return info.shape_signature if -1 in info.shape_signature else shape


def signature_details(signature: SignatureDef) -> dict[str, dict[str, int]]:
    return {
        "inputs": dict(sorted(signature.inputs.items())),
        "outputs": dict(sorted(signature.outputs.items())),
    }


def list_operators(subgraph: Subgraph, delegation: Delegation | None) -> list[Operator]:
    """The file's nodes, then one named DELEGATE for each partition that a delegate runs."""
    operators = [(node.name, node.inputs, node.outputs) for node in subgraph.operators]
    if delegation is not None:
        operators += [("DELEGATE", *ends) for ends in _partition_ends(subgraph, delegation)]
    return operators


def operator_details(subgraph: Subgraph, index: int, operator: Operator) -> Details:
    name, inputs, outputs = operator
    return {
        "index": index,
        "op_name": name,
        "inputs": _int32(inputs),
        "outputs": _int32(outputs),
        "operand_types": [_scalar_type(subgraph.tensors[i]) for i in inputs if i >= 0],
        "result_types": [_scalar_type(subgraph.tensors[i]) for i in outputs if i >= 0],
    }


def _partition_ends(subgraph: Subgraph, delegation: Delegation) -> list[tuple[Indices, Indices]]:
    """The tensors that enter each partition, and those that leave it."""
    placed = list(zip(subgraph.operators, (n.partition for n in delegation.nodes), strict=True))
    maker = {index: partition for node, partition in placed for index in node.outputs}
    # None stands for all that is outside the partitions.
    uses = [(index, partition) for node, partition in placed for index in node.inputs if index >= 0]
    uses += [(index, None) for index in subgraph.outputs]
    ends: dict[int | None, tuple[set[int], set[int]]]
    ends = {partition: (set(), set()) for partition in (*range(delegation.partitions), None)}
    for index, user in uses:
        if maker.get(index) != user:
            ends[user][0].add(index)
            ends[maker.get(index)][1].add(index)
    del ends[None]
    return [
        (tuple(sorted(entering)), tuple(sorted(leaving))) for entering, leaving in ends.values()
    ]


def _sparsity(sparsity: Sparsity) -> Details:
    levels = [
        {"format": 0, "dense_size": size}
        if segments is None or indices is None
        else {"format": 1, "array_segments": _int32(segments), "array_indices": _int32(indices)}
        for size, segments, indices in sparsity.dimensions
    ]
    blocks = {"block_map": _int32(sparsity.block_map)} if sparsity.block_map else {}
    return {"traversal_order": _int32(sparsity.traversal_order), **blocks, "dim_metadata": levels}


def _scalar_type(info: TensorInfo) -> type:
    return np.bytes_ if info.element is STRING else info.dtype.type


def _int32(values: Any) -> Array:
    return np.array(values, np.int32)

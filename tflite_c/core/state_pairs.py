"""Reads `state=`: which outputs feed which inputs, in every signature that has their names."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ..errors import ArgumentError, NotFoundError
from ..graph import Graph, TensorInfo
from .conversion import fits


class StatePair(NamedTuple):
    """One piece of state. Signatures may have both of its tensors, or only one."""

    name: str  # the input's
    inputs: dict[int, TensorInfo]  # by subgraph
    outputs: dict[int, TensorInfo]


def state_pairs(graph: Graph, state: Mapping[str, str] | bool) -> list[StatePair]:
    if state is True:
        names = (n for s in graph.signatures.values() for n in s.inputs if n in s.outputs)
        if not (state := {name: name for name in names}):
            raise ArgumentError(
                "state=True pairs the inputs and outputs that have the same name in a signature, "
                "and this model has none. Name them, as in state={'new_hidden': 'hidden'}."
            )
    if not (
        isinstance(state, Mapping) and all(isinstance(n, str) for n in (*state, *state.values()))
    ):
        raise ArgumentError(
            f"state must be True, or map output names to input names, not {state!r}."
        )
    inputs, outputs = _ends_by_name(graph, "inputs"), _ends_by_name(graph, "outputs")
    pairs, taken = [], set[tuple[str, int, int]]()
    for output_name, name in state.items():
        pair = StatePair(name, _find(inputs, name, "input"), _find(outputs, output_name, "output"))
        for side, tensors in ("input", pair.inputs), ("output", pair.outputs):
            for subgraph, tensor in tensors.items():
                if (side, subgraph, tensor.index) in taken:
                    raise ArgumentError(f"state uses the {side} {tensor.name!r} twice. Drop one.")
                taken.add((side, subgraph, tensor.index))
        _require_match(pair, output_name)
        pairs.append(pair)
    return pairs


def _ends_by_name(graph: Graph, side: str) -> dict[str, dict[int, TensorInfo]]:
    """By the file's names, and by the signatures', which take precedence."""
    found: dict[str, dict[int, TensorInfo]] = {}
    for subgraph in (graph.subgraphs[index] for index in sorted(graph.entries)):
        named = [(subgraph.tensors[index].name, index) for index in getattr(subgraph, side)]
        for signature in graph.signatures.values():
            named += (
                getattr(signature, side).items() if signature.subgraph == subgraph.index else ()
            )
        for name, index in named:
            found.setdefault(name, {})[subgraph.index] = subgraph.tensors[index]
    return found


def _find(ends: dict[str, dict[int, TensorInfo]], name: str, side: str) -> dict[int, TensorInfo]:
    if name not in ends:
        raise NotFoundError(
            f"state maps output names to input names, and no {side} is named {name!r}. "
            f"The names include: {', '.join(map(repr, list(ends)[:12]))}."
        )
    return ends[name]


def _require_match(pair: StatePair, output_name: str) -> None:
    tensors = [*pair.inputs.values(), *pair.outputs.values()]
    first = tensors[0]
    problem = None
    if not first.element.plain:
        problem = f"holds {first.element}, which cannot be state"
    for tensor in tensors:
        if tensor.element is not first.element:
            problem = f"mixes {first.element} and {tensor.element}"
        elif _numbers(tensor) != _numbers(first):
            problem = "mixes two quantizations, under which one stored value means two real ones"
        for taker in pair.inputs.values():
            # A size that the file leaves open may turn out to fit.
            sizes = zip(tensor.shape_signature, taker.shape, strict=False)
            shape = tuple(stored if size == -1 else size for size, stored in sizes)
            if len(tensor.shape) != len(taker.shape) or not fits(shape, taker.shape_signature):
                problem = f"mixes the shapes {taker.shape_signature} and {tensor.shape_signature}"
    if problem:
        raise ArgumentError(
            f"The state from output {output_name!r} to input {pair.name!r} {problem}. "
            "Pair tensors that match, or pass this one through run()."
        )


def _numbers(tensor: TensorInfo) -> object:
    quantization = tensor.quantization if tensor.dtype.kind in "iu" else None
    return quantization and (quantization.scales.tolist(), quantization.zero_points.tolist())

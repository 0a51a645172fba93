"""Everything that can be said about a model without running it."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from ..delegation import Delegation
from ..dtypes import Shape
from ..errors import DelegateError, ModelError, RunError, ShapeError, UnsupportedError
from ..graph import Subgraph, TensorInfo
from ..model import Model, ModelSource, as_model
from ..quantization import Quantization
from ..runner import Runner, Shapes
from .metadata import Metadata, usable_metadata
from .opening import open_runner

_CANNOT_RUN = (ModelError, ShapeError, RunError, UnsupportedError)


class TensorDescription(NamedTuple):
    name: str
    index: int  # type: ignore[assignment]  # hides tuple.index
    dtype: str
    shape: Shape
    shape_signature: Shape  # -1 marks a dynamic size
    quantization: Quantization | None


class SignatureDescription(NamedTuple):
    name: str
    subgraph: int
    inputs: tuple[TensorDescription, ...]
    outputs: tuple[TensorDescription, ...]
    delegation: Delegation | None = None
    problem: str | None = None  # why it cannot run, where the model's own does not say


class ModelDescription(NamedTuple):
    path: str | None
    size: int  # in bytes
    description: str
    min_runtime_version: str | None
    is_stateful: bool
    subgraphs: int
    inputs: tuple[TensorDescription, ...]
    outputs: tuple[TensorDescription, ...]
    signatures: tuple[SignatureDescription, ...]
    operators: dict[str, int]  # counts over all subgraphs, commonest first
    weights: dict[str, int]  # bytes of constants, by type and kind of quantization
    metadata_entries: dict[str, int]  # their sizes
    metadata: Metadata | None
    files: dict[str, int]  # their sizes
    engine: str | None = None  # this and the next three are known only if it loads
    engine_reason: str | None = None
    rewrites: tuple[str, ...] = ()
    delegation: Delegation | None = None
    problem: str | None = None  # why it cannot run


def describe(
    model: ModelSource,
    *,
    signature: str | None = None,
    shapes: Shapes | None = None,
    **keywords: Any,
) -> ModelDescription:
    """Describe a model, even one that cannot run. Keywords are `Interpreter`'s.

    `shapes` are those of the `signature`, if one is named.
    """
    model = as_model(model)
    stored = _from_file(model)
    try:
        net, _ = open_runner(model, signature, shapes or {}, **keywords)
    except _CANNOT_RUN as error:
        if isinstance(error, DelegateError) or (isinstance(error, ShapeError) and shapes):
            raise  # the fault is in the arguments
        return stored._replace(problem=str(error))
    with net:
        signatures = []
        for entry in stored.signatures:
            try:
                signatures.append(entry._replace(**_as_loaded(net.signatures[entry.name])))
            except ModelError as error:
                signatures.append(entry._replace(problem=str(error)))
        loaded = _as_loaded(net)
        loaded.update(engine=net.engine, engine_reason=net.engine_reason)
        return stored._replace(signatures=tuple(signatures), rewrites=net.rewrites, **loaded)


def _as_loaded(runner: Runner) -> dict[str, Any]:
    """The fields that only a prepared interpreter knows."""
    try:
        fields: dict[str, Any] = {"delegation": runner.delegation()}
    except _CANNOT_RUN as error:
        return {"problem": str(error)}
    for field, tensors in (("inputs", runner.inputs), ("outputs", runner.outputs)):
        fields[field] = tuple(_tensor(t.name, t.info)._replace(shape=t.shape) for t in tensors)
    return fields


def _from_file(model: Model) -> ModelDescription:
    subgraphs, main = model.subgraphs, model.subgraphs[0]
    signatures = []
    for name, entry in model.signatures.items():
        tensors, sides = subgraphs[entry.subgraph].tensors, (entry.inputs, entry.outputs)
        inputs, outputs = (tuple(_tensor(k, tensors[i]) for k, i in side.items()) for side in sides)
        signatures.append(SignatureDescription(name, entry.subgraph, inputs, outputs))
    operators = Counter(node.name for subgraph in subgraphs for node in subgraph.operators)
    return ModelDescription(
        path=model.path,
        size=model.graph.data.size,
        description=model.description,
        min_runtime_version=model.min_runtime_version,
        is_stateful=model.is_stateful,
        subgraphs=len(subgraphs),
        inputs=tuple(_tensor(main.tensors[i].name, main.tensors[i]) for i in main.inputs),
        outputs=tuple(_tensor(main.tensors[i].name, main.tensors[i]) for i in main.outputs),
        signatures=tuple(signatures),
        operators=dict(operators.most_common()),
        weights=_weights(subgraphs),
        metadata_entries={name: len(data) for name, data in model.metadata.items()},
        metadata=usable_metadata(model),
        files=_file_sizes(model),
    )


def _tensor(name: str, info: TensorInfo) -> TensorDescription:
    shapes = info.shape, info.shape_signature
    return TensorDescription(name, info.index, info.element.name, *shapes, info.quantization)


def _weights(subgraphs: Iterable[Subgraph]) -> dict[str, int]:
    sizes: Counter[str] = Counter()
    for tensor in {t.buffer: t for subgraph in subgraphs for t in subgraph.tensors}.values():
        if tensor.data is not None:
            kind = [tensor.element.name]
            if tensor.blockwise:
                kind.append("blockwise")
            elif quantization := tensor.quantization:
                kind.append("per channel" if quantization.per_channel else "per tensor")
            if tensor.sparsity:
                kind.append("sparse")
            sizes[" ".join(kind)] += tensor.data.size
    return dict(sizes.most_common())


def _file_sizes(model: Model) -> dict[str, int]:
    try:
        return {name: len(data) for name, data in model.files.items()}
    except ModelError as error:
        warnings.warn(str(error), stacklevel=2)
        return {}

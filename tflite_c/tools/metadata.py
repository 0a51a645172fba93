"""TFLite metadata: what a model's author says about its inputs and outputs."""

from __future__ import annotations

import warnings
from typing import NamedTuple

import numpy as np

from ..dtypes import Array
from ..errors import ModelError
from ..graph.flatbuffer import Reader
from ..graph.schema import Layout
from ..graph.source import aligned_bytes
from ..model import Model

ENTRY = "TFLITE_METADATA"

_IDENTIFIER = b"M001"
_MODEL = Layout(
    name="string",
    description="string",
    version="string",
    subgraphs="[table]",
    author="string",
    license="string",
)
_SUBGRAPH = Layout(name="string", description="string", inputs="[table]", outputs="[table]")
_TENSOR = Layout(
    name="string",
    description="string",
    dimension_names="[table]",
    content="table",
    steps="[table]",
    stats="table",
    files="[table]",
)
_STEP = Layout(kind="int8", options="table")
_NORMALIZATION = Layout(mean="[float32]", std="[float32]")
_FILE = Layout(name="string", description="string", kind="int8")
_NORMALIZES = 1  # a step's kind
_LABELS = (2, 3)  # the kinds of file that label an axis, and that label values


class TensorMetadata(NamedTuple):
    name: str = ""
    description: str = ""
    mean: tuple[float, ...] = ()  # both are empty unless the model wants (x - mean) / std
    std: tuple[float, ...] = ()
    labels_file: str | None = None  # a key of `Model.files`


class Metadata(NamedTuple):
    name: str
    description: str
    version: str
    author: str
    license: str
    inputs: dict[int, TensorMetadata]  # by tensor index in the first subgraph
    outputs: dict[int, TensorMetadata]


def read_metadata(model: Model) -> Metadata | None:
    """None for a model without any. Raises `ModelError` if it is damaged."""
    stored = model.metadata.get(ENTRY)
    if not stored:
        return None
    data = aligned_bytes(len(stored))
    data[:] = np.frombuffer(stored, np.uint8)
    try:
        if stored[4:8] != _IDENTIFIER:
            raise ModelError("It has an unknown format.")
        return _read(Reader(data), model)
    except ModelError as error:
        raise ModelError(f"The model's {ENTRY} cannot be read. {error}") from None


def usable_metadata(model: Model) -> Metadata | None:
    """As `read_metadata`, but damage is only a warning: the model itself may be sound."""
    try:
        return read_metadata(model)
    except ModelError as error:
        warnings.warn(str(error), stacklevel=2)
        return None


def _read(reader: Reader, model: Model) -> Metadata:
    root = reader.tables(reader.root(), _MODEL)
    first = _children(reader, root["subgraphs"], _SUBGRAPH)
    main = model.subgraphs[0]

    def tensors(field: str, indices: tuple[int, ...]) -> dict[int, TensorMetadata]:
        tables = reader.children(first[field][:1])[0]
        if len(tables) != len(indices):  # so they cannot be paired up
            return {}
        return {index: _tensor(reader, tables[i : i + 1]) for i, index in enumerate(indices)}

    texts = {key: reader.strings(root[key])[0] for key, kind in _MODEL.kinds.items() if kind == "s"}
    return Metadata(
        **texts, inputs=tensors("inputs", main.inputs), outputs=tensors("outputs", main.outputs)
    )


def _tensor(reader: Reader, position: Array) -> TensorMetadata:
    table = reader.tables(position, _TENSOR)
    steps = _children(reader, table["steps"], _STEP)
    normalizations = steps["options"][(steps["kind"] == _NORMALIZES) & (steps["options"] != 0)]
    normalization = reader.tables(normalizations[:1], _NORMALIZATION)
    mean, std = (tuple(reader.items(normalization[f], "f")[0].tolist()) for f in ("mean", "std"))
    files = _children(reader, table["files"], _FILE)
    labels = reader.strings(files["name"][np.isin(files["kind"], _LABELS)])
    name, description = (reader.strings(table[field])[0] for field in ("name", "description"))
    return TensorMetadata(name, description, mean, std, labels[0] if labels else None)


def _children(reader: Reader, vector: Array, layout: Layout) -> dict[str, Array]:
    return reader.tables(reader.children(vector)[0], layout)

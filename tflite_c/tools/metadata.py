"""TFLite metadata: what a model's author says about its inputs and outputs."""

from __future__ import annotations

import warnings
from typing import NamedTuple

import numpy as np

from ..dtypes import Array
from ..errors import ModelError
from ..graph.flatbuffer import Reader
from ..graph.schema import Layout
from ..graph.source import aligned_copy
from ..model import Model

ENTRY = "TFLITE_METADATA"

_IDENTIFIER = b"M001"
_NAMED = {"name": "string", "description": "string"}
_MODEL = Layout(**_NAMED, version="string", subgraphs="[table]", author="string", license="string")
_PARTS = ("inputs", "outputs", "files", "before", "after", "in_groups", "out_groups", "custom")
_SUBGRAPH = Layout(**_NAMED, **dict.fromkeys(_PARTS, "[table]"))
_TENSOR = Layout(**_NAMED, **dict.fromkeys(("axes", "content", "steps", "stats", "files"), "table"))
_UNION = Layout(kind="int8", options="table")  # how a step and a tensor's content both begin
_NORMALIZATION = Layout(mean="[float32]", std="[float32]")
_AUDIO = Layout(sample_rate="uint32", channels="uint32")
_FILE = Layout(**_NAMED, kind="int8")
_CUSTOM = Layout(name="string", data="[uint8]")
_SEGMENTER = Layout(activation="int8")
_NORMALIZES, _IS_AUDIO = 1, 4  # a step's kind, and a content's
_ACTIVATIONS = {1: "sigmoid", 2: "softmax"}
_LABELS = (2, 3)  # the kinds of file that label an axis, and that label values


class TensorMetadata(NamedTuple):
    name: str = ""
    description: str = ""
    mean: tuple[float, ...] = ()  # both are empty unless the model wants (x - mean) / std
    std: tuple[float, ...] = ()
    labels_file: str | None = None  # a key of `Model.files`
    sample_rate: int = 0  # both are 0 unless this is a sound
    channels: int = 0
    activation: str | None = None  # what turns an output's values into scores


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
    try:
        if stored[4:8] != _IDENTIFIER:
            raise ModelError("It has an unknown format.")
        return _read(_reader(stored), model)
    except ModelError as error:
        raise ModelError(f"The model's {ENTRY} cannot be read. {error}") from None


def usable_metadata(model: Model) -> Metadata | None:
    """As `read_metadata`, but damage is only a warning: the model itself may be sound."""
    try:
        return read_metadata(model)
    except ModelError as error:
        warnings.warn(str(error), stacklevel=2)
        return None


def _reader(stored: bytes) -> Reader:
    return Reader(aligned_copy(np.frombuffer(stored, np.uint8)))


def _read(reader: Reader, model: Model) -> Metadata:
    root = reader.tables(reader.root(), _MODEL)
    first = _children(reader, root["subgraphs"], _SUBGRAPH)
    main, activation = model.subgraphs[0], None
    custom = _children(reader, first["custom"][:1], _CUSTOM)
    for name, data in zip(*map(reader.blobs, (custom["name"], custom["data"])), strict=True):
        if name == b"SEGMENTER_METADATA" and data[4:8] == b"V001":  # MediaPipe's addition
            own = _reader(data)
            activation = _ACTIVATIONS.get(own.tables(own.root(), _SEGMENTER)["activation"].item())

    def tensors(field: str, indices: tuple[int, ...]) -> dict[int, TensorMetadata]:
        tables = reader.children(first[field][:1])[0]
        if len(tables) != len(indices):  # so they cannot be paired up
            return {}
        return {index: _tensor(reader, tables[i : i + 1]) for i, index in enumerate(indices)}

    texts = {key: reader.strings(root[key])[0] for key, kind in _MODEL.kinds.items() if kind == "s"}
    outputs = tensors("outputs", main.outputs)
    outputs = {index: each._replace(activation=activation) for index, each in outputs.items()}
    return Metadata(**texts, inputs=tensors("inputs", main.inputs), outputs=outputs)


def _tensor(reader: Reader, position: Array) -> TensorMetadata:
    table = reader.tables(position, _TENSOR)

    def first(unions: dict[str, Array], kind: int, layout: Layout) -> dict[str, Array]:
        found = unions["options"][(unions["kind"] == kind) & (unions["options"] != 0)]
        return reader.tables(found[:1], layout)

    normalization = first(_children(reader, table["steps"], _UNION), _NORMALIZES, _NORMALIZATION)
    audio = first(reader.tables(table["content"][table["content"] != 0], _UNION), _IS_AUDIO, _AUDIO)
    rate, channels = (int(audio[field].sum()) for field in _AUDIO.kinds)
    mean, std = (tuple(reader.items(normalization[f], "f")[0].tolist()) for f in ("mean", "std"))
    files = _children(reader, table["files"], _FILE)
    labels = reader.strings(files["name"][np.isin(files["kind"], _LABELS)])
    name, description = (reader.strings(table[field])[0] for field in ("name", "description"))
    return TensorMetadata(name, description, mean, std, next(iter(labels), None), rate, channels)


def _children(reader: Reader, vector: Array, layout: Layout) -> dict[str, Array]:
    return reader.tables(reader.children(vector)[0], layout)

"""Reads classes, masks and boxes out of a model's outputs."""

from __future__ import annotations

import struct
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ..dtypes import Array
from ..errors import ArgumentError, ShapeError
from ..graph import Subgraph

Names = Mapping[int, str] | None

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "none": lambda values: values,
    "sigmoid": lambda values: np.exp(-np.logaddexp(0, -values)),
    "softmax": lambda values: np.exp(values - np.logaddexp.reduce(values, -1, keepdims=True)),
}

_DETECTOR = "TFLite_Detection_PostProcess"
_KEEP_MEANING = ("QUANTIZE", "DEQUANTIZE", "RESHAPE", "SQUEEZE", "CAST")


class Prediction(NamedTuple):
    index: int  # type: ignore[assignment]  # hides tuple.index
    label: str | None
    score: float  # in a segmentation, the class's share of the pixels


class Detection(NamedTuple):
    index: int  # type: ignore[assignment]  # of the class
    label: str | None
    score: float
    x: float  # of the top left corner
    y: float
    width: float
    height: float


class Detector(NamedTuple):
    """Where a model with TFLite's detection post-processing has its results."""

    tensors: tuple[int, ...]  # boxes, classes, scores and count
    classes: int | None = None
    threshold: float = 0.0  # the least score of a box


def top_classes(
    scores: Array, top: int | None = 5, labels: Names = None, threshold: float | None = None
) -> tuple[Prediction, ...]:
    """The `top` best classes of one sample, without those that score below `threshold`."""
    if np.squeeze(scores).ndim > 1:
        raise ShapeError(f"Scores of shape {scores.shape} are not one sample's. Pass one row.")
    if top is not None and top < 0:
        raise ArgumentError(f"top must be 0 or more, not {top}.")
    values = np.asarray(scores, np.float64).reshape(-1)
    order = np.argsort(-values, kind="stable")[:top]
    if threshold is not None:  # as float32, or a score of 0.7 would miss a threshold of 0.7
        order = order[values[order].astype(np.float32) >= np.float32(threshold)]
    return tuple(Prediction(i, (labels or {}).get(i), float(values[i])) for i in order.tolist())


def detections(
    boxes: Array,
    classes: Array,
    scores: Array,
    count: Array,
    *,
    top: int | None = 5,
    labels: Names = None,
    size: tuple[int, int] = (1, 1),
    threshold: float | None = None,
) -> tuple[Detection, ...]:
    """The best boxes among TFLite_Detection_PostProcess's outputs, scaled to an image's `size`."""
    corners = boxes.reshape(-1, 4).astype(np.float64) * (size[::-1] * 2)
    found = []
    for row, _, score in top_classes(scores.flat[: int(count.flat[0])], top, None, threshold):
        index, (y, x, bottom, right) = round(float(classes.flat[row])), corners[row].tolist()
        label = (labels or {}).get(index)
        found.append(Detection(index, label, score, x, y, right - x, bottom - y))
    return tuple(found)


def find_detector(subgraph: Subgraph) -> Detector | None:
    """Goes by the graph, since converters name and order these outputs in many ways."""
    from flatbuffers import flexbuffers

    outputs = {own: index for index, (_, own) in output_sources(subgraph).items()}
    for node in subgraph.operators:
        if node.name == _DETECTOR and len(node.outputs) == 4 and outputs.keys() >= {*node.outputs}:
            tensors = tuple(outputs[index] for index in node.outputs)
            with suppress(LookupError, TypeError, ValueError, struct.error):
                options = flexbuffers.GetRoot(node.custom_options).AsMap
                threshold = options["nms_score_threshold"].AsFloat
                return Detector(tensors, options["num_classes"].AsInt, threshold)
            return Detector(tensors)
    return None


def output_sources(subgraph: Subgraph) -> dict[int, tuple[str, int]]:
    """For each output, the operator that computes its values, and the tensor it puts them in."""
    sources: dict[int, tuple[str, int]] = {}
    for node in subgraph.operators:
        inherited = node.name in _KEEP_MEANING and node.inputs and sources.get(node.inputs[0])
        sources.update((index, inherited or (node.name, index)) for index in node.outputs)
    return {index: sources[index] for index in subgraph.outputs if index in sources}

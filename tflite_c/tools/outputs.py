"""Decides what each output means: class scores, a mask, boxes, or just values."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..dtypes import Array
from ..errors import ArgumentError, ModelError
from ..model import Model
from ..runner import Runner
from .feeding import Feed
from .labels import Labels, parse_labels
from .metadata import TensorMetadata
from .predictions import (
    ACTIVATIONS,
    Detection,
    Prediction,
    detections,
    find_detector,
    output_sources,
    top_classes,
)

_SCORING = ("SOFTMAX", "LOG_SOFTMAX", "LOGISTIC")


class Output(NamedTuple):
    name: str
    values: Array  # as `run` returns them
    top: tuple[tuple[Prediction, ...], ...] = ()  # for each sample, if these are class scores
    per_pixel: bool = False  # whether `top` ranks a segmentation's classes by their area
    activation: str = "none"  # that made scores of the values
    mask: Array | None = None  # the class of each pixel, in a segmentation's first sample


class Listing(NamedTuple):
    """What the user has asked for. `run_files` tells the meaning of each field."""

    labels: Labels | None
    label_offset: int | None
    top: int | None
    threshold: float | None
    activation: str | None


class OutputReader:
    def __init__(
        self, model: Model, runner: Runner, metadata: Mapping[int, TensorMetadata], asked: Listing
    ) -> None:
        self._tensors, self._metadata, self._asked = runner.outputs, metadata, asked
        self._top = 5 if asked.top is None and asked.threshold is None else asked.top
        self._sources = {i: name for i, (name, _) in output_sources(runner.subgraph).items()}
        self._detector = find_detector(runner.subgraph)
        self._packed = {} if asked.labels else _packed_labels(model, metadata)
        if asked.activation not in (None, "none", *(() if self._detector else ACTIVATIONS)):
            raise ArgumentError('The activation is "none" or, for classes, "sigmoid" or "softmax".')

    def read(
        self, results: tuple[Array, ...], feed: Feed
    ) -> tuple[tuple[Output, ...], tuple[Detection, ...] | None]:
        asked, pairs = self._asked, list(zip(self._tensors, results, strict=True))
        outputs = [Output(tensor.name, values) for tensor, values in pairs]
        real = {
            t.index: t.dequantize(v) if t.is_quantized and v.dtype.kind != "f" else v
            for t, v in pairs
        }
        if self._detector is not None:
            labels = asked.labels or next(iter(self._packed.values()), None)
            # The metadata defines a detector's classes as rows of its packed file.
            offset = asked.label_offset if asked.labels else asked.label_offset or 0
            return tuple(outputs), detections(
                *(real[index] for index in self._detector.tensors),
                top=self._top,
                labels=labels and labels.by_class(self._detector.classes, offset),
                size=feed.images[0].size if feed.images else (1, 1),
                threshold=asked.threshold,
            )
        scores = {i: s for i, v in real.items() if (s := self._scores(i, v, feed)) is not None}
        names = self._class_names(scores)
        is_asked = (asked.top, asked.threshold, asked.activation) != (None, None, None)
        # A model that makes just one vector of an image or a sound is a classifier.
        is_classifier = len(real) == 1 and bool(feed.images or feed.window)
        for position, index in enumerate(tensor.index for tensor in self._tensors):
            if index not in scores or (names and index not in names):
                continue
            is_scored = self._sources.get(index) in _SCORING
            if names or is_asked or (scores[index].ndim == 2 and (is_scored or is_classifier)):
                outputs[position] = self._ranked(outputs[position], index, scores[index], names)
        return tuple(outputs), None

    def _scores(self, index: int, values: Array, feed: Feed) -> Array | None:
        """As [sample, class], [sample, y, x, class] or, if they are classes, [sample, y, x]."""
        if values.dtype.kind not in "fiu" or not values.size:
            return None
        if values.ndim == 4 and feed.images and feed.images[0].shape[3:] > (4,):
            values = values.transpose(0, 2, 3, 1)  # channels come first, as in the input
        if self._sources.get(index) == "ARG_MAX":
            is_map = values.ndim >= 3 and min(values.shape[1:3]) > 1 and feed.images
            return values.reshape(*values.shape[:3], -1)[..., 0] if is_map else None
        if values.ndim == 4 and min(values.shape[1:3]) > 1:
            return values
        is_rows = set(values.shape[1:-1]) <= {1} and values.shape[-1:] > (1,)
        return values.reshape(-1, values.shape[-1]) if is_rows else None

    def _ranked(
        self, output: Output, index: int, scores: Array, names: Mapping[int, dict[int, str]]
    ) -> Output:
        stated = self._metadata.get(index, TensorMetadata()).activation
        activation, threshold = self._asked.activation or stated or "none", self._asked.threshold
        labels = names.get(index, {})
        if scores.ndim != 3:
            with np.errstate(invalid="ignore"):
                scores = ACTIVATIONS[activation](scores.astype(np.result_type(scores, np.float32)))
        if scores.ndim == 2:
            top = tuple(top_classes(row, self._top, labels, threshold) for row in scores)
            return output._replace(top=top, activation=activation)
        masks = scores
        if scores.ndim == 4 and scores.shape[-1] == 1:  # one class, against all else
            masks = (scores[..., 0] >= (0.5 if threshold is None else threshold)).astype(int)
            labels = {0: "background", 1: labels.get(0, "")}
        elif scores.ndim == 4:
            masks = scores.argmax(-1) * (threshold is None or scores.max(-1) >= threshold)
        areas = (np.bincount(mask.reshape(-1)) / mask.size for mask in masks)
        top = tuple(top_classes(shares, self._top, labels, 1e-12) for shares in areas)
        return output._replace(top=top, per_pixel=True, activation=activation, mask=masks[0])

    def _class_names(self, outputs: Mapping[int, Array]) -> dict[int, dict[int, str]]:
        """By tensor index, for each output that the labels fit."""
        names, misfits, given = {}, [], self._asked.labels
        for index, scores in outputs.items():
            if labels := given or self._packed.get(index):
                classes = None if scores.ndim == 3 else scores.shape[-1]
                try:
                    names[index] = labels.by_class(classes, self._asked.label_offset)
                except ArgumentError as error:
                    misfits.append(error)
        if given and not names:
            unfit = "No output of this model holds class scores, so labels cannot apply. Drop them."
            raise misfits[0] if misfits else ArgumentError(unfit)
        return names


def _packed_labels(model: Model, metadata: Mapping[int, TensorMetadata]) -> dict[int, Labels]:
    """By tensor index. Damage is only a warning, since the model itself may be sound."""
    try:
        return {
            index: parse_labels(model.files[name], f"The packed file {name}")
            for index, tensor in metadata.items()
            if (name := tensor.labels_file) is not None and name in model.files
        }
    except (ArgumentError, ModelError) as error:
        warnings.warn(str(error), stacklevel=2)
        return {}

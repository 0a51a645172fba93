"""How far two backends' outputs lie apart. Every measure is symmetric."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..dtypes import Array
from ..quantization import Quantization
from ..tools.predictions import Detection, Detector, detections


class OutputDifference(NamedTuple):
    """The worst case of one output, over all inputs and thread counts.

    The errors are infinite where shapes or strings differ, or only one side is NaN or infinite.
    """

    name: str
    absolute: float  # in real values, if the output is quantized
    relative: float  # `absolute` over the output's largest magnitude on either side
    steps: float | None  # between stored values, if the output is quantized
    top1_agreement: float | None  # the share of rows whose largest entry is at the same place
    finite: bool  # False if either side has a NaN or an infinity


class Comparison(NamedTuple):
    """Two backends' outputs for the same inputs."""

    backend: str  # a `Result.label`
    against: str  # likewise
    samples: int  # sets of inputs
    outputs: tuple[OutputDifference, ...]


def difference(
    name: str, quantization: Quantization | None, pairs: Sequence[tuple[Array, Array]]
) -> OutputDifference:
    """Of one output, from its stored values on both sides."""
    absolute = relative = steps = 0.0
    finite = True
    agreements = []
    for a, b in pairs:
        if a.shape != b.shape or (a.dtype == object and not np.array_equal(a, b)):
            absolute = relative = steps = math.inf
            continue
        if a.dtype == object:
            continue
        if quantization is not None:
            steps = max(steps, _largest_gap(a, b))
            a, b = quantization.dequantize(a), quantization.dequantize(b)
        finite = finite and bool(np.isfinite(a).all() and np.isfinite(b).all())
        gap = _largest_gap(a, b)
        if gap:
            scale = max(_largest_magnitude(a), _largest_magnitude(b))
            absolute = max(absolute, gap)
            relative = max(relative, gap / scale if scale else math.inf)
        if a.dtype.kind == "f" and a.ndim and a.shape[-1] > 1 and a.size:
            agreements.append((_is_top(a) & _is_top(b)).any(axis=-1).reshape(-1))
    top1 = float(np.concatenate(agreements).mean()) if agreements else None
    return OutputDifference(name, absolute, relative, quantization and steps, top1, finite)


def detection_difference(
    detector: Detector, pairs: Sequence[tuple[Sequence[Array], Sequence[Array]]]
) -> OutputDifference:
    """Of a detector's four real outputs, as sets of boxes whose order does not matter."""
    worst, agreements = 0.0, []
    for pair in pairs:
        a, b = (detections(*side, top=None) for side in pair)
        for own, others in ((a, b), (b, a)):
            is_full = others and len(others) >= pair[0][2].size
            cut = others[-1].score if is_full else detector.threshold
            worst = max([worst, *(_distance(box, others, cut) for box in own)])
        agreements.append([box.index for box in a[:1]] == [box.index for box in b[:1]])
    if not (finite := all(np.isfinite(v).all() for pair in pairs for side in pair for v in side)):
        worst = math.inf
    return OutputDifference("detections", worst, worst, None, float(np.mean(agreements)), finite)


def _distance(box: Detection, others: Sequence[Detection], cut: float) -> float:
    """The least change of score, place and size that makes `box` one of `others`, or unlisted."""
    same = [other[2:] for other in others if other.index == box.index]
    gaps = np.abs(np.reshape(same, (-1, 5)) - box[2:]).max(axis=1)
    return float(gaps.min(initial=max(box.score - cut, 0)))


def _largest_gap(a: Array, b: Array) -> float:
    unequal = (a != b) & ~(np.isnan(a) & np.isnan(b))
    a, b = a[unequal], b[unequal]
    if a.dtype.kind in "biu":  # float64 would round large integers together
        gaps = np.maximum(a, b).astype(np.uint64) - np.minimum(a, b).astype(np.uint64)
    else:
        with np.errstate(all="ignore"):
            gaps = np.abs(np.subtract(a, b, dtype=np.result_type(a, np.float64)))
    largest = float(gaps.max(initial=0))
    return math.inf if math.isnan(largest) else largest


def _largest_magnitude(values: Array) -> float:
    finite = values[np.isfinite(values)].astype(np.result_type(values, np.float64))
    return float(np.abs(finite).max(initial=0))


def _is_top(scores: Array) -> Array:
    """Ties are common in quantized scores, and all of them count as the top."""
    top: Array = (scores == scores.max(axis=-1, keepdims=True)) | np.isnan(scores)
    return top

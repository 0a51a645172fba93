"""What `run` prints for people."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..dtypes import Array
from ..tools import RunResult
from .text import print_table, say

_SOURCES = {
    "given": "from --mean and --std",
    "metadata": "from the model's metadata",
    "input type": "as the input's type implies",
    "assumed": "assumed",
}
_MOST_VALUES, _MOST_SAMPLES = 12, 10


def print_results(results: Sequence[RunResult], *, gap: bool) -> None:
    """Of one file: a single result, or those of a sound's windows."""
    first = results[0]
    say(", ".join(first.files) or "(no inputs)", "bold", gap=gap)
    for name, (width, height), shape, used, _ in first.images:
        say(f"Image: {width} x {height}, as {name} {list(shape)}")
        say(f"Normalization: {used} ({_SOURCES[used.source]})")
    if first.detections is not None:
        decimals = 0 if first.images else 3
        rows = [
            {**_time(result), "class": box.index, "label": box.label, "score": f"{box.score:.3f}"}
            | {key: f"{getattr(box, key):.{decimals}f}" for key in box._fields[3:]}
            for result in results
            for box in result.detections or ()
        ]
        _print_ranking(rows)
        return
    for position, (name, values, top, *_) in enumerate(first.outputs):
        say(f"{name}: {dtype_name(values)} {list(values.shape)}".removeprefix(": "), gap=True)
        if top:
            _print_classes(results, position)
        else:
            say(_summary(np.concatenate([r.outputs[position].values.ravel() for r in results])))


def _print_classes(results: Sequence[RunResult], position: int) -> None:
    output = results[0].outputs[position]
    title = "raw score" if output.activation == "none" else output.activation
    rows = [
        {**_time(result), "sample": number if len(output.top) > 1 else None, "class": index}
        | {"label": label, "share of pixels" if output.per_pixel else title: f"{score:.3f}"}
        for result in results
        for number, sample in enumerate(result.outputs[position].top[:_MOST_SAMPLES])
        for index, label, score in sample
    ]
    _print_ranking(rows)
    if len(output.top) > _MOST_SAMPLES:
        say(f"These are the first {_MOST_SAMPLES} of {len(output.top):,} samples; --json has all.")


def _print_ranking(rows: Sequence[dict[str, object]]) -> None:
    print_table(rows, ["label"], gap=False)
    if not rows:
        say("Nothing scores high enough to be listed.")


def _time(result: RunResult) -> dict[str, object]:
    return {"seconds": result.window and "{:.2f}-{:.2f}".format(*result.window)}


def _summary(values: Array) -> str:
    first = values[:_MOST_VALUES].tolist()
    text = ", ".join(f"{value:.6g}" if isinstance(value, float) else str(value) for value in first)
    if values.size <= _MOST_VALUES:
        return text or "(empty)"
    if values.dtype.kind not in "fiu":
        return f"{text}, ..."
    with np.errstate(all="ignore"):
        low, mean, high = values.min(), values.mean(dtype=np.float64), values.max()
    return f"{text}, ... (min {low:.6g}, mean {mean:.6g}, max {high:.6g})"


def dtype_name(values: Array) -> str:
    return "string" if values.dtype == object else values.dtype.name

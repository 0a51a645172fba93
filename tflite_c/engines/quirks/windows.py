"""STABLEHLO_REDUCE_WINDOW takes its 64-bit options on trust, and overflows on damaged ones."""

from __future__ import annotations

import math

from ...graph.checks.tensors import MAX_ELEMENTS
from .quirk import BOTH, Kernels, Operands, Quirk, Remedy

_STEPS = ("window_dimensions", "window_strides", "base_dilations", "window_dilations")


def _window_problem(it: Operands) -> str | None:
    shape, options = it.shape(0), it.node.options
    padding = options.padding or (0, 0) * len(shape)
    steps = [options[name] or (1,) * len(shape) for name in _STEPS]
    if len(padding) != 2 * len(shape) or any(len(values) != len(shape) for values in steps):
        return f"would get shape {shape}, but its window has another number of axes"
    if not all(0 < value <= MAX_ELEMENTS for values in steps for value in values):
        return "has a window whose sizes, strides or dilations are out of range"
    sides = zip(shape, steps[2], padding[::2], padding[1::2], strict=True)
    spans = [(size * gap + abs(before) + abs(after)) for size, gap, before, after in sides]
    if math.prod(spans) > MAX_ELEMENTS:
        return f"would spread shape {shape} over more values than a tensor can hold"
    return None


_OPERATORS = ("STABLEHLO_REDUCE_WINDOW",)
QUIRKS = (
    Quirk("window", BOTH, Kernels.ALL, _OPERATORS, _window_problem, Remedy.REFUSE_UNPREPARED),
)

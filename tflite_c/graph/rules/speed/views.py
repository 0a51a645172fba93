"""A tensor as a strided view of another, as in NumPy, so that a chain of moves becomes one."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ....dtypes import Shape
from ..site import Site


class Run(NamedTuple):
    """An axis of a view, or a part of one. A stride of 0 repeats the same elements."""

    size: int
    stride: int


View = list[list[Run]]  # the runs that make up each axis


def whole(shape: Shape) -> View:
    return [[Run(size, math.prod(shape[axis + 1 :]))] for axis, size in enumerate(shape)]


def joined(axes: Iterable[Sequence[Run]]) -> list[Run]:
    """The same elements in the same order, in as few runs as possible."""
    runs: list[Run] = []
    for run in (run for axis in axes for run in axis if run.size > 1):
        if runs and runs[-1].stride == run.size * run.stride:
            runs[-1] = Run(runs[-1].size * run.size, run.stride)
        else:
            runs.append(run)
    return runs


def reshaped(view: View, shape: Shape) -> View | None:
    """None if the sizes differ, or if an axis of `shape` cuts a run unevenly."""
    waiting = joined(view)[::-1]
    if math.prod(run.size for run in waiting) != math.prod(shape):
        return None
    axes = []
    for length in shape:
        axis, missing = [], length
        while missing > 1:
            run = waiting.pop()
            if missing % run.size:
                if run.size % missing:
                    return None
                waiting.append(Run(run.size // missing, run.stride))
                run = Run(missing, waiting[-1].size * run.stride)
            axis.append(run)
            missing //= run.size
        axes.append(axis)
    return axes


def add_gathering(site: Site, source: int, runs: Sequence[Run]) -> int:
    """Add the nodes that put the elements of `source` in the order of `runs`, none repeated."""
    if len(runs) <= 1:
        return source
    stored = sorted(runs, key=lambda run: -run.stride)
    source = site.reshape(source, tuple(run.size for run in stored))
    return site.transpose(source, [stored.index(run) for run in runs])

"""Greedy suppression of scattered boxes, comparing only those whose centres are close."""

from __future__ import annotations

import math

import numpy as np

from ..dtypes import Array
from .overlap import iou, safe_threshold
from .ranking import ranges

_PAIRS_PER_STEP = 12_000  # bounds the memory, and keeps a step's arrays in the cache
_MOST_BOXES_PER_STEP = 2048


class Grid:
    """Box centres in cells. The lines are quantiles, so that outliers and clumps do no harm."""

    def __init__(self, table: Array, least: float) -> None:
        count = table.shape[1]
        sides = table[:4].astype(np.float64)
        self._centres = sides[2:] - sides[:2]  # doubled, as is the reach
        self._reach = _reach(sides[2:] + sides[:2], least)
        self._side = side = min(math.isqrt(count), 255)  # 16-bit cells sort in linear time
        sample = np.sort(self._centres[:, :: max(1, side // 8)])
        self._lines = sample[:, np.arange(1, side) * sample.shape[1] // side]
        column, row = self._locate(self._centres)
        cells = row * side + column
        self.members = cells.astype(np.uint16).argsort(kind="stable")
        self._starts = np.bincount(cells + 1, minlength=side * side + 1).cumsum()

    def near(self, boxes: Array) -> tuple[Array, Array, Array]:
        """Stretches of `members` that hold whatever `boxes` may suppress: box, start, length."""
        centres, reach = self._centres.take(boxes, 1), self._reach.take(boxes, 1)
        left, top = self._locate(centres - reach)
        right, bottom = self._locate(centres + reach)
        heights = np.maximum(bottom - top + 1, 0)
        rows = ranges(top, heights) * self._side
        starts = self._starts.take(rows + left.repeat(heights))
        ends = self._starts.take(rows + (right + 1).repeat(heights))
        return boxes.repeat(heights), starts, np.maximum(ends - starts, 0)

    def _locate(self, points: Array) -> tuple[Array, Array]:
        return self._lines[0].searchsorted(points[0]), self._lines[1].searchsorted(points[1])


def _reach(sizes: Array, least: float) -> Array:
    """Twice the distance, on each axis, within which a centre must lie to overlap enough.

    The IoU along one axis is at least the IoU. So boxes of sizes a and b that reach t have
    centres within (a + b) / 2 * (1 - t) / (1 + t), and b is at most a / t.
    """
    largest = np.fmin(sizes / least, sizes.max(1, keepdims=True))
    reach: Array = (sizes + largest) * ((1 - least) / (1 + least))
    return reach


def keep_scattered(table: Array, threshold: Array) -> Array:
    """The columns that survive greedy suppression, best first. `threshold` must be positive."""
    # Boxes with no finite area clash with nothing. Padding piles them on one spot, so skip them.
    has_area = (table[4] > 0) & (table[4] < np.inf)
    alive: Array = ~has_area
    if has_area.any():
        alive[has_area] = _survivors(table.compress(has_area, 1), threshold)
    return alive.nonzero()[0]


def _survivors(table: Array, threshold: Array) -> Array:
    grid = Grid(table, safe_threshold(threshold))
    alive = np.ones(table.shape[1], bool)
    done, step = 0, 384
    while done < len(alive):
        boxes = alive[done : done + 8 * step].nonzero()[0][:step] + done
        if not len(boxes):
            done += 8 * step
            step = min(2 * step, _MOST_BOXES_PER_STEP)
            continue
        owners, starts, lengths = grid.near(boxes)
        last = int(boxes[-1])
        pairs = lengths.cumsum()
        if len(pairs) and pairs[-1] > _PAIRS_PER_STEP:
            last = int(owners[pairs.searchsorted(_PAIRS_PER_STEP)])
            end = owners.searchsorted(last, "right")
            owners, starts, lengths = owners[:end], starts[:end], lengths[:end]
            step = int(boxes.searchsorted(last)) * 5 // 4 + 1
        else:
            step = min(2 * step, _MOST_BOXES_PER_STEP)
        better, worse = owners.repeat(lengths), grid.members.take(ranges(starts, lengths))
        open_ = ((worse > better) & alive.take(worse)).nonzero()[0]
        better, worse = better.take(open_), worse.take(open_)
        overlaps = iou(table.take(better, 1), table.take(worse, 1), reuse=True)
        hits = (overlaps >= threshold).nonzero()[0]
        _suppress(alive, better.take(hits), worse.take(hits), last)
        done = last + 1
    return alive


def _suppress(alive: Array, better: Array, worse: Array, last: int) -> None:
    """Let each living `better` box, in ascending order up to `last`, remove its `worse` one."""
    # Only boxes that may themselves suppress in this step need the ordered loop.
    inner = worse <= last
    flags = alive.data
    for winner, loser in zip(better[inner].tolist(), worse[inner].tolist(), strict=True):
        if flags[winner]:
            flags[loser] = False
    alive[worse[alive.take(better)]] = False

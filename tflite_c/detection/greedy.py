"""Exact greedy non-maximum suppression.

A NumPy call for each kept box would spend its time in overhead, and a matrix of all pairs would
not fit in memory. So each round settles the best few boxes, the *leaders*, whose winners clear
the rest at once. When a round clears little, the boxes are scattered, and a search by position
takes over.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..dtypes import Array
from .checks import expect_corners, expect_shape, integer, number, numbers
from .grid import keep_scattered
from .overlap import iou, iou_matrix, least_size, tabulate
from .ranking import best_first, first_of_each, runs

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# Where one method overtakes another. None of these changes a result.
_ALL_PAIRS_UP_TO = 80
_ONE_MATRIX_UP_TO = 450
_PAIRS_PER_MATRIX = 5600
_LEADERS = 32
_PAIRS_PER_SWEEP = 32_000
_SEARCH_FROM = 160
_WORTHWHILE_SHARE = 0.2


@np.errstate(all="ignore")
def nms(
    boxes: ArrayLike, scores: ArrayLike, iou_threshold: float, max_detections: int = -1
) -> Array:
    """Return the indices of the boxes that greedy suppression keeps, best first.

    `boxes` is [n, 4] corners, (x1, y1, x2, y2) or (y1, x1, y2, x2). A box goes when its IoU with
    a better, kept box is at least `iou_threshold`. Of equal scores the lower index is better.
    A box whose score is NaN is ignored. A negative `max_detections` sets no limit.
    """
    corners, values = _floats("boxes", boxes), _floats("scores", scores)
    if corners.shape == (0,):
        corners = corners.reshape(0, 4)
    if values.ndim != 1 or corners.shape != (len(values), 4):
        expect_shape("boxes", corners, "n", 4)
        expect_shape("scores", values, len(corners))
    threshold = float(corners.dtype.type(number("iou_threshold", iou_threshold)))
    limit = integer("max_detections", max_detections)
    order = best_first(values)
    table = tabulate(corners.take(order, 0))
    if len(order) and not least_size(table) >= 0:
        expect_corners("boxes", np.where(np.isnan(values)[:, None], 0, corners))
    return _keep_columns(table, order, threshold, limit)


def _floats(name: str, given: ArrayLike) -> Array:
    array = numbers(name, given)
    return array.astype(np.promote_types(array.dtype, np.float32), copy=False)


def keep(boxes: Array, threshold: float, limit: int) -> Array:
    """The first `limit` rows that survive, of [n, 4] boxes ordered best first."""
    return _keep_columns(tabulate(boxes), np.arange(len(boxes)), threshold, limit)


def _keep_columns(table: Array, labels: Array, threshold: float, limit: int) -> Array:
    """The `labels` of the first `limit` columns that survive."""
    bar = np.array(threshold, table.dtype)  # NumPy would convert a float anew for each use
    if limit < 0:
        return _keep_some(table, labels, bar, len(labels))
    # No box affects a better one, so a prefix that yields enough gives the exact answer.
    prefix = 3 * limit + 50
    while True:
        kept = _keep_some(table[:, :prefix], labels[:prefix], bar, limit)
        if len(kept) >= limit or prefix >= len(labels):
            return kept[:limit]
        prefix = 3 * prefix * limit // (2 * len(kept))


def keep_per_group(table: Array, groups: Array, threshold: float, limit: int) -> Array:
    """The first `limit` columns that survive within each run of equal `groups`."""
    kept = [np.empty(0, np.intp)]
    starts, lengths = runs(groups)
    ends = starts + lengths
    group = 0
    while group < len(starts):
        start = starts[group]
        # Small groups share one matrix.
        following = max(group + 1, int(ends.searchsorted(start + _ALL_PAIRS_UP_TO, "right")))
        part = slice(start, ends[following - 1])
        if following == group + 1:
            labels = np.arange(start, part.stop)
            kept.append(_keep_columns(table[:, part], labels, threshold, limit))
        else:
            clashes = iou_matrix(table[:, part], table[:, part]) >= threshold
            clashes &= groups[part, None] == groups[part]
            kept.append(_settle(clashes)[0] + start)
        group = following
    joined = np.concatenate(kept)
    return joined.take(first_of_each(groups.take(joined), limit))


def _keep_some(table: Array, labels: Array, threshold: Array, wanted: int) -> Array:
    """The `labels` of the columns that survive: all, or at least the first `wanted`."""
    kept = []
    while (count := len(labels)) > _ALL_PAIRS_UP_TO:
        if count <= _ONE_MATRIX_UP_TO:
            leaders = _PAIRS_PER_MATRIX // count
            left, winners = _settle(iou_matrix(table[:, :leaders], table) >= threshold)
        else:
            leaders = _LEADERS
            left, winners = _settle_and_sweep(table, threshold)
        labels = labels.take(left)
        kept.append(labels[:winners])
        if (wanted := wanted - winners) <= 0:
            return np.concatenate(kept)
        table, labels = table.take(left[winners:], 1), labels[winners:]
        rest = len(labels)
        stalled = count - leaders - rest < _WORTHWHILE_SHARE * rest
        if stalled and rest > _SEARCH_FROM and threshold > 0:
            return np.concatenate([*kept, labels.take(keep_scattered(table, threshold))])
    if count > 1:
        labels = labels.take(_settle(iou_matrix(table, table) >= threshold)[0])
    return np.concatenate([*kept, labels]) if kept else labels


def _settle(clashes: Array) -> tuple[Array, int]:
    """Make the greedy choice among the leaders, given a row for each and a column for every box.

    Returns the boxes that are left, and how many of those, at the front, are leaders.
    """
    leaders, count = clashes.shape
    clashes.ravel()[:: count + 1] = False
    # As bits of Python integers, a row is applied in a fraction of the time of a NumPy call.
    rows = np.packbits(clashes, 1, "little").tobytes()
    size = len(rows) // leaders
    read = int.from_bytes
    gone = winners = 0
    for leader in range(leaders):
        if not gone >> leader & 1:
            gone |= read(rows[leader * size : leader * size + size], "little")
            winners += 1
    left = np.frombuffer((gone ^ (1 << count) - 1).to_bytes(size, "little"), np.uint8)
    return np.unpackbits(left, bitorder="little").view(bool).nonzero()[0], winners


def _settle_and_sweep(table: Array, threshold: Array) -> tuple[Array, int]:
    """As `_settle`, for so many boxes that only the leaders who win should meet them."""
    leaders = table[:, :_LEADERS]
    chosen, count = _settle(iou_matrix(leaders, leaders) >= threshold)
    winners = leaders.take(chosen, 1)[:, :, None]
    hit = np.empty(table.shape[1], bool)
    width = _PAIRS_PER_SWEEP // count
    for start in range(0, len(hit), width):
        part = slice(start, start + width)
        np.logical_or.reduce(iou(winners, table[:, None, part]) >= threshold, out=hit[part])
    hit[chosen] = False
    return (~hit).nonzero()[0], count

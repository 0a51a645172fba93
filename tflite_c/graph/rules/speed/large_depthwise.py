"""depthwise(x, a + b) = depthwise(x, a) + depthwise(x, b), where a and b share out the taps.

XNNPACK has fast depthwise kernels for up to 25 taps. Beyond that it runs a general convolution
for each channel, ten times slower. So the filter is covered with small pieces.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ....dtypes import FLOAT32, Array, Shape
from ..engine import Rule
from ..floats import real_value
from ..site import Site, is_float

_MOST_TAPS = 25
# Each piece fills one of the kernels exactly. Spare taps would spread the NaN of other pixels.
_SMALL_PIECES = ((1, 3), (3, 1), (2, 2), (1, 4), (4, 1))
_LARGE_PIECES = ((3, 3), (1, 9), (9, 1), (5, 5), (1, 25), (25, 1))
_PIECE_COST = 6  # of its ADD and its crop, in taps
_FEWEST_CHANNELS = 8  # the fast kernels work on a vector of channels
_VALID = 1  # of the padding option


class _Axis(NamedTuple):
    """The height or the width of a convolution."""

    taps: int
    dilation: int
    before: int  # padding
    after: int

    def margins(self, piece: range) -> tuple[int, int]:
        """The padding for some of the taps. Below 0, it crops."""
        unused = piece[0], self.taps - 1 - piece[-1]
        return self.before - unused[0] * self.dilation, self.after - unused[1] * self.dilation


def _match(site: Site) -> tuple[Array, list[_Axis]] | None:
    """The filter as [1, height, width, channels], and its two axes."""
    shape, is_grouped = site.operand(1).shape, site.node.name == "CONV_2D"
    if len(shape) != 4 or shape[3 if is_grouped else 0] != 1:
        return None
    data, channels = site.operand(), shape[0 if is_grouped else 3]
    # As a CONV_2D with int8 weights, even a small filter misses the fast kernels.
    is_slow = shape[1] * shape[2] > _MOST_TAPS or (is_grouped and not is_float(site.operand(1)))
    if not (
        is_slow
        and is_float(data)
        and is_float(site.output())
        and data.shape_signature[3:] == (channels,)
        and channels >= _FEWEST_CHANNELS
        and site.input(2)
    ):
        return None
    axes = [axis for at in (1, 2) if (axis := _axis(site, at))]
    weights = real_value(site, site.node.inputs[1])
    if len(axes) < 2 or weights is None:
        return None
    return weights.swapaxes(0, 3) if is_grouped else weights, axes


def _axis(site: Site, at: int) -> _Axis | None:
    options, letter = site.node.options, "h" if at == 1 else "w"
    taps, size = site.operand(1).shape[at], site.operand().shape_signature[at]
    stride, dilation = options[f"stride_{letter}"], options[f"dilation_{letter}_factor"]
    if options.padding == _VALID:
        return _Axis(taps, dilation, 0, 0)
    if stride > 1 and size < 0:
        return None  # the padding would depend on the size
    total = max(0, (taps - 1) * dilation - (size - 1) % stride)
    return _Axis(taps, dilation, total // 2, total - total // 2)


@lru_cache(maxsize=16)
def _cover(height: int, width: int) -> list[tuple[range, ...]]:
    """The rows and columns of each piece."""
    if height * width <= _MOST_TAPS:
        return [(range(height), range(width))]
    shapes = [s for s in (*_SMALL_PIECES, *_LARGE_PIECES) if s[0] <= height and s[1] <= width]
    covers = [_grid((height, width), cell, shapes) for cell in shapes if cell in _LARGE_PIECES]
    return min(covers, key=lambda cover: sum(len(a) * len(b) + _PIECE_COST for a, b in cover))


def _grid(sizes: Shape, cell: Shape, shapes: Sequence[Shape]) -> list[tuple[range, ...]]:
    """For each cell of a grid, the first of `shapes` that holds the taps not yet covered.

    Opposite corners go first, so 7 x 7 becomes two 5 x 5 pieces and two 2 x 2 ones.
    """
    corners = list(itertools.product(*map(range, (0, 0), sizes, cell)))
    left, pieces = np.ones(sizes, bool), []
    for corner in (corners[0], corners[-1], *corners[1:-1]):
        start = np.minimum(corner, np.subtract(sizes, cell))
        taps = np.argwhere(left[tuple(map(slice, start, start + cell))]) + start
        if taps.size:
            spans = np.ptp(taps, axis=0)
            shape = next(s for s in shapes if all(spans < s))
            start = np.minimum(taps.min(axis=0), np.subtract(sizes, shape))
            pieces.append(tuple(map(range, start, start + shape)))
            left[np.ix_(*pieces[-1])] = False
    return pieces


def _split(site: Site) -> None:
    (weights, axes), node, data = site.match, site.node, site.operand()
    options, result = node.options, node.outputs[0]
    depends_on_size = options.padding != _VALID and max(options.stride_h, options.stride_w) > 1
    site.assume(data.index, data.shape_signature[1 if depends_on_size else 3 :])
    pieces = _cover(*weights.shape[1:3])
    shares = np.zeros((*weights.shape[1:3], 1), np.float32)  # pieces that overlap share a tap
    for piece in pieces:
        shares[np.ix_(*piece)] += 1
    weights, zeros, total = weights[0] / shares, site.constant(np.zeros(weights.shape[3])), -1
    activation = {"fused_activation_function": options.fused_activation_function}
    is_whole = len(pieces) == 1
    for piece in pieces:
        framed = _framed(site, data.index, list(map(_Axis.margins, axes, piece)))
        taps = site.constant(weights[np.ix_(*piece)][None])
        part = site.add(
            "DEPTHWISE_CONV_2D",
            [framed, taps, node.inputs[2] if total < 0 else zeros],
            result if is_whole else site.tensor(result),
            padding=_VALID,
            stride_h=options.stride_h,
            stride_w=options.stride_w,
            depth_multiplier=1,
            dilation_h_factor=axes[0].dilation,
            dilation_w_factor=axes[1].dilation,
            **(activation if is_whole else {}),
        )
        if total < 0:
            total = part
        elif piece is pieces[-1]:
            site.add("ADD", [total, part], result, **activation)
        else:
            total = site.add("ADD", [total, part], site.tensor(result))


def _framed(site: Site, data: int, margins: list[tuple[int, int]]) -> int:
    """The input, padded and cropped. XNNPACK folds a last PAD into the convolution."""
    amounts = np.array([(0, 0), *margins, (0, 0)])
    pads, crops = np.maximum(amounts, 0), np.maximum(-amounts, 0)
    if pads.any():
        padded = _resized(site, data, pads.sum(axis=1))
        data = site.add("PAD", [data, site.constant(pads)], padded)
    if crops.any():
        bounds = map(site.constant, (crops[:, 0], -crops[:, 1], np.ones(4, int)))
        to_the_end = sum(1 << axis for axis in range(4) if not crops[axis, 1])
        cropped = _resized(site, data, -crops.sum(axis=1))
        data = site.add("STRIDED_SLICE", [data, *bounds], cropped, end_mask=to_the_end)
    return data


def _resized(site: Site, like: int, growth: Array) -> int:
    tensor = site.tensors[like]
    shape = tuple(np.maximum(tensor.shape + growth, 1).tolist())
    signature = tuple(np.where(np.less(tensor.shape_signature, 0), -1, shape).tolist())
    return site.tensor(like, shape, signature, FLOAT32)


RULE = Rule("large_depthwise", ("DEPTHWISE_CONV_2D", "CONV_2D"), _match, _split)

"""TRANSPOSE_CONV = DEPTH_TO_SPACE(1x1 CONV_2D), where the stride equals the filter's size.

Each input pixel then gives one tile of the output. XNNPACK computes each place in the tile by
itself, which is several times slower than one product, and takes no node with a computed shape.
"""

from __future__ import annotations

import struct

import numpy as np

from ....dtypes import FLOAT32, Array
from ...structure import TensorInfo
from ..engine import Rule
from ..floats import real_value
from ..site import Site, is_float, may_reach
from .sizes import Unknown, integers, is_size

_MEDIAPIPE = "Convolution2DTransposeBias"
# Its options are three C integers: the padding, SAME or VALID, and the two strides.
_MEDIAPIPE_OPTIONS = struct.Struct("<3i")
_MOST_INT8_CHANNELS = 64  # with more, int8 weights gain more than tiles in float do
_LEAST_ELEMENTS = 1024


def _match(site: Site) -> tuple[TensorInfo, Array, Array] | None:
    """The input, the filter and the bias."""
    node, size = site.node, _tile_size(site)
    if size < 2:
        return None
    data, bias = (
        (site.operand(0), site.input(2)) if node.is_custom else (site.operand(2), site.input(3))
    )
    stored, result = site.operand(1), site.output()
    if not (
        len(data.shape) == 4
        and stored.shape[1:] == (size, size, data.shape_signature[3])
        and (stored.element is FLOAT32 or stored.shape[0] <= _MOST_INT8_CHANNELS)
        and is_float(data)
        and is_float(result)
        and may_reach(result, _LEAST_ELEMENTS)
        and _has_whole_tiles(site, data, size)
    ):
        return None
    weights = real_value(site, stored.index)
    offsets = real_value(site, bias.index) if bias else np.zeros(stored.shape[0], np.float32)
    if weights is None or offsets is None or offsets.shape != stored.shape[:1]:
        return None
    return data, weights, offsets


def _tile_size(site: Site) -> int:
    """The stride, if it is the same in both directions. Otherwise 0."""
    node = site.node
    if not node.is_custom:
        width, height = node.options.stride_w, node.options.stride_h
    elif (
        (len(node.inputs), len(node.outputs)) == (3, 1)
        and min(node.inputs) >= 0
        and len(node.custom_options) == _MEDIAPIPE_OPTIONS.size
    ):
        padding, width, height = _MEDIAPIPE_OPTIONS.unpack(node.custom_options)
        width *= padding in (1, 2)
    else:
        return 0
    return int(width) if width == height else 0


def _has_whole_tiles(site: Site, data: TensorInfo, size: int) -> bool:
    """Whether the output shape that the node asks for is that of all the tiles."""
    declared = site.output().shape_signature  # which is all that MediaPipe's operator has
    asked = [*declared] if site.node.is_custom else integers(site, site.node.inputs[0])
    if asked[3:] != [site.operand(1).shape[0]]:
        return False
    return all(
        is_size(site, value, data.index, axis, factor)
        if isinstance(value, Unknown)
        else value == data.shape_signature[axis] * factor > 0
        for axis, (value, factor) in enumerate(zip(asked, (1, size, size), strict=False))
    )


def _tile(site: Site) -> None:
    (source, weights, offsets), node = site.match, site.node
    _, size, _, depth = weights.shape
    data = source.index
    site.assume_declared(data)
    rows = weights.transpose(1, 2, 0, 3).reshape(-1, 1, 1, depth)
    tiles = site.tensor(
        data, (*source.shape[:3], len(rows)), (*source.shape_signature[:3], len(rows))
    )
    site.add(
        "CONV_2D",
        [data, site.constant(rows), site.constant(np.tile(offsets, size * size))],
        tiles,
        stride_w=1,
        stride_h=1,
        fused_activation_function=node.options.get("fused_activation_function", 0),
    )
    site.add("DEPTH_TO_SPACE", [tiles], node.outputs[0], block_size=size)


RULE = Rule("tiled_deconvolutions", ("TRANSPOSE_CONV", _MEDIAPIPE), _match, _tile)

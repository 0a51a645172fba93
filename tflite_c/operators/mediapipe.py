"""The three MediaPipe operators that XNNPACK knows, for when XNNPACK does not run them."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ..dtypes import FLOAT32, INT32, Array, ElementType, Shape
from ..errors import ModelError, ShapeError
from .operator import Operator, OperatorNode

SAME, VALID = 1, 2  # TfLitePadding
# By TfLiteFusedActivation: relu, relu_n1_to_1, relu6. MediaPipe's kernel ignores the others.
_CLAMPS = {1: (0, np.inf), 2: (-1, 1), 3: (0, 6)}
_VALUES, _INDICES = (FLOAT32,), (FLOAT32, INT32)


class Window(NamedTuple):
    """TfLiteTransposeConvParams is the first three of these, and TfLitePoolParams all six."""

    padding: int
    stride_width: int
    stride_height: int
    width: int = 1
    height: int = 1
    activation: int = 0


class _MediaPipeOperator(Operator):
    _fields: int  # of `Window`
    _pads = True  # whether the padding option has a meaning
    _takes: tuple[tuple[ElementType, ...], ...]
    _gives: tuple[tuple[ElementType, ...], ...]

    def decode_options(self, data: bytes) -> Window:
        size = 4 * self._fields
        window = Window(*struct.unpack(f"<{self._fields}i", data[:size].ljust(size, b"\0")))
        if min(window[1:5]) < 1 or (self._pads and window.padding not in (SAME, VALID)):
            raise ModelError(f"{self.name} has invalid options: {window}. Convert it again.")
        return window

    def _input_shape(self, node: OperatorNode) -> Shape:
        """That of the first input, once the node is known to be well formed."""
        tensors, allowed = (*node.inputs, *node.outputs), (*self._takes, *self._gives)
        if (len(node.inputs), len(tensors)) != (len(self._takes), len(allowed)) or not all(
            tensor and tensor.element in kinds
            for tensor, kinds in zip(tensors, allowed, strict=True)
        ):
            raise ModelError(
                f"{self.name} needs {len(self._takes)} input(s) and {len(self._gives)} output(s) "
                f"of float32, but has {list(node.inputs)} and {list(node.outputs)}."
            )
        shape: Shape = node.inputs[0].shape
        if len(shape) != 4:
            raise ShapeError(f"{self.name} needs [batch, height, width, channels], not {shape}.")
        return shape


class Convolution2DTransposeBias(_MediaPipeOperator):
    _fields, _takes, _gives = 3, (_VALUES,) * 3, (_VALUES,)

    def prepare(self, node: OperatorNode) -> Shape:
        batch, height, width, depth = self._input_shape(node)
        window, weights, bias = node.options, node.inputs[1].shape, node.inputs[2].shape
        if len(weights) != 4 or weights[3] != depth or bias != weights[:1] or 0 in weights:
            raise ShapeError(
                f"{self.name} cannot apply weights {weights} and bias {bias} to {depth} channels."
            )
        if not (height and width):
            raise ShapeError(f"{self.name} needs an image, not {height} x {width} pixels.")
        declared = node.outputs[0].shape if len(node.outputs[0].shape) == 4 else (0,) * 4
        rows = _spread(height, weights[1], window.stride_height, window.padding, declared[1])
        columns = _spread(width, weights[2], window.stride_width, window.padding, declared[2])
        node.state = batch, rows, columns, weights[0]
        return batch, rows, columns, weights[0]

    def invoke(self, node: OperatorNode, /, *inputs: Any) -> Array:
        (image, weights, bias), window = inputs, node.options
        batch, height, width, depth = image.shape
        channels, tall, wide, _ = weights.shape
        _, rows, columns, _ = node.state
        down, across = window.stride_height, window.stride_width
        reach = (height - 1) * down + tall, (width - 1) * across + wide
        top, left = max(reach[0] - rows, 0) // 2, max(reach[1] - columns, 0) // 2
        # One product for each row of the image. A single large one would wake BLAS's threads,
        # which then spin on the cores that the library's own threads need.
        result: Array
        if (tall, wide, rows, columns) == (down, across, *reach):
            # The taps tile the output, so each row of them is a row of it.
            result = np.empty((batch, height, tall, width, wide * channels), np.float32)
            for y in range(tall):
                taps = np.ascontiguousarray(weights[:, y].transpose(2, 1, 0)).reshape(depth, -1)
                np.matmul(image, taps, out=result[:, :, y])
            result = result.reshape(node.state)
        else:
            size = batch, max(reach[0], rows), max(reach[1], columns), channels
            canvas = np.zeros(size, np.float32)
            for (y, x), cells in _taps(canvas, (tall, wide), (height, width), window):
                cells += image @ weights[:, y, x].T
            result = canvas[:, top : top + rows, left : left + columns]
        np.add(result, bias, out=result)
        return result


class MaxPoolingWithArgmax2D(_MediaPipeOperator):
    """An index counts the window's cells row by row.

    Of equal values the leftmost wins, and then the topmost. That is XNNPACK's order, so results do
    not depend on who runs the node. MediaPipe's own kernel takes the topmost first.
    """

    _fields, _takes, _gives = 6, (_VALUES,), (_VALUES, _INDICES)

    def prepare(self, node: OperatorNode) -> list[Shape]:
        (batch, height, width, channels), window = self._input_shape(node), node.options
        rows = _windows(height, window.height, window.stride_height, window.padding)
        columns = _windows(width, window.width, window.stride_width, window.padding)
        if min(rows, columns) < 0:
            raise ShapeError(f"The window of {self.name} is larger than {height} x {width}.")
        node.state = rows, columns
        return [(batch, rows, columns, channels)] * 2

    def invoke(self, node: OperatorNode, /, *inputs: Any) -> tuple[Array, Array]:
        (image,), window, (rows, columns) = inputs, node.options, node.state
        below = max((rows - 1) * window.stride_height + window.height - image.shape[1], 0)
        beside = max((columns - 1) * window.stride_width + window.width - image.shape[2], 0)
        if below or beside:
            margins = [(extra // 2, extra - extra // 2) for extra in (0, below, beside, 0)]
            image = np.pad(image, margins, constant_values=-np.inf)
        best = np.full((len(image), rows, columns, image.shape[3]), -np.inf, np.float32)
        turns = np.zeros(best.shape, np.min_scalar_type(window.height * window.width))
        places: list[int] = []
        for (y, x), cells in _taps(image, (window.height, window.width), node.state, window):
            # Turns only grow, so this needs no masked write, which is several times slower.
            np.maximum(turns, (cells > best) * turns.dtype.type(len(places)), out=turns)
            np.fmax(best, cells, out=best)
            places.append(y * window.width + x)
        if clamp := _CLAMPS.get(window.activation):
            best.clip(*clamp, out=best)
        return best, np.array(places, node.outputs[1].dtype).take(turns)


class MaxUnpooling2D(_MediaPipeOperator):
    """Puts each value in the cell of its window that its index names. The rest are zero.

    As in MediaPipe, the output is the input times the window, whatever the strides and padding. A
    value that lands outside it is dropped, and of two that land on one cell the later stays.
    """

    _fields, _takes, _gives, _pads = 6, (_VALUES, _INDICES), (_VALUES,), False

    def prepare(self, node: OperatorNode) -> Shape:
        shape, window = self._input_shape(node), node.options
        if node.inputs[1].shape != shape:
            raise ShapeError(f"{self.name} has values {shape}, but indices {node.inputs[1].shape}.")
        node.state = shape[0], shape[1] * window.height, shape[2] * window.width, shape[3]
        return tuple(node.state)

    def invoke(self, node: OperatorNode, /, *inputs: Any) -> Array:
        (values, indices), window = inputs, node.options
        places = np.trunc(indices) if indices.dtype.kind == "f" else indices  # MediaPipe adds 0.1
        extent, strides = (window.height, window.width), (window.stride_height, window.stride_width)
        stay_inside = places.min(initial=0) >= 0 and places.max(initial=0) < math.prod(extent)
        if extent != strides or not stay_inside:
            return _scatter(values, places, window, node.state)
        # The windows tile the output, which allows a way that is several times faster.
        # Multiplying the bits by 0 or 1 selects, even among infinities.
        bits, result = values.view(np.int32), np.empty(node.state, np.int32)
        for (y, x), cells in _taps(result, extent, bits.shape[1:3], window):
            np.multiply(bits, places == y * window.width + x, out=cells)
        return result.view(np.float32)


def _scatter(values: Array, places: Array, window: Window, shape: Shape) -> Array:
    """Unpooling by any strides and indices."""
    image, row, column, channel = np.ix_(*map(np.arange, values.shape))
    # A window overhangs the output by this much, half of it on each side.
    below = max((values.shape[1] - 1) * (window.stride_height - window.height), 0)
    beside = max((values.shape[2] - 1) * (window.stride_width - window.width), 0)
    down = np.trunc(places / np.float64(window.width))
    with np.errstate(invalid="ignore"):  # an infinite index lands nowhere
        x = column * window.stride_width - beside // 2 + (places - down * window.width)
    y = row * window.stride_height - below // 2 + down
    lands = (y >= 0) & (y < shape[1]) & (x >= 0) & (x < shape[2])
    cells = ((image * shape[1] + y)[lands] * shape[2] + x[lands]) * shape[3]
    cells += np.broadcast_to(channel, values.shape)[lands]
    result = np.zeros(shape, np.float32)
    np.put(result, cells.astype(np.intp), values[lands])
    return result


def _windows(size: int, extent: int, stride: int, padding: int) -> int:
    """How many windows fit along an axis."""
    return int((size - (1 if padding == SAME else extent) + stride) / stride)  # as C rounds


def _spread(size: int, extent: int, stride: int, padding: int, declared: int) -> int:
    """The length of an axis that has `size` windows. Of several, the model's own, as in XNNPACK."""
    if _windows(declared, extent, stride, padding) == size:
        return declared
    return size * stride if padding == SAME else (size - 1) * stride + extent


def _taps(
    image: Array, extent: Shape, count: Shape, window: Window
) -> Iterator[tuple[tuple[int, int], Array]]:
    """For each place in the window, column by column, a view of it in all `count` windows."""
    for x, y in product(range(extent[1]), range(extent[0])):
        cells = image[:, y :: window.stride_height, x :: window.stride_width]
        yield (y, x), cells[:, : count[0], : count[1]]

"""real(RFFT(x * window)) @ W = x @ M. Every step is linear, so one matrix M does them all.

BirdNET computes its mel spectrogram in this way.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ....dtypes import Array
from ...structure import Node
from ..engine import Rule
from ..floats import real_value
from ..site import Site, is_float
from .sizes import add_shape
from .spectra import spectrum_of

_MOST_BANDS = 256  # beyond this, the transform costs less than the wider product


class _Match(NamedTuple):
    frames: int
    window: Array
    weights: Array
    shapes: list[Node]  # the SHAPE nodes that read the real part


def _match(site: Site) -> _Match | None:
    node, graph = site.node, site.subgraph
    reshape = site.producer(node.inputs[0], "RESHAPE")
    part = site.producer((reshape or node).inputs[0], "REAL", "CAST")
    spectrum = spectrum_of(site, part) if part else None
    if not (part and spectrum and is_float(site.operand(1)) and is_float(site.output())):
        return None
    real, length = part.outputs[0], spectrum.frames.shape[-1]
    shapes = [reader for reader in graph.consumers(real) if reader is not (reshape or node)]
    is_squeezed = [n.options.get("squeeze_dims") for n in spectrum.moves] == [(-2,)]
    weights = real_value(site, node.inputs[1])
    if not (
        weights is not None
        and weights.shape[1:] == (length // 2 + 1,)
        and len(weights) <= _MOST_BANDS
        and graph.only_consumer(part.inputs[0])
        and not graph.is_port(real)
        and (not reshape or graph.only_consumer(node.inputs[0]))
        and all(is_squeezed and reader.name == "SHAPE" for reader in shapes)
        and not (node.options.keep_num_dims and site.output().shape_signature.count(-1) > 1)
    ):
        return None
    return _Match(*_unwindowed(site, spectrum.frames.index, length), weights, shapes)


def _unwindowed(site: Site, frames: int, length: int) -> tuple[int, Array]:
    """The frames before any window, and the window. Only the last axis of the frames matters."""
    move = site.producer(frames, "EXPAND_DIMS", "RESHAPE")
    product = site.producer(move.inputs[0] if move else frames, "MUL")
    if product and not product.options.fused_activation_function:
        source, window = site.tensors[product.inputs[0]], real_value(site, product.inputs[1])
        if window is not None and window.shape == source.shape_signature[-1:] == (length,):
            return source.index, window
    return frames, np.ones(length)


def _fold(site: Site) -> None:
    (frames, window, weights, shapes), node, result = site.match, site.node, site.output()
    site.assume_declared(frames)
    matrix = site.constant(np.fft.fft(weights.astype(np.float64), len(window)).real * window)
    inputs = [frames, matrix, *node.inputs[2:]]
    if node.options.keep_num_dims:
        site.assume_declared(result.index)
        rows = site.tensor(
            result.index, (result.size // len(weights), len(weights)), (-1, len(weights))
        )
        site.add_copy(node, inputs, [rows], keep_num_dims=False)
        site.reshape(rows, result.shape_signature, result.index)
    else:
        site.add_copy(node, inputs, node.outputs)
    site.replace(node)
    for reader in shapes:  # the real part has the leading axes of the frames, and then the bins
        count = len(site.tensors[reader.inputs[0]].shape) - 1
        add_shape(site, frames, count, weights.shape[1], reader.outputs[0])
        site.replace(reader)


RULE = Rule("projected_spectra", ("FULLY_CONNECTED",), _match, _fold)

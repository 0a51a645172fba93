"""X[k] = sum over j of w^(j k) * (sum over i of x[m i + j] w^(m i k)), the Fourier transform.

That is one step of Cooley and Tukey's method, and each sum is a matrix product for XNNPACK. The
default RFFT2D is a scalar loop in double precision. XNNPACK has no complex numbers, so this
applies where the model takes only real parts, imaginary parts and magnitudes of the spectrum.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ....dtypes import FLOAT32, INT32, Array
from ...structure import Node, TensorInfo
from ..engine import Rule
from ..site import Site, is_float
from .sizes import add_shape

_PARTS = ("REAL", "CAST", "IMAG", "COMPLEX_ABS")  # a CAST to float takes the real part
_MOVES = ("RESHAPE", "SQUEEZE")
_LENGTHS = [1 << power for power in range(7, 13)]
_FEWEST_FRAMES = 8  # fewer do not repay reading the matrices


class Spectrum(NamedTuple):
    frames: TensorInfo  # the transform's input: [..., 1, length]
    transform: Node
    moves: list[Node]  # from the transform to the node that takes a part


def spectrum_of(site: Site, part: Node) -> Spectrum | None:
    """Where a node takes its part from, if the transform would go once all such nodes have."""
    moves, index = [], part.inputs[0]
    if move := site.producer(index, *_MOVES):
        moves, index = [move], move.inputs[0]
    transform = site.producer(index, "RFFT2D")
    if not transform or not is_float(frames := site.tensors[transform.inputs[0]]):
        return None
    length, graph = frames.shape[-1] if frames.shape else 0, site.subgraph
    readers = graph.consumers(part.inputs[0])
    if (
        [1, length] == site.integers(transform.inputs[1]) == list(frames.shape_signature[-2:])
        and length in _LENGTHS
        and not graph.is_port(part.inputs[0])
        and (not moves or graph.only_consumer(index))
        and all(n.name in _PARTS and is_float(site.tensors[n.outputs[0]]) for n in readers)
    ):
        return Spectrum(frames, transform, moves)
    return None


def _match(site: Site) -> Spectrum | None:
    spectrum = spectrum_of(site, site.node)
    if not spectrum:
        return None
    batch, *sizes = spectrum.frames.shape_signature[:-1]
    # A dynamic batch is usually 1, but a dynamic number of frames is large.
    return spectrum if -1 in sizes or abs(batch) * math.prod(sizes) >= _FEWEST_FRAMES else None


def _multiply(site: Site) -> None:
    (frames, transform, moves), name = site.match, site.node.name
    length = frames.shape[-1]
    site.assume_declared(frames.index)
    inner = 32 if length <= 2048 else 64  # a whole number of vectors, for half of them too
    outer, bins = length // inner, length // 2 + 1
    if transform not in site.notes:
        site.notes[transform] = _inner_sums(site, frames, outer, inner)

    # Matrix m gives the bins 1 + m, 1 + m + outer, and so on.
    k = np.arange(1, bins).reshape(-1, 1, outer).T
    turns = _turns(np.arange(inner)[:, None] * k, length)
    turns = np.concatenate([turns, 1j * turns], axis=1)  # for the real and imaginary inner sums

    def product(matrices: Array) -> int:
        result = _tensor(site, frames, outer, -1, inner // 2)
        return site.add("BATCH_MATMUL", [site.notes[transform], site.constant(matrices)], result)

    if name == "COMPLEX_ABS":
        part = _magnitude(site, product(turns.real), product(turns.imag))
    else:
        part = product(turns.imag if name == "IMAG" else turns.real)
    part = _reshape(site, frames, site.transpose(part, (1, 2, 0)), -1, bins - 1)
    part = _with_first_bin(site, frames, part)
    shape = _spectrum_shape(site, frames, bins)
    if not moves:
        site.add("RESHAPE", [part, shape], site.node.outputs[0])
        return
    part = site.add("RESHAPE", [part, shape], site.tensor(transform.outputs[0], element=FLOAT32))
    site.add_copy(moves[0], [part, *moves[0].inputs[1:]], site.node.outputs)


def _turns(steps: Array, length: int) -> Array:
    """w^steps, where w is the transform's root of unity."""
    turns: Array = np.exp(-2j * np.pi / length * np.arange(length))[steps % length]
    return turns


def _inner_sums(site: Site, frames: TensorInfo, outer: int, inner: int) -> int:
    """As [(k - 1) % outer, frame, (real or imaginary, j)]."""
    turns = _turns(np.outer(np.arange(1, outer + 1), np.arange(outer)), outer)
    matrix = site.constant(np.stack([turns.real, turns.imag], axis=1).reshape(1, 2 * outer, outer))
    samples = _reshape(site, frames, frames.index, -1, outer, inner)
    sums = site.add("BATCH_MATMUL", [matrix, samples], _tensor(site, frames, -1, 2 * outer, inner))
    return site.transpose(_reshape(site, frames, sums, -1, outer, 2 * inner), (1, 0, 2))


def _with_first_bin(site: Site, frames: TensorInfo, others: int) -> int:
    """Bin 0 is the sum of a frame, and so is real."""
    length = frames.shape[-1]
    whole = _tensor(site, frames, -1, length // 2 + 1)
    if site.node.name == "IMAG":
        return site.add("PAD", [others, site.constant([[0, 0], [1, 0]])], whole)
    rows = _reshape(site, frames, frames.index, -1, length)
    first = _tensor(site, frames, -1, 1)
    site.add("SUM", [rows, site.constant([1])], first, keep_dims=True)
    if site.node.name == "COMPLEX_ABS":
        first = site.add("ABS", [first], site.tensor(first))
    return site.add("CONCATENATION", [first, others], whole, axis=1)


def _magnitude(site: Site, real: int, imaginary: int) -> int:
    """Scaled by the larger part, so that the squares neither overflow nor vanish."""

    def apply(operator: str, *inputs: int) -> int:
        return site.add(operator, inputs, site.tensor(real))

    larger = apply("MAXIMUM", apply("ABS", real), apply("ABS", imaginary))
    larger = apply("MAXIMUM", larger, site.constant(np.finfo(np.float32).tiny))
    squares = [apply("SQUARE", apply("DIV", part, larger)) for part in (real, imaginary)]
    return apply("MUL", apply("SQRT", apply("ADD", *squares)), larger)


def _tensor(site: Site, frames: TensorInfo, *sizes: int) -> int:
    """A float tensor, in whose shape -1 stands for the number of frames."""
    shape = tuple(frames.size // frames.shape[-1] if size < 0 else size for size in sizes)
    return site.tensor(frames.index, shape, sizes if -1 in frames.shape_signature else ())


def _reshape(site: Site, frames: TensorInfo, source: int, *sizes: int) -> int:
    return site.add("RESHAPE", [source, site.constant(sizes)], _tensor(site, frames, *sizes))


def _spectrum_shape(site: Site, frames: TensorInfo, bins: int) -> int:
    leading = frames.shape_signature[:-1]
    if leading.count(-1) <= 1:  # then it can be a constant, which XNNPACK needs
        return site.constant((*leading, bins))
    shape = site.tensor(frames.index, (len(frames.shape),), element=INT32)
    return add_shape(site, frames.index, len(leading), bins, shape)


RULE = Rule("spectra", _PARTS, _match, _multiply)

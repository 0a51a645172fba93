"""Inputs that are made up so that the model accepts them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..dtypes import FLOAT32, STRING, Array
from ..errors import ArgumentError, UnsupportedError
from ..runner import Runner
from ..tensor import Tensor
from .input_files import by_input
from .integer_uses import IntegerUses

Range = tuple[float, float]

_WORDS = (b"the", b"quick", b"brown", b"fox", b"jumps", b"over", b"a", b"lazy", b"dog")


def generate_inputs(
    runner: Runner,
    given: Mapping[Any, Any] | None = None,
    *,
    ranges: Mapping[Any, Range] | None = None,
    seed: int = 0,
) -> list[Array]:
    """One array for each input of an interpreter or signature, for `runner.run(*arrays)`.

    Args:
        given: Arrays to use as they are, by name or position. `runner` takes on their shapes.
        ranges: The least and greatest value to generate, by name or position, as `run` takes
            values. Floats lie in 0 to 1 by default, and quantized inputs span their type. Other
            integers suit the nodes that read them, so an index stays inside its table.
        seed: The same seed gives the same arrays.
    """
    if not (isinstance(seed, (int, np.integer)) and seed >= 0):
        raise ArgumentError(f"seed must be an integer of 0 or more, not {seed!r}.")
    tensors = runner.inputs
    limits, known = (by_input((each or {}).items(), tensors) for each in (ranges, given))
    if changes := {p: np.shape(v) for p, v in known.items() if np.shape(v) != tensors[p].shape}:
        runner.resize(changes)
    arrays, uses = [], IntegerUses(runner.subgraph)
    for position, tensor in enumerate(tensors):
        real = runner.float_io and tensor.is_quantized
        if position not in known:
            random = np.random.default_rng([seed, position])
            arrays.append(np.asarray(_values(tensor, random, limits.get(position), uses, real)))
        elif real:
            arrays.append(np.asarray(known[position], np.float32))
        else:  # converted and checked as `run` would
            tensor.set(known[position])
            arrays.append(tensor.numpy())
    return arrays


def _values(
    tensor: Tensor, random: np.random.Generator, limits: Range | None, uses: IntegerUses, real: bool
) -> Array:
    element, shape, kind = tensor.info.element, tensor.shape, tensor.dtype.kind
    if element is STRING:
        return np.array(_WORDS, object)[random.integers(len(_WORDS), size=shape), ...]
    if kind == "O":
        raise UnsupportedError(f"Input {tensor.name!r} is a {element}, which Python cannot feed.")
    if kind in "fc" or (real and limits):
        dtype = FLOAT32.dtype if real else tensor.dtype
        largest = min(float(np.finfo(dtype).max), 1e300)
        low, high = _checked(tensor, limits or (0, 1), -largest, largest)
        values = random.uniform(low, high, shape)
        if kind == "c":
            return np.asarray(values + 1j * random.uniform(low, high, shape), dtype)
        return values.astype(dtype)

    least, greatest = (0, 1) if kind == "b" else element.limits()
    if limits is not None:
        low, high = _checked(tensor, limits, least, greatest)
        least, greatest = math.ceil(low), math.floor(high)
        if least > greatest:
            raise ArgumentError(f"Input {tensor.name!r} takes integers; {limits} holds none.")
    elif kind != "b" and not tensor.is_quantized:
        if (exact := uses.required_value(tensor.index, shape)) is not None:
            return exact.astype(tensor.dtype)
        least, greatest = uses.safe_range(tensor.index)
    stored = random.integers(least, greatest, shape, tensor.dtype, endpoint=True)
    return tensor.dequantize(stored) if real else stored


def _checked(tensor: Tensor, limits: Range, least: float, greatest: float) -> Range:
    try:
        low, high = limits
        if least <= low <= high <= greatest:
            return low, high
    except (TypeError, ValueError):
        pass
    raise ArgumentError(
        f"The range of input {tensor.name!r} ({tensor.info.element}) must be a low and a high "
        f"value within {least:g} to {greatest:g}, not {limits!r}."
    )

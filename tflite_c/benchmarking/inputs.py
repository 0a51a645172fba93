"""Inputs to measure with: read from files, or made up so that the model accepts them."""

from __future__ import annotations

import math
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from tokenize import TokenError
from typing import Any

import numpy as np

from ..core.conversion import as_array
from ..dtypes import FLOAT32, STRING, Array
from ..errors import ArgumentError, UnsupportedError
from ..runner import Runner
from ..tensor import Tensor
from .integer_uses import IntegerUses

Key = int | str  # an input's position or name
Range = tuple[float, float]

_WORDS = (b"the", b"quick", b"brown", b"fox", b"jumps", b"over", b"a", b"lazy", b"dog")
_MAGIC_NUMBERS = (b"\x93NUMPY", b"PK")


def read_inputs(files: Iterable[str | os.PathLike[str]]) -> dict[Key, Array]:
    """The arrays in .npy and .npz files, by the position or name of their input.

    .npy files go to inputs 0, 1, 2..., unless written as "INPUT=FILE". A .npz file names its own
    arrays; those that `np.savez` numbered go by position.
    """
    arrays: dict[Key, Array] = {}
    unnamed = 0
    for file in files:
        key, path = split_input_name(os.fspath(file))
        content = read_arrays(path)
        if isinstance(content, dict) and key is not None:
            if len(content) != 1:
                raise ArgumentError(f"{path} holds {len(content)} arrays. Give it without {key}=.")
            (content,) = content.values()
        if not isinstance(content, dict):
            if key is None:
                key, unnamed = unnamed, unnamed + 1
            content = {key: content}
        if twice := arrays.keys() & content.keys():
            raise ArgumentError(f"More than one file is given for input {twice.pop()!r}.")
        arrays |= content
    return arrays


def split_input_name(text: str) -> tuple[Key | None, str]:
    """The parts of "[INPUT=]FILE". A file's own name may hold "=" too."""
    name, separator, path = text.partition("=")
    if not separator or os.path.exists(text):
        return None, text
    return (int(name) if name.isdecimal() else name), path


def read_arrays(path: str | os.PathLike[str]) -> Array | dict[Key, Array]:
    """The array in a .npy file, or those in a .npz file. Pickled objects are refused."""
    with open(path, "rb") as file:
        if not file.peek().startswith(_MAGIC_NUMBERS):
            raise ArgumentError(f"{path} is not a .npy or .npz file. Write one with np.save.")
        try:
            content = np.load(file)
            if isinstance(content, np.ndarray):
                return content
            return {_npz_key(name): np.asarray(content[name]) for name in content.files}
        except (ValueError, EOFError, TokenError, zipfile.BadZipFile, zlib.error) as error:
            raise ArgumentError(f"{path} cannot be read: {error}. Save it again.") from None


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
    limits = {tensors.position(key): value for key, value in (ranges or {}).items()}
    arrays = {}
    for key, value in (given or {}).items():
        position = tensors.position(key)
        tensor = tensors[position]
        if position in arrays:
            raise ArgumentError(f"Input {tensor.name!r} is given twice. Drop one.")
        element = FLOAT32 if runner.float_io and tensor.is_quantized else tensor.info.element
        arrays[position] = as_array(value, element, f"Input {tensor.name!r}")
    if changes := {p: a.shape for p, a in arrays.items() if a.shape != tensors[p].shape}:
        runner.resize(changes)

    uses = IntegerUses(runner.subgraph)
    for position, tensor in enumerate(tensors):
        if position not in arrays:
            random = np.random.default_rng([seed, position])
            real = runner.float_io and tensor.is_quantized
            arrays[position] = np.asarray(_values(tensor, random, limits.get(position), uses, real))
    return [arrays[position] for position in range(len(tensors))]


def _npz_key(name: str) -> Key:
    numbered = re.fullmatch(r"arr_(\d+)", name)
    return int(numbered[1]) if numbered else name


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

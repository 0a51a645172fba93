"""Turns what users pass into arrays, shapes and times, and refuses what would change meaning."""

from __future__ import annotations

import _thread
import math
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..dtypes import STRING, Array, ElementType, Float8, Shape
from ..errors import ArgumentError, DTypeError, ShapeError

# The library counts a tensor's elements in 32 bits.
MOST_ELEMENTS = 2**31 - 1

_LITERALS = (list, tuple, range, int, float)


def as_array(value: Any, element: ElementType, label: str, cure: str = "") -> Array:
    """`value` with `element`'s dtype. `label` names the tensor, and `cure` adds advice."""
    if element is STRING:
        return _as_strings(value, label)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ShapeError(f"{label} needs a rectangular array: {error}") from None
    dtype = element.dtype
    if array.dtype == dtype and element.plain:
        return array
    given, wanted = array.dtype.kind, dtype.kind
    if given in "iu" and wanted in "iu":
        _check_range(array, element, label)
    elif given != wanted and not _is_untyped(value, array, wanted):
        raise DTypeError(
            f"{label} expects {element}, but got {_describe(value, array)}. Scale the values as "
            f"the model expects, then convert them with .astype(np.{dtype.name}){cure}."
        )
    try:
        if isinstance(element, Float8) and (abs(array[np.isfinite(array)]) > element.largest).any():
            raise FloatingPointError
        with np.errstate(over="raise"):
            return array.astype(dtype, copy=False)
    except FloatingPointError:
        raise DTypeError(
            f"{label} expects {element}, but got {array.dtype} values too large for it. "
            "Scale or clip them."
        ) from None


def as_shape(value: Iterable[int], label: str) -> Shape:
    try:
        shape = tuple(map(operator.index, value))
    except TypeError:
        raise ShapeError(f"The shape of {label} must list integers, not {value!r}.") from None
    if any(size < 0 for size in shape):
        raise ShapeError(f"The shape {shape} of {label} is negative. Give every size in full.")
    if math.prod(size for size in shape if size) > MOST_ELEMENTS:
        raise ShapeError(
            f"The shape {shape} of {label} is past the limit of {MOST_ELEMENTS:,} elements. "
            "Run the data in pieces."
        )
    return shape


def as_timeout(seconds: object) -> float | None:
    if seconds is None:
        return None
    if isinstance(seconds, (int, float, np.integer, np.floating)) and float(seconds) >= 0:
        return min(float(seconds), _thread.TIMEOUT_MAX)
    raise ArgumentError(f"timeout must be None or a number of seconds from 0 up, not {seconds!r}.")


def wrong_shape(label: str, expected: Shape, got: Shape) -> ShapeError:
    """The error for an array of the wrong shape. A size of -1 in `expected` stands for any."""
    if len(expected) == len(got) + 1 and fits(got, expected[1:]):
        cure = "Add the batch axis, as in x[None]."
    elif len(got) == len(expected) and sorted(got) == sorted(expected):
        cure = "Transpose it: TFLite models usually put the channels last."
    else:
        cure = "Reshape the array, or change the input's shape with resize()."
    return ShapeError(f"{label} expects shape {expected}, but got {got}. {cure}")


def fits(shape: Shape, signature: Shape) -> bool:
    return len(shape) == len(signature) and all(
        allowed in (size, -1) for size, allowed in zip(shape, signature, strict=True)
    )


def allowed_shapes(present: Shape, signature: Shape) -> Shape:
    """The present shape, with -1 where the file marks a dimension as dynamic."""
    if len(present) != len(signature):
        return present
    return tuple(-1 if mark == -1 else size for size, mark in zip(present, signature, strict=True))


def _is_untyped(value: Any, array: Array, wanted: str) -> bool:
    """Whether the user chose no type: `[1, 2]` may mean floats, and `[]` may mean anything."""
    if not isinstance(value, _LITERALS):
        return False
    plain_integers = array.dtype == np.dtype(int) and wanted in "fc"
    return array.size == 0 or plain_integers or (array.dtype == np.float64 and wanted == "c")


def _describe(value: Any, array: Array) -> str:
    return f"a {type(value).__name__}" if array.dtype == object else str(array.dtype)


def _check_range(array: Array, element: ElementType, label: str) -> None:
    low, high = element.limits()
    if array.size and not low <= int(array.min()) <= int(array.max()) <= high:
        raise DTypeError(
            f"{label} expects {element} ({low} to {high}), but got {array.dtype} values from "
            f"{array.min()} to {array.max()}. Shift or clip them into that range."
        )


def _as_strings(value: Any, label: str) -> Array:
    # NumPy's own string types drop trailing NULs. A 0-d array has no padding, so its NULs are data,
    # except that NumPy stores b"" as one NUL.
    if isinstance(value, np.ndarray) and value.dtype.kind == "S" and not value.ndim:
        value = value.tobytes() if value.itemsize > 1 else value.item()
    strings = np.array(value, dtype=object, order="C")
    flat = strings.reshape(-1)
    for position, item in enumerate(flat):
        if not isinstance(item, (bytes, str)):
            raise DTypeError(
                f"{label} expects strings, but got {type(item).__name__}. Pass bytes or str."
            )
        try:
            flat[position] = item.encode() if isinstance(item, str) else bytes(item)
        except UnicodeEncodeError as error:
            raise DTypeError(f"{label} got a str with no UTF-8 form: {error}") from None
    return strings

"""What counts as a sample in the arguments of `run_batch` and the items of `map`."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..core.conversion import fits
from ..core.named import Named
from ..dtypes import Array, Shape
from ..errors import ArgumentError, ClosedError, ShapeError, TFLiteError
from ..runner import in_order
from ..tensor import Tensor

E = TypeVar("E", bound=BaseException)

_ndarray = np.ndarray
_SIZES_TO_COPY_AS_BYTES = range(500, 16_384)  # in elements


class Batch(NamedTuple):
    """Samples, as `run` takes them."""

    columns: list[Any]  # for each input, an array or a list of its values
    size: int
    shapes: tuple[Shape, ...] | None  # of every sample, if the columns are all arrays
    added_axis: bool  # whether the samples came without the model's batch axis

    def take(self, start: int, stop: int) -> list[Any]:
        return [column[start:stop] for column in self.columns]


def read_batch(inputs: Named[Tensor], allowed: Sequence[Shape], given: Sequence[Any]) -> Batch:
    """`allowed` has each input's shape, with -1 for a dynamic size."""
    if not inputs:
        raise ArgumentError("The model has no inputs, so it has no samples. Use run().")
    columns, added_axis = [], False
    for tensor, shape, value in zip(inputs, allowed, in_order(inputs, given), strict=True):
        read = _listed_column if isinstance(value, (list, tuple)) else _array_column
        column, added = read(tensor, shape, value)
        columns.append(column)
        added_axis |= added
    counts = [len(column) for column in columns]
    if min(counts) != max(counts):
        raise ShapeError(
            f"The inputs {list(inputs.names)} have {counts} samples. Give each the same number, "
            "along its first axis."
        )
    is_regular = all(type(column) is _ndarray for column in columns)
    shapes = tuple(column.shape[1:] for column in columns) if is_regular else None
    return Batch(columns, counts[0], shapes, added_axis)


def _array_column(tensor: Tensor, allowed: Shape, value: Any) -> tuple[Any, bool]:
    array = np.asarray(value)
    if array.ndim and fits(array.shape[1:], allowed):
        return array, False
    if array.ndim and fits((1, *array.shape[1:]), allowed):
        return array[:, None], True
    if array.ndim == 1 and array.dtype == object:  # samples of different shapes
        return _listed_column(tensor, allowed, list(array))
    sizes = allowed[1:] if _has_batch_axis(allowed) else allowed
    got = array.shape if array.ndim else f"a single {type(value).__name__}"
    raise ShapeError(
        f"Input {tensor.name!r} expects N samples in the shape "
        f"({', '.join(['N', *map(str, sizes)])}), but got {got}. Stack the samples along a new "
        "first axis; run() takes a single one, and map() an iterator."
    )


def _listed_column(tensor: Tensor, allowed: Shape, values: Sequence[Any]) -> tuple[Any, bool]:
    """Leaves a sample that is wrong for `run` to refuse, so that the error has its position."""
    if not values:
        return [], _has_batch_axis(allowed)
    if are_alike(values) and values[0].ndim + 1 >= len(allowed):
        with suppress(ShapeError):
            return _array_column(tensor, allowed, np.array(values))
    with suppress(ValueError):
        if _has_batch_axis(allowed) and np.ndim(values[0]) < len(allowed):
            return [v[None] if isinstance(v, _ndarray) else [v] for v in values], True
    return list(values), False


def _has_batch_axis(allowed: Shape) -> bool:
    return allowed[:1] in ((1,), (-1,))


def are_alike(values: Sequence[Any]) -> bool:
    """Whether these are arrays that stack with no change of type."""
    if set(map(type, values)) != {_ndarray}:
        return False
    return len({(value.shape, value.dtype) for value in values}) == 1


def read_item(inputs: Named[Tensor], item: Any) -> tuple[Any, ...]:
    """One value for each input, copied, since a source may fill the same buffer again."""
    is_several = isinstance(item, tuple) and (len(inputs) != 1 or len(item) == 1)
    return tuple(map(snapshot, in_order(inputs, item if is_several else (item,))))


def snapshot(value: Any) -> Any:
    """An argument of `run`, safe from whatever the caller does to it later."""
    if type(value) is _ndarray:
        return copy_of(value)
    if isinstance(value, Mapping):
        return {key: snapshot(item) for key, item in value.items()}
    if isinstance(value, (list, tuple, range, str, bytes, bytearray, int, float)):
        return copy.deepcopy(value)  # as an array it would gain a type that the user never chose
    return copy_of(np.asarray(value))


def copy_of(array: Array) -> Array:
    """NumPy would drop the GIL for a small copy, and getting it back costs ten times as much."""
    if array.size in _SIZES_TO_COPY_AS_BYTES and not array.dtype.hasobject:
        return _ndarray(array.shape, array.dtype, bytearray(array.tobytes()))
    return array.copy()


def stacked(copies: Sequence[Array] | Array) -> Array:
    """Alike results of `copy_of`, along a new first axis. This keeps the GIL too."""
    if isinstance(copies, _ndarray):
        return copies
    first = copies[0]
    if first.size in _SIZES_TO_COPY_AS_BYTES and not first.dtype.hasobject:
        joined = b"".join(copies)  # type: ignore[arg-type, unused-ignore]
        return _ndarray((len(copies), *first.shape), first.dtype, joined)
    return np.array(copies)


def at_position(error: E, position: int) -> E:
    """The same error, naming its sample in its text and as `position`."""
    if isinstance(error, ClosedError):
        return error
    error.__dict__["position"] = position
    if isinstance(error, TFLiteError):
        error.args = (f"Sample {position}: {error}",)
    else:  # from a user's operator, so its arguments may mean anything
        error.__dict__.setdefault("__notes__", []).append(f"Raised by sample {position}.")
    return error

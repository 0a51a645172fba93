"""The library's memory helpers, for builds that do not export them, such as Windows'.

They only wrap the C runtime's heap, which the library shares with this process.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from ._ffi import ffi

_heap = ffi.dlopen("ucrtbase.dll" if sys.platform == "win32" else None)

_ON_THE_HEAP = (_heap.kTfLiteDynamic, _heap.kTfLitePersistentRo)
_XNNPACK_OVERREAD = 16  # bytes


def _reallocate(old: Any, size: int) -> Any:
    new = _heap.realloc(old, size)
    if not new:
        raise MemoryError
    return new


def _int_array_create(size: int) -> Any:
    memory = _reallocate(ffi.NULL, (1 + size) * ffi.sizeof("int"))
    array = ffi.cast("TfLiteIntArray *", memory)
    array.size = size
    return array


def _tensor_data_free(tensor: Any) -> None:
    if tensor.allocation_type in _ON_THE_HEAP:
        _heap.free(tensor.data.raw)
    tensor.data.raw = ffi.NULL


def _tensor_realloc(size: int, tensor: Any) -> int:
    if tensor.allocation_type in _ON_THE_HEAP:
        if size > tensor.bytes or not tensor.data.raw:
            tensor.data.raw = _reallocate(tensor.data.raw, size + _XNNPACK_OVERREAD)
        tensor.bytes = size
    return 0


STAND_INS: dict[str, Callable[..., Any]] = {
    "TfLiteIntArrayCreate": _int_array_create,
    "TfLiteIntArrayFree": _heap.free,
    "TfLiteTensorDataFree": _tensor_data_free,
    "TfLiteTensorRealloc": _tensor_realloc,
}

"""The library's memory helpers, for builds that do not export them.

They only wrap the C runtime's heap, which the library shares with this process.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from ._ffi import ffi

PROCESS: Any = ffi.dlopen("ucrtbase.dll" if sys.platform == "win32" else None)

_ON_THE_HEAP = (PROCESS.kTfLiteDynamic, PROCESS.kTfLitePersistentRo)
_XNNPACK_OVERREAD = 16  # bytes


def stand_ins(heap: Any = PROCESS) -> dict[str, Callable[..., Any]]:
    """By their C names. `heap` has the `realloc` and `free` that the library calls."""

    def reallocate(old: Any, size: int) -> Any:
        if not (new := heap.realloc(old, size)):
            raise MemoryError
        return new

    def int_array_create(size: int) -> Any:
        memory = reallocate(ffi.NULL, (1 + size) * ffi.sizeof("int"))
        array = ffi.cast("TfLiteIntArray *", memory)
        array.size = size
        return array

    def tensor_data_free(tensor: Any) -> None:
        if tensor.allocation_type in _ON_THE_HEAP:
            heap.free(tensor.data.raw)
        tensor.data.raw = ffi.NULL

    def tensor_realloc(size: int, tensor: Any) -> int:
        if tensor.allocation_type in _ON_THE_HEAP:
            if size > tensor.bytes or not tensor.data.raw:
                tensor.data.raw = reallocate(tensor.data.raw, size + _XNNPACK_OVERREAD)
            tensor.bytes = size
        return 0

    return {
        "TfLiteIntArrayCreate": int_array_create,
        "TfLiteIntArrayFree": heap.free,
        "TfLiteTensorDataFree": tensor_data_free,
        "TfLiteTensorRealloc": tensor_realloc,
    }

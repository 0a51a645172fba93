"""Loads the bundled libLiteRt."""

from __future__ import annotations

import os
import sys
from functools import cache
from typing import Any

from ...errors import LibraryError
from ..shared._ffi import ffi
from ..shared.heap import PROCESS, stand_ins
from ..shared.library import Library, Symbols, exported, open_library

VERSION = "2.5.1"
FILE_NAME = "libLiteRt.dylib" if sys.platform == "darwin" else "libLiteRt.so"
BUNDLED = os.path.realpath(os.path.join(os.path.dirname(__file__), "lib", FILE_NAME))

FEATURES = {
    "XNNPACK": ("LiteRtStaticLinkedAcceleratorXnnpackDef",),
    "XNNPACK flags": ("LiteRtCreateOpaqueOptions",),
    "XNNPACK weights cache": ("LiteRtCreateOpaqueOptions",),
    "signatures": ("LiteRtRunCompiledModel",),
    "cancellation": ("LiteRtSetCompiledModelCancellationFunction",),
    "tensor lifetime queries": ("TfLiteOpaqueTensorGetAllocationStrategy",),
    "opaque delegates": ("TfLiteOpaqueDelegateCreate",),
    "profiling": ("LiteRtCompiledModelGetProfiler",),
    "NNAPI": ("TfLiteNnapiDelegateCreate",),
}


class LiteRtLibrary(Library):
    engine, title, feature_symbols = "litert", "LiteRT", FEATURES

    def __init__(self, handle: Any, heap: Any) -> None:
        super().__init__(BUNDLED, "bundled", VERSION)
        self.heap = heap  # has the `free` for what the library allocates
        self.lib = Symbols(handle, str(self), stand_ins(heap))

    def __reduce__(self) -> tuple[Any, ...]:
        return load_litert, ()


def is_bundled() -> bool:
    return os.path.exists(BUNDLED)


@cache
def load_litert() -> LiteRtLibrary:
    if not is_bundled():
        raise LibraryError(
            "This installation has no litert engine. It comes with the package on Linux for "
            'x86-64 and Arm64, and on macOS for Apple silicon. Use engine="tflite" or "auto".'
        )
    # Another runtime in the process, such as ai_edge_litert's, would take over some of this one's
    # calls to itself. Binding them deeply also bypasses a preloaded malloc, so do it only then.
    rivals = ("LiteRtCreateEnvironment", "TfLiteIntArrayCreate")
    is_deep = any(exported(PROCESS, name) is not None for name in rivals)
    try:
        handle = open_library(BUNDLED, getattr(ffi, "RTLD_DEEPBIND", 0) if is_deep else 0)
    except OSError as error:
        raise LibraryError(
            f'Could not load {BUNDLED}: {error}. Install the package again, or use engine="tflite".'
        ) from None
    return LiteRtLibrary(handle, handle if is_deep else PROCESS)

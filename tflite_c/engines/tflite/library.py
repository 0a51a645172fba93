"""Finds and loads libtensorflowlite_c."""

from __future__ import annotations

import os
import sys
from typing import Any

from ...errors import DTypeError, LibraryError
from ..shared._ffi import ffi
from ..shared.library import Library, Symbols, exported, locate, open_library
from . import xnnpack_abi

VARIABLE = "TFLITE_C_LIBRARY"
FILE_NAME = {"win32": "tensorflowlite_c.dll", "darwin": "libtensorflowlite_c.dylib"}.get(
    sys.platform, "libtensorflowlite_c.so"
)
BUNDLED = os.path.realpath(os.path.join(os.path.dirname(__file__), "lib", FILE_NAME))

FEATURES = {
    "XNNPACK": xnnpack_abi.XNNPACK_SYMBOLS,
    "XNNPACK flags": xnnpack_abi.FLAGS_SYMBOLS,
    "XNNPACK weights cache": xnnpack_abi.WEIGHTS_CACHE_SYMBOLS,
    "signatures": ("TfLiteInterpreterGetSignatureRunner",),
    "cancellation": ("TfLiteInterpreterOptionsEnableCancellation", "TfLiteInterpreterCancel"),
    "tensors by index": ("TfLiteInterpreterGetTensor",),
    "tensor lifetime queries": ("TfLiteTensorGetAllocationStrategy",),
    "custom allocations": ("TfLiteInterpreterSetCustomAllocationForTensor",),
    "custom operators": ("TfLiteOperatorCreate", "TfLiteInterpreterOptionsAddOperator"),
    "opaque delegates": ("TfLiteOpaqueDelegateCreate",),
    "profiling": ("TfLiteInterpreterOptionsSetTelemetryProfiler",),
    "NNAPI": ("TfLiteNnapiDelegateCreate",),
}


class _TFLiteSymbols(Symbols):
    def _typed(self, name: str, function: Any) -> Any:
        if name in xnnpack_abi.VERSIONED_FUNCTIONS:
            return xnnpack_abi.with_options_type(self, name, function)
        return function


class TFLiteLibrary(Library):
    engine, title, feature_symbols = "tflite", "TensorFlow Lite", FEATURES

    def __init__(self, handle: Any, path: str, source: str) -> None:
        version = exported(handle, "TfLiteVersion")
        text = ffi.string(version()).decode() if version else "(unknown version)"
        super().__init__(path, source, text)
        self.lib = _TFLiteSymbols(handle, str(self))

    def __reduce__(self) -> tuple[Any, ...]:
        # Another machine has its own bundled library, somewhere else.
        return load_library, (() if self.path == BUNDLED else (self.path,))


_loaded: dict[str, Library] = {}


def load_library(path: str | os.PathLike[str] | Library | None = None) -> Library:
    """Load the TFLite C library, or return it if it is already loaded.

    The first of these decides: `path`, the variable TFLITE_C_LIBRARY, the bundled library, the
    system's. A library named in either of the first two ways is never replaced by another.
    """
    if isinstance(path, Library):
        return path
    if path is not None:
        if not isinstance(path, str | bytes | os.PathLike):
            raise DTypeError(f"A library is a path or a Library, not {type(path).__name__}.")
        candidates = [("argument", locate(os.fsdecode(path)))]
    elif named := os.environ.get(VARIABLE):
        candidates = [("environment", locate(named))]
    else:
        candidates = [("bundled", BUNDLED), ("system", FILE_NAME)]

    attempts = ""
    for source, name in candidates:
        try:
            return _loaded.get(name) or _open(name, source)
        except OSError as error:
            attempts += f"\n  {VARIABLE if source == 'environment' else source} {name!r}: {error}"
    raise LibraryError(
        f"Could not load the TensorFlow Lite C library. Tried:{attempts}\n"
        f"Give the path of a {FILE_NAME} built for this machine, as `library=` or in {VARIABLE}."
    )


def _open(name: str, source: str) -> Library:
    handle = open_library(name)
    create = exported(handle, "TfLiteInterpreterCreate")
    if create is None:
        raise OSError("it does not export TfLiteInterpreterCreate, so it is some other library")
    path = name
    if not os.path.isabs(name) and sys.platform != "win32":
        info = ffi.new("Dl_info*")
        ffi.dlopen(None).dladdr(create, info)
        path = os.path.realpath(os.fsdecode(ffi.string(info.dli_fname)))
    # setdefault is atomic, so threads that race here all get the same object.
    library = _loaded.setdefault(path, TFLiteLibrary(handle, path, source))
    return _loaded.setdefault(name, library)

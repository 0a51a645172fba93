"""Find and load libtensorflowlite_c, and tell by its symbols what it can do."""

from __future__ import annotations

import os
import sys
from typing import Any

from ...errors import DTypeError, LibraryError, UnsupportedError
from ..shared._ffi import ffi as _ffi
from ..shared.stand_ins import STAND_INS
from . import xnnpack_abi

ffi: Any = _ffi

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


class MissingSymbolError(UnsupportedError, AttributeError):
    """The loaded library does not export a function."""


class Symbols:
    """The raw API: C functions and constants as attributes, under their C names."""

    def __init__(self, handle: Any, description: str) -> None:
        self._handle = handle
        self._description = description

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        value = self.find_symbol(name)
        if value is None:
            raise MissingSymbolError(f"{self._description} has no symbol {name}.")
        if name in xnnpack_abi.VERSIONED_FUNCTIONS:
            value = xnnpack_abi.with_options_type(self, name, value)
        setattr(self, name, value)
        return value

    def __dir__(self) -> list[str]:
        names = (name for name in dir(self._handle) if "tflite" in name.lower())
        return [name for name in names if self.find_symbol(name) is not None]

    def find_symbol(self, name: str) -> Any:
        """The function or constant, whichever spelling the library has for it, or None."""
        spellings = (
            name,
            name.replace("RegistrationExternal", "Operator"),
            name.replace("Operator", "RegistrationExternal", 1),
        )
        if spellings[1].startswith("TfLiteOperatorCreate") and self._create_takes_data():
            create = ffi.cast(
                "TfLiteOperator*(*)(TfLiteBuiltinOperator, const char*, int, void*)",
                self._handle.TfLiteOperatorCreate,
            )
            if name.endswith("CreateWithData"):
                return create
            if name.endswith("Create"):
                return lambda code, custom_name, version: create(
                    code, custom_name, version, ffi.NULL
                )
        for spelling in spellings:
            if (value := exported(self._handle, spelling)) is not None:
                return value
        return STAND_INS.get(name)

    def _create_takes_data(self) -> bool:
        """After 2.17, TfLiteOperatorCreateWithData took over the name TfLiteOperatorCreate."""
        return bool(
            exported(self._handle, "TfLiteOperatorGetUserData")
            and not exported(self._handle, "TfLiteOperatorCreateWithData")
        )


class Library:
    """A loaded TensorFlow Lite C library. `load_library` returns one.

    `source` tells how it was first found: "argument", "environment", "bundled" or "system".
    """

    ffi: Any = ffi

    def __init__(self, handle: Any, path: str, source: str) -> None:
        self.path = path
        self.source = source
        version = exported(handle, "TfLiteVersion")
        self.version: str = ffi.string(version()).decode() if version else "(unknown version)"
        self.lib: Any = Symbols(handle, str(self))

    def __str__(self) -> str:
        return f"TensorFlow Lite {self.version} at {self.path}"

    def __repr__(self) -> str:
        return f"<Library: {self}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # Another machine has its own bundled library, somewhere else.
        return load_library, (() if self.path == BUNDLED else (self.path,))

    def has(self, *symbols: str) -> bool:
        """Whether the library exports all of these."""
        return all(hasattr(self.lib, symbol) for symbol in symbols)

    def require(self, feature: str, *symbols: str) -> None:
        """Raise UnsupportedError, naming `feature`, unless the library exports all of these."""
        if missing := [symbol for symbol in symbols if not self.has(symbol)]:
            raise UnsupportedError(
                f"{self} lacks support for {feature}: it does not export {', '.join(missing)}. "
                f"Name a library that does with `library=` or {VARIABLE}."
            )

    @property
    def is_recent(self) -> bool:
        """Whether it dates from June 2025 or later, and so knows blockwise quantization."""
        # No symbol marks that feature itself; this one came just after it.
        return self.has("TfLiteQuantizationClone")

    def features(self) -> dict[str, bool]:
        """Which optional parts of the C API the library has."""
        return {feature: self.has(*symbols) for feature, symbols in FEATURES.items()}


_loaded: dict[str, Library] = {}


def load_library(path: str | os.PathLike[str] | Library | None = None) -> Library:
    """Load the C library, or return it if it is already loaded.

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


def locate(name: str) -> str:
    """The real path. A bare name that is not a file here is left for the system's loader."""
    if "\0" in name:
        raise LibraryError(f"The library path {name!r} contains a NUL character.")
    name = os.path.expanduser(name)
    return os.path.realpath(name) if os.path.dirname(name) or os.path.exists(name) else name


def _open(name: str, source: str) -> Library:
    if not name:
        raise OSError("the path is empty")  # dlopen would return the running program
    if os.path.isabs(name) and not os.path.isfile(name):
        raise OSError("it is a directory" if os.path.isdir(name) else "no such file")
    if os.path.isabs(name) and is_cut_short(name):
        raise OSError("the file is cut short; copy or download it again")
    # Never unload: at exit, worker threads may still be running the library's code.
    handle = ffi.dlopen(name, ffi.RTLD_NOW | getattr(ffi, "RTLD_NODELETE", 0))
    create = exported(handle, "TfLiteInterpreterCreate")
    if create is None:
        raise OSError("it does not export TfLiteInterpreterCreate, so it is some other library")
    path = name
    if not os.path.isabs(name) and sys.platform != "win32":
        info = ffi.new("Dl_info*")
        ffi.dlopen(None).dladdr(create, info)
        path = os.path.realpath(os.fsdecode(ffi.string(info.dli_fname)))
    # setdefault is atomic, so threads that race here all get the same object.
    library = _loaded.setdefault(path, Library(handle, path, source))
    return _loaded.setdefault(name, library)


def is_cut_short(path: str) -> bool:
    """Whether a 64-bit ELF file ends before its last table begins. dlopen would die of SIGBUS."""
    with open(path, "rb") as file:
        header = file.read(48)
    section_table = int.from_bytes(header[40:], "little")
    return header.startswith(b"\x7fELF\2\1") and section_table > os.path.getsize(path)


def exported(handle: Any, name: str) -> Any:
    """A symbol of any loaded library, or None."""
    try:
        return getattr(handle, name)
    except (AttributeError, ffi.error):  # not declared; declared but not exported
        return None

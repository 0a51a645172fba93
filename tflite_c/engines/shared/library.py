"""A loaded native library, and what its symbols say that it can do."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from ...errors import LibraryError, UnsupportedError
from ._ffi import ffi
from .heap import stand_ins


class MissingSymbolError(UnsupportedError, AttributeError):
    """The loaded library does not export a function."""


class Symbols:
    """The raw API: C functions and constants as attributes, under their C names."""

    def __init__(
        self,
        handle: Any,
        description: str,
        fallbacks: Mapping[str, Callable[..., Any]] | None = None,
    ) -> None:
        self._handle = handle
        self._description = description
        self._fallbacks = stand_ins() if fallbacks is None else fallbacks

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        value = self.find_symbol(name)
        if value is None:
            raise MissingSymbolError(f"{self._description} has no symbol {name}.")
        value = self._typed(name, value)
        setattr(self, name, value)
        return value

    def __dir__(self) -> list[str]:
        names = (name for name in dir(self._handle) if "lite" in name.lower())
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
        return self._fallbacks.get(name)

    def _typed(self, name: str, function: Any) -> Any:
        """For a function whose C type depends on the library."""
        return function

    def _create_takes_data(self) -> bool:
        """After 2.17, TfLiteOperatorCreateWithData took over the name TfLiteOperatorCreate."""
        return bool(
            exported(self._handle, "TfLiteOperatorGetUserData")
            and not exported(self._handle, "TfLiteOperatorCreateWithData")
        )


class Library:
    """The native library of an engine. `load_library` and `Interpreter.library` give one.

    `source` tells how it was first found: "argument", "environment", "bundled" or "system".
    """

    engine: ClassVar[str]
    title: ClassVar[str]
    feature_symbols: ClassVar[Mapping[str, tuple[str, ...]]]
    ffi: Any = ffi
    lib: Any

    def __init__(self, path: str, source: str, version: str) -> None:
        self.path = path
        self.source = source
        self.version = version

    def __str__(self) -> str:
        return f"{self.title} {self.version} at {self.path}"

    def __repr__(self) -> str:
        return f"<Library: {self}>"

    def has(self, *symbols: str) -> bool:
        """Whether the library exports all of these."""
        return all(hasattr(self.lib, symbol) for symbol in symbols)

    def require(self, feature: str, *symbols: str) -> None:
        """Raise UnsupportedError, naming `feature`, unless the library exports all of these."""
        if missing := [symbol for symbol in symbols if not self.has(symbol)]:
            raise UnsupportedError(
                f"{self} lacks support for {feature}: it does not export {', '.join(missing)}. "
                "Use the other engine, or name a library that does with `library=`."
            )

    def features(self) -> dict[str, bool]:
        """Which optional parts of the C API the library has."""
        return {feature: self.has(*symbols) for feature, symbols in self.feature_symbols.items()}


def locate(name: str) -> str:
    """The real path. A bare name that is not a file here is left for the system's loader."""
    if "\0" in name:
        raise LibraryError(f"The library path {name!r} contains a NUL character.")
    name = os.path.expanduser(name)
    return os.path.realpath(name) if os.path.dirname(name) or os.path.exists(name) else name


def open_library(name: str, flags: int = 0) -> Any:
    """The handle of any shared library, or an OSError that says what is wrong with it."""
    if not name:
        raise OSError("the path is empty")  # dlopen would return the running program
    if os.path.isabs(name) and not os.path.isfile(name):
        raise OSError("it is a directory" if os.path.isdir(name) else "no such file")
    if os.path.isabs(name) and _is_cut_short(name):
        raise OSError("the file is cut short; copy or download it again")
    # Never unload: at exit, worker threads may still be running the library's code.
    return ffi.dlopen(name, flags | ffi.RTLD_NOW | getattr(ffi, "RTLD_NODELETE", 0))


def exported(handle: Any, name: str) -> Any:
    """A symbol of any loaded library, or None."""
    try:
        return getattr(handle, name)
    except (AttributeError, ffi.error):  # not declared; declared but not exported
        return None


def _is_cut_short(path: str) -> bool:
    """Whether a 64-bit ELF file ends before its last table begins. dlopen would die of SIGBUS."""
    with open(path, "rb") as file:
        header = file.read(48)
    section_table = int.from_bytes(header[40:], "little")
    return header.startswith(b"\x7fELF\2\1") and section_table > os.path.getsize(path)

"""The native side of the delegate for Android's Neural Networks API."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

from ...errors import DelegateError
from ..shared._ffi import ffi
from ..shared.handle import Handle
from ..shared.library import Library

SYMBOLS = (
    "TfLiteNnapiDelegateOptionsDefault",
    "TfLiteNnapiDelegateCreate",
    "TfLiteNnapiDelegateDelete",
)


def system_has_nnapi() -> bool:
    # Before 3.13, Python on Android says that its platform is Linux.
    if not hasattr(sys, "getandroidapilevel"):
        return False
    try:
        ffi.dlopen("libneuralnetworks.so")
    except OSError:
        return False
    return True


def new_delegate(library: Library, changes: Mapping[str, object]) -> Handle:
    library.require("NNAPI", *SYMBOLS)
    options, strings = native_options(library, changes)
    pointer = library.lib.TfLiteNnapiDelegateCreate(options)
    if not pointer:
        raise DelegateError("NNAPI could not start. Leave it out of delegates=.")
    return Handle(pointer, library.lib.TfLiteNnapiDelegateDelete, strings)


def native_options(library: Library, changes: Mapping[str, object]) -> tuple[Any, list[Any]]:
    """A TfLiteNnapiDelegateOptions*, and the strings that it points to."""
    defaults = library.lib.TfLiteNnapiDelegateOptionsDefault()
    options, strings = ffi.new("TfLiteNnapiDelegateOptions *", defaults), []
    for name, value in changes.items():
        if isinstance(value, bytes):
            value = ffi.new("char[]", value)
            strings.append(value)
        elif name == "nnapi_support_library_handle":
            value = ffi.cast("void *", value)
        setattr(options, name, value)
    return options, strings

"""A shared library that makes delegates through `tflite_plugin_create_delegate`."""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping
from typing import Any

from ...errors import DelegateError, LibraryError, with_coral_advice
from ._ffi import ffi
from .handle import Handle
from .library import MissingSymbolError, exported, open_library
from .reporter import Reporter

_FUNCTIONS = ("tflite_plugin_create_delegate", "tflite_plugin_destroy_delegate")

_listening = threading.local()  # .reporter: that of the delegate that this thread set up last


def _report(text: Any) -> None:
    if text and hasattr(_listening, "reporter"):
        _listening.reporter.add(ffi.string(text).decode(errors="replace").strip())


# One for the whole process, since a plugin may keep it for as long as it likes.
_report_error = ffi.callback("void(*)(const char *)", _report)


def send_plugin_errors_to(reporter: Reporter) -> None:
    _listening.reporter = reporter


class PluginLibrary:
    def __init__(self, path: str) -> None:
        try:
            self._handle = open_library(path)
        except OSError as error:
            message = (
                f"Could not load the delegate's library {path!r}: {error}. "
                "Install the vendor's runtime for this machine, or give the file's full path."
            )
            raise LibraryError(with_coral_advice(message)) from None
        for name in _FUNCTIONS:
            if exported(self._handle, name) is None:
                raise MissingSymbolError(
                    f"{path!r} is not a delegate plugin (undefined symbol: {name}). "
                    "Name the vendor's external delegate library."
                )

    def new_delegate(self, options: Mapping[str, str], label: str) -> Handle:
        create, destroy = (getattr(self._handle, name) for name in _FUNCTIONS)
        keys, values = (
            [ffi.new("char[]", os.fsencode(text)) for text in texts]
            for texts in (options, options.values())
        )
        arrays = ffi.new("char *[]", keys), ffi.new("char *[]", values)
        send_plugin_errors_to(reporter := Reporter("The plugin"))
        pointer = create(*arrays, len(keys), _report_error)
        if not pointer:
            message = (
                f"{label} could not be created. Check its options, and that its device is "
                "connected and not in use."
            )
            raise reporter.error(with_coral_advice(message), DelegateError)
        return Handle(pointer, destroy, self._handle, keys, values, arrays)

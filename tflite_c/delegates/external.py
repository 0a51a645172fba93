"""Delegates in shared libraries of their own, such as the Edge TPU's and those of vendors' NPUs."""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping
from typing import Any

from ..engines.shared._ffi import ffi
from ..engines.shared.handle import Handle
from ..engines.shared.plugins import DelegatePlugin, Host
from ..engines.shared.reporter import Reporter
from ..engines.tflite.library import Library, MissingSymbolError, exported, is_cut_short, locate
from ..errors import ArgumentError, DelegateError, DTypeError, LibraryError

_FUNCTIONS = ("tflite_plugin_create_delegate", "tflite_plugin_destroy_delegate")

_listening = threading.local()  # .reporter: that of the delegate that this thread set up last


def _report(text: Any) -> None:
    if text and hasattr(_listening, "reporter"):
        _listening.reporter.add(ffi.string(text).decode(errors="replace").strip())


# One for the whole process, since a plugin may keep it for as long as it likes.
_report_error = ffi.callback("void(*)(const char *)", _report)


class ExternalDelegate(DelegatePlugin):
    """A delegate from a library that exports `tflite_plugin_create_delegate`.

    The first native delegate is made at once, so a missing device or a bad option fails here.
    Each is destroyed after the interpreters that use it.

    Args:
        path: The library's file, or a bare name for the system's loader to find.
        options: The plugin's own settings. Keys and values reach it as their `str`.
        shared: Give all interpreters one native delegate. By default each gets its own, since
            few delegates can serve two threads at once.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        options: Mapping[Any, Any] | None = None,
        *,
        shared: bool = False,
    ) -> None:
        if not isinstance(path, str | bytes | os.PathLike):
            raise DTypeError(f"A delegate's library is a path, not {type(path).__name__}.")
        self.path = locate(os.fsdecode(path))
        self.options = _as_text({} if options is None else options)
        self.shared = shared
        self._plugin = _open(self.path)
        self._owner: dict[None, Library] = {}  # of the shared delegate; setdefault is atomic
        self._ready = {os.getpid(): self._new_delegate()}  # a forked child cannot use its parent's

    def __reduce__(self) -> tuple[Any, ...]:
        return ExternalDelegate, (self.path, self.options), {"shared": self.shared}

    def __repr__(self) -> str:
        return f"ExternalDelegate({self.path!r}{f', {self.options}' if self.options else ''})"

    def _create(self, library: Library, reporter: Reporter, host: Host) -> Handle:
        if self.shared and (owner := self._owner.setdefault(None, library)) is not library:
            raise ArgumentError(
                f"{self!r} is shared, and already serves {owner}, so it cannot serve {library}. "
                "Make one for each library."
            )
        delegate = self._delegate()
        _listening.reporter = reporter
        return delegate

    def _delegate(self) -> Handle:
        process = os.getpid()
        if self.shared:
            return self._ready.get(process) or self._ready.setdefault(process, self._new_delegate())
        return self._ready.pop(process, None) or self._new_delegate()

    def _new_delegate(self) -> Handle:
        create, destroy = (getattr(self._plugin, name) for name in _FUNCTIONS)
        keys, values = (
            [ffi.new("char[]", os.fsencode(text)) for text in texts]
            for texts in (self.options, self.options.values())
        )
        arrays = ffi.new("char *[]", keys), ffi.new("char *[]", values)
        reporter = _listening.reporter = Reporter()
        pointer = create(*arrays, len(keys), _report_error)
        if not pointer:
            raise reporter.error(
                f"{self!r} could not be created. Check its options, and that its device is "
                "connected and not in use.",
                DelegateError,
            )
        return Handle(pointer, destroy, self._plugin, keys, values, arrays)


def _as_text(options: Mapping[Any, Any]) -> dict[str, str]:
    if not isinstance(options, Mapping):
        raise DTypeError(f"A delegate's options are a dict, not {type(options).__name__}.")
    texts = {str(key): str(value) for key, value in options.items()}
    for key, value in texts.items():
        if "\0" in key + value:
            raise ArgumentError(f"The delegate option {key!r} contains a NUL. Take it out.")
    return texts


def _open(path: str) -> Any:
    try:
        if not path or (os.path.isabs(path) and is_cut_short(path)):
            raise OSError("the path is empty, or the file is cut short")
        # Never unload: a driver's threads may outlive its last delegate.
        plugin = ffi.dlopen(path, ffi.RTLD_NOW | getattr(ffi, "RTLD_NODELETE", 0))
    except OSError as error:
        raise LibraryError(
            f"Could not load the delegate's library {path!r}: {error}. "
            "Install the vendor's runtime for this machine, or give the file's full path."
        ) from None
    for name in _FUNCTIONS:
        if exported(plugin, name) is None:
            raise MissingSymbolError(
                f"{path!r} is not a delegate plugin (undefined symbol: {name}). "
                "Name the vendor's external delegate library."
            )
    return plugin

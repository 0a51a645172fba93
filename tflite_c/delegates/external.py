"""Delegates in shared libraries of their own, such as the Edge TPU's and those of vendors' NPUs."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from ..engines.shared.handle import Handle
from ..engines.shared.library import Library, locate
from ..engines.shared.plugin_library import PluginLibrary, send_plugin_errors_to
from ..engines.shared.plugins import DelegatePlugin, Host
from ..engines.shared.reporter import Reporter
from ..errors import ArgumentError, DTypeError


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
        self._plugin = PluginLibrary(self.path)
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
        send_plugin_errors_to(reporter)
        return delegate

    def _delegate(self) -> Handle:
        process = os.getpid()
        if self.shared:
            return self._ready.get(process) or self._ready.setdefault(process, self._new_delegate())
        return self._ready.pop(process, None) or self._new_delegate()

    def _new_delegate(self) -> Handle:
        return self._plugin.new_delegate(self.options, repr(self))


def _as_text(options: Mapping[Any, Any]) -> dict[str, str]:
    if not isinstance(options, Mapping):
        raise DTypeError(f"A delegate's options are a dict, not {type(options).__name__}.")
    texts = {str(key): str(value) for key, value in options.items()}
    for key, value in texts.items():
        if "\0" in key + value:
            raise ArgumentError(f"The delegate option {key!r} contains a NUL. Take it out.")
    return texts

"""Carries the library's error text, and exceptions from Python callbacks, back to the caller."""

from __future__ import annotations

import ctypes
from collections import deque
from collections.abc import Callable
from typing import Any

from ...errors import RunError, TFLiteError
from ._ffi import ffi

_LONGEST_MESSAGE = 2048
_MOST_MESSAGES = 16

# Python's own vsnprintf is the one that has the same name on every platform.
_vsnprintf = ctypes.PYFUNCTYPE(
    ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p, ctypes.c_void_p
)(("PyOS_vsnprintf", ctypes.pythonapi))


def address(pointer: Any) -> int:
    return int(ffi.cast("uintptr_t", pointer))


class Reporter:
    """What went wrong during the calls into one native interpreter."""

    def __init__(self, library_title: str = "The library") -> None:
        self.fetch: Callable[[], str] = str  # for a library that holds its messages until asked
        self._title = library_title
        messages: deque[str] = deque(maxlen=_MOST_MESSAGES)
        self._messages = messages
        self._exceptions: list[BaseException] = []

        def report(_user_data: Any, template: Any, arguments: Any) -> None:
            text = ctypes.create_string_buffer(_LONGEST_MESSAGE)
            _vsnprintf(text, len(text), address(template), address(arguments))
            messages.append(text.value.decode(errors="replace").strip())

        self.report = self.callback("void(void *, const char *, void *)", report)

    def callback(self, signature: str, function: Callable[..., Any], failure: Any = None) -> Any:
        """A C function that returns `failure` when `function` raises, and keeps the exception."""
        exceptions = self._exceptions

        def keep(_type: object, exception: BaseException, traceback: Any) -> None:
            if not exceptions:
                exceptions.append(exception.with_traceback(traceback))

        return ffi.callback(signature, function, error=failure, onerror=keep)

    def check(self, status: int, summary: str, kind: type[TFLiteError] = RunError) -> None:
        """Raise for the native call that just returned `status`, if it or a callback failed."""
        if status or self._exceptions:
            raise self.error(summary, kind)
        self.fetch()
        self._messages.clear()

    @property
    def has_exception(self) -> bool:
        return bool(self._exceptions)

    def add(self, message: str) -> None:
        """Take a message that arrived by another way."""
        self._messages.append(message)

    def mentions(self, *lower_case_texts: str) -> bool:
        said = self._said().lower()
        return any(text in said for text in lower_case_texts)

    def error(self, summary: str, kind: type[TFLiteError] = RunError) -> BaseException:
        """A callback's exception if there was one, or else `summary` and the library's words."""
        detail = self._said()
        self._messages.clear()
        if self._exceptions:
            return self._exceptions.pop()
        return kind(f"{summary} {self._title} says: {detail}" if detail else summary)

    def _said(self) -> str:
        self._messages.extend(line.strip() for line in self.fetch().splitlines())
        return " ".join(self._messages)

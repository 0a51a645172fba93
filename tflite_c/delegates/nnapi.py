"""The delegate for Android's Neural Networks API."""

from __future__ import annotations

import os
import sys
from typing import Any

from ..engines.shared.handle import Handle
from ..engines.shared.library import Library
from ..engines.shared.plugins import DelegatePlugin, Host
from ..engines.shared.reporter import Reporter
from ..engines.tflite import nnapi
from ..engines.tflite.library import load_library
from ..errors import ArgumentError, UnsupportedError

_PREFERENCES = {"undefined": -1, "low_power": 0, "fast_single_answer": 1, "sustained_speed": 2}


class NNAPI(DelegatePlugin):
    """Android's NNAPI, for `delegates=`. An option left as None keeps the library's default.

    Args:
        execution_preference: "undefined", "low_power", "fast_single_answer" or "sustained_speed".
        accelerator_name: The one device to use.
        cache_dir: Where drivers may keep compiled models. It needs `model_token`.
        model_token: A name that is unique to the model.
        disallow_nnapi_cpu: Leave to TFLite what only NNAPI's slow reference device could run.
        allow_fp16: Let float32 be computed in float16.
        max_number_delegated_partitions: Keep only the largest so many. 0 or less keeps all.
        nnapi_support_library_handle: The address of an NnApiSLDriverImplFL5 to use in place of the
            system's NNAPI. It must outlive the interpreter.

    Raises:
        UnsupportedError: Off Android, where the library would do nothing and report success.
    """

    _engine = "tflite"

    def __init__(
        self,
        *,
        execution_preference: str | None = None,
        accelerator_name: str | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
        model_token: str | None = None,
        disallow_nnapi_cpu: bool | None = None,
        allow_fp16: bool | None = None,
        max_number_delegated_partitions: int | None = None,
        nnapi_support_library_handle: int | None = None,
    ) -> None:
        if execution_preference not in (None, *_PREFERENCES):
            raise ArgumentError(
                f"execution_preference is one of {list(_PREFERENCES)}, "
                f"not {execution_preference!r}."
            )
        if (cache_dir is None) != (model_token is None):
            raise ArgumentError("NNAPI caches only with both cache_dir and model_token.")
        most, address = max_number_delegated_partitions, nnapi_support_library_handle
        given = {
            "execution_preference": _PREFERENCES.get(execution_preference or ""),
            "accelerator_name": _text("accelerator_name", accelerator_name),
            "cache_dir": _text("cache_dir", cache_dir),
            "model_token": _text("model_token", model_token),
            "disallow_nnapi_cpu": _integer("disallow_nnapi_cpu", disallow_nnapi_cpu, 0, 1),
            "allow_fp16": _integer("allow_fp16", allow_fp16, 0, 1),
            "max_number_delegated_partitions": _integer(
                "max_number_delegated_partitions", most, -(2**31), 2**31 - 1
            ),
            "nnapi_support_library_handle": _integer(
                "nnapi_support_library_handle", address, 1, 2 * sys.maxsize + 1
            ),
        }
        self._changes = {name: value for name, value in given.items() if value is not None}
        _require_nnapi()

    def __repr__(self) -> str:
        return "NNAPI"

    @staticmethod
    def is_supported(library: Library | str | os.PathLike[str] | None = None) -> bool:
        """Whether this system has NNAPI, and the library has its delegate."""
        return nnapi.system_has_nnapi() and load_library(library).has(*nnapi.SYMBOLS)

    def _create(self, library: Library, reporter: Reporter, host: Host) -> Handle:
        _require_nnapi()  # this may have been pickled elsewhere
        return nnapi.new_delegate(library, self._changes)


def _require_nnapi() -> None:
    if not nnapi.system_has_nnapi():
        raise UnsupportedError(
            "NNAPI exists only on Android 8.1 and later, and this system lacks it. Check "
            "NNAPI.is_supported() first, or leave it out: XNNPACK then runs the model."
        )


def _text(name: str, value: Any) -> bytes | None:
    if value is None:
        return None
    if not isinstance(value, (str, os.PathLike)) or b"\0" in os.fsencode(value):
        raise ArgumentError(f"{name} must be a str without NUL characters, not {value!r}.")
    return os.fsencode(value)


def _integer(name: str, value: Any, low: int, high: int) -> int | None:
    if value is not None and not (isinstance(value, int) and low <= value <= high):
        wanted = "True or False" if high == 1 else f"an int from {low} to {high}"
        raise ArgumentError(f"{name} must be {wanted}, not {value!r}.")
    return None if value is None else int(value)

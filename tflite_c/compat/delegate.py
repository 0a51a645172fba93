"""External delegates, with LiteRT's errors."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from ..delegates.external import ExternalDelegate
from ..errors import ArgumentError, DelegateError


class Delegate(ExternalDelegate):
    """One native delegate, which every interpreter that is given it shares."""

    def __init__(
        self, library: str | os.PathLike[str], options: Mapping[Any, Any] | None = None
    ) -> None:
        try:
            super().__init__(library, options or None, shared=True)
        except DelegateError as error:
            message = f"Failed to load delegate from {library}\n{error}"
            raise ArgumentError(message) from None


def load_delegate(
    library: str | os.PathLike[str], options: Mapping[Any, Any] | None = None
) -> Delegate:
    """Raises OSError if the library cannot be loaded, and ValueError if it makes no delegate."""
    return Delegate(library, options)

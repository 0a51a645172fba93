"""An interpreter's arguments, as far as an engine needs them."""

from __future__ import annotations

from typing import NamedTuple

from ...xnnpack import XNNPack
from .plugins import DelegatePlugin, OperatorPlugin


class Settings(NamedTuple):
    threads: int = 1
    xnnpack: XNNPack | None = None
    delegates: tuple[DelegatePlugin, ...] = ()
    operators: tuple[OperatorPlugin, ...] = ()
    keep: tuple[int, ...] = ()
    optimize: bool | str = False
    reference_kernels: bool = False

    @property
    def has_stateful_plugin(self) -> bool:
        return any(operator.stateful for operator in self.operators) or any(
            delegate.stateful for delegate in self.delegates
        )

"""All that decides how one configuration's interpreter is made."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from ..engines.shared.plugins import DelegatePlugin, OperatorPlugin
from ..interpreter import Interpreter
from ..runner import Runner, Shapes
from ..xnnpack import XNNPack
from .opening import open_runner


class DelegateFile(NamedTuple):
    """An `ExternalDelegate` that is not loaded yet, so that only a child process will load it."""

    path: str
    options: Mapping[str, Any]

    def __repr__(self) -> str:
        return f"ExternalDelegate({self.path!r}{f', {self.options}' if self.options else ''})"


class Configuration(NamedTuple):
    model: str | bytes
    signature: str | None
    shapes: Shapes
    backend: str
    threads: int
    xnnpack: XNNPack | None
    delegate: DelegatePlugin | DelegateFile | None
    operators: tuple[OperatorPlugin, ...]
    optimize: bool
    library: str | None

    def open(self) -> tuple[Interpreter, Runner]:
        delegate = self.delegate
        if isinstance(delegate, DelegateFile):
            from ..delegates.external import ExternalDelegate

            delegate = ExternalDelegate(*delegate)
        return open_runner(
            self.model,
            self.signature,
            self.shapes,
            threads=self.threads,
            xnnpack=self.xnnpack or False,
            delegates=[] if delegate is None else [delegate],
            operators=self.operators,
            optimize=self.optimize,
            library=self.library,
        )

    def code(self) -> str:
        """One line of Python that does what `open` does. Its reader has `model` and `operators`."""
        parts = [repr(self.model) if isinstance(self.model, str) else "model"]
        parts.append(f"threads={self.threads}")
        if self.xnnpack is None:
            parts.append("xnnpack=False")
        elif self.xnnpack != XNNPack():
            parts.append(f"xnnpack=tfl.{self.xnnpack!r}".replace("=Weights", "=tfl.Weights"))
        if self.delegate is not None:
            ours = type(self.delegate).__module__.startswith("tflite_c.")
            parts.append(f"delegates=[{f'tfl.{self.delegate!r}' if ours else 'delegate'}]")
        if self.operators:
            parts.append("operators=operators")
        if self.shapes and self.signature is None:
            parts.append(f"shapes={self.shapes}")
        if not self.optimize:
            parts.append("optimize=False")
        if self.library is not None:
            parts.append(f"library={self.library!r}")
        line = f"net = tfl.Interpreter({', '.join(parts)})"
        if self.signature is None:
            return line
        line += f".signatures[{self.signature!r}]"
        return f"{line}; net.resize({self.shapes})" if self.shapes else line

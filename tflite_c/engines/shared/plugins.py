"""What delegates and custom operators implement to join a native interpreter.

One `Interpreter` may build several native interpreters in its life, so each method can be called
many times. Whatever it returns is kept until that native interpreter has been deleted.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Any

from ...graph import Subgraph
from ..tflite.library import Library
from .handle import Handle
from .reporter import Reporter


class Host:
    """What one native interpreter offers to kernels that are written in Python."""

    def __init__(self, subgraphs: Sequence[Subgraph]) -> None:
        self.subgraphs = subgraphs
        self.indices: dict[Any, int] = {}  # of subgraphs, by TfLiteContext*; filled after creation
        self.held: list[object] = []  # as long as the interpreter, but the collector can see it


class DelegatePlugin(ABC):
    """What `delegates=` takes."""

    stateful: bool = False

    @abstractmethod
    def _create(self, library: Library, reporter: Reporter, host: Host) -> Handle:
        """A TfLiteDelegate*. Make callbacks with `reporter.callback`."""


class OperatorPlugin(ABC):
    """What `operators=` takes."""

    name: str
    versions: Collection[int] = (1,)
    _yields_to_xnnpack = False  # as the package's own do
    stateful: bool = False

    @abstractmethod
    def _attach(self, library: Library, reporter: Reporter, options: Any, host: Host) -> object:
        """Add this to a TfLiteInterpreterOptions*. Make callbacks with `reporter.callback`."""


class OptionsPlugin(ABC):
    """An observer, such as the profiler, that is set on the interpreter's options."""

    @abstractmethod
    def _attach(self, library: Library, reporter: Reporter, options: Any) -> object:
        """Add this to a TfLiteInterpreterOptions*."""

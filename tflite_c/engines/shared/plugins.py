"""What delegates and custom operators implement to join a session.

One `Interpreter` may open several sessions in its life, so each method can be called many times.
Whatever it returns is kept until that session has been deleted.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Any, Protocol

from ...errors import ArgumentError
from ...graph import Subgraph
from .handle import Handle
from .library import Library
from .reporter import Reporter


class NodeKernel(Protocol):
    """One node of one session; see kernel.py."""

    def prepare(self, context: Any, node: Any, subgraph: Subgraph, lib: Any) -> None: ...
    def invoke(self, context: Any) -> None: ...
    def free(self) -> None: ...


class DelegatePlugin(ABC):
    """What `delegates=` takes."""

    stateful: bool = False
    _engine: str | None = None  # the only one that has it

    @abstractmethod
    def _create(self, library: Library, reporter: Reporter, host: Host) -> Handle:
        """A TfLiteDelegate*. Make callbacks with `reporter.callback`."""


class OperatorPlugin(ABC):
    """What `operators=` takes."""

    name: str
    versions: Collection[int] = (1,)
    in_place: int = 0
    stateful: bool = False
    _yields_to_xnnpack = False  # as the package's own do

    @abstractmethod
    def _kernel(self, version: int, options: bytes) -> NodeKernel:
        """The kernel for one node."""


class Host:
    """What one session offers to kernels that are written in Python."""

    def __init__(self, subgraphs: Sequence[Subgraph]) -> None:
        self.subgraphs = subgraphs
        self.indices: dict[Any, int] = {}  # of subgraphs, by TfLiteContext*
        self.held: list[object] = []  # as long as the session, but the collector can see it


def check_identity(name: object, versions: object) -> None:
    if not isinstance(name, str) or not name or "\0" in name:
        raise ArgumentError(f"An operator's name is the str that the model uses, not {name!r}.")
    if not (
        isinstance(versions, Collection)
        and versions
        and all(isinstance(version, int) and 0 < version < 2**31 for version in versions)
    ):
        raise ArgumentError(
            f"The versions of {name!r} must list positive integers, as in (1, 2), not {versions!r}."
        )

"""What a Python delegate sees of a subgraph while it chooses nodes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import get_ident
from typing import Any

from ..engines.shared._ffi import ffi
from ..engines.shared.context import integers
from ..engines.tflite.library import Library
from ..errors import NotFoundError, StateError
from ..graph import Subgraph


class _Loan:
    """A TfLiteOpaqueContext*, which one thread may use until the callback returns."""

    def __init__(self, library: Library, native: Any) -> None:
        self.library = library
        self.native = native
        self.thread: int | None = get_ident()


class SubgraphContext:
    """A subgraph on offer.

    Attributes:
        index, name, tensors, inputs, outputs: As in the model's `Subgraph`.
        nodes: Those that no delegate has taken yet, in the order in which they run.
    """

    def __init__(self, loan: _Loan, native: Any, subgraphs: Sequence[Subgraph], index: int) -> None:
        self._loan, self._subgraphs = loan, subgraphs
        own, plan = subgraphs[index], ffi.new("TfLiteIntArray **")
        self.index, self.name, self.tensors = index, own.name, own.tensors
        self.inputs, self.outputs = own.inputs, own.outputs
        if loan.library.lib.TfLiteOpaqueContextGetExecutionPlan(native, plan):
            raise StateError(f"The library does not show the nodes of subgraph {index}.")
        self.nodes = tuple(own.operators[i] for i in integers(plan[0]) if i < len(own.operators))

    def subgraph(self, index: int) -> SubgraphContext:
        """The context of another subgraph, such as one of `node.called_subgraphs`."""
        lib, native = self._use(index, "TfLiteOpaqueContextAcquireSubgraphContext")
        acquired = ffi.new("TfLiteOpaqueContext **")
        if lib.TfLiteOpaqueContextAcquireSubgraphContext(native, index, acquired):
            raise StateError(f"The library does not lend the context of subgraph {index}.")
        try:
            return SubgraphContext(self._loan, acquired[0], self._subgraphs, index)
        finally:
            lib.TfLiteOpaqueContextReleaseSubgraphContext(native, index)

    def skip_subgraph(self, index: int) -> None:
        """Offer a subgraph to no delegate, since this one runs the nodes that call it."""
        lib, native = self._use(index, "TfLiteOpaqueContextMarkSubgraphAsDelegationSkippable")
        if lib.TfLiteOpaqueContextMarkSubgraphAsDelegationSkippable(native, index):
            raise StateError(f"Subgraph {index} cannot be skipped. Name one that a node calls.")

    def _use(self, index: int, symbol: str) -> tuple[Any, Any]:
        loan = self._loan
        if loan.thread != get_ident():
            raise StateError("A context reaches other subgraphs only inside supports or select.")
        if not isinstance(index, int) or not 0 <= index < len(self._subgraphs):
            raise NotFoundError(
                f"The subgraphs are 0 to {len(self._subgraphs) - 1}, not {index!r}."
            )
        loan.library.require("subgraph contexts", symbol)
        return loan.library.lib, loan.native


@contextmanager
def lend_context(
    library: Library, native: Any, subgraphs: Sequence[Subgraph], index: int
) -> Iterator[SubgraphContext]:
    loan = _Loan(library, native)
    try:
        yield SubgraphContext(loan, native, subgraphs, index)
    finally:
        loan.thread = None

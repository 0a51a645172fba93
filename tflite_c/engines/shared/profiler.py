"""The part of a profiler that works through the contexts, alike on both engines."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ._ffi import ffi
from .session import NativeSession

_REPORTS_OWN_OPERATORS = 4  # kTfLiteDelegateFlagsPerOperatorProfiling


class NativeProfiler:
    most_events = 500_000  # libLiteRt's buffer holds a few more
    overflowed = False

    def watch(self, session: NativeSession) -> None:
        """Call this once the session is allocated."""
        self._contexts = list(session.contexts.values())
        self.resizing_subgraphs = set()
        for index, context in session.contexts.items():
            subgraph = session.subgraphs[index]
            if any(context.dynamic_tensors(len(subgraph.tensors))):
                self.resizing_subgraphs.add(index)
            for position in context.plan():
                if position >= len(subgraph.operators):
                    # Otherwise the library would not say when the partition begins and ends.
                    context.node(position)[0].delegate.flags &= ~_REPORTS_OWN_OPERATORS

    @contextmanager
    def without_kernel_times(self) -> Iterator[None]:
        """Delegates find the profiler in the context. The library has a pointer of its own."""
        profilers = [(context.pointer, context.pointer.profiler) for context in self._contexts]
        for context, _ in profilers:
            context.profiler = ffi.NULL
        yield
        for context, profiler in profilers:
            context.profiler = profiler

"""Reads the events that libLiteRt's profiler has collected. Its clock counts microseconds."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count
from typing import Any

from ...core.engine import BEGIN, END, KERNEL, Recording
from ...graph.calls import calling_nodes
from ..shared._ffi import ffi
from ..shared.profiler import NativeProfiler
from ..shared.session import NativeSession
from .compiling import check, made


class EventProfiler(NativeProfiler):
    def __init__(self, session: NativeSession) -> None:
        self.watch(session)
        self._session = session
        self._lib = lib = session.library.lib
        self._native = made(
            lib.LiteRtCompiledModelGetProfiler, "LiteRtProfiler", session.handle.pointer
        )
        self._callees = {
            (subgraph.index, node.index): node.called_subgraphs
            for subgraph in session.subgraphs
            for node in calling_nodes(subgraph.operators)
        }
        self._nodes_run = count()
        if session.program.nodes_named(["WHILE"]):  # nothing else can run for ever
            self._poll = session.reporter.callback("bool(void *)", self._has_overflowed, True)
            pointer = session.handle.pointer
            check(lib.LiteRtSetCompiledModelCancellationFunction(pointer, ffi.NULL, self._poll))
        self._restart()

    def take(self) -> Recording:
        lib = self._lib
        self._session.reporter.check(0, "")
        total = made(lib.LiteRtGetNumProfilerEvents, "int", self._native)
        self.overflowed |= total > self.most_events
        events = ffi.new("LiteRtProfiledEvent[]", total + 1)
        if total and not self.overflowed:
            check(lib.LiteRtGetProfilerEvents(self._native, total, events))
        recording: Recording = []
        open_nodes: list[tuple[int, tuple[int, ...]]] = []  # when each ends, and what it calls
        for event in events[0:total]:
            if event.event_type == lib.kLiteRtOperatorInvokeEvent:
                while open_nodes and event.subgraph not in open_nodes[-1][1]:
                    recording += open_nodes.pop()[0], END, 0, 0
                start = 1000 * event.start_timestamp_us
                recording += start, BEGIN, event.node, event.subgraph
                callees = self._callees.get((event.subgraph, event.node), ())
                open_nodes.append((start + 1000 * event.elapsed_time_us, callees))
            elif event.event_type == lib.kLiteRtDelegateProfiledOperatorInvokeEvent and open_nodes:
                recording += open_nodes[-1][0], KERNEL, ffi.string(event.tag), event.elapsed_time_us
        for end, _ in reversed(open_nodes):
            recording += end, END, 0, 0
        self._restart()
        return recording

    def event_cost(self, recordings: Sequence[Recording]) -> float:
        return 0

    def _restart(self) -> None:
        self._nodes_run = count()
        check(self._lib.LiteRtResetProfiler(self._native))
        check(self._lib.LiteRtStartProfiler(self._native))

    def _has_overflowed(self, _: Any) -> bool:
        self.overflowed |= 2 * next(self._nodes_run) > self.most_events
        return self.overflowed

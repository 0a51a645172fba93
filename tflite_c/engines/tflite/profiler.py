"""Hears the library's operator events, and does as little as it can until they are over."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from time import perf_counter_ns
from typing import Any

from ...core.engine import BEGIN, END, KERNEL, Recording
from ..shared._ffi import ffi
from ..shared.library import Library
from ..shared.profiler import NativeProfiler
from ..shared.reporter import Reporter
from ..shared.session import NativeSession


class TelemetryProfiler(NativeProfiler):
    def __init__(self, library: Library, reporter: Reporter, options: Any) -> None:
        library.require("profiling", "TfLiteInterpreterOptionsSetTelemetryProfiler")
        self._reporter = reporter
        self._fields: Recording = []
        self._cancel: Callable[[], object] = int
        fields, limit = self._fields, 4 * self.most_events
        record, clock, text = fields.extend, perf_counter_ns, ffi.string

        def begin(_profiler: Any, _name: Any, node: int, subgraph: int) -> int:
            record((clock(), BEGIN, node, subgraph))
            return 0

        def end(_profiler: Any, _event: int) -> None:
            record((clock(), END, 0, 0))
            if len(fields) > limit:
                fields.clear()
                self.overflowed = True
                self._cancel()

        def kernel(_profiler: Any, name: Any, microseconds: int, _at: int, _subgraph: int) -> None:
            record((clock(), KERNEL, text(name) if name else b"", microseconds))

        heard: dict[str, Callable[..., Any]] = {
            "ReportBeginOpInvokeEvent": begin,
            "ReportEndOpInvokeEvent": end,
            "ReportOpInvokeEvent": kernel,
        }
        self._callbacks = {
            name: reporter.callback(field.type, heard.get(name, lambda *_: None))
            for name, field in ffi.typeof("TfLiteTelemetryProfilerStruct").fields
            if name != "data"
        }
        self._native = ffi.new("TfLiteTelemetryProfilerStruct *", self._callbacks)
        library.lib.TfLiteInterpreterOptionsSetTelemetryProfiler(options, self._native)

    def watch(self, session: NativeSession) -> None:
        super().watch(session)
        self._cancel = partial(session.library.lib.TfLiteInterpreterCancel, session.handle.pointer)

    def take(self) -> Recording:
        self._reporter.check(0, "")  # Ctrl-C may have arrived inside a callback
        taken = self._fields.copy()
        self._fields.clear()
        return taken

    def event_cost(self, recordings: Sequence[Recording]) -> float:
        for _ in range(32):
            self._native.ReportEndOpInvokeEvent(self._native, 0)
        at_most: float = statistics.median(b - a for a, b in pairwise(self.take()[::4]))
        # Between two operators the library does next to nothing, unless it is resizing tensors.
        gaps = [
            recording[at + 4] - recording[at]
            for recording in recordings
            for at in range(0, min(len(recording), 1024) - 4, 4)
            if (recording[at + 1], recording[at + 5]) == (END, BEGIN)
        ]
        return min(at_most, statistics.median(gaps)) if gaps else at_most

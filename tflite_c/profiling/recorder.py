"""Hears the library's operator events, and does as little as it can until they are over."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterator
from itertools import pairwise
from time import perf_counter_ns
from typing import Any

from ..engines.shared._ffi import ffi
from ..engines.shared.plugins import OptionsPlugin
from ..engines.shared.reporter import Reporter
from ..engines.tflite.library import Library

BEGIN, END, KERNEL = range(3)
MOST_EVENTS = 2_000_000  # in one inference; only a long loop has as many

# Nanoseconds, then one of: BEGIN, node, subgraph; END, 0, 0; KERNEL, name, microseconds.
Event = tuple[int, int, Any, int]


class Recorder(OptionsPlugin):
    def __init__(self) -> None:
        # Flat, since a tuple for each event would set off the garbage collector mid-inference.
        self._fields: list[Any] = []
        self._profiler: Any = None
        self.overflowed = False
        self.on_overflow: Callable[[], None] = lambda: None

    def take(self) -> list[Any]:
        """The events since the last call, to be read with `events`."""
        taken = self._fields.copy()
        self._fields.clear()
        return taken

    def callback_cost(self, recordings: list[list[Any]]) -> float:
        """The nanoseconds that recording adds between one event and the next."""
        for _ in range(32):
            self._profiler.ReportEndOpInvokeEvent(self._profiler, 0)
        at_most = statistics.median(b[0] - a[0] for a, b in pairwise(events(self.take())))
        # Between two operators the library does next to nothing, unless it is resizing tensors.
        gaps = [
            b[0] - a[0]
            for recording in recordings
            for a, b in pairwise(events(recording[:1024]))
            if (a[1], b[1]) == (END, BEGIN)
        ]
        return min(at_most, statistics.median(gaps)) if gaps else at_most

    def _attach(self, library: Library, reporter: Reporter, options: Any) -> object:
        library.require("profiling", "TfLiteInterpreterOptionsSetTelemetryProfiler")
        fields, limit = self._fields, 4 * MOST_EVENTS
        record, clock, text = fields.extend, perf_counter_ns, ffi.string

        def begin(_profiler: Any, _name: Any, node: int, subgraph: int) -> int:
            record((clock(), BEGIN, node, subgraph))
            return 0

        def end(_profiler: Any, _event: int) -> None:
            record((clock(), END, 0, 0))
            if len(fields) > limit:
                fields.clear()
                self.overflowed = True
                self.on_overflow()

        def kernel(_profiler: Any, name: Any, microseconds: int, _at: int, _subgraph: int) -> None:
            record((clock(), KERNEL, text(name) if name else b"", microseconds))

        heard: dict[str, Callable[..., Any]] = {
            "ReportBeginOpInvokeEvent": begin,
            "ReportEndOpInvokeEvent": end,
            "ReportOpInvokeEvent": kernel,
        }
        callbacks = {
            name: reporter.callback(field.type, heard.get(name, lambda *_: None))
            for name, field in ffi.typeof("TfLiteTelemetryProfilerStruct").fields
            if name != "data"
        }
        self._profiler = ffi.new("TfLiteTelemetryProfilerStruct *", callbacks)
        library.lib.TfLiteInterpreterOptionsSetTelemetryProfiler(options, self._profiler)
        return self._profiler, callbacks


def events(recording: list[Any]) -> Iterator[Event]:
    fields = iter(recording)
    return zip(fields, fields, fields, fields, strict=True)

"""Turns the events of one inference into spans, named as in the user's file."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from ..core.engine import BEGIN, END, KERNEL, XNNPACK, Profiler, Recording, Session, Step
from ..graph import Graph, Node
from .result import OperatorTime
from .xnnpack_kernels import family, match_kernels

_WHOLE = -1
_SHORT_KERNEL_US = 20  # gathering takes some tenths of a microsecond for each
_CALIBRATION_RUNS = 7

Key = tuple[int, int, int]  # subgraph, the library's node, and a kernel inside it or _WHOLE


class Stretch(NamedTuple):
    key: Key
    start: float  # microseconds
    end: float
    own: float | None  # without what it encloses; None for a partition that its kernels fill


class _Call:
    """One call of an operator, as its events come in."""

    __slots__ = ("enclosed", "end", "kernels", "key", "start")

    def __init__(self, key: Key, start: float) -> None:
        self.key = key
        self.start = self.end = start
        self.enclosed = 0.0
        self.kernels: list[tuple[bytes, int]] = []


class TimelineReader:
    """Make one before recording starts. `operators` describes each key that `read` has given."""

    def __init__(self, file: Graph, session: Session, profiler: Profiler) -> None:
        self._file = file
        self._profiler = profiler
        self._gathering: dict[Key, float] = {}
        self._steps: dict[Key, Step] = {
            (subgraph, index, _WHOLE): step
            for subgraph in range(len(session.subgraphs))
            for index, step in session.steps(subgraph).items()
        }
        self.operators = {key: self._describe_step(key[0], s) for key, s in self._steps.items()}

    def calibrate(self, record: Callable[[], Recording]) -> None:
        """Learn how long XNNPACK takes to gather its kernels' times, where that matters."""

        def shortest(runs: int) -> dict[Key, float]:
            times: dict[Key, float] = {}
            for recording in [record() for _ in range(runs)]:
                for key, start, end, _ in self.read(recording, 0):
                    times[key] = min(end - start, times.get(key, math.inf))
            return times

        once = shortest(1)
        kernels = Counter((*key[:2], _WHOLE) for key in once if key[2] != _WHOLE)
        crowded = [key for key, count in kernels.items() if once[key] < count * _SHORT_KERNEL_US]
        if sum(kernels[key] for key in crowded) * _SHORT_KERNEL_US < max(once.values(), default=1):
            return
        reporting = shortest(_CALIBRATION_RUNS)
        with self._profiler.without_kernel_times():
            silent = shortest(_CALIBRATION_RUNS)
        for key in reporting.keys() & silent.keys() & set(crowded):
            self._gathering[key] = reporting[key] - silent[key]

    def read(self, recording: Recording, callback_cost: float) -> list[Stretch]:
        """In the order in which they begin."""
        begun: list[_Call] = []
        stack: list[_Call] = []
        now, previous, previous_kind, foreign = 0.0, 0, KERNEL, 0
        fields = iter(recording)
        for time, kind, first, second in zip(fields, fields, fields, fields, strict=True):
            # XNNPACK reports its kernels after the last has run, so those events take no time.
            gap = 0 if previous_kind == KERNEL else max(time - previous - callback_cost, 0) / 1000
            previous, previous_kind = time, kind
            if kind == BEGIN and (foreign or (stack and self._is_partition(stack[-1].key))):
                foreign += 1  # some delegates number their own operators
            elif kind == END and foreign:
                foreign -= 1
            elif kind == BEGIN:
                # Behind a tensor whose size depends on the data, each run prepares nodes anew.
                # That counts for the node; any other gap counts only for an enclosing loop.
                prepares = second in self._profiler.resizing_subgraphs
                gap = gap if prepares or stack else 0
                stack.append(_Call((second, first, _WHOLE), now if prepares else now + gap))
                begun.append(stack[-1])
            elif kind == END:
                done = stack.pop()
                unexplained = now - done.start - sum(time for _, time in done.kernels)
                gap -= max(min(self._gathering.get(done.key, 0), unexplained), 0)
                done.end = now + gap
                if stack:
                    stack[-1].enclosed += done.end - done.start
            elif stack and self._steps[stack[-1].key].backend == XNNPACK:
                stack[-1].kernels.append((first, second))
            now += gap
        return [stretch for done in begun for stretch in self._stretches(done)]

    def _is_partition(self, key: Key) -> bool:
        return self._steps[key].partition is not None

    def _stretches(self, done: _Call) -> list[Stretch]:
        key, start, end, kernels = done.key, done.start, done.end, done.kernels
        if not kernels:
            return [Stretch(key, start, end, max(end - start - done.enclosed, 0))]
        if (*key[:2], len(kernels) - 1) not in self.operators:
            self._describe_kernels(key, [name.decode(errors="replace") for name, _ in kernels])
        # XNNPACK rounds each time down to whole microseconds. The partition's time tells how much
        # was lost, and every kernel gets back an equal part.
        lost = (end - start - sum(time for _, time in kernels)) / len(kernels)
        stretches = [Stretch(key, start, end, None)]
        for position, (_, time) in enumerate(kernels):
            stop = min(start + max(time + lost, 0), end)
            stretches.append(Stretch((*key[:2], position), start, stop, stop - start))
            start = stop
        return stretches

    def _describe_step(self, subgraph: int, step: Step) -> OperatorTime:
        if step.partition is None:
            return self._describe(subgraph, step, step.nodes[0], step.nodes[0].name)
        return self._describe(subgraph, step, None, f"{step.backend} partition")

    def _describe_kernels(self, key: Key, kernels: list[str]) -> None:
        step = self._steps[key]
        for position, node in enumerate(match_kernels(kernels, step.nodes)):
            described = self._describe(key[0], step, node, kernels[position])
            self.operators[key[0], key[1], position] = described

    def _describe(self, subgraph: int, step: Step, node: Node | None, kernel: str) -> OperatorTime:
        if node is None:
            index, name = None, family(kernel)
        else:
            stored = self._file.subgraphs[subgraph].operators[node.origin]
            # A composite's options name it, as "odml.rms_norm".
            index, name = stored.index, stored.options.get("name") or stored.name
        return OperatorTime(subgraph, index, name, kernel, step.backend, step.partition)

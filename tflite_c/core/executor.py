"""Keeps a working session behind one `Interpreter`, and replaces it when it must."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from ..dtypes import Array, Shape
from ..errors import CancelledError, FallbackWarning, RunError, RunTimeoutError, StateError
from .buffers import IOBuffers
from .engine import (
    AllocatedSubgraph,
    Engine,
    LateShapeError,
    Session,
    ShapePlan,
    XNNPackError,
    XNNPackShare,
)
from .process import executors

if TYPE_CHECKING:
    from .state import FedBackState
    from .state_pairs import StatePair


class Executor:
    """Every method but `cancel` needs the claim; see `ExecutorRef`.

    `successor` makes the engine that takes over, for good, once any input's shape changes.
    """

    __slots__ = (
        "__weakref__",
        "_holds_state",
        "_plans",
        "_profiled",
        "_share",
        "_successor",
        "buffers",
        "engine",
        "idle",
        "session",
        "state",
    )

    def __init__(
        self, engine: Engine, successor: Callable[[], Engine] | None, pairs: Sequence[StatePair]
    ) -> None:
        self.idle = True  # absent while a call has the claim
        self.engine = engine
        self.session: Session | None = None
        self.buffers = {i: IOBuffers(engine.subgraphs[i]) for i in engine.graph.entries}
        self.state: FedBackState | None = None
        if pairs:
            from .state import FedBackState

            self.state = FedBackState(pairs, self.buffers)
        self._successor = successor
        self._plans: dict[int, ShapePlan] = {}  # of the subgraphs that have been used
        self._holds_state = False  # that only this session has
        self._share = XNNPackShare.ALL
        self._profiled = False
        executors.add(self)

    @property
    def is_stateful(self) -> bool:
        return self.engine.is_stateful or self.state is not None

    def profiled_copy(self) -> Executor:
        """An executor with these shapes and input values, whose sessions have a profiler."""
        values = self.state.values.values() if self.state else ()
        copy = Executor(self.engine, self._successor, [value.pair for value in values])
        for value in values:
            assert copy.state is not None
            copy.state.write(value.pair.name, value.array)
        copy._profiled, copy._share = True, self._share
        copy._plans = dict(self._plans)
        for index, buffers in self.buffers.items():
            copy.buffers[index].copy_inputs(buffers)
        return copy

    def resize(self, buffers: IOBuffers, changes: Mapping[int, Shape]) -> None:
        """Change input shapes, given by tensor index. A refusal changes nothing."""
        before, index = dict(buffers.shapes), buffers.subgraph.index
        shapes = {**before, **(self.state.shapes(index) if self.state else {}), **changes}
        if shapes != before:
            self._resize(buffers, before, shapes)
        if self.state:
            self.state.follow(index, changes)

    def _resize(
        self, buffers: IOBuffers, before: dict[int, Shape], shapes: dict[int, Shape]
    ) -> None:
        index = buffers.subgraph.index
        engine = self.engine if self._successor is None else self._successor()
        plan = engine.check(index, shapes)
        if engine is not self.engine:
            self._discard()
            self.engine, self._successor, self._plans = engine, None, {}
        if self._holds_state and engine.resize_clears_state:
            self._holds_state = False
        if not (self._share or self._holds_state):  # XNNPACK may cope with the new shapes
            self._share = XNNPackShare.ALL
            self._discard()
        try:
            buffers.set_shapes(shapes)
            self._plans[index] = plan
            self.prepare(buffers)
        except Exception:
            buffers.set_shapes(before)
            self._plans.pop(index, None)
            raise

    def prepare(self, buffers: IOBuffers) -> None:
        """Allocate, unless that would finalize a weights cache that others may still join."""
        if not self.session_for(buffers).is_waiting:
            self.allocate(buffers)

    def allocate(self, buffers: IOBuffers) -> AllocatedSubgraph:
        if buffers.native is not None:
            return buffers.native
        session = self.session_for(buffers)
        try:
            return buffers.allocate(session, self._plans[buffers.subgraph.index])
        except RunError as error:
            if not session.uses_xnnpack or self._holds_state:
                raise
            self._retry_with_less_xnnpack(lambda: self.allocate(buffers), error)
            return self.allocate(buffers)

    def session_for(self, buffers: IOBuffers) -> Session:
        """The present session, or a new one if that cannot take the present shapes."""
        index = buffers.subgraph.index
        plan = self._plans.get(index)
        if plan is None or plan.inputs != buffers.shapes:
            plan = self._plans[index] = self.engine.check(index, dict(buffers.shapes))
        if self.session is not None and self.session.accepts(plan):
            return self.session
        if self._holds_state:
            raise StateError(
                "This stateful model has run, and its state cannot be carried to these shapes or "
                "into a forked process. Call reset() to start afresh."
            )
        self._discard()
        try:
            self.session = self.engine.open(list(self._plans.values()), self._share, self._profiled)
        except XNNPackError as error:
            self._retry_with_less_xnnpack(lambda: self.session_for(buffers), error)
        assert self.session is not None
        return self.session

    def invoke(self, buffers: IOBuffers, timeout: float | None = None) -> None:
        if timeout is not None:
            self.engine.require_cancellation()
        elif buffers.quick_invoke is not None:
            if buffers.quick_invoke():
                self.recover(buffers)
            return
        index, state = buffers.subgraph.index, self.state
        if state:
            self.resize(buffers, {})
        native = self.allocate(buffers)
        assert self.session is not None
        invoke = state.feeding(buffers, self.session) if state else native.invoke
        self._holds_state = self.engine.is_stateful
        buffers.forget_results()
        if timeout is None:
            failed, expired = invoke(), False
        else:
            from .cancellation import call_with_deadline

            failed, expired = call_with_deadline(invoke, self.cancel, timeout)
        if failed:
            self.recover(buffers, timeout, expired=expired)
        else:
            has_grown = state and not state.shapes(index).items() <= buffers.shapes.items()
            buffers.collect_results(native, None if has_grown else invoke)

    def recover(
        self, buffers: IOBuffers, timeout: float | None = None, *, expired: bool = False
    ) -> None:
        """After a failed invoke: raise, or run it again with less of XNNPACK if that helps."""
        assert self.session is not None
        error = self.session.failure()
        buffers.forget_results()
        if not self._holds_state:
            self._discard()  # an invoke that stops halfway can leave the graph half resized
        if expired and isinstance(error, CancelledError):
            raise RunTimeoutError(f"The inference took over {timeout:g} s.")
        if not isinstance(error, XNNPackError):
            raise error
        if self._holds_state or (self.state and not self.state.is_whole):
            raise RunError(f"This model is stateful, so pass xnnpack=False for it. {error}")
        self._retry_with_less_xnnpack(lambda: self.invoke(buffers, timeout), error)

    def set_variable(self, buffers: IOBuffers, index: int, stored: Array) -> None:
        self.allocate(buffers).write(index, stored)
        self._holds_state = True

    def reset(self) -> None:
        """No library can reset resource variables, so start again with a new session."""
        if self._holds_state:
            self._discard()
            self._holds_state = False
        for buffers in self.buffers.values():
            buffers.reset_variables()
        if self.state:
            self.state.reset()

    def cancel(self) -> None:
        self.engine.require_cancellation()
        if (session := self.session) is not None:
            session.cancel()

    def after_fork(self) -> None:
        """The child has none of the parent's worker threads, nor the thread of a running call."""
        if not (self.engine.survives_fork and hasattr(self, "idle")):
            for buffers in self.buffers.values():
                buffers.forget_results()  # they may be half written
            self._discard()
        self.idle = True

    def _discard(self) -> None:
        """Other signatures' results stay readable."""
        for buffers in self.buffers.values():
            buffers.detach()
        self.session = None

    def _retry_with_less_xnnpack(self, retry: Callable[[], object], error: BaseException) -> None:
        self._discard()
        before = self._share
        is_expected = isinstance(error, LateShapeError) and before is XNNPackShare.ALL
        self._share = XNNPackShare.PLANNED if is_expected else XNNPackShare.NONE
        try:
            retry()
        except BaseException:  # so XNNPACK was not to blame
            self._share = before
            self._discard()
            raise
        if not is_expected:
            _warn_user(f"The default kernels now run this model. {error}")


def _warn_user(message: str) -> None:
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("tflite_c."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, FallbackWarning, stacklevel=level)

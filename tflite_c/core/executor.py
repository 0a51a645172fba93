"""Keeps a working native interpreter behind one `Interpreter`, replacing it when it must."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Mapping

from ..dtypes import Array, Shape
from ..engines.quirks.xnnpack_limits import Offer, offer_for
from ..engines.shared.context import tensor_bytes
from ..engines.shared.plugins import OptionsPlugin
from ..engines.shared.program import Program, Programs
from ..engines.shared.session import Session, Settings
from ..engines.shared.shape_check import Verdict, check_shapes
from ..engines.tflite.subgraphs import NativeSubgraph
from ..errors import (
    CancelledError,
    DelegateError,
    FallbackWarning,
    RunError,
    RunTimeoutError,
    StateError,
)
from .buffers import Stage
from .cancellation import call_with_deadline
from .conversion import fits
from .process import engines

_CANCELLED = 8  # TfLiteStatus


class Engine:
    """Every method but `cancel` needs the claim; see `Link`."""

    __slots__ = (
        "__weakref__",
        "_holds_state",
        "_verdicts",
        "_xnnpack_failed",
        "idle",
        "programs",
        "session",
        "settings",
        "stages",
    )

    def __init__(self, programs: Programs, settings: Settings) -> None:
        self.idle = True  # absent while a call has the claim
        self.programs = programs
        self.settings = settings
        self.session: Session | None = None
        program = programs.first
        self.stages = {index: Stage(program.subgraphs[index]) for index in program.graph.entries}
        self._holds_state = False  # that only this native interpreter has
        self._xnnpack_failed = False
        self._verdicts: dict[int, Verdict] = {}  # by subgraph, for its present shapes
        engines.add(self)

    @property
    def program(self) -> Program:
        general = self._xnnpack_failed or not all(v.as_assumed for v in self._verdicts.values())
        return self.programs.general if general else self.programs.first

    @property
    def is_stateful(self) -> bool:
        return self.programs.first.graph.is_stateful or self.settings.has_stateful_plugin

    def twin(self, observers: tuple[OptionsPlugin, ...]) -> Engine:
        twin = Engine(self.programs, self.settings._replace(observers=observers))
        twin._xnnpack_failed = self._xnnpack_failed
        twin._verdicts = dict(self._verdicts)
        for index, stage in self.stages.items():
            twin.stages[index].copy_inputs(stage)
        return twin

    def resize(self, stage: Stage, changes: Mapping[int, Shape]) -> None:
        """Change input shapes, given by tensor index. A refusal changes nothing."""
        before, verdicts = dict(stage.shapes), dict(self._verdicts)
        shapes = {**before, **changes}
        if shapes == before:
            return
        check_shapes(self.programs, self.settings, stage.subgraph.index, shapes)
        stage.set_shapes(shapes)
        if self._state_is_only_variable_tensors():  # which the library clears on any resize
            self._holds_state = False
        if self._xnnpack_failed and not self._holds_state:  # it may cope with the new shapes
            self._xnnpack_failed = False
            self._discard()
        try:
            self.prepare(stage)
        except Exception:
            stage.set_shapes(before)
            self._verdicts = verdicts
            raise

    def prepare(self, stage: Stage) -> None:
        """Allocate, unless that would finalize a weights cache that others may still join."""
        verdict, session = self._check(stage), self._fitting_session()
        if session.packed_weights is None or session.packed_weights.final:
            self._allocate(session, stage, verdict)

    def allocate(self, stage: Stage) -> NativeSubgraph:
        if stage.native is not None:
            return stage.native
        verdict = self._check(stage)
        return self._allocate(self._fitting_session(), stage, verdict)

    def invoke(self, stage: Stage, timeout: float | None = None) -> None:
        if timeout is not None:
            self._require_cancellation()
        elif stage.quick_invoke is not None:
            if status := stage.quick_invoke():
                self.recover(stage, status)
            return
        native = self.allocate(stage)
        stage.replace_handed_over()
        self._holds_state = self.is_stateful
        stage.forget_results()
        if timeout is None:
            status, expired = native.invoke(), False
        else:
            status, expired = call_with_deadline(native.invoke, self.cancel, timeout)
        if status:
            self.recover(stage, status, timeout, expired=expired)
        else:
            stage.collect_results(native)

    def can_repeat(self) -> bool:
        """Whether invoking again on the same inputs gives the same results, and nothing else."""
        return not (self.is_stateful or self.settings.operators)

    def restore_results(self, stage: Stage) -> None:
        """Compute again what `run` handed over. This user wants results to stay, so from now on
        they are copied."""
        stage.may_hand_over = False
        self.invoke(stage)

    def recover(
        self, stage: Stage, status: int, timeout: float | None = None, *, expired: bool = False
    ) -> None:
        """After a failed invoke: run it again without XNNPACK if that was the cause, or raise."""
        assert self.session is not None
        reporter, used_xnnpack = self.session.reporter, self.session.uses_xnnpack
        stage.forget_results()
        if not self._holds_state:
            self._discard()  # an invoke that stops halfway can leave the graph half resized
        if expired:
            raise reporter.error(f"The inference took over {timeout:g} s.", RunTimeoutError)
        # Inside a loop, the library reports a cancel as a plain failure.
        if status == _CANCELLED or reporter.mentions("requested cancel"):
            raise reporter.error("The inference was cancelled.", CancelledError)
        if not (used_xnnpack and reporter.mentions("xnnpack")):
            raise reporter.error(
                reporter.missing_kernel() or "The inference failed. Check the input values."
            )
        if self._holds_state:
            raise reporter.error("XNNPACK failed on this stateful model. Use xnnpack=False.")
        error = reporter.error("")
        if not isinstance(error, RunError):
            raise error
        self._give_up_xnnpack()
        try:
            self.invoke(stage, timeout)
        except BaseException:  # so XNNPACK was not to blame
            self._xnnpack_failed = False
            self._discard()
            raise
        _warn_of_fallback(error)

    def set_variable(self, stage: Stage, index: int, stored: Array) -> None:
        tensor_bytes(self.allocate(stage).context.tensor(index))[...] = stored
        self._holds_state = True

    def reset(self) -> None:
        """The library cannot reset resource variables, so start again with a new interpreter."""
        if self._holds_state:
            self._discard()
            self._holds_state = False
        for stage in self.stages.values():
            stage.reset_variables()

    def cancel(self) -> None:
        self._require_cancellation()
        session = self.session
        if session is not None:
            self.programs.first.library.lib.TfLiteInterpreterCancel(session.handle.pointer)

    def after_fork(self) -> None:
        """The child has none of the parent's worker threads, nor the thread of a running call."""
        if self.settings.threads > 1 or self.settings.delegates or not hasattr(self, "idle"):
            self._discard()
        self.idle = True

    def _check(self, stage: Stage) -> Verdict:
        index = stage.subgraph.index
        self._verdicts[index] = check_shapes(self.programs, self.settings, index, stage.shapes)
        return self._verdicts[index]

    def _state_is_only_variable_tensors(self) -> bool:
        return self._holds_state and not (
            len(self.stages) > 1
            or self.programs.first.graph.has_resources
            or self.settings.has_stateful_plugin
        )

    def _require_cancellation(self) -> None:
        self.programs.first.library.require("cancellation", "TfLiteInterpreterCancel")

    def _discard(self) -> None:
        for stage in self.stages.values():
            stage.unallocate()
        self.session = None

    def _give_up_xnnpack(self) -> None:
        self._xnnpack_failed = True
        self._discard()

    def _fitting_session(self) -> Session:
        """The present native interpreter, or a new one if it cannot take the present shapes."""
        session, offer = self.session, self._offer()
        if session is not None and session.program is self.program and session.offer.covers(offer):
            return session
        if self._holds_state:
            raise StateError(
                "This stateful model has run, and its state cannot be carried to these shapes or "
                "into a forked process. Call reset() to start afresh."
            )
        self._discard()
        self.session = self._new_session(offer)
        return self.session

    def _offer(self) -> Offer:
        xnnpack = self.settings.xnnpack
        if xnnpack is None or self._xnnpack_failed:
            return Offer()
        # A stateful model keeps its interpreter through the resizes that its file foresees.
        foreseen = self.is_stateful
        data_dependent = 0 in self._verdicts and self._verdicts[0].data_dependent
        is_resized = not all(
            shape == tensor.shape or (foreseen and fits(shape, tensor.shape_signature))
            for stage in self.stages.values()
            for index, shape in stage.shapes.items()
            for tensor in [stage.subgraph.tensors[index]]
        )
        departures = {index: verdict.departure for index, verdict in self._verdicts.items()}
        return offer_for(
            self.program,
            xnnpack,
            departures,
            is_resized=is_resized,
            data_dependent=data_dependent,
            is_stateful=foreseen,
            alone=not self.settings.delegates,
            users_operators={o.name for o in self.settings.operators if not o._yields_to_xnnpack},
        )

    def _new_session(self, offer: Offer) -> Session:
        session = Session(self.program, self.settings)
        for index, stage in self.stages.items():
            if index == 0 or stage.is_resized():
                stage.bind_inputs(session)
        session.apply_delegates()
        if self.settings.xnnpack is not None and not self._xnnpack_failed:
            shapes = tuple(tuple(stage.shapes.values()) for stage in self.stages.values())
            try:
                session.apply_xnnpack(self.settings.xnnpack, offer, shapes)
            except DelegateError as error:
                self._xnnpack_failed = True
                session = self._new_session(Offer())
                _warn_of_fallback(error)
        session.check_operators()
        return session

    def _allocate(self, session: Session, stage: Stage, verdict: Verdict) -> NativeSubgraph:
        try:
            return stage.allocate(session, verdict)
        except RunError as error:
            if not session.uses_xnnpack or self._holds_state:
                raise
            self._give_up_xnnpack()
            native = self.allocate(stage)
            _warn_of_fallback(error)
            return native


def _warn_of_fallback(error: BaseException) -> None:
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("tflite_c."):
        level, frame = level + 1, frame.f_back
    warnings.warn(
        f"XNNPACK failed on this model, so the default kernels run it. {str(error).strip()}",
        FallbackWarning,
        stacklevel=level,
    )

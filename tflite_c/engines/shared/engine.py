"""The engine of core/engine.py, for either library. Only the class of its sessions differs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from ...core.engine import EngineInfo, ShapePlan, XNNPackShare
from ...dtypes import Shape
from ...errors import ShapeError, UnsupportedError
from ...model import Model
from ..quirks import Kernels, Remedy, by_operator
from .library import Library
from .program import Program, Variant
from .session import NativeSession
from .settings import Settings
from .shape_check import ShapeChecker


class NativeEngine:
    def __init__(
        self,
        model: Model,
        library: Library,
        session_type: type[NativeSession],
        settings: Settings,
        reason: str,
    ) -> None:
        self.graph = graph = model.graph
        self.library = library
        self.info = EngineInfo(library.engine, reason, library, settings.threads)
        self.settings = settings
        self.is_stateful = graph.is_stateful or settings.has_stateful_plugin
        self.resize_clears_state = not (
            len(graph.entries) > 1 or graph.has_resources or settings.has_stateful_plugin
        )
        self.survives_fork = settings.threads == 1 and not settings.delegates
        self._model = model
        self._session_type = session_type
        self._programs: dict[Variant, Program] = {}
        self._repaired = Kernels.DEFAULT if settings.xnnpack is None else Kernels.XNNPACK
        self.subgraphs = self._fastest.subgraphs

    @property
    def rewrites(self) -> tuple[str, ...]:
        return self._fastest.rewrites

    def check(self, subgraph: int, shapes: Mapping[int, Shape]) -> ShapePlan:
        return self._checker.plan(subgraph, shapes)

    def inner_shapes(self, subgraph: int, shapes: Mapping[int, Shape]) -> Sequence[Shape]:
        return self._checker.all_shapes(subgraph, shapes)

    def open(
        self, plans: Sequence[ShapePlan], share: XNNPackShare, profiled: bool
    ) -> NativeSession:
        if self.is_stateful:  # it cannot start an inference again, with fewer nodes on offer
            plans, share = self._with_unused_entries(plans), min(share, XNNPackShare.PLANNED)
        settings, given = self.settings, {plan.subgraph: plan.terms for plan in plans}
        if share is XNNPackShare.PLANNED:
            plans = [_without_unplanned(plan) for plan in plans]
        terms: list[Any] = [plan.terms for plan in plans]
        if share is XNNPackShare.NONE:
            program, settings = self._program(Kernels.DEFAULT), settings._replace(xnnpack=None)
        else:
            program = self._plain if any(own.plain for own in terms) else self._fastest
        session = self._session_type(program, settings, plans, profiled=profiled)
        if session.left_unrepaired():
            # XNNPACK has declined nodes that the default kernels get wrong, so repair those too.
            self._repaired = Kernels.ALL
            del self._checker, session
            anew = [self.check(plan.subgraph, plan.inputs) for plan in plans]
            session = self.open(anew, share, profiled)
        else:
            session.check_operators()
            quirks = by_operator(program.quirks, Remedy.REFUSE, Kernels.DEFAULT)
            session.guards.guard_nodes(program, session.contexts, quirks)
        session.terms = given
        return session

    def require_cancellation(self) -> None:
        self.library.require("cancellation", *self.library.feature_symbols["cancellation"])

    @property
    def _fastest(self) -> Program:
        return self._program(self._repaired, self.settings.optimize)

    @property
    def _plain(self) -> Program:
        return self._program(self._repaired) if self._fastest.is_optimized else self._fastest

    @cached_property
    def _checker(self) -> ShapeChecker:
        assumed = self._fastest.assumed if self._fastest.is_optimized else None
        return ShapeChecker(self._plain, assumed, self.settings, self._session_type)

    def _program(self, repaired: Kernels, optimize: bool | str = False) -> Program:
        variant = Variant(self.settings.keep, repaired, optimize)
        if variant not in self._programs:
            has_operator = partial(self._session_type.has_operator, self.library)
            make = partial(Program, self.graph, self.library, has_operator, variant)
            # There is no end to the ways to keep, so those programs go with their users.
            self._programs[variant] = self._model._shared(
                (self.library, variant), make, lasting=not variant.keep
            )
        return self._programs[variant]

    def _with_unused_entries(self, plans: Sequence[ShapePlan]) -> list[ShapePlan]:
        """A session that holds state cannot be replaced when another signature is first used."""
        found = list(plans)
        for index in self.graph.entries - {plan.subgraph for plan in plans}:
            subgraph = self.subgraphs[index]
            with suppress(ShapeError, UnsupportedError):  # calling it will raise that
                found.append(
                    self.check(index, {i: subgraph.tensors[i].shape for i in subgraph.inputs})
                )
        return found


def _without_unplanned(plan: ShapePlan) -> ShapePlan:
    terms: Any = plan.terms
    return plan._replace(terms=terms._replace(withheld=terms.withheld | plan.unplanned))

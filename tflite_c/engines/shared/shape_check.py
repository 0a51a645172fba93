"""Asks the default kernels whether a model can take given input shapes.

XNNPACK doesn't check: it reports success and then crashes or reads past its buffers. A throwaway
interpreter does the asking, so that a refusal leaves the real one as it was.
"""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from typing import NamedTuple

from ...core.conversion import fits
from ...dtypes import RESOURCE, Shape
from ...errors import ModelError, ShapeError
from ..quirks.resized_nodes import Departure, departure_of
from ..tflite.subgraphs import NativeSubgraph
from .context import ARENA
from .guards import guard_matmul_ranks
from .plan_check import check_plan
from .program import Program, Programs
from .session import Session, Settings

_UNRESOLVED_OPERATORS = 7  # TfLiteStatus
_MOST_VERDICTS = 1024


class Verdict(NamedTuple):
    output_shapes: dict[int, Shape]  # those that are known before an invoke
    data_dependent: bool  # whether some shape is known only during one
    as_assumed: bool  # whether the rewrites for speed hold at these shapes
    departure: Departure


def check_shapes(
    programs: Programs, settings: Settings, subgraph: int, shapes: Mapping[int, Shape]
) -> Verdict:
    """Raises `ShapeError` if the model cannot take `shapes`, given by tensor index."""
    program = programs.first
    key = (subgraph, tuple(shapes.items()), tuple(map(weakref.ref, settings.operators)))
    verdict: Verdict | None = program.verdicts.get(key)
    if verdict is None:
        session = Session(programs.general, Settings(operators=settings.operators))
        native, complete = _plan(session, settings, subgraph, shapes)
        data_dependent = bool(native.dynamic_types())
        known = native.subgraph.outputs if complete and not data_dependent else ()
        departure = Departure()
        if complete:
            plan = check_plan(session, native.subgraph, native.subgraph.operators)
            departure = departure_of(native.subgraph, *plan)
        verdict = Verdict(
            {index: native.shape(index) for index in known},
            data_dependent,
            # Misfits are numbered as in the general program.
            not departure.misfits
            and _as_assumed(program, native, all_planned=complete and not data_dependent),
            departure,
        )
        if len(program.verdicts) >= _MOST_VERDICTS:
            program.verdicts.clear()
        program.verdicts[key] = verdict
    return verdict


def _as_assumed(program: Program, native: NativeSubgraph, *, all_planned: bool) -> bool:
    subgraph = native.subgraph
    assumed = {i: shape for (s, i), shape in program.assumed.items() if s == subgraph.index}
    if assumed and not all_planned:
        # Only the file speaks for the unplanned tensors. Trust its ranks, for inputs it foresees.
        foreseen = {index: subgraph.tensors[index].shape_signature for index in subgraph.inputs}
        if any(max(shape) > 0 for shape in assumed.values()) or not all(
            fits(native.shape(index), shape) for index, shape in foreseen.items()
        ):
            return False
    return all(
        0 not in (shape := native.shape(index)) and fits(shape, pattern)
        for index, pattern in assumed.items()
    )


def _plan_past_handles(native: NativeSubgraph) -> None:
    """A handle counts as a tensor of unknown size, at which the library would stop planning."""
    for tensor in native.context.dynamic_tensors(len(native.subgraph.tensors)):
        if tensor.type == RESOURCE.c_code and not tensor.data.raw:
            tensor.allocation_type = ARENA


def plan_with_default_kernels(
    program: Program, settings: Settings, subgraph: int, shapes: Mapping[int, Shape]
) -> tuple[NativeSubgraph, bool]:
    """An allocated copy of the subgraph, and whether every operator on the way was known."""
    session = Session(program, Settings(operators=settings.operators))
    return _plan(session, settings, subgraph, shapes)


def _plan(
    session: Session, settings: Settings, subgraph: int, shapes: Mapping[int, Shape]
) -> tuple[NativeSubgraph, bool]:
    if not settings.delegates:
        session.check_operators()
    session.resize(subgraph, shapes)
    native = session.subgraph(subgraph)
    if session.program.graph.has_resources:
        _plan_past_handles(native)
    guard_matmul_ranks(session)
    status = native.allocate()
    if status == _UNRESOLVED_OPERATORS:  # left for a delegate
        return native, False
    if status and (summary := session.reporter.missing_kernel()):
        raise session.reporter.error(summary, ModelError)
    tensors = native.subgraph.tensors
    listed = ", ".join(f"{tensors[index].name!r} {shape}" for index, shape in shapes.items())
    session.reporter.check(
        status,
        f"The model cannot be prepared with the input shapes {listed or '(none)'}. "
        "If it needs others, give them with shapes= or resize().",
        ShapeError,
    )
    return native, True

"""Checks during an inference, for the shapes and values that no earlier check can know.

A guard is a callback in place of a node's own function. Only the few nodes that need one get it.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial

from ...dtypes import Shape
from ...errors import ShapeError
from ...graph import Node, Subgraph
from ...graph.calls import reachable
from ..quirks.broadcasts import BROADCAST_RANKS, check_broadcast
from ..quirks.operands import RULES, Operands
from ..quirks.resized_nodes import is_misfit
from ._ffi import ffi
from .context import ARENA, Context, integers
from .plan_check import check_plan, is_conditional, must_wait
from .program import Program
from .session import INERT_CODE, Session, Settings

_NODE_FUNCTION = "TfLiteStatus(TfLiteContext *, TfLiteNode *)"
_MOST_SHAPES = 1024


def guard_nodes(session: Session, entry: int, *, data_dependent: bool) -> None:
    """Call this after each allocation of subgraph `entry`."""
    program = session.program
    is_old = not program.library.is_recent
    for index in reachable(program.subgraphs, [entry]) & session.contexts.keys():
        context, subgraph = session.contexts[index], program.subgraphs[index]
        for position in context.plan():
            if (index, position) in session.guards:
                continue
            if position >= len(subgraph.operators):
                if data_dependent and index == entry and not session.settings.delegates:
                    _guard_partition(session, subgraph, position)
                continue
            node = subgraph.operators[position]
            is_limited = is_old and node.name in BROADCAST_RANKS
            if not (is_limited or node.name in RULES):
                continue
            operands = Operands(context, subgraph, node)
            check = partial(_check_node, operands, is_limited=is_limited)
            if is_limited:
                check_broadcast(operands)
            # A branch is prepared for the empty tensors that its condition keeps from it, too.
            if must_wait(operands, session) or (
                data_dependent and is_conditional(operands, session)
            ):
                _replace(session, index, position, "invoke", check)
            elif data_dependent:
                _replace(session, index, position, "prepare", partial(_after, check))


def _check_node(operands: Operands, call: Callable[[], int], *, is_limited: bool) -> int:
    if is_limited:
        check_broadcast(operands)
    operands.check()
    return call()


def guard_matmul_ranks(session: Session) -> None:
    """BATCH_MATMUL writes before its array of sizes, and only then checks its operands' rank."""
    for index, node in session.program.nodes_named(["BATCH_MATMUL"]):
        if index in session.contexts and not node.is_custom:
            check = partial(_check_matmul_ranks, session.contexts[index], node)
            _replace(session, index, node.index, "prepare", check)


def _check_matmul_ranks(context: Context, node: Node, call: Callable[[], int]) -> int:
    for shape in (integers(context.tensor(index).dims) for index in node.inputs):
        if len(shape) < 2:
            raise ShapeError(
                f"With these input shapes, node {node.origin} (BATCH_MATMUL) would get shape "
                f"{shape}, but needs two axes or more. Use other shapes."
            )
    return call()


def _after(check: Callable[[Callable[[], int]], int], call: Callable[[], int]) -> int:
    return call() or check(int)


def _replace(
    session: Session, index: int, position: int, name: str, guard: Callable[..., int]
) -> None:
    """Have `guard` called in place of a node's function, with a way to call that function."""
    _, registration = session.contexts[index].node(position)
    if original := getattr(registration, name):
        callback = session.reporter.callback(
            _NODE_FUNCTION, lambda *arguments: guard(partial(original, *arguments)), failure=1
        )
        session.guards[index, position] = callback
        setattr(registration, name, callback)


def _guard_partition(session: Session, subgraph: Subgraph, position: int) -> None:
    """XNNPACK checks no shape, so ask the default kernels whenever it is given new ones."""
    context, report = session.contexts[subgraph.index], session.reporter.add
    parameters = ffi.cast("TfLiteDelegateParams *", context.node(position)[0].builtin_data)
    members = set(integers(parameters.nodes_to_replace))
    if any(subgraph.operators[index].is_custom for index in members):
        return
    inputs = [
        i for i in integers(parameters.input_tensors) if i >= 0 and subgraph.tensors[i].data is None
    ]
    suits = lru_cache(_MOST_SHAPES)(partial(_suits_xnnpack, session.program, subgraph, members))

    def guard(call: Callable[[], int]) -> int:
        if suits(tuple((index, integers(context.tensor(index).dims)) for index in inputs)):
            return call()
        report("XNNPACK cannot take the shapes that this inference has given it.")
        return 1

    _replace(session, subgraph.index, position, "prepare", guard)


def _suits_xnnpack(
    program: Program, subgraph: Subgraph, members: set[int], inputs: tuple[tuple[int, Shape], ...]
) -> bool:
    """Plans the `members` alone, in a throwaway interpreter."""
    session = Session(program, Settings())
    native, context = session.subgraph(subgraph.index), session.contexts[subgraph.index]
    for node in subgraph.operators:
        if node.index not in members:
            _, registration = context.node(node.index)
            registration.prepare, registration.builtin_code = ffi.NULL, INERT_CODE
    for tensor in context.dynamic_tensors(len(subgraph.tensors)):
        if not tensor.data.raw:
            tensor.allocation_type = ARENA
    if any(native.set_shape(index, shape) for index, shape in inputs) or native.allocate():
        return False
    nodes = tuple(subgraph.operators[index] for index in sorted(members))
    try:
        shapes, _ = check_plan(session, subgraph, nodes)
    except ShapeError:
        return False
    stored = [tensor.shape for tensor in subgraph.tensors]
    return not any(is_misfit(node, shapes, stored, is_late=True) for node in nodes)

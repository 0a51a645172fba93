"""Asks the default kernels whether a model can take given input shapes, and what follows.

XNNPACK checks little: it may report success, and then crash or read past its buffers. A spare
session does the asking, so that a refusal leaves the real one as it was.
"""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from ...core.conversion import fits
from ...core.engine import ShapePlan
from ...dtypes import RESOURCE, Array, Shape
from ...errors import ShapeError
from ...graph import Node
from ...graph.calls import calling_nodes
from ...graph.checks.tensors import LARGE
from ..quirks import Kernels, Quirk, Remedy, by_operator
from .computed_shapes import is_no_sizes
from .context import ARENA, DYNAMIC, Context
from .guards import LiveOperands
from .known_lengths import KnownLengths
from .program import NodeSet, Program, is_impostor
from .session import NativeSession, Terms
from .settings import Settings

_MOST_PLANS = 1024
_ORDINARY = Terms()
# Those that the library prepares along with their caller.
_PREPARING_CALLERS = ("WHILE", "IF", "STABLEHLO_CASE", "STABLEHLO_COMPOSITE")
# How BATCH_MATMUL and PAD refuse a sixth axis, which XNNPACK takes.
_TOO_MANY_AXES = ("_data) <= 5 was not true", "padkernelmaxdimensioncount")
Prepared = dict[int, int]  # by subgraph: how many of its nodes have their output shapes


class ShapeChecker:
    """`program` has no rule for speed. `assumed` are the shapes that those rely on."""

    def __init__(
        self,
        program: Program,
        assumed: Mapping[tuple[int, int], Shape] | None,
        settings: Settings,
        new_session: Callable[[Program, Settings], NativeSession],
    ) -> None:
        self._program = program
        self._assumed = assumed
        self._settings = settings
        self._new_session = new_session
        self._spare: NativeSession | None = None
        self._refusals = by_operator(program.quirks, Remedy.REFUSE)
        self._checked: dict[int, list[tuple[Node, list[Quirk]]]] = {}
        self._lengths: dict[int, KnownLengths] = {}
        self._ranks: dict[int, Array] = {}
        self._is_stateful = program.graph.is_stateful or settings.has_stateful_plugin
        operators = tuple(map(weakref.ref, settings.operators))
        others = bool(settings.delegates), settings.xnnpack is None, self._is_stateful
        self._key = (operators, *others, assumed is not None and settings.optimize)

    def plan(self, subgraph: int, shapes: Mapping[int, Shape]) -> ShapePlan:
        """Raises `ShapeError` if the model cannot take `shapes`, given by tensor index."""
        plans, key = self._program.plans, (subgraph, tuple(shapes.items()), self._key)
        plan: ShapePlan | None = plans.get(key)
        if plan is None:
            lengths = self._lengths.get(subgraph)
            if lengths and lengths.vouches_for(shapes):
                return ShapePlan(subgraph, shapes, {}, frozenset(), _ORDINARY)
            plan = self._full_check(subgraph, shapes)
            if len(plans) >= _MOST_PLANS:
                plans.clear()
            plans[key] = plan
        return plan

    def _full_check(self, subgraph: int, shapes: Mapping[int, Shape]) -> ShapePlan:
        session, is_complete = self._allocated(subgraph, shapes)
        plan = self._read_plan(session, subgraph, shapes, is_complete=is_complete)
        own = self._program.subgraphs[subgraph]
        # Most models are never resized. One that is tends to be resized again.
        is_resized = any(shape != own.tensors[index].shape for index, shape in shapes.items())
        if is_resized and is_complete and plan.terms == _ORDINARY:
            self._spare = session
            if not (plan.unplanned or self._is_stateful):
                lengths = self._lengths.setdefault(subgraph, KnownLengths(own))
                smallest = lengths.smallest_like(shapes)
                lengths.add(shapes)
                if smallest:
                    with suppress(ShapeError):
                        self._full_check(subgraph, smallest)
        return plan

    def all_shapes(self, subgraph: int, shapes: Mapping[int, Shape]) -> list[Shape]:
        session, _ = self._allocated(subgraph, shapes)
        count = len(self._program.subgraphs[subgraph].tensors)
        return list(map(session.contexts[subgraph].shape, range(count)))

    def _allocated(self, subgraph: int, shapes: Mapping[int, Shape]) -> tuple[NativeSession, bool]:
        """A session at these shapes, and whether the default kernels knew every node."""
        program, settings = self._program, self._settings
        session, self._spare = self._spare, None
        if session is None:
            session = self._new_session(program, Settings(operators=settings.operators))
            if not settings.delegates:
                session.check_operators()
            early = by_operator(program.quirks, Remedy.REFUSE_UNPREPARED)
            session.guards.guard_nodes(program, session.contexts, early, unprepared=True)
        native = session.subgraph(subgraph)
        session.resize(subgraph, shapes)
        if program.graph.has_resources:
            # A handle counts as a tensor of unknown size, at which the library would stop.
            for tensor in native.context.dynamic_tensors(len(native.subgraph.tensors)):
                if tensor.type == RESOURCE.c_code and not tensor.data.raw:
                    tensor.allocation_type = ARENA
        if not native.allocate():
            session.reporter.check(0, "")
            return session, True
        reporter = session.reporter
        if not reporter.has_exception:
            if reporter.mentions("unresolved custom op", "select tensorflow"):
                return session, False  # left for a delegate
            if not reporter.mentions("node number"):
                raise reporter.error(
                    "With these input shapes the model needs memory that this process cannot "
                    "have. Use smaller shapes.",
                    ShapeError,
                )
            if settings.xnnpack is not None and reporter.mentions(*_TOO_MANY_AXES):
                return session, False
            if error := session.kernel_error():
                if settings.xnnpack is None and not settings.delegates:
                    raise error
                return session, False  # they may have the kernel
        tensors = native.subgraph.tensors
        listed = ", ".join(f"{tensors[index].name!r} {shape}" for index, shape in shapes.items())
        raise reporter.error(
            f"The model cannot be prepared with the input shapes {listed or '(none)'}. "
            "If it needs others, give them with shapes= or resize().",
            ShapeError,
        )

    def _read_plan(
        self, session: NativeSession, entry: int, shapes: Mapping[int, Shape], *, is_complete: bool
    ) -> ShapePlan:
        native = session.subgraph(entry)
        data_dependent = bool(native.dynamic_types())
        prepared: Prepared = {}
        if is_complete:
            self._find_prepared(session, entry, prepared)
            prepared = {i: count for i, count in prepared.items() if count or i == entry}
        is_regular = True
        for index, count in prepared.items():
            is_regular &= self._check(session, index, count)
        known = native.subgraph.outputs if is_complete and not data_dependent else ()
        terms = _ORDINARY
        if self._settings.xnnpack is not None:
            is_foreseen = all(
                fits(shape, native.subgraph.tensors[index].shape_signature)
                for index, shape in shapes.items()
            )
            terms = self._terms(session, entry, prepared, is_regular=is_regular)
            if self._assumed is not None and not (
                is_regular
                and not terms.shapes
                and self._holds(session, entry, prepared, is_foreseen)
            ):
                terms = terms._replace(plain=True)
        outputs = {index: native.shape(index) for index in known}
        unplanned = frozenset(
            (index, node.origin)
            for index in (self._called(entry) if is_complete else ())
            for node in self._program.subgraphs[index].operators[prepared.get(index, 0) :]
        )
        return ShapePlan(entry, dict(shapes), outputs, unplanned, terms)

    def _find_prepared(self, session: NativeSession, index: int, found: Prepared) -> None:
        """The library stops preparing at the first tensor whose size depends on the data."""
        nodes, context = self._program.subgraphs[index].operators, session.contexts[index]
        dynamic = set((context.column("allocation_type") == DYNAMIC).nonzero()[0].tolist())
        stops = (at for at, node in enumerate(nodes) if not dynamic.isdisjoint(node.outputs))
        found[index] = next(stops, len(nodes)) if dynamic else len(nodes)
        for node in self._callers.get(index, ()):
            for callee in set(node.called_subgraphs) & session.contexts.keys():
                if node.index >= found[index] or not self._has_own_shapes(context, node, callee):
                    found[callee] = 0
                elif callee not in found:
                    self._find_prepared(session, callee, found)

    def _has_own_shapes(self, context: Context, caller: Node, index: int) -> bool:
        """A subgraph with several callers keeps only the last one's, so all must agree."""
        callee = self._program.subgraphs[index]
        pairs = zip(caller.inputs[::-1], callee.inputs[::-1], strict=False)
        return self._calls[index] == 1 or all(
            context.shape(outer) == callee.tensors[inner].shape for outer, inner in pairs
        )

    def _check(self, session: NativeSession, index: int, count: int) -> bool:
        """Refuse what the kernels have let pass. Returns whether the shapes are regular: none is
        empty, and each has its stored rank."""
        program, context = self._program, session.contexts[index]
        subgraph = program.subgraphs[index]
        if index not in self._checked:
            self._ranks[index] = np.array([len(t.shape) for t in subgraph.tensors])
            self._checked[index] = [
                (node, quirks)
                for node in subgraph.operators
                if node.name in self._refusals and not is_impostor(node)
                if (
                    quirks := [q for q in self._refusals[node.name] if Kernels.XNNPACK in q.kernels]
                )
            ]
        sizes = context.column("bytes")
        empty = (sizes[: len(subgraph.tensors)] == 0).nonzero()[0].tolist()
        has_empty = any(
            0 in context.shape(i) and subgraph.tensors[i].data is None
            for i in empty
            if not is_no_sizes(subgraph.tensors[i])
        )
        # The first node of unknown size has been prepared too.
        for node, quirks in self._checked[index]:
            if node.index <= count:
                it = LiveOperands(program, context, index, node)
                if not (it.is_conditional() and (has_empty or node.name == "SLICE")):
                    it.check(quirks)
        if has_empty or sizes.max(initial=0) >= LARGE:
            from .limits import check_limits

            check_limits(program, context, subgraph, subgraph.operators[: count + 1])
        return not has_empty and bool(
            (context.ranks(len(subgraph.tensors)) == self._ranks[index]).all()
        )

    def _terms(
        self, session: NativeSession, entry: int, prepared: Prepared, *, is_regular: bool
    ) -> Terms:
        """A rigid node is one whose shapes XNNPACK must know when it takes it, and for good."""
        withheld, is_resized = set(), False
        rigid: dict[int, list[Node]] = {}
        for index, node in self._rigid_nodes(entry, prepared, is_regular=is_regular):
            rigid.setdefault(index, []).append(node)
        for index, nodes in rigid.items():
            tensors, count = self._program.subgraphs[index].tensors, prepared.get(index, 0)
            used = {i for node in nodes if node.index < count for i in node.inputs + node.outputs}
            unfit, resized = set(), set()
            for tensor in (tensors[i] for i in used - {-1}):
                shape = tensor.shape
                if tensor.data is None:
                    shape = session.contexts[index].shape(tensor.index)
                # A new session would lose the state.
                if 0 in shape or (self._is_stateful and -1 in tensor.shape_signature):
                    unfit.add(tensor.index)
                elif shape != tensor.shape:
                    resized.add(tensor.index)
            for node in nodes:
                if node.index >= count or not unfit.isdisjoint(node.inputs + node.outputs):
                    withheld.add((index, node.origin))
                elif not resized.isdisjoint(node.inputs + node.outputs):
                    is_resized = True
        shapes = [
            (index, tensor.index, shape)
            for index in (prepared if is_resized else ())
            for tensor in self._program.subgraphs[index].tensors
            if tensor.data is None
            and (shape := session.contexts[index].shape(tensor.index)) != tensor.shape
        ]
        return Terms(False, tuple(shapes), frozenset(withheld))

    def _rigid_nodes(
        self, entry: int, prepared: Prepared, *, is_regular: bool
    ) -> Iterator[tuple[int, Node]]:
        subgraphs, called = self._program.subgraphs, self._called(entry)
        for index, position in self._always_rigid:
            if index in called:
                yield index, subgraphs[index].operators[position]
        # XNNPACK takes slices past the end without a word, and no one else would see the shapes.
        for index, node in self._program.nodes_named(["SLICE"]):
            if index in called and node.index >= prepared.get(index, 0):
                yield index, node
        # Peaks sees only the inputs' shapes, and cannot replace a session that has state.
        for index, position in self._program.has_scratch:
            node = subgraphs[index].operators[position]
            is_unseen = self._is_stateful or position >= prepared.get(index, 0)
            # The default kernels lack the float16 ones.
            if (
                index in called
                and is_unseen
                and subgraphs[index].tensors[node.inputs[0]].is_quantized
            ):
                yield index, node
        for index, count in () if is_regular else prepared.items():
            yield from ((index, node) for node in subgraphs[index].operators[:count])

    def _holds(
        self, session: NativeSession, entry: int, prepared: Prepared, is_foreseen: bool
    ) -> bool:
        """Whether the shapes are those that the rules for speed rely on."""
        assert self._assumed is not None
        subgraphs, called = self._program.subgraphs, self._called(entry)
        unknown = {
            (index, output)
            for index, count in prepared.items()
            for node in subgraphs[index].operators[count:]
            for output in node.outputs
        }
        for (index, tensor), pattern in self._assumed.items():
            if index in prepared and (index, tensor) not in unknown:
                if not fits(session.contexts[index].shape(tensor), pattern):
                    return False
            # Only the file speaks for the others. Trust it, for inputs that it foresees.
            elif index in called and not is_foreseen:
                return False
        return True

    def _called(self, entry: int) -> set[int]:
        found, pending = set(), [entry]
        while pending:
            found.add(index := pending.pop())
            callees = (i for node in self._callers.get(index, ()) for i in node.called_subgraphs)
            pending += set(callees) - found
        return found

    @cached_property
    def _callers(self) -> dict[int, Sequence[Node]]:
        callers: dict[int, list[Node]] = {}
        for index, node in self._program.nodes_named(_PREPARING_CALLERS):
            callers.setdefault(index, []).extend(calling_nodes([node]))
        return dict(callers)

    @cached_property
    def _calls(self) -> Counter[int]:
        nodes = (node for nodes in self._callers.values() for node in nodes)
        return Counter(index for node in nodes for index in set(node.called_subgraphs))

    @cached_property
    def _always_rigid(self) -> NodeSet:
        return self._program.matching_nodes(by_operator(self._program.quirks, Remedy.NEW_SESSION))

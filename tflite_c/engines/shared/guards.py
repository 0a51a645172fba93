"""Checks a session's real shapes and values, where no earlier check can know them.

A guard is a callback in place of a node's own function. It runs as the node is prepared, and in
each inference only if it needs values that the inference brings.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from weakref import proxy

from ...dtypes import Array, Shape
from ...errors import ShapeError
from ...graph import Node
from ..quirks import NotKnownYetError, Operands, Quirk
from .context import COMPUTED_EARLY, DYNAMIC, IN_MODEL_FILE, Context, tensor_values
from .program import Program, is_impostor, node_label, other_engine
from .reporter import Reporter

_NODE_FUNCTION = "TfLiteStatus(TfLiteContext *, TfLiteNode *)"
Call = Callable[[], int]


class LiveOperands(Operands):
    """A node's tensors as a session has them now."""

    is_running = False

    def __init__(self, program: Program, context: Context, subgraph: int, node: Node) -> None:
        super().__init__(program.around, subgraph, program.subgraphs[subgraph].tensors, node)
        self._program = program
        self._context = context

    def shape(self, position: int) -> Shape:
        return self._context.shape(self.node.inputs[position])

    def result(self) -> Shape | None:
        index = self.node.outputs[0]
        is_dynamic = self._context.tensor(index).allocation_type == DYNAMIC
        return None if is_dynamic else self._context.shape(index)

    def is_known(self, position: int) -> bool:
        kind = self._context.tensor(self.node.inputs[position]).allocation_type
        return kind in (IN_MODEL_FILE, COMPUTED_EARLY)

    def values(self, position: int) -> Array:
        if not (self.is_running or self.is_known(position)):
            raise NotKnownYetError
        return tensor_values(self._context.tensor(self.node.inputs[position])).reshape(-1)

    def is_conditional(self) -> bool:
        """Whether the node is in a branch, and may be prepared for shapes that it never runs on."""
        return self.subgraph.index in self.around.branches and any(
            -1 in tensor.shape_signature for tensor in self.all_tensors()
        )

    def check(self, quirks: Sequence[Quirk]) -> bool:
        """Raises `ShapeError` for bad operands. False means that it must be asked again."""
        is_settled = True
        for quirk in quirks:
            try:
                if problem := quirk.condition(self):
                    raise self.refusal(problem, other_engine(quirk, self._program.library))
            except NotKnownYetError:
                is_settled = False
        return is_settled

    def refusal(self, problem: object, advice: str = "") -> ShapeError:
        advice = advice or " Use other inputs, or convert the model again."
        return ShapeError(f"With these inputs, {node_label(self)} {problem}.{advice}")


class Guards:
    """The guards of one session. They must outlive its native interpreter."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._callbacks: dict[tuple[object, int, str], object] = {}

    def replace(
        self, context: Context, position: int, name: str, guard: Callable[[Call], int]
    ) -> None:
        """Have `guard` called in place of a node's function, with a way to call that function."""
        key, (_, registration) = (context, position, name), context.node(position)
        if key not in self._callbacks and (original := getattr(registration, name)):
            self._callbacks[key] = self._reporter.callback(
                _NODE_FUNCTION, lambda *arguments: guard(partial(original, *arguments)), failure=1
            )
            setattr(registration, name, self._callbacks[key])

    def guard_nodes(
        self,
        program: Program,
        contexts: Mapping[int, Context],
        quirks: Mapping[str, Sequence[Quirk]],
        *,
        unprepared: bool = False,
    ) -> None:
        """Call this before the first allocation."""
        plans: dict[int, set[int]] = {}
        for index, node in program.nodes_named(quirks):
            if index not in contexts or is_impostor(node):
                continue
            context = contexts[index]
            if index not in plans:
                plans[index] = set(context.plan())
            if node.index in plans[index]:
                it = LiveOperands(program, context, index, node)
                before = partial(_check_first, it, quirks[node.name])
                guard = partial(_check_running, before, it)
                late = partial(Guards.replace, proxy(self), context, node.index, "invoke", guard)
                if unprepared:
                    self.replace(context, node.index, "prepare", before)
                elif it.is_conditional():
                    late()
                else:
                    after = partial(_check_prepared, it, quirks[node.name], late)
                    self.replace(context, node.index, "prepare", after)


def _check_first(it: LiveOperands, quirks: Sequence[Quirk], call: Call) -> int:
    it.check(quirks)
    return call()


def _check_running(check_first: Callable[[Call], int], it: LiveOperands, call: Call) -> int:
    it.is_running = True
    return check_first(call)


def _check_prepared(
    it: LiveOperands, quirks: Sequence[Quirk], check_late: Callable[[], None], call: Call
) -> int:
    it.is_running = False
    status = call()
    if not (status or it.check(quirks)):
        check_late()
    return status

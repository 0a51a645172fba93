"""One native interpreter, from its creation to its delegates. Each engine subclasses it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from ...core.engine import DEFAULT_KERNELS, XNNPACK, Profiler, ShapePlan, Step, XNNPackError
from ...dtypes import Array, Shape
from ...errors import (
    CancelledError,
    DelegateError,
    ModelError,
    RunError,
    ShapeError,
    TFLiteError,
    with_coral_advice,
)
from ...graph import Node, missing_operators_error
from ..quirks import Kernels, Remedy, by_operator
from ._ffi import ffi
from .computed_shapes import guard_shape_arithmetic
from .context import Context, ContextCollector, replaced_nodes
from .guards import Guards
from .handle import Handle
from .library import Library
from .peaks import Peaks
from .plugins import Host
from .program import LoadedModel, NodeSet, Program
from .reporter import Reporter, address
from .settings import Settings
from .subgraph import NativeSubgraph

INERT_CODE = 31  # CALL, a builtin operator that no delegate takes
# No status code tells that a kernel lacks a type, so go by the words.
_TYPE_WORDS = ("type", "float16", "float32", "int64", "int32", "int16", "int8", "int4", "bool")


class Terms(NamedTuple):
    """How a session must be made for some input shapes. It serves all that have equal terms."""

    plain: bool = False  # without the rules for speed
    # The shapes to show XNNPACK in place of the stored ones: subgraph, tensor, shape.
    shapes: tuple[tuple[int, int, Shape], ...] = ()
    withheld: NodeSet = frozenset()  # with the node's index in the user's file


class Packing(NamedTuple):
    """All that decides which weights XNNPACK packs, and how."""

    program: Program
    flags: tuple[tuple[str, bool], ...]
    withheld: tuple[tuple[int, int], ...]
    shapes: tuple[tuple[Shape, ...], ...]


class NativeSession(ABC):
    handle: Handle

    def __init__(
        self,
        program: Program,
        settings: Settings,
        plans: Sequence[ShapePlan] = (),
        *,
        profiled: bool = False,
    ) -> None:
        self.program = program
        self.settings = settings
        self.library = program.library
        self.subgraphs = program.subgraphs
        self.rewrites = program.rewrites
        self.uses_xnnpack = settings.xnnpack is not None
        self.reporter = Reporter(self.library.title)
        self.contexts: dict[int, Context] = {}
        self.guards = Guards(self.reporter)
        self.terms: dict[int, Hashable] = {}  # that it serves, by subgraph
        self._plans = plans
        self._profiled = profiled
        self._needs: list[object] = [program, self.reporter, self.guards]
        self._host = Host(program.subgraphs)
        self._applying = ""  # the delegate's name, while one is applied
        self._late: set[NodeSet] = set()  # the nodes whose partitions are guarded
        self._callable: dict[int, NativeSubgraph] = {}
        self._shapes: dict[tuple[int, int], Shape | None] = {}  # of inputs that were resized
        # A new session would lose the state, so there such nodes are withheld instead.
        is_stateful = program.graph.is_stateful or settings.has_stateful_plugin
        is_watched = self.uses_xnnpack and not is_stateful and program.has_scratch
        self._peaks = Peaks(self.subgraphs) if is_watched else None
        if program.native is None:
            program.native = self._load(program)
        self._loaded = program.native  # another thread may replace the program's
        self.handle = self._create(self._delegates())
        self.handle.holds = self._host
        self.reporter.check(0, "")  # a Python kernel's init has no other way to fail

    # What each engine does its own way

    @staticmethod
    @abstractmethod
    def has_operator(library: Library, code: int, version: int) -> bool: ...

    @staticmethod
    @abstractmethod
    def _load(program: Program) -> LoadedModel: ...

    @abstractmethod
    def _create(self, delegates: Iterator[Any]) -> Handle:
        """Make the interpreter. Apply each TfLiteDelegate* before asking for the next, and make
        XNNPACK's where one is None. If that fails, raise `_creation_error()`."""

    @abstractmethod
    def _new_subgraph(self, index: int) -> NativeSubgraph: ...

    @abstractmethod
    def cancel(self) -> None: ...

    @abstractmethod
    def profiler(self) -> Profiler: ...

    # The protocol of core/engine.py

    @property
    def is_waiting(self) -> bool:
        return False

    def accepts(self, plan: ShapePlan) -> bool:
        if self._peaks and not self._peaks.admit(plan):
            return False
        return not self.uses_xnnpack or self.terms.get(plan.subgraph, Terms()) == plan.terms

    def allocate(self, plan: ShapePlan, inputs: Mapping[int, Array]) -> NativeSubgraph:
        native = self.subgraph(plan.subgraph)
        if plan.unplanned and self.uses_xnnpack and plan.unplanned not in self._late:
            from .late_shapes import guard_partitions

            for index in {index for index, _ in plan.unplanned} & self.contexts.keys():
                parts = self.guards, self.contexts[index], self.subgraphs[index]
                guard_partitions(*parts, plan.unplanned)
            self._late.add(plan.unplanned)
        if self._peaks:
            self._peaks.record(plan)
        native.unbind_outputs()
        self.resize(plan.subgraph, plan.inputs)
        for index, memory in inputs.items():
            native.bind(index, memory)
        if native.allocate():
            kind = XNNPackError if self.uses_xnnpack else ShapeError
            summary = f"The model cannot be prepared with the shapes {[*plan.inputs.values()]}."
            raise self.kernel_error() or self.reporter.error(summary, kind)
        self.reporter.check(0, "")
        native.check_output_types()
        native.finish_allocation(may_be_direct=not (self._profiled or self.settings.delegates))
        if self.uses_xnnpack and native.is_static:
            for index, shape in plan.outputs.items():
                if (found := native.shape(index)) != shape:
                    raise XNNPackError(f"XNNPACK gave tensor {index} shape {found}, not {shape}.")
        return native

    def failure(self) -> BaseException:
        reporter = self.reporter
        if reporter.mentions("requested cancel"):
            return reporter.error("The inference was cancelled.", CancelledError)
        if self.uses_xnnpack and reporter.mentions("xnnpack"):
            return reporter.error("XNNPACK failed.", XNNPackError)
        failed = "The inference failed. Check the input values."
        return self.kernel_error(RunError) or reporter.error(failed)

    def steps(self, subgraph: int) -> dict[int, Step]:
        nodes, steps, partitions = self.subgraphs[subgraph].operators, {}, 0
        context = self.contexts.get(subgraph)  # the library hides its self-tests
        for index in context.plan() if context else ():
            if context is None or index < len(nodes):
                steps[index] = Step(DEFAULT_KERNELS, None, (nodes[index],))
            else:
                members = tuple(nodes[i] for i in replaced_nodes(context, index, len(nodes)))
                steps[index] = Step(context.delegate_name(index), partitions, members)
                partitions += 1
        return steps

    # For the rest of engines/

    def subgraph(self, index: int) -> NativeSubgraph:
        """The first subgraph, or one that a signature names."""
        if index not in self._callable:
            if index not in self.contexts:
                raise ModelError(f"Subgraph {index} is a self-test, which cannot be called.")
            self._callable[index] = self._new_subgraph(index)
        return self._callable[index]

    def resize(self, subgraph: int, shapes: Mapping[int, Shape]) -> None:
        for index, shape in shapes.items():
            if self._set_shape(subgraph, index, shape):
                self._shapes[subgraph, index] = None  # unknown until the library is done
                status = self.subgraph(subgraph).invalidate(index)
                self.reporter.check(status, f"Tensor {index} cannot be resized.", ShapeError)
                self._shapes[subgraph, index] = shape

    def kernel_error(self, kind: type[TFLiteError] = ModelError) -> BaseException | None:
        """The error for a call that has just failed, if that was for want of a kernel."""
        if not self.reporter.mentions(*_TYPE_WORDS):
            return None
        if self.library.engine == "tflite":
            cure = 'Use engine="litert", which has more kernels'
        else:
            cure = "Convert it with other types" if self.uses_xnnpack else "Use xnnpack=True"
        return self.reporter.error(
            f"There is no kernel for the types at one of the model's nodes. {cure}.", kind
        )

    def check_operators(self) -> None:
        """Refuse a model with custom operators that neither a kernel nor a delegate has taken."""
        if missing := self.unresolved_nodes():
            raise self._missing(missing)

    def unresolved_nodes(self) -> list[Node]:
        custom = [(s, node) for s, node in self.program.custom_nodes if s in self.contexts]
        plans = {s: set(self.contexts[s].plan()) for s in {s for s, _ in custom}}
        return [
            node
            for subgraph, node in custom
            if node.index in plans[subgraph]
            and not self.contexts[subgraph].node(node.index)[1].prepare
        ]

    def left_unrepaired(self) -> bool:
        """Whether the default kernels will run a node that they get wrong."""
        program = self.program
        concerned = {s for s, _ in program.nodes_named(program.unrepaired)} & self.contexts.keys()
        plans = {s: set(self.contexts[s].plan()) for s in concerned}
        return any(program.matches(program.unrepaired, among=plans))

    def _delegates(self) -> Iterator[Any]:
        """The steps of creation, in the only order in which libLiteRt allows them."""
        collector = ContextCollector(self.reporter, self.library.lib)
        self._needs.append(collector)
        yield collector.pointer
        self.contexts = collector.contexts([subgraph.name for subgraph in self.subgraphs])
        self._host.indices.update((c.pointer, index) for index, c in self.contexts.items())
        self._point_at_constants()
        self._install_operators()
        for subgraph, index in self.program.unshared:
            if subgraph in self.contexts:
                self.contexts[subgraph].node(index)[1].inplace_operator = 0
        guard_shape_arithmetic(self.guards, self.program, self.contexts)
        for plan in self._plans:
            for index, shape in plan.inputs.items():
                if plan.subgraph in self.contexts:
                    self._set_shape(plan.subgraph, index, shape)
        for plugin in self.settings.delegates:
            delegate = plugin._create(self.library, self.reporter, self._host)
            self._needs.append(delegate)
            self._applying = repr(plugin)
            yield delegate.pointer
        if self.uses_xnnpack:
            terms: list[Any] = [plan.terms for plan in self._plans]
            for subgraph, index, shape in (row for own in terms for row in own.shapes):
                self.contexts[subgraph].set_shape(index, shape)
            self._withheld = self._nodes_to_withhold(terms)
            self._applying = XNNPACK
            with self._disguised(self._withheld):
                yield None

    def _packing(self) -> Packing:
        assert self.settings.xnnpack is not None
        shapes = tuple(tuple(plan.inputs.values()) for plan in self._plans)
        flags = tuple(self.settings.xnnpack.flags.items())
        return Packing(self.program, flags, tuple(sorted(self._withheld)), shapes)

    def _creation_error(self) -> BaseException:
        if self._applying:
            kind = XNNPackError if self._applying == XNNPACK else DelegateError
            message = f"{self._applying} could not be applied to the model."
            return self.reporter.error(with_coral_advice(message), kind)
        library = self.library
        refusal = f"{library.title} {library.version} refuses the model. Convert it again."
        error = self.reporter.error(refusal, ModelError)
        missing = self.program.unknown_operators({op.name for op in self.settings.operators})
        if isinstance(error, ModelError) and not all(node.is_custom for node in missing):
            return self._missing(missing)
        return error

    def _missing(self, nodes: Sequence[Node]) -> BaseException:
        library = self.library
        name = f"{library.title} {library.version}"
        return missing_operators_error(nodes, name, has_newer=library.engine == "tflite")

    def _point_at_constants(self) -> None:
        for index, constants in enumerate(self._loaded.external):
            if constants and index in self.contexts:
                addresses = [address(ffi.from_buffer(tensor.data)) for tensor in constants]
                self.contexts[index].column("data")[[t.index for t in constants]] = addresses

    def _install_operators(self) -> None:
        if self.settings.operators and self.program.custom_nodes:
            from .kernel import install_operators

            nodes, operators = self.program.custom_nodes, self.settings.operators
            parts = self.library, self.reporter, self._host, self.contexts
            self._needs.append(install_operators(operators, nodes, *parts))

    def _set_shape(self, subgraph: int, index: int, shape: Shape) -> bool:
        """Returns whether that changed the input."""
        if shape == self._shapes.get(
            (subgraph, index), self.subgraphs[subgraph].tensors[index].shape
        ):
            return False
        if not self._shapes:
            self._let_slices_follow_their_inputs()
        self._shapes[subgraph, index] = None
        status = self.contexts[subgraph].set_shape(index, shape)
        if status:
            raise self.reporter.error(f"Tensor {index} cannot have shape {shape}.", ShapeError)
        self._shapes[subgraph, index] = shape
        return True

    def _let_slices_follow_their_inputs(self) -> None:
        """SLICE keeps its stored output shape through a resize, unless that is marked dynamic."""
        lib = self.library.lib
        for subgraph, node in self.program.nodes_named(["SLICE"]):
            if subgraph in self.contexts and not node.is_custom:
                tensor = self.contexts[subgraph].tensor(node.outputs[0])
                marks = lib.TfLiteIntArrayCreate(rank := tensor.dims.size)
                marks.data[0:rank] = [-1] * rank
                stored, tensor.dims_signature = tensor.dims_signature, marks
                lib.TfLiteIntArrayFree(stored)

    def _nodes_to_withhold(self, terms: Sequence[Terms]) -> NodeSet:
        program, settings = self.program, self.settings
        assert settings.xnnpack is not None
        own = {operator.name for operator in settings.operators if not operator._yields_to_xnnpack}
        nodes = {(s, node.index) for s, node in program.custom_nodes if node.name in own}
        if origins := frozenset().union(*(own.withheld for own in terms)):
            nodes.update(
                (s.index, node.index)
                for s in self.subgraphs
                for node in s.operators
                if (s.index, node.origin) in origins
            )
        is_disturbed = nodes or settings.delegates or any(own.shapes for own in terms)
        around = program.surroundings(flags=settings.xnnpack.flags, is_undisturbed=not is_disturbed)
        quirks = by_operator(program.quirks, Remedy.WITHHOLD, Kernels.XNNPACK)
        return program.matching_nodes(quirks, around) | nodes

    @contextmanager
    def _disguised(self, nodes: NodeSet) -> Iterator[None]:
        """XNNPACK has no option to leave a node alone, but it goes by the node's code."""
        codes = {}
        for subgraph, index in nodes:
            if subgraph in self.contexts:
                _, registration = self.contexts[subgraph].node(index)
                codes[subgraph, index] = registration.builtin_code
                registration.builtin_code = INERT_CODE
        yield
        for (subgraph, index), code in codes.items():
            self.contexts[subgraph].node(index)[1].builtin_code = code

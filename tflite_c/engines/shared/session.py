"""One native interpreter, from its creation to its delegates."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from ...dtypes import Shape
from ...errors import DelegateError, ModelError, ShapeError
from ...graph import missing_operators_error
from ...xnnpack import PackedWeights, XNNPack, packing_lock
from ..quirks.xnnpack_limits import NodeSet, Offer
from ..tflite.subgraphs import NativeSignature, NativeSubgraph
from ..tflite.xnnpack_abi import create_xnnpack_delegate
from .context import ContextCollector
from .handle import Handle
from .plugins import DelegatePlugin, Host, OperatorPlugin, OptionsPlugin
from .program import Program, native_options
from .reporter import Reporter

INERT_CODE = 31  # CALL, a builtin operator that no delegate takes


class Settings(NamedTuple):
    threads: int = 1
    xnnpack: XNNPack | None = None
    delegates: tuple[DelegatePlugin, ...] = ()
    operators: tuple[OperatorPlugin, ...] = ()
    observers: tuple[OptionsPlugin, ...] = ()

    @property
    def has_stateful_plugin(self) -> bool:
        return any(operator.stateful for operator in self.operators) or any(
            delegate.stateful for delegate in self.delegates
        )


class Session:
    """A native interpreter. It starts with no delegate applied and nothing allocated."""

    def __init__(self, program: Program, settings: Settings) -> None:
        self.program = program
        self.settings = settings
        self.reporter = Reporter()
        self.offer = Offer()
        self.uses_xnnpack = False
        self.packed_weights: PackedWeights | None = None
        collector = ContextCollector(self.reporter)
        self.guards: dict[tuple[int, int], object] = {}  # by subgraph and node; see guards.py
        self._needs: list[object] = [program.handle, self.reporter, collector, self.guards]
        self._host = Host(program.subgraphs)
        self.handle = self._create(collector)
        self.contexts = collector.contexts([subgraph.name for subgraph in program.subgraphs])
        self._host.indices.update((c.pointer, index) for index, c in self.contexts.items())
        self._subgraphs: dict[int, NativeSubgraph] = {}
        self._resized = False

    def subgraph(self, index: int) -> NativeSubgraph:
        """The first subgraph, or one that a signature names."""
        if index not in self._subgraphs:
            program = self.program
            if index not in self.contexts:
                raise ModelError(f"Subgraph {index} is a self-test, which cannot be called.")
            parts = program.library, self.handle, self.contexts[index], program.subgraphs[index]
            if index == 0:
                self._subgraphs[index] = NativeSubgraph(*parts)
            else:
                signatures = enumerate(program.graph.signatures.values())
                position, signature = next(s for s in signatures if s[1].subgraph == index)
                self._subgraphs[index] = NativeSignature(*parts, signature, position)
        return self._subgraphs[index]

    def resize(self, subgraph: int, shapes: Mapping[int, Shape]) -> None:
        native = self.subgraph(subgraph)
        for index, shape in shapes.items():
            if not self._resized and shape != native.subgraph.tensors[index].shape:
                self._let_slices_follow_their_inputs()
                self._resized = True
            status = native.resize(index, shape)
            self.reporter.check(status, f"Tensor {index} cannot have shape {shape}.", ShapeError)

    def apply_delegates(self) -> None:
        for plugin in self.settings.delegates:
            delegate = plugin._create(self.program.library, self.reporter, self._host)
            self._apply(delegate, repr(plugin))

    def apply_xnnpack(self, xnnpack: XNNPack, offer: Offer, shapes: Hashable) -> None:
        """Let XNNPACK take what it can, on these terms. `shapes` stands for the inputs'."""
        program, cache = self.program, xnnpack.weights_cache
        self.offer, self.uses_xnnpack = offer, True
        with self._disguised(offer.withheld):
            # Other delegates allocate the graph, and no unfinalized cache survives that.
            if cache is None or self.settings.delegates:
                self._apply(self._create_xnnpack(xnnpack, None), "XNNPACK")
                return
            packing = (program, tuple(xnnpack.flags.items()), offer.withheld, shapes)
            with packing_lock:
                self.packed_weights = cache.packed_for(program.library, packing)
                delegate = self._create_xnnpack(xnnpack, self.packed_weights.handle)
                self._apply(delegate, "XNNPACK")

    def check_operators(self) -> None:
        """Refuse a model with custom operators that neither a kernel nor a delegate has taken."""
        provided = {(op.name, version) for op in self.settings.operators for version in op.versions}
        custom = self.program.custom_nodes
        wanted = [(s, node) for s, node in custom if (node.name, node.version) not in provided]
        plans = {s: set(self.contexts[s].plan()) for s, _ in wanted if s in self.contexts}
        missing = [
            node
            for subgraph, node in wanted
            if node.index in plans.get(subgraph, ())
            and not self.contexts[subgraph].node(node.index)[1].prepare
        ]
        if missing:
            raise missing_operators_error(missing, self.program.library.version)

    def _create(self, collector: ContextCollector) -> Handle:
        program, settings, library = self.program, self.settings, self.program.library
        lib, options = library.lib, native_options(library, self.reporter)
        lib.TfLiteInterpreterOptionsSetNumThreads(options.pointer, settings.threads)
        lib.TfLiteInterpreterOptionsAddDelegate(options.pointer, collector.pointer)
        if library.has("TfLiteInterpreterOptionsEnableCancellation"):
            lib.TfLiteInterpreterOptionsEnableCancellation(options.pointer, True)
        for operator in settings.operators:
            self._needs.append(
                operator._attach(library, self.reporter, options.pointer, self._host)
            )
        for observer in settings.observers:
            self._needs.append(observer._attach(library, self.reporter, options.pointer))

        pointer = lib.TfLiteInterpreterCreate(program.handle.pointer, options.pointer)
        if pointer:
            handle = Handle(pointer, lib.TfLiteInterpreterDelete, self._needs)
            handle.holds = self._host
            self.reporter.check(0, "")  # an operator's init has no other way to fail
            return handle
        error = self.reporter.error(
            f"TensorFlow Lite {library.version} refuses the model. Convert it again.", ModelError
        )
        missing = program.unknown_operators({operator.name for operator in settings.operators})
        if isinstance(error, ModelError) and not all(node.is_custom for node in missing):
            raise missing_operators_error(missing, library.version)
        raise error

    def _let_slices_follow_their_inputs(self) -> None:
        """SLICE keeps its stored output shape through a resize, unless that is marked dynamic."""
        lib = self.program.library.lib
        for subgraph, node in self.program.nodes_named(["SLICE"]):
            if subgraph in self.contexts:
                tensor = self.contexts[subgraph].tensor(node.outputs[0])
                marks = lib.TfLiteIntArrayCreate(rank := tensor.dims.size)
                marks.data[0:rank] = [-1] * rank
                stored, tensor.dims_signature = tensor.dims_signature, marks
                lib.TfLiteIntArrayFree(stored)

    def _create_xnnpack(self, xnnpack: XNNPack, cache: Handle | None) -> Handle:
        library = self.program.library
        pointer = create_xnnpack_delegate(
            library,
            threads=self.settings.threads,
            flags=xnnpack.flags,
            weights_cache=cache and cache.pointer,
        )
        return Handle(pointer, library.lib.TfLiteXNNPackDelegateDelete, cache)

    def _apply(self, delegate: Handle, name: str) -> None:
        self._needs.append(delegate)
        lib = self.program.library.lib
        status = lib.TfLiteInterpreterModifyGraphWithDelegate(self.handle.pointer, delegate.pointer)
        self.reporter.check(status, f"{name} could not be applied to the model.", DelegateError)

    @contextmanager
    def _disguised(self, nodes: NodeSet) -> Iterator[None]:
        """XNNPACK has no option to leave a node alone, but it goes by the node's code."""
        codes = {}
        for subgraph, index in nodes:
            if subgraph in self.contexts:
                _, registration = self.contexts[subgraph].node(index)
                codes[subgraph, index], registration.builtin_code = (
                    registration.builtin_code,
                    INERT_CODE,
                )
        yield
        for (subgraph, index), code in codes.items():
            self.contexts[subgraph].node(index)[1].builtin_code = code

"""A session on the TFLite C API."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from ...core.engine import Profiler
from ...dtypes import Array
from ...errors import ModelError
from ...graph import SignatureDef
from ...xnnpack import packing_lock
from ..shared._ffi import ffi
from ..shared.handle import Handle
from ..shared.library import Library
from ..shared.program import LoadedModel, Program
from ..shared.reporter import Reporter
from ..shared.session import NativeSession
from ..shared.subgraph import NativeSubgraph
from .weights import PackedWeights
from .xnnpack_abi import create_xnnpack_delegate

if TYPE_CHECKING:
    from ...core.engine import ShapePlan


class TFLiteSession(NativeSession):
    packed_weights: PackedWeights | None = None

    @staticmethod
    @cache
    def has_operator(library: Library, code: int, version: int) -> bool:
        """The C API has no list of operators, so this tries a model that names only this one."""
        from ...graph.writing import probe_model

        reporter = Reporter()
        model = _native_model(library, probe_model(code, version).data)
        options = _native_options(library, reporter)
        interpreter = library.lib.TfLiteInterpreterCreate(model.pointer, options.pointer)
        library.lib.TfLiteInterpreterDelete(interpreter)
        return bool(interpreter)

    @property
    def is_waiting(self) -> bool:
        return self.packed_weights is not None and not self.packed_weights.final

    def allocate(self, plan: ShapePlan, inputs: Any) -> NativeSubgraph:
        if self.packed_weights is not None:
            self.packed_weights.finalize()
        return super().allocate(plan, inputs)

    def cancel(self) -> None:
        self.library.lib.TfLiteInterpreterCancel(self.handle.pointer)

    def profiler(self) -> Profiler:
        self._profiler.watch(self)
        return self._profiler

    @staticmethod
    def _load(program: Program) -> LoadedModel:
        graph = program.graph
        # The C API never tells the interpreter where the file starts, so it cannot find what lies
        # behind the flatbuffer.
        is_whole = not graph.buffers.is_behind.any() and all(
            subgraph.table for subgraph in graph.subgraphs
        )
        if is_whole and program.subgraphs is graph.subgraphs:
            return LoadedModel(_native_model(program.library, graph.data), ())
        from ...graph.writing import write_outline

        outline = write_outline(graph, program.subgraphs)
        return LoadedModel(_native_model(program.library, outline.data), outline.external)

    def _create(self, delegates: Iterator[Any]) -> Handle:
        library, lib = self.library, self.library.lib
        options = _native_options(library, self.reporter)
        lib.TfLiteInterpreterOptionsSetNumThreads(options.pointer, self.settings.threads)
        lib.TfLiteInterpreterOptionsAddDelegate(options.pointer, next(delegates))
        if library.has("TfLiteInterpreterOptionsEnableCancellation"):
            lib.TfLiteInterpreterOptionsEnableCancellation(options.pointer, True)
        if self._profiled:
            from .profiler import TelemetryProfiler

            self._profiler = TelemetryProfiler(library, self.reporter, options.pointer)
            self._needs.append(self._profiler)
        pointer = lib.TfLiteInterpreterCreate(self._loaded.handle.pointer, options.pointer)
        if not pointer:
            raise self._creation_error()
        self._needs.append(self._loaded)
        handle = Handle(pointer, lib.TfLiteInterpreterDelete, self._needs)
        handle.holds = self._host
        for delegate in delegates:
            if delegate is None:
                status = self._apply_xnnpack(pointer)
            else:
                status = lib.TfLiteInterpreterModifyGraphWithDelegate(pointer, delegate)
            if status or self.reporter.has_exception:
                raise self._creation_error()
        return handle

    def _new_subgraph(self, index: int) -> NativeSubgraph:
        parts = self.library, self.handle, self.contexts[index], self.subgraphs[index]
        if index == 0:
            return _FirstSubgraph(*parts)
        signatures = enumerate(self.program.graph.signatures.values())
        position, signature = next(pair for pair in signatures if pair[1].subgraph == index)
        return _SignatureSubgraph(signature, position, *parts)

    def _apply_xnnpack(self, interpreter: Any) -> int:
        library, xnnpack = self.library, self.settings.xnnpack
        assert xnnpack is not None

        def apply(cache: Handle | None) -> int:
            pointer = create_xnnpack_delegate(
                library,
                threads=self.settings.threads,
                flags=xnnpack.flags,
                weights_cache=cache and cache.pointer,
            )
            self._needs.append(Handle(pointer, library.lib.TfLiteXNNPackDelegateDelete, cache))
            status: int = library.lib.TfLiteInterpreterModifyGraphWithDelegate(interpreter, pointer)
            return status

        cache = xnnpack.weights_cache
        # Other delegates allocate the graph, and no unfinalized cache survives that.
        if cache is None or self.settings.delegates:
            return apply(None)
        with packing_lock:
            make = partial(PackedWeights, library, cache.size)
            self.packed_weights = cache.packed_for(self._packing(), make)
            return apply(self.packed_weights.handle)


class _FirstSubgraph(NativeSubgraph):
    """Driven through the interpreter's own functions."""

    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        lib, pointer = self._library.lib, self._interpreter.pointer
        self._allocate = partial(lib.TfLiteInterpreterAllocateTensors, pointer)
        self._invoke_graph = partial(lib.TfLiteInterpreterInvoke, pointer)

    def allocate(self) -> int:
        status: int = self._allocate()
        return status

    def invalidate(self, resized_input: int) -> int:
        # Have the library confirm the shape. It skips that for a tensor that has memory, and a
        # signature's runner would refuse it for a dimension that is not marked dynamic.
        tensor, shape = self.context.tensor(resized_input), self.shape(resized_input)
        marked = tensor.dims_signature
        try:
            tensor.dims_signature = tensor.data.raw = ffi.NULL
            return int(self._resize(resized_input, shape, len(shape)))
        finally:
            tensor.dims_signature = marked

    def _resize(self, index: int, *shape: Any) -> Any:
        position, pointer = self.subgraph.inputs.index(index), self._interpreter.pointer
        return self._library.lib.TfLiteInterpreterResizeInputTensor(pointer, position, *shape)


class _SignatureSubgraph(_FirstSubgraph):
    """Any other subgraph, driven through a signature runner."""

    def __init__(self, signature: SignatureDef, position: int, *parts: Any) -> None:
        super().__init__(*parts)
        self._library.require("signatures", "TfLiteInterpreterGetSignatureRunner")
        lib, interpreter = self._library.lib, self._interpreter
        # The library's own copies of the names are right even where they are not valid UTF-8.
        key = lib.TfLiteInterpreterGetSignatureKey(interpreter.pointer, position)
        runner = lib.TfLiteInterpreterGetSignatureRunner(interpreter.pointer, key)
        self._runner = Handle(runner, lib.TfLiteSignatureRunnerDelete, interpreter)
        self._input_names = {index: name.encode() for name, index in signature.inputs.items()}
        self._allocate = partial(lib.TfLiteSignatureRunnerAllocateTensors, runner)
        self._invoke_graph = partial(lib.TfLiteSignatureRunnerInvoke, runner)

    def _resize(self, index: int, *shape: Any) -> Any:
        resize = self._library.lib.TfLiteSignatureRunnerResizeInputTensor
        return resize(self._runner.pointer, self._input_names[index], *shape)


def _native_options(library: Library, reporter: Reporter) -> Handle:
    """A TfLiteInterpreterOptions* that sends errors to `reporter`."""
    lib = library.lib
    options = Handle(lib.TfLiteInterpreterOptionsCreate(), lib.TfLiteInterpreterOptionsDelete)
    lib.TfLiteInterpreterOptionsSetErrorReporter(options.pointer, reporter.report, ffi.NULL)
    return options


def _native_model(library: Library, data: Array) -> Handle:
    lib, reporter, memory = library.lib, Reporter(library.title), ffi.from_buffer(data)
    if library.has("TfLiteModelCreateWithErrorReporter"):
        pointer = lib.TfLiteModelCreateWithErrorReporter(
            memory, len(memory), reporter.report, ffi.NULL
        )
    else:
        pointer = lib.TfLiteModelCreate(memory, len(memory))
    if not pointer:
        raise reporter.error("The model file is damaged. Download or convert it again.", ModelError)
    return Handle(pointer, lib.TfLiteModelDelete, memory, library)

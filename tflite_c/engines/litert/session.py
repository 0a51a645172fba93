"""A session on libLiteRt: one compiled model."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import cache, partial
from typing import Any

from ...core.engine import Profiler
from ...errors import TFLiteError
from ...graph.writing import probe_model, write_outline
from ...xnnpack import FLAGS, packing_lock, with_flags
from ..shared._ffi import ffi
from ..shared.context import ARENA
from ..shared.handle import Handle
from ..shared.heap import PROCESS
from ..shared.library import Library
from ..shared.program import LoadedModel, Program
from ..shared.session import INERT_CODE, NativeSession
from ..shared.stderr import call_without_banner, errors_printed_by
from ..shared.subgraph import NativeSubgraph
from .compiling import KEEP, add_accelerators, check, load_model, new_environment, new_options
from .library import load_litert
from .subgraph import LiteRtSubgraph, with_placeholders

_TO_STDERR, _TO_BUFFER = 1, 2  # error_reporter_mode
_NOT_ON_CPU = 8  # TfLiteAllocationType
_FAILED = 3  # LiteRtStatus
_DEFAULT_FLAGS = FLAGS["qs8"] | FLAGS["qu8"]
# These are always on, and the library prints a complaint if they are set.
_OBSOLETE_FLAGS = FLAGS["variable_operators"] | FLAGS["subgraph_reshaping"]
# Over a flag byte and a zero, this answers whether to cancel, with no call into Python.
_IS_SET = ffi.cast("bool (*)(void *)", PROCESS.strlen)

_has_announced_xnnpack = False


class LiteRtSession(NativeSession):
    _error_mode = _TO_BUFFER

    @staticmethod
    @cache
    def has_operator(library: Library, code: int, version: int) -> bool:
        """The library has no list of operators, so this tries a model that names only this one."""
        lib = library.lib
        model, environment = load_model(lib, probe_model(code, version)), new_environment(lib)
        options = new_options(lib, {"runtime_options_string": {"error_reporter_mode": _TO_BUFFER}})
        compiled = ffi.new("LiteRtCompiledModel *")
        if lib.LiteRtCreateCompiledModel(
            environment.pointer, model.pointer, options.pointer, compiled
        ):
            return False
        lib.LiteRtDestroyCompiledModel(compiled[0])
        return True

    def cancel(self) -> None:
        self._cancelled[0] = 1

    def profiler(self) -> Profiler:
        from .profiler import EventProfiler

        return EventProfiler(self)

    @staticmethod
    def _load(program: Program) -> LoadedModel:
        entries = sorted(program.graph.entries)
        outline = write_outline(program.graph, *with_placeholders(program.subgraphs, entries))
        return LoadedModel(load_model(program.library.lib, outline), outline.external)

    def _create(self, delegates: Iterator[Any]) -> Handle:
        lib, xnnpack = self.library.lib, self.settings.xnnpack
        self._cancelled = ffi.new("unsigned char[2]")
        environment, compiled = new_environment(lib), ffi.new("LiteRtCompiledModel *")
        runtime = {"error_reporter_mode": self._error_mode}
        options = new_options(
            lib,
            {
                "xnnpack": self._cpu_options(),
                "runtime_options_string": runtime
                | {"enable_profiling": str(self._profiled).lower()},
            },
        )
        self._needs += [self._loaded, self._cancelled, options, environment]
        with ExitStack() as self._while_compiling:
            ask = self.reporter.callback(
                "LiteRtCreateDelegate", partial(self._next_delegate, delegates), _FAILED
            )
            count = 1 + len(self.settings.delegates) + (xnnpack is not None)
            add_accelerators(lib, environment, count, ask)
            pointers = environment.pointer, self._loaded.handle.pointer, options.pointer
            if lib.LiteRtCreateCompiledModel(*pointers, compiled):
                raise self._compile_error()
            handle = Handle(compiled[0], lib.LiteRtDestroyCompiledModel, self._needs)
        handle.holds = self._host
        next(delegates, None)
        self.reporter.fetch = partial(_fetch_messages, handle.pointer)
        check(
            lib.LiteRtSetCompiledModelCancellationFunction(handle.pointer, self._cancelled, _IS_SET)
        )
        self._keep_composites_whole()
        self._return_ends_to_the_arena()
        return handle

    def _new_subgraph(self, index: int) -> NativeSubgraph:
        parts = self.library, self.handle, self.contexts[index], self.subgraphs[index]
        signature = sorted(self.program.graph.entries).index(index)
        return LiteRtSubgraph(signature, self._cancelled, *parts)

    def _cpu_options(self) -> dict[str, object]:
        options: dict[str, object] = {"num_threads": self.settings.threads}
        if self.settings.reference_kernels:
            options["kernel_mode"] = '"reference"'
        return options

    def _next_delegate(
        self,
        delegates: Iterator[Any],
        runtime: Any,
        environment: Any,
        accelerator: Any,
        _: Any,
        made: Any,
    ) -> int:
        lib, delegate = self.library.lib, next(delegates)
        if self.reporter.has_exception:
            return _FAILED
        if delegate is not None:
            return int(lib.LiteRtWrapDelegate(delegate, KEEP, made))
        options, statuses = new_options(lib, {"xnnpack": self._xnnpack_options()}), []
        create = lib.LiteRtStaticLinkedAcceleratorXnnpackDef.create_delegate

        def make() -> None:
            statuses.append(create(runtime, environment, accelerator, options.pointer, made))

        global _has_announced_xnnpack  # noqa: PLW0603
        make() if _has_announced_xnnpack else call_without_banner(make)
        _has_announced_xnnpack = True
        return int(statuses[0])

    def _xnnpack_options(self) -> dict[str, object]:
        xnnpack, options = self.settings.xnnpack, self._cpu_options()
        assert xnnpack is not None
        options["flags"] = with_flags(_DEFAULT_FLAGS, xnnpack.flags) & ~_OBSOLETE_FLAGS
        if xnnpack.weights_cache is not None and not self.settings.delegates:
            from .weights import PackedFile

            enter = self._while_compiling.enter_context
            enter(packing_lock)
            shared, packing = xnnpack.weights_cache, self._packing()
            file = shared.packed_for(packing, partial(PackedFile, shared.path, packing))
            self.packed_weights = file
            options["weight_cache_file_descriptor"] = enter(file.lent())
        return options

    def _compile_error(self) -> BaseException:
        """The library's words go down with the failed model, unless they are printed. So fail once
        more, aloud."""
        if self._error_mode == _TO_BUFFER and not self.reporter.has_exception:

            def fail_aloud() -> None:
                with suppress(TFLiteError):
                    _LoudSession(self.program, self.settings, self._plans)

            for line in errors_printed_by(fail_aloud):
                self.reporter.add(line)
        return self._creation_error()

    def _return_ends_to_the_arena(self) -> None:
        """Compiling has marked inputs and outputs as waiting for the caller's tensor buffers."""
        for index in self.program.graph.entries:
            if context := self.contexts.get(index):
                kinds, subgraph = context.column("allocation_type"), self.subgraphs[index]
                ends = [i for i in (*subgraph.inputs, *subgraph.outputs) if kinds[i] == _NOT_ON_CPU]
                kinds[ends] = ARENA

    def _keep_composites_whole(self) -> None:
        """Allocating would inline them, and then delegate anew with every node on offer."""
        for subgraph, node in self.program.nodes_named(["STABLEHLO_COMPOSITE"]):
            if subgraph in self.contexts and not node.is_custom:
                self.contexts[subgraph].node(node.index)[1].builtin_code = INERT_CODE


class _LoudSession(LiteRtSession):
    _error_mode = _TO_STDERR


def _fetch_messages(compiled: Any) -> str:
    library, text = load_litert(), ffi.new("char **")
    if library.lib.LiteRtCompiledModelGetErrorMessages(compiled, text):
        return ""
    message: str = ffi.string(text[0]).decode(errors="replace")
    library.heap.free(text[0])
    return message

"""A model in the form that one library runs."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Set
from functools import cache, cached_property, partial
from typing import Any

from ...dtypes import Array
from ...errors import ModelError
from ...graph import Graph, Node, Target, prepare
from ...graph.calls import reachable
from ..tflite.library import Library
from ._ffi import ffi
from .handle import Handle
from .reporter import Reporter

# The custom operators that come with every full build of the library.
_LIBRARY_OPERATORS = {"TFLite_Detection_PostProcess", "AudioSpectrogram", "Mfcc", "NumericVerify"}


class Program:
    """The user's graph after the rewrites, with the library's handle to it."""

    def __init__(
        self,
        graph: Graph,
        library: Library,
        keep: tuple[int, ...],
        *,
        optimize: bool,
        xnnpack: bool,
        shared: bool,
    ) -> None:
        target = Target(partial(has_operator, library), library.is_recent, xnnpack, shared)
        prepared = prepare(graph, target, keep=keep, optimize=optimize)
        self.graph = graph
        self.library = library
        self.subgraphs = prepared.subgraphs
        self.rewrites = prepared.rewrites
        self.assumed = prepared.assumed
        self.handle = _native_model(library, prepared.data)
        self._nodes: dict[str, list[tuple[int, Node]]] = {}
        for subgraph in self.subgraphs:
            for node in subgraph.operators:
                self._nodes.setdefault(node.name, []).append((subgraph.index, node))
        self.custom_nodes = [pair for pair in self.nodes_named(self._nodes) if pair[1].is_custom]
        self.verdicts: dict[Hashable, Any] = {}  # see engine/shape_check.py

    @cached_property
    def branches(self) -> set[int]:
        """The subgraphs that the library prepares for every shape, but runs only for some."""
        called = (index for _, node in self.nodes_named(["IF"]) for index in node.called_subgraphs)
        return reachable(self.subgraphs, called)

    def nodes_named(self, names: Iterable[str]) -> list[tuple[int, Node]]:
        """The nodes of these operators, each with its subgraph's index."""
        return [pair for name in names for pair in self._nodes.get(name, ())]

    def unknown_custom_names(self, provided: Set[str]) -> set[str]:
        return {node.name for _, node in self.custom_nodes} - provided - _LIBRARY_OPERATORS

    def unknown_operators(self, provided: Set[str]) -> list[Node]:
        """The nodes that neither the library nor the `provided` custom operators implement."""
        custom = self.unknown_custom_names(provided)

        def is_unknown(node: Node) -> bool:
            if node.is_custom:
                return node.name in custom
            return not has_operator(self.library, node.code, node.version)

        return [node for _, node in self.nodes_named(self._nodes) if is_unknown(node)]


class Programs:
    """The program to run at first, and one with no rewrite for speed to fall back on."""

    def __init__(
        self, make: Callable[[bool, bool], Program], *, optimize: bool, for_xnnpack: bool
    ) -> None:
        self._make = make
        self.first = make(optimize, for_xnnpack)

    @cached_property
    def general(self) -> Program:
        return self._make(False, False) if self.first.assumed else self.first


def native_options(library: Library, reporter: Reporter) -> Handle:
    """A TfLiteInterpreterOptions* that sends errors to `reporter`."""
    lib = library.lib
    options = Handle(lib.TfLiteInterpreterOptionsCreate(), lib.TfLiteInterpreterOptionsDelete)
    lib.TfLiteInterpreterOptionsSetErrorReporter(options.pointer, reporter.report, ffi.NULL)
    return options


@cache
def has_operator(library: Library, code: int, version: int) -> bool:
    """The C API has no list of operators, so this tries a model that names only this one."""
    from ...graph.writing import probe_model

    reporter = Reporter()
    model = _native_model(library, probe_model(code, version))
    options = native_options(library, reporter)
    interpreter = library.lib.TfLiteInterpreterCreate(model.pointer, options.pointer)
    library.lib.TfLiteInterpreterDelete(interpreter)
    return bool(interpreter)


def _native_model(library: Library, data: Array | bytes) -> Handle:
    lib, reporter, memory = library.lib, Reporter(), ffi.from_buffer(data)
    if library.has("TfLiteModelCreateWithErrorReporter"):
        pointer = lib.TfLiteModelCreateWithErrorReporter(
            memory, len(memory), reporter.report, ffi.NULL
        )
    else:
        pointer = lib.TfLiteModelCreate(memory, len(memory))
    if not pointer:
        raise reporter.error("The model file is damaged. Download or convert it again.", ModelError)
    return Handle(pointer, lib.TfLiteModelDelete, memory, library)

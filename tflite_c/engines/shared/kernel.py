"""Lets the library call Python for a node: a custom operator's, or a delegate's partition."""

from __future__ import annotations

import os
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import count
from typing import Any

from ...graph import Node, Subgraph, TensorInfo
from ._ffi import ffi
from .context import Context, integers
from .library import Library
from .plugins import Host, NodeKernel, OperatorPlugin
from .ports import AbsentInput, Input, Output
from .reporter import Reporter

_STEP = "int(TfLiteContext *, TfLiteNode *)"
_FAILED = 1  # TfLiteStatus


class Kernel(ABC):
    """One node of one native interpreter."""

    __slots__ = ("_inputs", "_outputs", "_owner", "_tensors")

    def __init__(self, owner: str) -> None:
        self._owner = owner  # for messages
        self._tensors = ffi.NULL
        self._inputs: list[Input | AbsentInput] = []
        self._outputs: list[Output] = []

    @abstractmethod
    def shapes(
        self, inputs: tuple[TensorInfo | None, ...], outputs: tuple[TensorInfo, ...]
    ) -> Sequence[Any]:
        """For each output its shape, or None if only an invoke can tell."""

    @abstractmethod
    def compute(self, inputs: list[Any]) -> Sequence[Any]:
        """One value for each output."""

    @abstractmethod
    def free(self) -> None:
        """The node is gone."""

    def prepare(self, context: Any, node: Any, subgraph: Subgraph, lib: Any) -> None:
        native, declared = context.tensors, subgraph.tensors
        self._tensors = native
        self._inputs = [
            Input(native, declared[index]) if index >= 0 else AbsentInput()
            for index in integers(node.inputs)
        ]
        self._outputs = [
            Output(native, declared[index], self._label(declared[index]), lib)
            for index in integers(node.outputs)
        ]
        shapes = self.shapes(
            tuple(port.info for port in self._inputs), tuple(port.info for port in self._outputs)
        )
        for port, shape in zip(self._outputs, shapes, strict=True):
            port.plan(context, shape)

    def invoke(self, context: Any) -> None:
        if context.tensors != self._tensors:
            for moved in (*self._inputs, *self._outputs):
                moved.locate(context.tensors)
            self._tensors = context.tensors
        inputs = []
        for source in self._inputs:
            inputs.append(source.read())
        for port, value in zip(self._outputs, self.compute(inputs)):  # noqa: B905 (slow)
            port.write(context, value)

    def _label(self, output: TensorInfo) -> str:
        return f"Output tensor {output.index} ({output.name!r}) of {self._owner}"


# Takes the TfLiteContext*, and the buffer and length that the library passes to init.
MakeKernel = Callable[[Any, Any, int], NodeKernel]


class _Kernels:
    """The live kernels of one registration, by the pointer that stands for each."""

    def __init__(self, make: MakeKernel) -> None:
        self.make = make
        self.live: dict[Any, NodeKernel] = {}
        self._process = os.getpid()

    def __del__(self) -> None:
        # Out of a reference cycle, the library's calls to free come too late to find these.
        if self.live and os.getpid() == self._process:
            with ExitStack() as stack:
                for kernel in self.live.values():
                    stack.callback(kernel.free)


class Callbacks:
    """The four C functions of a kernel. They must outlive the native interpreter.

    They reach users' objects only weakly, through `host`, since those may own the interpreter.
    """

    def __init__(self, library: Library, reporter: Reporter, host: Host, make: MakeKernel) -> None:
        host.held.append(_Kernels(make))
        kernels: Callable[[], Any] = weakref.ref(host.held[-1])
        lib, subgraphs, indices, keys = library.lib, host.subgraphs, host.indices, count(1)

        def init(context: Any, buffer: Any, length: int) -> Any:
            key = ffi.cast("void *", next(keys))  # never NULL, for which free is not called
            kernels().live[key] = kernels().make(context, buffer, length)
            return key

        def free(_context: Any, key: Any) -> None:
            if kernels() is not None:
                kernels().live.pop(key).free()

        def prepare(context: Any, node: Any) -> int:
            kernels().live[node.user_data].prepare(context, node, subgraphs[indices[context]], lib)
            return 0

        def invoke(context: Any, node: Any) -> int:
            kernels().live[node.user_data].invoke(context)
            return 0

        self.functions = {
            "init": reporter.callback("void *(TfLiteContext *, char *, size_t)", init, ffi.NULL),
            # No call is there to raise from, so Python reports an error as it does for __del__.
            "free": ffi.callback("void(TfLiteContext *, void *)", free),
            "prepare": reporter.callback(_STEP, prepare, _FAILED),
            "invoke": reporter.callback(_STEP, invoke, _FAILED),
        }


def install_operators(
    operators: Sequence[OperatorPlugin],
    nodes: Sequence[tuple[int, Node]],
    library: Library,
    reporter: Reporter,
    host: Host,
    contexts: Mapping[int, Context],
) -> list[Callbacks]:
    """Give custom nodes their Python kernels.

    Every library loads a model whose custom operators it lacks, so this writes into each node's
    own registration. That is one way for all of them, where their resolvers would need three.
    """
    provided = {(op.name, version): op for op in operators for version in op.versions}
    made: dict[tuple[str, int], Callbacks] = {}
    for subgraph, node in nodes:
        key = (node.name, node.version)
        if key not in provided or subgraph not in contexts:
            continue
        operator, context = provided[key], contexts[subgraph]
        if key not in made:
            make = partial(_make_kernel, operator, node.version)
            made[key] = Callbacks(library, reporter, host, make)
        native, registration = context.node(node.index)
        if registration.free and native.user_data:  # the library has one of this name too
            registration.free(context.pointer, native.user_data)
        native.user_data = ffi.NULL
        for step, function in made[key].functions.items():
            setattr(registration, step, ffi.cast("void *", function))
        if library.has("TfLiteOperatorSetInplaceOperator"):  # or else the field does not exist
            registration.inplace_operator = int(operator.in_place)
        options = ffi.from_buffer(node.custom_options)
        native.user_data = registration.init(context.pointer, options, len(options))
    return list(made.values())


def _make_kernel(
    operator: OperatorPlugin, version: int, _context: Any, buffer: Any, length: int
) -> NodeKernel:
    return operator._kernel(version, ffi.buffer(buffer, length)[:])

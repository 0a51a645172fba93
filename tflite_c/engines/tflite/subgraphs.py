"""One subgraph of a native interpreter that can be called: the first, or a signature's."""

from __future__ import annotations

from functools import partial
from typing import Any

from ...dtypes import Array, Shape
from ...errors import ModelError
from ...graph import SignatureDef, Subgraph
from ..shared._ffi import ffi
from ..shared.context import ARENA, CUSTOM, Context, integers
from ..shared.handle import Handle
from .library import Library


class NativeSubgraph:
    """The first subgraph, driven through the interpreter's own functions."""

    def __init__(
        self, library: Library, interpreter: Handle, context: Context, subgraph: Subgraph
    ) -> None:
        self.context = context
        self.subgraph = subgraph
        self._lib = library.lib
        self._interpreter = interpreter
        self._shapes = {index: subgraph.tensors[index].shape for index in subgraph.inputs}
        self._bound: dict[int, Any] = {}
        self.allocate = partial(self._lib.TfLiteInterpreterAllocateTensors, interpreter.pointer)
        self.invoke = partial(self._lib.TfLiteInterpreterInvoke, interpreter.pointer)

    def shape(self, index: int) -> Shape:
        return integers(self.context.tensor(index).dims)

    def resize(self, index: int, shape: Shape) -> int:
        """Resize an input, and return the library's status."""
        if self._shapes.get(index) == shape:
            return 0
        self._shapes.pop(index, None)  # unknown until the library is done
        status = self._resize(index, shape)
        if not status:
            self._shapes[index] = shape
        return status

    def _resize(self, index: int, shape: Shape) -> int:
        position = self.subgraph.inputs.index(index)
        status: int = self._lib.TfLiteInterpreterResizeInputTensor(
            self._interpreter.pointer, position, shape, len(shape)
        )
        return status

    def set_shape(self, index: int, shape: Shape) -> int:
        """Give any tensor a shape, as a kernel does, and return the library's status."""
        context, dims = self.context.pointer, self._lib.TfLiteIntArrayCreate(len(shape))
        dims.data[0 : len(shape)] = shape
        status: int = context.ResizeTensor(context, self.context.tensor(index), dims)
        return status

    def bind(self, index: int, memory: Array) -> None:
        """Have a tensor live in NumPy's memory.

        This is what TfLiteInterpreterSetCustomAllocationForTensor does, but that reaches no
        signature's subgraph and cannot be undone.
        """
        tensor = self.context.tensor(index)
        pointer = self._bound[index] = ffi.from_buffer(memory)
        tensor.allocation_type, tensor.data.raw, tensor.bytes = CUSTOM, pointer, memory.nbytes

    def unbind(self, index: int) -> None:
        """Hand a tensor back to the library, which may then give it any size."""
        if index in self._bound:
            tensor = self.context.tensor(index)
            tensor.allocation_type, tensor.data.raw = ARENA, ffi.NULL
            del self._bound[index]

    def is_bindable(self, index: int) -> bool:
        return index in self._bound or self.context.tensor(index).allocation_type == ARENA

    def check_output_types(self) -> None:
        """Some kernels give their output the type of their input, whatever the file says."""
        for index in self.subgraph.outputs:
            declared = self.subgraph.tensors[index]
            if self.context.tensor(index).type != declared.element.c_code:
                raise ModelError(
                    f"The model declares output {declared.name!r} as {declared.element}, but "
                    "computes another type. Convert it again."
                )

    def dynamic_types(self) -> set[int]:
        """The TfLiteTypes of the tensors that get their size only during an invoke."""
        return {tensor.type for tensor in self.context.dynamic_tensors(len(self.subgraph.tensors))}


class NativeSignature(NativeSubgraph):
    """Any other subgraph, driven through a signature runner."""

    def __init__(
        self,
        library: Library,
        interpreter: Handle,
        context: Context,
        subgraph: Subgraph,
        signature: SignatureDef,
        position: int,
    ) -> None:
        library.require("signatures", "TfLiteInterpreterGetSignatureRunner")
        super().__init__(library, interpreter, context, subgraph)
        lib = self._lib
        # The library's own copies of the names are right even where they are not valid UTF-8.
        key = lib.TfLiteInterpreterGetSignatureKey(interpreter.pointer, position)
        runner = lib.TfLiteInterpreterGetSignatureRunner(interpreter.pointer, key)
        self._runner = Handle(runner, lib.TfLiteSignatureRunnerDelete, interpreter)
        self._input_names = {index: name.encode() for name, index in signature.inputs.items()}
        self.allocate = partial(lib.TfLiteSignatureRunnerAllocateTensors, runner)
        self.invoke = partial(lib.TfLiteSignatureRunnerInvoke, runner)

    def _resize(self, index: int, shape: Shape) -> int:
        # The runner resizes only the dimensions that are marked dynamic. So change the shape
        # behind its back, then have it confirm that shape, which makes it plan the graph anew.
        status, tensor = self.set_shape(index, shape), self.context.tensor(index)
        marked = tensor.dims_signature
        try:
            tensor.dims_signature = tensor.data.raw = ffi.NULL
            return status or self._lib.TfLiteSignatureRunnerResizeInputTensor(
                self._runner.pointer, self._input_names[index], shape, len(shape)
            )
        finally:
            tensor.dims_signature = marked

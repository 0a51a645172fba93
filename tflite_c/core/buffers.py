"""The inputs and outputs of one callable subgraph.

They live in NumPy's memory, which the library is pointed at. So a view of them can never dangle,
and it stays live when the session is replaced.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..dtypes import RESOURCE, STRING, VARIANT, Array, Shape
from ..errors import ShapeError
from ..graph import Subgraph, TensorInfo
from ..graph.source import aligned_bytes
from .engine import AllocatedSubgraph, Bytes, Session, ShapePlan

_NOTHING = np.empty(0)


class FastPath:
    """All that `run` needs for one input and one output. It is closed while `dtype` is None."""

    __slots__ = ("copy_output", "dtype", "input", "invoke", "shape")

    def __init__(self) -> None:
        self.close()

    def close(self) -> None:
        self.dtype: np.dtype[Any] | None = None
        self.shape: Shape = ()
        self.input: Bytes = _NOTHING
        self.invoke: Callable[[], int] = int
        self.copy_output: Callable[[], Array] = _NOTHING.copy


class IOBuffers:
    def __init__(self, subgraph: Subgraph) -> None:
        self.subgraph = subgraph
        self.shapes = {index: subgraph.tensors[index].shape for index in subgraph.inputs}
        self.native: AllocatedSubgraph | None = None  # None until allocated at these shapes
        self.inner_shapes: Sequence[Shape] | None = None  # of all tensors, once someone asks
        # While there are results: for each output, a function that copies it.
        self.copiers: dict[int, Callable[[], Array]] = {}
        # Set while an inference needs nothing but this call. The hot paths go by it.
        self.quick_invoke: Callable[[], int] | None = None
        self.inputs: dict[int, Array] = {}  # those that NumPy stores as the library does
        self.outputs: dict[int, Array] = {}  # those that the library writes straight into
        self._encoded_inputs: dict[int, Array] = {}
        self._output_memory: dict[int, Array] = {}  # outlasts an allocation, for the views' sake
        self._views: dict[int, Array] = {}
        self._fast_paths: list[FastPath] = []
        for index, shape in self.shapes.items():
            self._new_input(subgraph.tensors[index], shape)

    def unallocate(self) -> None:
        self.forget_results()
        self.native, self.inner_shapes, self.outputs = None, None, {}

    def detach(self) -> None:
        """Let go of the session, and keep the last results."""
        kept = {i: copy if i in self.outputs else copy().copy for i, copy in self.copiers.items()}
        self.unallocate()
        self.copiers = kept

    def forget_results(self) -> None:
        self.close_fast_paths()
        self.copiers = {}

    def open_fast_path(self, path: FastPath, source: int, result: int) -> None:
        """Fill `path` for as long as `quick_invoke` holds, if these tensors allow it."""
        if self.native and self.quick_invoke and source in self.inputs:
            self._fast_paths.append(path)
            path.input, path.shape = self.native.bytes_of(source), self.shapes[source]
            path.invoke, path.copy_output = self.quick_invoke, self.copiers[result]
            path.dtype = self.inputs[source].dtype

    def copy_in(self, indices: Sequence[int], values: Sequence[Any]) -> bool:
        """Set inputs from arrays that need no conversion. If any does, set none, and say so."""
        if self._views and len(values) > 1:  # one value may be a view of another input
            return False
        inputs = self.inputs
        for index, value in zip(indices, values):  # noqa: B905 (strict= is slow)
            array = inputs.get(index)
            if (
                array is None
                or type(value) is not np.ndarray
                or value.dtype is not array.dtype
                or value.shape != array.shape
            ):
                return False
        for index, value in zip(indices, values):  # noqa: B905
            inputs[index][...] = value
        return True

    def set_shapes(self, shapes: Mapping[int, Shape]) -> None:
        self.unallocate()
        for index, shape in shapes.items():
            if shape != self.shapes[index]:
                self._new_input(self.subgraph.tensors[index], shape)

    def copy_inputs(self, other: IOBuffers) -> None:
        self.set_shapes(other.shapes)
        for index in other.inputs | other._encoded_inputs:
            self.write(index, other.read_input(index))

    def reset_variables(self) -> None:
        for index, array in self.inputs.items():
            if self.subgraph.tensors[index].is_variable:
                array[...] = _initial_value(self.subgraph.tensors[index], array.shape)

    def known_shape(self, index: int) -> Shape | None:
        """The shape of an input, or of an output that no invoke can change."""
        output = self.outputs.get(index)
        return self.shapes.get(index) if output is None else output.shape

    def overlaps_inputs(self, array: Array) -> bool:
        return bool(self._views) and any(
            np.may_share_memory(array, own) for own in self.inputs.values()
        )

    def allocate(self, session: Session, plan: ShapePlan) -> AllocatedSubgraph:
        native = session.allocate(plan, self.inputs | self._encoded_inputs)
        for index, shape in native.fixed_outputs(has_run=False).items():
            self.bind_output(index, self._output(index, shape), native)
        self.native = native
        return native

    def bind_input(self, index: int, memory: Array, native: AllocatedSubgraph) -> None:
        native.bind(index, memory)
        self.inputs[index] = memory

    def bind_output(self, index: int, memory: Array, native: AllocatedSubgraph) -> None:
        native.bind(index, memory)
        self.outputs[index] = memory

    def collect_results(self, native: AllocatedSubgraph, invoke: Callable[[], int] | None) -> None:
        """Finish an inference. Views of outputs that stayed the library's get a copy.

        `invoke` repeats the inference, unless a shape must change first.
        """
        if not self.outputs:
            for index in native.fixed_outputs(has_run=True):
                self.bind_output(index, self._mirror(index, native.read(index)), native)
        mirrored = self._views.keys() - self.outputs.keys() - self.shapes.keys()
        for index in mirrored:
            self._mirror(index, native.read(index))
        self.copiers = {index: self._copier(index, native) for index in self.subgraph.outputs}
        self.quick_invoke = None if mirrored else invoke

    def result(self, index: int) -> Array:
        """Spares the copy of an output where its memory is ours. Read it before the next invoke."""
        return self.outputs[index] if index in self.outputs else self.copiers[index]()

    def write(self, index: int, values: Array) -> None:
        """Set an input to values that have its dtype and shape."""
        if index in self.inputs:
            self.inputs[index][...] = values
            return
        memory = self._encoded_inputs[index] = _encoded(self.subgraph.tensors[index], values)
        if self.native is not None:
            self.native.bind(index, memory)

    def read_input(self, index: int) -> Array:
        """May share memory with the input."""
        if index in self.inputs:
            return self.inputs[index]
        raw = self._encoded_inputs.get(index, np.empty(0, np.uint8))
        return self.subgraph.tensors[index].element.decode(raw, self.shapes[index])

    def input_view(self, index: int) -> Array:
        return self._views.setdefault(index, self.inputs[index].view())

    def output_view(self, index: int, native: AllocatedSubgraph) -> Array:
        if index not in self.outputs:
            self.close_fast_paths()
        if index in self.copiers and index not in self.outputs:
            array = self._mirror(index, self.copiers[index]())
        else:
            array = self._output(index, native.shape(index))
        return self._views.setdefault(index, array.view())

    def _mirror(self, index: int, values: Array) -> Array:
        memory = self._output(index, values.shape)
        memory[...] = values
        return memory

    def _copier(self, index: int, native: AllocatedSubgraph) -> Callable[[], Array]:
        if index in self.outputs:
            return self.outputs[index].copy
        tensor, read = self.subgraph.tensors[index], native.read
        if tensor.is_constant and index not in self.shapes:
            return lambda: tensor.value().copy()
        return lambda: read(index).copy()

    def close_fast_paths(self) -> None:
        self.quick_invoke = None
        for path in self._fast_paths:
            path.close()
        self._fast_paths.clear()

    def _new_input(self, tensor: TensorInfo, shape: Shape) -> None:
        # Each branch ends in one assignment, which Ctrl-C cannot split.
        index = tensor.index
        self._retire_view(index)
        if tensor.element.plain:
            array = aligned_array(shape, tensor.dtype)
            if tensor.is_constant or tensor.is_variable:
                array[...] = _initial_value(tensor, shape)
            self.inputs[index], self.shapes[index] = array, shape
        elif tensor.element not in (RESOURCE, VARIANT):
            memory = _encoded(tensor, np.full(shape, _initial_value(tensor, shape), tensor.dtype))
            self._encoded_inputs[index], self.shapes[index] = memory, shape

    def _output(self, index: int, shape: Shape) -> Array:
        memory = self._output_memory.get(index)
        if memory is None or memory.shape != shape:
            self._retire_view(index)
            memory = aligned_array(shape, self.subgraph.tensors[index].dtype)
            self._output_memory[index] = memory
        return memory

    def _retire_view(self, index: int) -> None:
        """Writing to a view that the model no longer reads must not pass in silence."""
        if index in self._views:
            self._views.pop(index).flags.writeable = False


def aligned_array(shape: Shape, dtype: np.dtype[Any]) -> Array:
    """Zeros that the library can use in place."""
    size = math.prod(shape) * dtype.itemsize
    try:
        return np.ndarray(shape, dtype, aligned_bytes(size))
    except MemoryError:
        raise ShapeError(
            f"Shape {shape} needs {size:,} bytes, which this process cannot have. Use less."
        ) from None


def _initial_value(tensor: TensorInfo, shape: Shape) -> Array | bytes | int:
    if tensor.is_constant and shape == tensor.shape:
        return tensor.value()
    if tensor.is_variable and tensor.dtype == np.int8 and tensor.quantization:
        return int(tensor.quantization.zero_points[0])
    return b"" if tensor.element is STRING else 0


def _encoded(tensor: TensorInfo, values: Array) -> Array:
    encoded = tensor.element.encode(values)
    memory = aligned_array(encoded.shape, encoded.dtype)
    memory[...] = encoded
    return memory

"""The inputs and outputs of one callable subgraph.

They live in NumPy's memory, which the library is pointed at. So a view of them can never dangle,
and it stays live when the native interpreter is replaced.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..dtypes import RESOURCE, STRING, VARIANT, Array, Shape
from ..engines.shared._ffi import ffi
from ..engines.shared.context import tensor_values
from ..engines.shared.guards import guard_nodes
from ..engines.shared.session import Session
from ..engines.shared.shape_check import Verdict
from ..engines.tflite.subgraphs import NativeSubgraph
from ..errors import RunError, ShapeError
from ..graph import Subgraph, TensorInfo
from ..graph.source import aligned_bytes

_LARGE_OUTPUT = 1 << 20
_ALL = slice(None)


def closed_lane() -> list[Any]:
    """A lane holds all that `run` needs for one input and one output; see `Stage.open_lane`."""
    return [None] * 6


class Stage:
    def __init__(self, subgraph: Subgraph) -> None:
        self.subgraph = subgraph
        self.shapes = {index: subgraph.tensors[index].shape for index in subgraph.inputs}
        self.native: NativeSubgraph | None = None  # None until allocated at these shapes
        self.inner_shapes: list[Shape] | None = None  # of all tensors, once someone asks
        # While there are results: for each output, a function that copies it.
        self.copiers: dict[int, Callable[[], Array]] = {}
        self.large_results: list[int] = []  # that are quicker to hand over than to copy
        self.handed_over = False  # whether `run` gave the user the arrays of the last results
        self.may_hand_over = True
        # Set while an invoke needs nothing but this call. The hot paths go by it.
        self.quick_invoke: Callable[[], int] | None = None
        self.inputs: dict[int, Array] = {}  # those that NumPy stores as the library does
        # The same inputs as bytes, with their dtypes and shapes: the quickest way to fill them.
        self.slots: dict[int, tuple[Any, np.dtype[Any], Shape]] = {}
        self._lanes: list[list[Any]] = []
        self._encoded_inputs: dict[int, Array] = {}
        self._outputs: dict[int, Array] = {}
        self._bound_outputs: set[int] = set()
        self._views: dict[int, Array] = {}
        for index, shape in self.shapes.items():
            self._new_input(subgraph.tensors[index], shape)

    def unallocate(self) -> None:
        self.forget_results()
        self.native, self.inner_shapes, self._bound_outputs = None, None, set()
        self.handed_over = False

    def forget_results(self) -> None:
        self._slow_down()
        self.copiers, self.large_results = {}, []

    def open_lane(self, lane: list[Any], source: int, result: int, outputs_type: type) -> None:
        """Fill `lane` for as long as `quick_invoke` holds, if these tensors allow it."""
        if self.quick_invoke and source in self.slots:
            self._lanes.append(lane)
            lane[:] = *self.slots[source], self.quick_invoke, self.copiers[result], outputs_type

    def copy_in(self, indices: Sequence[int], values: Sequence[Any]) -> bool:
        """Set inputs from arrays that need no conversion. False means that some do."""
        if self._views and len(values) > 1:  # one value may be a view of another input
            return False
        try:
            for index, value in zip(indices, values):  # noqa: B905 (strict= is slow)
                memory, dtype, shape = self.slots[index]
                if value.dtype is not dtype or value.shape != shape:
                    return False
                memory[_ALL] = value
        except (KeyError, AttributeError, TypeError, ValueError, BufferError):
            return False
        return True

    def set_shapes(self, shapes: Mapping[int, Shape]) -> None:
        self.unallocate()
        for index, shape in shapes.items():
            if shape != self.shapes[index]:
                self._new_input(self.subgraph.tensors[index], shape)

    def copy_inputs(self, other: Stage) -> None:
        self.set_shapes(other.shapes)
        for index in other.inputs | other._encoded_inputs:
            self.write(index, other.read_input(index))

    def reset_variables(self) -> None:
        for index, array in self.inputs.items():
            if self.subgraph.tensors[index].is_variable:
                array[...] = _initial_value(self.subgraph.tensors[index], array.shape)

    def is_resized(self) -> bool:
        return any(shape != self.subgraph.tensors[i].shape for i, shape in self.shapes.items())

    def known_shape(self, index: int) -> Shape | None:
        """The shape of an input, or of an output that no invoke can change."""
        if index in self._bound_outputs:
            return tuple(self._outputs[index].shape)
        return self.shapes.get(index)

    def overlaps_inputs(self, array: Array) -> bool:
        return bool(self._views) and any(
            np.may_share_memory(array, slot) for slot in self.inputs.values()
        )

    def bind_inputs(self, session: Session) -> NativeSubgraph:
        """Give the library these shapes and this memory."""
        native = session.subgraph(self.subgraph.index)
        for index in self.subgraph.outputs:
            if index not in self.shapes:
                native.unbind(index)
        session.resize(self.subgraph.index, self.shapes)
        for index, memory in (self.inputs | self._encoded_inputs).items():
            native.bind(index, memory)
        return native

    def allocate(self, session: Session, verdict: Verdict) -> NativeSubgraph:
        """`verdict` is what the default kernels make of the present shapes."""
        if session.packed_weights is not None:
            session.packed_weights.finalize()
        native = self.bind_inputs(session)
        session.reporter.check(native.allocate(), "The model's tensors could not be allocated.")
        native.check_output_types()
        guard_nodes(session, self.subgraph.index, data_dependent=verdict.data_dependent)
        # An output that may grow during an invoke stays the library's.
        if not native.dynamic_types():
            for index, shape in verdict.output_shapes.items():
                if session.uses_xnnpack and (found := native.shape(index)) != shape:
                    raise RunError(f"It gave tensor {index} shape {found}, not {shape}.")
            for index in self._bindable_outputs(native):
                self._bind_output(index, native)
        self.native = native
        return native

    def collect_results(self, native: NativeSubgraph) -> None:
        """Finish an invoke. Views of outputs that stayed the library's get a copy."""
        # A variable's handle only puts off the planning until the first invoke.
        if not self._bound_outputs and native.dynamic_types() == {RESOURCE.c_code}:
            for index in self._bindable_outputs(native):
                self._mirror(index, native)
                self._bind_output(index, native)
        mirrored = self._views.keys() - self._bound_outputs - self.shapes.keys()
        for index in mirrored:
            self._mirror(index, native)
        self.copiers = {index: self._copier(index, native) for index in self.subgraph.outputs}
        if self.may_hand_over and not self._views:  # a view needs its memory to stay
            sizes = ((index, self._outputs[index].nbytes) for index in self._bound_outputs)
            self.large_results = [index for index, size in sizes if size >= _LARGE_OUTPUT]
        self.quick_invoke = None if mirrored else native.invoke

    def result(self, index: int) -> Array:
        """Spares the copy of an output where its memory is ours. Read it before the next invoke."""
        return self._outputs[index] if index in self._bound_outputs else self.copiers[index]()

    def hand_over(self, indices: Sequence[int]) -> list[Array]:
        """These outputs, the large ones without a copy.

        Those are replaced as late as possible, to reuse their memory if the user has let go.
        """
        assert self.native is not None
        large = self.large_results
        uncopied = {index: self._outputs[index] for index in large}
        results = [uncopied.pop(i) if i in uncopied else self.copiers[i]() for i in indices]
        self.forget_results()
        self.handed_over, self._bound_outputs = True, self._bound_outputs.difference(large)
        for index in large:
            del self._outputs[index]
            self.native.unbind(index)
        return results

    def replace_handed_over(self) -> None:
        if self.handed_over and self.native is not None:
            for index in self._bindable_outputs(self.native):
                self._bind_output(index, self.native)
            self.handed_over = False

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
        return self._lend(index, self.inputs[index])

    def output_view(self, index: int, native: NativeSubgraph) -> Array:
        array = self._output(index, native.shape(index))
        if index not in self._bound_outputs:
            self._slow_down()
            if index in self.copiers:
                self._mirror(index, native)
        return self._lend(index, array)

    def _lend(self, index: int, array: Array) -> Array:
        self.large_results = []
        return self._views.setdefault(index, array.view())

    def _bindable_outputs(self, native: NativeSubgraph) -> list[int]:
        return [
            index
            for index in self.subgraph.outputs
            if self.subgraph.tensors[index].element.plain
            and index not in self.shapes
            and native.is_bindable(index)
        ]

    def _bind_output(self, index: int, native: NativeSubgraph) -> None:
        native.bind(index, self._output(index, native.shape(index)))
        self._bound_outputs.add(index)

    def _mirror(self, index: int, native: NativeSubgraph) -> None:
        values = tensor_values(native.context.tensor(index))
        self._output(index, values.shape)[...] = values

    def _copier(self, index: int, native: NativeSubgraph) -> Callable[[], Array]:
        if index in self._bound_outputs:
            return self._outputs[index].copy
        tensor, context = self.subgraph.tensors[index], native.context
        if tensor.is_constant and index not in self.shapes:
            return lambda: tensor.value().copy()
        return lambda: tensor_values(context.tensor(index)).copy()

    def _slow_down(self) -> None:
        self.quick_invoke = None
        for lane in self._lanes:
            lane[:] = closed_lane()
        self._lanes.clear()

    def _new_input(self, tensor: TensorInfo, shape: Shape) -> None:
        # Each branch ends in one assignment, which Ctrl-C cannot split.
        index = tensor.index
        self._retire_view(index)
        if tensor.element.plain:
            array = _aligned(shape, tensor.dtype)
            if tensor.is_constant or tensor.is_variable:
                array[...] = _initial_value(tensor, shape)
            slot = ffi.buffer(ffi.from_buffer(array)), array.dtype, shape
            self.inputs[index], self.slots[index], self.shapes[index] = array, slot, shape
        elif tensor.element not in (RESOURCE, VARIANT):
            memory = _encoded(tensor, np.full(shape, _initial_value(tensor, shape), tensor.dtype))
            self._encoded_inputs[index], self.shapes[index] = memory, shape

    def _output(self, index: int, shape: Shape) -> Array:
        if index not in self._outputs or self._outputs[index].shape != shape:
            self._retire_view(index)
            dtype = self.subgraph.tensors[index].dtype
            self._outputs[index] = _aligned(shape, dtype, zeroed=not self.handed_over)
        return self._outputs[index]

    def _retire_view(self, index: int) -> None:
        """Writing to a view that the model no longer reads must not pass in silence."""
        if index in self._views:
            self._views.pop(index).flags.writeable = False


def _initial_value(tensor: TensorInfo, shape: Shape) -> Array | bytes | int:
    if tensor.is_constant and shape == tensor.shape:
        return tensor.value()
    if tensor.is_variable and tensor.dtype == np.int8 and tensor.quantization:
        return int(tensor.quantization.zero_points[0])
    return b"" if tensor.element is STRING else 0


def _encoded(tensor: TensorInfo, values: Array) -> Array:
    encoded = tensor.element.encode(values)
    memory = _aligned(encoded.shape, encoded.dtype)
    memory[...] = encoded
    return memory


def _aligned(shape: Shape, dtype: np.dtype[Any], *, zeroed: bool = True) -> Array:
    size = math.prod(shape) * dtype.itemsize
    try:
        return np.ndarray(shape, dtype, aligned_bytes(size, zeroed=zeroed))
    except MemoryError:
        raise ShapeError(
            f"Shape {shape} needs {size:,} bytes, which this process cannot have. Use less."
        ) from None

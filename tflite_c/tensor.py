"""One tensor of an interpreter."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .core.buffers import IOBuffers
from .core.claim import ExecutorRef
from .core.conversion import allowed_shapes, as_array, fits, wrong_shape
from .core.engine import Allocation
from .core.executor import Executor
from .dtypes import FLOAT32, Array, Shape
from .errors import ArgumentError, StateError, UnsupportedError
from .graph import TensorInfo
from .quantization import Quantization

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from .core.state import FedBackState
    from .graph.sparsity import Sparsity

_ndarray = np.ndarray


class Tensor:
    """Get one from `inputs`, `outputs` or `tensor()` of an interpreter or signature."""

    __slots__ = ("_label", "_ref", "_subgraph", "index", "info", "name")

    def __init__(self, ref: ExecutorRef, subgraph: int, info: TensorInfo, name: str) -> None:
        self._ref = ref
        self._subgraph = subgraph
        self.info = info  # as the file has it
        self.name = name  # in a signature, the signature's name for it
        self.index: int = info.index
        self._label = f"Tensor {name or info.index!r}"

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.info.element.dtype

    @property
    def shape(self) -> Shape:
        """The present shape. One that depends on the data is known only after an inference."""
        buffers = self._ref.unclaimed().buffers[self._subgraph]
        known = buffers.known_shape(self.index)
        return self._ref.call(self._planned_shape) if known is None else known

    @property
    def shape_signature(self) -> Shape:
        """The file's shape, with -1 for each dynamic dimension."""
        return self.info.shape_signature

    @property
    def quantization(self) -> Quantization | None:
        return self.info.quantization

    @property
    def sparsity(self) -> Sparsity | None:
        return self.info.sparsity

    @property
    def allocation(self) -> Allocation:
        return self._ref.call(self._allocation)

    def numpy(self) -> Array:
        """A copy of the stored values."""
        try:
            executor = self._ref.executor
            del executor.idle
        except AttributeError:
            raise self._ref.refusal() from None
        try:
            copy = executor.buffers[self._subgraph].copiers.get(self.index)
            return self._copy_of_values(executor) if copy is None else copy()
        finally:
            executor.idle = True

    def set(self, value: ArrayLike) -> None:
        """Copy stored values, of its present shape, into an input or a variable tensor."""
        try:
            executor = self._ref.executor
            del executor.idle
        except AttributeError:
            raise self._ref.refusal() from None
        try:
            buffers = executor.buffers[self._subgraph]
            own = buffers.inputs.get(self.index)
            if (
                own is not None
                and type(value) is _ndarray
                and value.dtype is own.dtype
                and value.shape == own.shape
            ):
                own[...] = value
            else:
                self._convert_and_set(executor, buffers, value)
        finally:
            executor.idle = True

    def view(self) -> Array:
        """The memory of an input, an output or a constant, without a copy.

        It is always safe to hold. It follows the tensor until the tensor's shape changes, and then
        turns read-only and keeps its last values.
        """
        return self._ref.call(self._view)

    def quantize(self, real: ArrayLike) -> Array:
        """Stored values for real ones, rounded as TFLite rounds, and saturated."""
        quantization = self._require_quantization()
        return quantization.quantize(as_array(real, FLOAT32, self._label), self.info.element)

    def dequantize(self, stored: ArrayLike) -> Array:
        """Real values, as float32, for stored ones."""
        quantization = self._require_quantization()
        return quantization.dequantize(as_array(stored, self.info.element, self._label))

    @property
    def is_quantized(self) -> bool:
        """Whether this stores integers that stand for real numbers."""
        quantization = self.dtype.kind in "iu" and self.quantization
        return bool(quantization and quantization.scales.all())

    def __repr__(self) -> str:
        return f"<Tensor {self.index} {self.name!r}: {self.info.element} {self.shape_signature}>"

    def _require_quantization(self) -> Quantization:
        if self.quantization is None or not self.is_quantized:
            raise ArgumentError(f"{self._label} is not quantized. Use its values as they are.")
        return self.quantization

    def _converted(self, value: Any) -> Array:
        cure = ", or use quantize() or float_io=True" if self.is_quantized else ""
        return as_array(value, self.info.element, self._label, cure)

    def _convert_and_set(self, executor: Executor, buffers: IOBuffers, value: Any) -> None:
        is_input = self.index in buffers.shapes
        if not (is_input or self.info.is_variable):
            raise ArgumentError(
                f"{self._label} is not an input or a variable, so it cannot be set."
            )
        array = self._converted(value)
        shape = (
            buffers.shapes[self.index] if is_input else executor.allocate(buffers).shape(self.index)
        )
        if array.shape != shape:
            raise wrong_shape(self._label, shape, array.shape)
        if is_input:
            buffers.write(self.index, array)
        else:
            executor.set_variable(buffers, self.index, self.info.element.encode(array))

    def _copy_of_values(self, executor: Executor) -> Array:
        buffers = executor.buffers[self._subgraph]
        if self.index in buffers.shapes:
            return buffers.read_input(self.index).copy()
        if self.info.is_constant:
            return self.info.value().copy()
        if self.info.is_variable:
            return executor.allocate(buffers).read(self.index).copy()
        self._require_output(executor)
        raise StateError(f"{self._label} has no value yet. Call run() or invoke() first.")

    def _require_output(self, executor: Executor) -> None:
        if self.index not in executor.buffers[self._subgraph].subgraph.outputs:
            raise StateError(
                f"{self._label} is an intermediate tensor, whose memory is reused or never "
                f"written. Make the interpreter with keep=[{self.index}] to read it."
            )

    def _view(self, executor: Executor) -> Array:
        buffers = executor.buffers[self._subgraph]
        if not self.info.element.plain:
            raise UnsupportedError(
                f"NumPy cannot view {self.info.element} values in place. Use numpy() and set()."
            )
        if self.index in buffers.shapes:
            return buffers.input_view(self.index)
        if self.info.is_constant:
            return self.info.value()
        if self.info.is_variable:
            raise UnsupportedError(f"{self._label} is a variable, with no view. Use numpy().")
        self._require_output(executor)
        return buffers.output_view(self.index, executor.allocate(buffers))

    def _planned_shape(self, executor: Executor) -> Shape:
        buffers = executor.buffers[self._subgraph]
        if self.info.is_constant:
            return self.info.shape
        if self.index in buffers.subgraph.outputs:
            return executor.allocate(buffers).shape(self.index)
        if buffers.inner_shapes is None:
            buffers.inner_shapes = executor.engine.inner_shapes(self._subgraph, buffers.shapes)
        return buffers.inner_shapes[self.index]

    def _allocation(self, executor: Executor) -> Allocation:
        return executor.allocate(executor.buffers[self._subgraph]).allocation(self.index)


class StateTensor(Tensor):
    """An input or output that `state=` feeds back. Both stand for the present state."""

    __slots__ = ("_state",)

    def __init__(self, ref: ExecutorRef, subgraph: int, info: TensorInfo, state: str) -> None:
        super().__init__(ref, subgraph, info, state)
        self._state = state

    @property
    def shape(self) -> Shape:
        return tuple(_state_of(self._ref.unclaimed()).values[self._state].array.shape)

    def numpy(self) -> Array:
        return self._ref.call(lambda executor: _state_of(executor).read(self._state).copy())

    def set(self, value: ArrayLike) -> None:
        """Restore the state. It may have any size along the axes that the file marks dynamic."""
        array = self._converted(value)
        pair = _state_of(self._ref.unclaimed()).values[self._state].pair
        allowed = allowed_shapes(self.shape, next(iter(pair.inputs.values())).shape_signature)
        if not fits(array.shape, allowed):
            raise wrong_shape(self._label, allowed, array.shape)
        self._ref.call(lambda executor: _state_of(executor).write(self._state, array))

    def view(self) -> Array:
        raise UnsupportedError(f"{self._label} is state, which may move. Use numpy() and set().")


def _state_of(executor: Executor) -> FedBackState:
    assert executor.state is not None
    return executor.state

"""One tensor of an interpreter."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .core.buffers import Stage
from .core.conversion import as_array, wrong_shape
from .core.executor import Engine
from .core.link import Link
from .dtypes import FLOAT32, Array, Shape
from .engines.shared._ffi import ffi
from .engines.shared.context import tensor_values
from .engines.shared.shape_check import plan_with_default_kernels
from .errors import ArgumentError, StateError, UnsupportedError
from .graph import TensorInfo
from .quantization import Quantization

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from .graph.sparsity import Sparsity

_ndarray = np.ndarray
_ALL = slice(None)


class Allocation(NamedTuple):
    """The library's account of a tensor's memory, in the lower-case names of common.h."""

    type: str  # "custom" for inputs and outputs, which live in NumPy's memory
    strategy: str
    address_stability: str
    data_stability: str
    data_known_step: str
    shape_known_step: str


class Tensor:
    """Get one from `inputs`, `outputs` or `tensor()` of an interpreter or signature."""

    __slots__ = ("_label", "_link", "_subgraph", "index", "info", "name")

    def __init__(self, link: Link, subgraph: int, info: TensorInfo, name: str) -> None:
        self._link = link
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
        stage = self._link.unclaimed().stages[self._subgraph]
        known = stage.known_shape(self.index)
        return self._link.call(self._planned_shape) if known is None else known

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
        return self._link.call(self._allocation)

    def numpy(self) -> Array:
        """A copy of the stored values."""
        try:
            engine = self._link.engine
            del engine.idle
        except AttributeError:
            raise self._link.refusal() from None
        try:
            copy = engine.stages[self._subgraph].copiers.get(self.index)
            return self._copy_of_values(engine) if copy is None else copy()
        finally:
            engine.idle = True

    def set(self, value: ArrayLike) -> None:
        """Copy stored values, of its present shape, into an input or a variable tensor."""
        try:
            engine = self._link.engine
            del engine.idle
        except AttributeError:
            raise self._link.refusal() from None
        try:
            stage = engine.stages[self._subgraph]
            if stage.handed_over:
                engine.restore_results(stage)
            try:
                memory, dtype, shape = stage.slots[self.index]
                if type(value) is _ndarray and value.dtype is dtype and value.shape == shape:
                    memory[_ALL] = value
                    return
            except (KeyError, ValueError):  # not a plain input, or not contiguous
                pass
            self._convert_and_set(engine, stage, value)
        finally:
            engine.idle = True

    def view(self) -> Array:
        """The memory of an input, an output or a constant, without a copy.

        It is always safe to hold. It follows the tensor until the tensor's shape changes, and then
        turns read-only and keeps its last values.
        """
        return self._link.call(self._view)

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

    def _convert_and_set(self, engine: Engine, stage: Stage, value: Any) -> None:
        is_input = self.index in stage.shapes
        if not (is_input or self.info.is_variable):
            raise ArgumentError(
                f"{self._label} is not an input or a variable, so it cannot be set."
            )
        array = self._converted(value)
        shape = stage.shapes[self.index] if is_input else engine.allocate(stage).shape(self.index)
        if array.shape != shape:
            raise wrong_shape(self._label, shape, array.shape)
        if is_input:
            stage.write(self.index, array)
        else:
            engine.set_variable(stage, self.index, self.info.element.encode(array))

    def _copy_of_values(self, engine: Engine) -> Array:
        stage = engine.stages[self._subgraph]
        if self.index in stage.shapes:
            return stage.read_input(self.index).copy()
        if self.info.is_constant:
            return self.info.value().copy()
        if self.info.is_variable:
            return tensor_values(engine.allocate(stage).context.tensor(self.index)).copy()
        self._require_output(engine)
        if not stage.handed_over:
            raise StateError(f"{self._label} has no value yet. Call run() or invoke() first.")
        engine.restore_results(stage)
        return stage.copiers[self.index]()

    def _require_output(self, engine: Engine) -> None:
        if self.index not in engine.stages[self._subgraph].subgraph.outputs:
            raise StateError(
                f"{self._label} is an intermediate tensor, whose memory is reused or never "
                f"written. Make the interpreter with keep=[{self.index}] to read it."
            )

    def _view(self, engine: Engine) -> Array:
        stage = engine.stages[self._subgraph]
        if not self.info.element.plain:
            raise UnsupportedError(
                f"NumPy cannot view {self.info.element} values in place. Use numpy() and set()."
            )
        if stage.handed_over:
            engine.restore_results(stage)
        if self.index in stage.shapes:
            return stage.input_view(self.index)
        if self.info.is_constant:
            return self.info.value()
        if self.info.is_variable:
            raise UnsupportedError(f"{self._label} is a variable, with no view. Use numpy().")
        self._require_output(engine)
        return stage.output_view(self.index, engine.allocate(stage))

    def _planned_shape(self, engine: Engine) -> Shape:
        stage = engine.stages[self._subgraph]
        if self.info.is_constant:
            return self.info.shape
        if self.index in stage.subgraph.outputs:
            return engine.allocate(stage).shape(self.index)
        # XNNPACK doesn't tell the shapes inside its partitions.
        if stage.inner_shapes is None:
            native, _ = plan_with_default_kernels(
                engine.programs.general, engine.settings, self._subgraph, stage.shapes
            )
            stage.inner_shapes = [native.shape(i) for i in range(len(native.subgraph.tensors))]
        return stage.inner_shapes[self.index]

    def _allocation(self, engine: Engine) -> Allocation:
        library = engine.program.library
        library.require("allocation queries", "TfLiteTensorGetAllocationStrategy")
        tensor = engine.allocate(engine.stages[self._subgraph]).context.tensor(self.index)
        lib = library.lib

        def named(enum: str, value: int) -> str:
            name: str = ffi.string(ffi.cast(enum, value))
            return name.removeprefix(f"k{enum}").removeprefix("kTfLite").lower()

        return Allocation(
            named("TfLiteAllocationType", tensor.allocation_type),
            named("TfLiteAllocationStrategy", lib.TfLiteTensorGetAllocationStrategy(tensor)),
            named("TfLiteRunStability", lib.TfLiteTensorGetBufferAddressStability(tensor)),
            named("TfLiteRunStability", lib.TfLiteTensorGetDataStability(tensor)),
            named("TfLiteRunStep", lib.TfLiteTensorGetDataKnownStep(tensor)),
            named("TfLiteRunStep", lib.TfLiteTensorGetShapeKnownStep(tensor)),
        )

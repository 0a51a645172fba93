"""Moves values between a node's native tensors and NumPy.

Users' code only ever sees copies, so nothing that it keeps can dangle.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ...core.conversion import as_array, as_shape
from ...dtypes import BY_C_CODE, STRING, Array, Shape
from ...errors import ModelError, ShapeError
from ...graph import TensorInfo
from ._ffi import ffi
from .context import DYNAMIC, IN_MODEL_FILE, integers, tensor_values

# A TfLiteTensor starts with its type, address, pointer to its shape, and size.
_HEADER_SIZE = ffi.offsetof("TfLiteTensor", "allocation")


class Port:
    """One tensor of a node, from one prepare to the next."""

    __slots__ = ("_dims", "_dynamic", "_element", "_header", "_seen", "_tensor", "_view", "info")

    def __init__(self, tensors: Any, info: TensorInfo) -> None:
        self.info = info
        self.locate(tensors)
        self._element = BY_C_CODE[self._tensor.type]
        self._dynamic = self._tensor.allocation_type == DYNAMIC
        self._view: Array
        self._dims: tuple[Any, Any, bytes]

    def locate(self, tensors: Any) -> None:
        """Find the tensor in the context's array, which moves when kernels add to it."""
        self._tensor = tensors + self.info.index
        self._header, self._seen = ffi.buffer(self._tensor, _HEADER_SIZE), b""

    def _memory(self) -> Array:
        """The values in the library's memory. Comparing bytes is quicker than reading fields."""
        if self._header == self._seen:
            if not self._dynamic:
                return self._view
            # A new shape may have the address of the old one.
            dims, sizes, seen = self._dims
            if dims.size == self._view.ndim and sizes == seen:
                return self._view
        self._seen, dims = b"", self._tensor.dims
        sizes = ffi.buffer(dims.data, 4 * dims.size)
        self._view, self._dims = tensor_values(self._tensor), (dims, sizes, sizes[:])
        self._seen = self._header[:]
        return self._view


class Input(Port):
    __slots__ = ("_constant",)

    def __init__(self, tensors: Any, info: TensorInfo) -> None:
        tensor = tensors[info.index]
        is_constant = info.is_constant and tensor.allocation_type == IN_MODEL_FILE
        if not is_constant:
            shape, signature = integers(tensor.dims), info.shape_signature
            info = info.replace(shape=shape, data=None)
            info.shape_signature = signature
        super().__init__(tensors, info)
        self._constant = info.value() if is_constant else None

    def read(self) -> Array:
        if self._constant is not None:
            return self._constant
        if self._element.plain:
            return self._memory().copy()
        return tensor_values(self._tensor)  # decoding copies


class AbsentInput:
    """An optional input that the node leaves out."""

    info = None

    def locate(self, tensors: Any) -> None:
        pass

    def read(self) -> None:
        return None


class Output(Port):
    __slots__ = ("_label", "_lib", "_shape")

    def __init__(self, tensors: Any, info: TensorInfo, label: str, lib: Any) -> None:
        super().__init__(tensors, info)
        self._label = label
        self._lib = lib
        self._shape: Shape | None = None
        if self._tensor.allocation_type == IN_MODEL_FILE:
            raise ModelError(f"{label} is a constant, which nothing can write. Convert it again.")

    def plan(self, context: Any, shape: Any) -> None:
        """Fix the shape until the next prepare, or with None leave it to each invoke."""
        tensor = self._tensor
        if not self._dynamic and (shape is None or self._element is STRING):
            self._lib.TfLiteTensorDataFree(tensor)
            tensor.allocation_type, self._dynamic = DYNAMIC, True
        if shape is not None:
            self._shape = as_shape(shape, self._label)
            self._resize(context, tensor, self._shape)

    def write(self, context: Any, value: Any) -> None:
        element, tensor = self._element, self._tensor
        if not (type(value) is np.ndarray and value.dtype is element.dtype and element.plain):
            value = as_array(value, element, self._label)
        shape = value.shape
        if shape != self._shape:
            if self._shape is not None:
                raise ShapeError(
                    f"{self._label} was prepared with shape {self._shape}, but the result has "
                    f"shape {shape}. If the shape depends on the data, give None for it."
                )
            if self._header == self._seen and (memory := self._memory()).shape == shape:
                memory[...] = value
                return
            self._resize(context, tensor, as_shape(shape, self._label))
        if element.plain:
            self._memory()[...] = value
            return
        encoded = element.encode(value)
        if element is STRING:
            self._lib.TfLiteTensorRealloc(encoded.size, tensor)
        self._check_memory(tensor)
        ffi.buffer(tensor.data.raw, tensor.bytes)[: encoded.size] = encoded

    def _resize(self, context: Any, tensor: Any, shape: Shape) -> None:
        self._seen = b""
        dims = self._lib.TfLiteIntArrayCreate(len(shape))
        dims.data[0 : len(shape)] = shape
        if context.ResizeTensor(context, tensor, dims):
            raise ShapeError(f"The library cannot give {self._label} the shape {shape}.")
        if self._dynamic:
            self._check_memory(tensor)

    def _check_memory(self, tensor: Any) -> None:
        if tensor.bytes and not tensor.data.raw:
            raise MemoryError(f"{self._label} needs {tensor.bytes:,} bytes.")

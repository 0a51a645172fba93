"""One subgraph as LiteRT's callers see it: shapes can be asked for before anything is allocated."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ..dtypes import RESOURCE, STRING, VARIANT, Array, Shape
from ..errors import ArgumentError, RunError, UnsupportedError
from ..graph import Subgraph, TensorInfo
from ..runner import Runner
from ..tensor import Tensor
from .arguments import as_index, as_integer, as_shape, as_value, check_strict
from .details import Details, Operator, TensorDescription, list_operators, shape_signature


class Entry:
    def __init__(self, subgraph: Subgraph, *, one_zero_point: bool) -> None:
        self.subgraph = subgraph
        self.shapes = {index: subgraph.tensors[index].shape for index in subgraph.inputs}
        self.runner: Runner | None = None
        self.allocated = False  # at `shapes`
        self.readable: set[int] = set(subgraph.outputs)  # what the runner has after an inference
        # The hot paths go by these, and turn to the methods for whatever they lack.
        # `slots` and `readers` touch only NumPy's memory, so they need not wait for a turn.
        self.run: Callable[[], None] | None = None
        self.slots: dict[int, Array] = {}
        self.readers: dict[int, Callable[[], Array]] = {}
        self.lent: dict[int, tuple[Array, Array]] = {}  # the runner's view, and the caller's
        self.inferences = 0  # since the allocation
        self.inputs_intact = False  # whether nothing was written since the last of them
        self._one_zero_point = one_zero_point
        self._descriptions: dict[int, TensorDescription] = {}
        self._tensors: dict[int, Tensor] = {}  # the runner's, which are slow to make
        self._operators: list[Operator] | None = None

    def info(self, index: Any) -> TensorInfo:
        return self.subgraph.tensors[as_index(index, len(self.subgraph.tensors), "tensor")]

    def tensor(self, index: int) -> Tensor:
        if index not in self._tensors:
            assert self.runner is not None
            self._tensors[index] = self.runner.tensor(index)
        return self._tensors[index]

    def shape(self, info: TensorInfo) -> Shape:
        if info.index in self.shapes:
            return self.shapes[info.index]
        if self.runner is None or info.is_constant:
            return info.shape
        return self.tensor(info.index).shape

    def details(self, index: int) -> Details:
        info = self.subgraph.tensors[index]
        if index not in self._descriptions:
            self._descriptions[index] = TensorDescription(
                self.subgraph, info, one_zero_point=self._one_zero_point
            )
        return self._descriptions[index].details(self.shape(info))

    def operators(self) -> list[Operator]:
        if self._operators is None:
            delegation = None if self.runner is None else self.runner.delegation()
            self._operators = list_operators(self.subgraph, delegation)
        return self._operators

    def resize(self, index: Any, size: Any, *, strict: bool = False) -> None:
        """Only notes the shape: one input's new size may need another's before it makes sense."""
        index = index if type(index) is int else as_integer(index)
        if not strict and type(size) in (list, tuple) and tuple(size) == self.shapes.get(index):
            return
        shape = as_shape(size)
        if not 0 <= index < len(self.subgraph.tensors):
            raise RunError(
                "tensor_index < context_.tensors_size && tensor_index >= 0 was not true. "
                f"The inputs are {list(self.shapes)}, and {index} is no tensor."
            )
        info = self.subgraph.tensors[index]
        if index not in self.shapes:
            # Some programs resize their outputs too. As in LiteRT, the operators have the last say.
            if not any(index in node.outputs for node in self.subgraph.operators):
                raise RunError(
                    f"Attempting to resize a fixed-size tensor. The inputs are {list(self.shapes)}."
                )
            return
        if strict:
            present = self.shapes[index]
            check_strict(index, present, shape_signature(info, present), shape)
        if shape != self.shapes[index]:
            self.shapes[index], self.allocated, self.run = shape, False, None
            self.slots.pop(index, None)

    def bind(self, runner: Runner) -> None:
        """Go on with `runner`, which has the wanted shapes."""
        # Asking for a shape allocates, if the runner has put that off.
        outputs = {tensor.index: tensor.shape for tensor in runner.outputs}
        self.slots = {t.index: t.view() for t in runner.inputs if t.info.element.plain}
        if runner is not self.runner:
            self._tensors = {}
        self.readers = {}
        self.readable = {*self.subgraph.outputs, *outputs}
        self.runner, self.allocated, self.run = runner, True, None
        self.inferences = 0
        self._operators = None
        for index, (view, _) in list(self.lent.items()):
            if not view.flags.writeable:
                self.lent.pop(index)[1].flags.writeable = False

    def settle(self) -> None:
        """Open the quickest paths. That takes a while, so it waits until the shapes repeat."""
        assert self.runner is not None
        with suppress(UnsupportedError):  # an old library cannot tell
            for tensor in self.runner.outputs:
                if tensor.info.element.plain and tensor.allocation.type == "custom":
                    self.readers[tensor.index] = tensor.view().copy  # its shape is fixed
        self.run = self.runner.invoke

    def write(self, index: Any, value: Any) -> None:
        info = self.info(index)
        array = as_value(value, info, self.shape(info))
        if self._lacks_memory(info):
            raise ArgumentError(
                "Cannot set tensor: Tensor is unallocated. Try calling allocate_tensors() first"
            )
        if info.index in self.shapes or info.is_variable:
            self.inputs_intact = False
            self.tensor(info.index).set(array)
        elif info.index in self.readable and not info.is_constant:
            self.view(info)[...] = array
        else:
            raise ArgumentError(
                f"Cannot set tensor: {info.index} ({info.name!r}) is not an input, so the model "
                f"would never read the value. The inputs are {list(self.shapes)}."
            )

    def is_hidden(self, info: TensorInfo) -> bool:
        """Whether the last inference gave this tensor a value that the runner has not kept."""
        return self.inferences > 0 and not (
            info.index in self.readable
            or info.index in self.shapes
            or info.is_constant
            or info.is_variable
        )

    def read(self, info: TensorInfo) -> Array:
        """A copy of a tensor that is not hidden."""
        if info.is_constant and (info.index not in self.shapes or self.runner is None):
            return _stored_values(info)
        self._check_memory(info)
        if not self.inferences and info.index not in self.shapes and not info.is_variable:
            if info.index in self.lent:
                return self.view(info).copy()
            return np.full(self.shape(info), b"" if info.element is STRING else 0, info.dtype)
        return self.tensor(info.index).numpy()

    def view(self, info: TensorInfo) -> Array:
        """The memory of an input or a readable tensor. Others have a read-only copy."""
        in_place = info.index in self.shapes or (info.index in self.readable and info.data is None)
        if not (in_place and info.element.plain):
            return read_only(self.read(info))
        self._check_memory(info)
        view = self.tensor(info.index).view()
        if info.index not in self.lent or self.lent[info.index][0] is not view:
            # Slices of this array have it as their base, so `has_borrowers` sees them too.
            self.lent[info.index] = view, np.asarray(view.data)
        return self.lent[info.index][1]

    def has_borrowers(self) -> bool:
        """Whether the caller still holds an array from `view`, or a part of one."""
        watched = {index: (view, weakref.ref(lent)) for index, (view, lent) in self.lent.items()}
        self.lent = {}
        for index, (view, reference) in watched.items():
            if (lent := reference()) is not None:
                self.lent[index] = view, lent
        return bool(self.lent)

    def _lacks_memory(self, info: TensorInfo) -> bool:
        return self.runner is None or (
            info.index in self.shapes and self.tensor(info.index).shape != self.shapes[info.index]
        )

    def _check_memory(self, info: TensorInfo) -> None:
        if self._lacks_memory(info):
            raise ArgumentError("Tensor data is null. Run allocate_tensors() first")
        if not has_values(info):
            raise ArgumentError(f"Tensor data is null: a {info.element} has no value to read.")


def has_values(info: TensorInfo) -> bool:
    return info.element not in (RESOURCE, VARIANT)


def read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array


def unwrapped(values: Array) -> Any:
    """LiteRT gives a NumPy scalar for a number that has no dimensions."""
    return values if values.ndim or values.dtype == object else values[()]


def _stored_values(info: TensorInfo) -> Array:
    """LiteRT gives a sparse constant's stored values, flat, to go with its sparsity details."""
    if info.sparsity is None or info.data is None:
        return info.value().copy()
    return info.element.decode(info.data, (info.sparsity.stored_count(info.shape),)).copy()

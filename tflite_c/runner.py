"""What an interpreter and a signature share: named inputs and outputs, resize and run."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .core.buffers import FastPath, IOBuffers
from .core.claim import ExecutorRef
from .core.conversion import allowed_shapes, as_shape, as_timeout, fits, wrong_shape
from .core.executor import Executor
from .core.named import Named, find, named_type, positions_by_name
from .dtypes import FLOAT32, Array, Shape
from .errors import ArgumentError, DTypeError, ShapeError
from .graph import Subgraph
from .tensor import StateTensor, Tensor

if TYPE_CHECKING:
    from .core.state_pairs import StatePair
    from .delegation import Delegation
    from .profiling import Profile

Outputs = Named[Array]
Shapes = Mapping[Any, Iterable[int]]  # by input name or position
Destinations = Array | Sequence[Array] | Mapping[Any, Array]

_ndarray = np.ndarray
_ALL = slice(None)
_NO_INPUT = object()


class Ends(NamedTuple):
    """A subgraph's inputs or outputs, as (name, tensor index) pairs."""

    members: Sequence[tuple[str, int]]
    aliases: Sequence[tuple[str, int]]  # more names to look them up by


class Runner:
    def __init__(
        self,
        ref: ExecutorRef,
        subgraph: Subgraph,
        ends: tuple[Ends, Ends],
        pairs: Sequence[StatePair],
        *,
        float_io: bool,
    ) -> None:
        at = subgraph.index
        taken = {p.inputs[at].index: p.name for p in pairs if at in p.inputs}
        given = {p.outputs[at].index: p.name for p in pairs if at in p.outputs}
        self.inputs = inputs = _named_tensors(ref, subgraph, "input", ends[0], taken)
        self.outputs = outputs = _named_tensors(ref, subgraph, "output", ends[1], given)
        self._ends, self._pairs, self._state_names = ends, pairs, given | taken
        self.float_io = float_io
        self._ref = ref
        self._subgraph = subgraph
        self._index = subgraph.index
        self._outputs_type: type[Named[Any]] = type(outputs)
        self._real_inputs = {t for t in inputs if float_io and t.is_quantized}
        self._real_outputs = [i for i, t in enumerate(outputs) if float_io and t.is_quantized]
        # The inputs that arrays can be copied straight into; -1 stands for one that they can't.
        self._input_indices = [-1 if t in self._real_inputs else t.index for t in inputs]
        self._output_indices = [t.index for t in outputs]
        self._fast = FastPath()
        self._has_fast_path = len(inputs) == len(outputs) == 1 and not float_io

    def run(
        self,
        first: Any = _NO_INPUT,
        /,
        *more: Any,
        out: Destinations | None = None,
        timeout: float | None = None,
    ) -> Outputs:
        """Run the model on one array per input, or on one mapping by name.

        Dynamic dimensions follow the inputs. The results are fresh arrays, or those of `out`.
        """
        try:
            executor = self._ref.executor
            del executor.idle
        except AttributeError:
            raise self._ref.refusal() from None
        try:
            fast = self._fast
            if (
                type(first) is _ndarray
                and first.dtype is fast.dtype
                and first.shape == fast.shape
                and not more
                and out is None
                and timeout is None
            ):
                try:
                    fast.input[_ALL] = first
                except ValueError:
                    pass
                else:
                    copy_output = fast.copy_output  # state that grows closes the path
                    if not fast.invoke():
                        return self._outputs_type((copy_output(),))
                    buffers = executor.buffers[self._index]
                    executor.recover(buffers)
                    return self._fresh_results(buffers)
            return self._run(executor, () if first is _NO_INPUT else (first, *more), out, timeout)
        finally:
            executor.idle = True

    @property
    def subgraph(self) -> Subgraph:
        """The tensors and operators that this runs, as the file has them."""
        return self._subgraph

    @cached_property
    def state(self) -> Named[Tensor]:
        """The tensors that `state=` feeds back, by their inputs' names."""
        indices = {name: index for index, name in self._state_names.items()}
        return named_type("state tensor", tuple(indices))(map(self.tensor, indices.values()))

    def invoke(self, timeout: float | None = None) -> None:
        """Run the model on what its input tensors hold."""
        try:
            executor = self._ref.executor
            del executor.idle
        except AttributeError:
            raise self._ref.refusal() from None
        try:
            buffers = executor.buffers[self._index]
            invoke = buffers.quick_invoke
            if invoke is None or timeout is not None:
                executor.invoke(buffers, as_timeout(timeout))
            elif invoke():
                executor.recover(buffers)
        finally:
            executor.idle = True

    def resize(self, shapes: Shapes) -> None:
        """Give inputs, by name or position, any shapes that the model's operators accept."""
        changes = self._shapes_by_index(shapes)
        self._ref.call(lambda executor: executor.resize(executor.buffers[self._index], changes))

    def tensor(self, key: int | str) -> Tensor:
        """Any tensor of this subgraph, by the index or name that it has in the file."""
        tensors = self._subgraph.tensors
        positions = self._tensor_positions if isinstance(key, str) else {}
        info = tensors[find(positions, len(tensors), key, "tensor")]
        if info.index in self._state_names:
            return StateTensor(self._ref, self._index, info, self._state_names[info.index])
        return Tensor(self._ref, self._index, info, info.name)

    def cancel(self) -> None:
        """From another thread, stop the running inference before its next node."""
        if not self._ref.closed:
            self._ref.unclaimed().cancel()

    def delegation(self) -> Delegation:
        """Which node runs where, at the present shapes."""
        from .delegation import delegation_of

        return self._ref.call(lambda executor: delegation_of(executor, self._index))

    def profile(self, *inputs: Any, runs: int | None = None) -> Profile:
        """Time each operator, on `inputs` or else on what the input tensors hold.

        A copy of the interpreter does the running, so this one's state and speed are untouched.
        """
        from .profiling import profile_of

        return profile_of(self, inputs, runs)

    def _profiled_copy(self) -> Runner:
        """A runner with these settings, shapes and input values, on an executor of its own."""
        ref = ExecutorRef()
        ref.executor = self._ref.call(Executor.profiled_copy)
        return Runner(ref, self._subgraph, self._ends, self._pairs, float_io=self.float_io)

    @cached_property
    def _tensor_positions(self) -> dict[str, int | None]:
        inputs, outputs = self._ends
        aliases = (*outputs.aliases, *outputs.members, *inputs.aliases, *inputs.members)
        own = positions_by_name(tensor.name for tensor in self._subgraph.tensors)
        state = {name: index for name, index in aliases if index in self._state_names}
        return own | {name: index for name, index in state.items() if own.get(name) is None}

    def _shapes_by_index(self, shapes: Shapes) -> dict[int, Shape]:
        if not isinstance(shapes, Mapping):
            raise ArgumentError(
                f"Give shapes by input name or position, as in {{0: (1, 224, 224, 3)}}, "
                f"not as {shapes!r}."
            )
        tensors = [self._input_or_state(key) for key in shapes]
        return {
            tensor.index: as_shape(shape, f"input {tensor.name!r}")
            for tensor, shape in zip(tensors, shapes.values(), strict=True)
        }

    def _input_or_state(self, key: Any) -> Tensor:
        index = self._tensor_positions.get(key) if self._pairs and isinstance(key, str) else None
        if index in self._state_names and index in self._subgraph.inputs:
            return self.tensor(key)
        return self.inputs[self.inputs.position(key)]

    def _run(
        self, executor: Executor, inputs: Sequence[Any], out: Any, timeout: float | None
    ) -> Outputs:
        buffers = executor.buffers[self._index]
        if timeout is not None:
            timeout = as_timeout(timeout)
        self._feed(executor, buffers, inputs)
        if out is not None:
            return self._run_into(executor, buffers, out, timeout)
        executor.invoke(buffers, timeout)
        if self._has_fast_path and self._fast.dtype is None:
            buffers.open_fast_path(self._fast, self._input_indices[0], self._output_indices[0])
        return self._fresh_results(buffers)

    def _feed(self, executor: Executor, buffers: IOBuffers, inputs: Sequence[Any]) -> None:
        if len(inputs) < 2 or len(inputs) != len(self.inputs):
            inputs = in_order(self.inputs, inputs)
        if not buffers.copy_in(self._input_indices, inputs):
            self._convert_and_feed(executor, buffers, inputs)

    def _convert_and_feed(
        self, executor: Executor, buffers: IOBuffers, values: Sequence[Any]
    ) -> None:
        arrays, changes = {}, {}
        for tensor, value in zip(self.inputs, values, strict=True):
            real = tensor in self._real_inputs
            array = tensor.quantize(value) if real else tensor._converted(value)
            if len(values) > 1 and buffers.overlaps_inputs(array):
                array = array.copy()
            arrays[tensor.index] = array
            present = buffers.shapes[tensor.index]
            if array.shape != present:
                allowed = allowed_shapes(present, tensor.shape_signature)
                if not fits(array.shape, allowed):
                    raise wrong_shape(tensor._label, allowed, array.shape)
                changes[tensor.index] = as_shape(array.shape, f"input {tensor.name!r}")
        if changes:
            executor.resize(buffers, changes)
        for index, array in arrays.items():
            buffers.write(index, array)

    def _fresh_results(self, buffers: IOBuffers) -> Outputs:
        results, copiers = [], buffers.copiers
        for index in self._output_indices:
            results.append(copiers[index]())
        for position in self._real_outputs:
            results[position] = self.outputs[position].dequantize(results[position])
        return self._outputs_type(results)

    def _run_into(
        self, executor: Executor, buffers: IOBuffers, out: Any, timeout: float | None
    ) -> Outputs:
        destinations = in_order(self.outputs, out if isinstance(out, (list, tuple)) else (out,))
        if executor.state:
            executor.resize(buffers, {})
        executor.allocate(buffers)
        # Check before the invoke where possible, since that may change the model's state.
        for position, tensor in enumerate(self.outputs):
            array = destinations[position]
            dtype = FLOAT32.dtype if position in self._real_outputs else tensor.dtype
            if not (isinstance(array, _ndarray) and array.dtype == dtype and array.flags.writeable):
                got = array.dtype if isinstance(array, _ndarray) else type(array).__name__
                raise DTypeError(
                    f"out needs a writable {dtype} array for output {tensor.name!r}, but got {got}."
                )
            if (shape := buffers.known_shape(tensor.index)) not in (None, array.shape):
                raise _wrong_destination(tensor, shape, array)
        executor.invoke(buffers, timeout)
        for position, tensor in enumerate(self.outputs):
            array, values = destinations[position], buffers.result(tensor.index)
            if array.shape != values.shape:
                raise _wrong_destination(tensor, values.shape, array)
            array[...] = tensor.dequantize(values) if position in self._real_outputs else values
        return self._outputs_type(destinations)


def _wrong_destination(tensor: Tensor, shape: Shape | None, array: Array) -> ShapeError:
    return ShapeError(f"out needs shape {shape} for output {tensor.name!r}, but got {array.shape}.")


def _named_tensors(
    ref: ExecutorRef, subgraph: Subgraph, what: str, ends: Ends, state: Container[int]
) -> Named[Tensor]:
    infos = ((name, subgraph.tensors[index]) for name, index in ends.members if index not in state)
    tensors = [Tensor(ref, subgraph.index, info, name) for name, info in infos]
    positions = {tensor.index: position for position, tensor in enumerate(tensors)}
    known = tuple((alias, positions[index]) for alias, index in ends.aliases if index in positions)
    return named_type(what, tuple(tensor.name for tensor in tensors), known)(tensors)


def in_order(tensors: Named[Tensor], given: Sequence[Any]) -> Sequence[Any]:
    """One value per tensor, from as many values, or from one mapping by name or position."""
    what = tensors._what
    if len(given) == 1 and type(given[0]) is not _ndarray and isinstance(given[0], Mapping):
        mapping = given[0]
        if tuple(mapping) == tensors.names:
            return tuple(mapping.values())
        by_position = {tensors.position(key): value for key, value in mapping.items()}
        if len(by_position) < len(mapping):
            raise ArgumentError(f"The keys {list(mapping)} name one {what} twice. Drop one.")
        missing = [name for i, name in enumerate(tensors.names) if i not in by_position]
        if missing:
            raise ArgumentError(f"The mapping needs every {what}. Add {missing}.")
        return [by_position[position] for position in range(len(tensors))]
    if len(given) != len(tensors):
        raise ArgumentError(
            f"The model has {len(tensors)} {what}(s), {list(tensors.names)}, but got "
            f"{len(given)}. Pass one array for each, or one mapping by name."
        )
    return given

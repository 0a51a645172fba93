"""State that a model passes out and takes back, such as a KV cache, kept between its inferences."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ..dtypes import Array, Shape
from ..errors import StateError
from .buffers import IOBuffers, aligned_array
from .engine import DEFAULT_KERNELS, AllocatedSubgraph, Session
from .state_pairs import StatePair

_Ends = tuple[int | None, int | None]  # an input and an output


class StateValue:
    """The memory of one piece of state, which all signatures share."""

    __slots__ = ("array", "first_shape", "pair", "spare")

    def __init__(self, pair: StatePair) -> None:
        self.pair = pair
        self.first_shape = next(iter(pair.inputs.values())).shape
        self.array = self.zeros(self.first_shape)
        self.spare: Array | None = None  # for the next value, unless that is written in place

    def zeros(self, shape: Shape) -> Array:
        """Real zeros, which in a quantized tensor are its zero point."""
        tensor = next(iter(self.pair.inputs.values()))
        array = aligned_array(shape, tensor.dtype)
        if tensor.dtype.kind in "iu" and (quantization := tensor.quantization):
            array[...] = quantization.quantize(np.zeros(shape, np.float32), tensor.element)
        return array


class _Use(NamedTuple):
    """What one subgraph does with a piece of state. It may lack the input or the output."""

    value: StateValue
    input: int | None
    output: int | None
    in_place: bool


class FedBackState:
    def __init__(self, pairs: Sequence[StatePair], buffers: Mapping[int, IOBuffers]) -> None:
        self.values = {pair.name: StateValue(pair) for pair in pairs}
        self._buffers = buffers
        self._updates: WeakKeyDictionary[AllocatedSubgraph, set[_Ends]] = WeakKeyDictionary()
        self._half_written: frozenset[StateValue] = frozenset()

    @property
    def is_whole(self) -> bool:
        return not self._half_written

    def shapes(self, subgraph: int) -> dict[int, Shape]:
        """Those that the subgraph's state inputs must have now."""
        return {index: value.array.shape for index, value in self._inputs(subgraph)}

    def follow(self, subgraph: int, shapes: Mapping[int, Shape], *, at_first: bool = False) -> None:
        """State that the user gives another shape starts again from zeros."""
        for index, value in self._inputs(subgraph):
            if shapes.get(index, value.array.shape) != value.array.shape:
                self._replace(value, value.zeros(shapes[index]))
                value.first_shape = shapes[index] if at_first else value.first_shape

    def read(self, name: str) -> Array:
        self._require_whole([self.values[name]])
        return self.values[name].array

    def write(self, name: str, values: Array) -> None:
        value = self.values[name]
        array = aligned_array(values.shape, values.dtype)
        array[...] = values
        self._replace(value, array)

    def reset(self) -> None:
        for value in self.values.values():
            self._replace(value, value.zeros(value.first_shape))

    def feeding(self, buffers: IOBuffers, session: Session) -> Callable[[], int]:
        """An invoke that reads and advances the state. It holds while no shape changes."""
        native, index = buffers.native, buffers.subgraph.index
        assert native is not None
        if native not in self._updates:
            self._updates[native] = _updates_in_place(session, index)
        updates, uses = self._updates[native], []
        for value in self.values.values():
            source, result = value.pair.inputs.get(index), value.pair.outputs.get(index)
            ends = source.index if source else None, result.index if result else None
            if source or result:
                in_place = ends[0] == ends[1] or (ends in updates and ends[1] in buffers.outputs)
                uses.append(_Use(value, *ends, in_place))
        return partial(self._invoke, buffers, native, uses, frozenset(use.value for use in uses))

    def _invoke(
        self,
        buffers: IOBuffers,
        native: AllocatedSubgraph,
        uses: Sequence[_Use],
        used: frozenset[StateValue],
    ) -> int:
        others = self._half_written
        if others:
            self._require_whole(used)
        inputs, outputs, moving = buffers.inputs, buffers.outputs, []
        for use in uses:
            value, source, result, in_place = use
            if source is not None and inputs[source] is not value.array:
                buffers.bind_input(source, value.array, native)
            if result is None or result == source:
                continue
            if not in_place:
                moving.append(use)
            if (bound := outputs.get(result)) is not None:
                memory = value.array if in_place else _spare(value, bound.shape)
                if bound is not memory:
                    buffers.bind_output(result, memory, native)
        # Until the last line, an exception such as Ctrl-C leaves all of it marked.
        self._half_written = others | used if others else used
        if status := native.invoke():
            self._half_written = others.union(use.value for use in uses if use.in_place)
            return status
        for value, _, result, _ in moving:
            assert result is not None
            if result not in outputs:  # its size depended on the data
                computed = native.read(result)
                _spare(value, computed.shape)[...] = computed
            assert value.spare is not None
            value.array, value.spare = value.spare, value.array
            if value.array.shape != value.spare.shape:
                self._close_fast_paths()
        self._half_written = others
        return 0

    def _inputs(self, subgraph: int) -> list[tuple[int, StateValue]]:
        values = self.values.values()
        return [(v.pair.inputs[subgraph].index, v) for v in values if subgraph in v.pair.inputs]

    def _replace(self, value: StateValue, array: Array) -> None:
        self._close_fast_paths()
        value.array = array
        self._half_written -= {value}

    def _close_fast_paths(self) -> None:
        for buffers in self._buffers.values():
            buffers.close_fast_paths()

    def _require_whole(self, values: Iterable[StateValue]) -> None:
        if names := sorted(value.pair.name for value in self._half_written.intersection(values)):
            raise StateError(
                f"An inference stopped while it was updating the state {', '.join(names[:4])}"
                f"{' and more' * (len(names) > 4)}. Call reset(), or set() each of those tensors."
            )


def _spare(value: StateValue, shape: Shape) -> Array:
    if value.spare is None or value.spare.shape != shape:
        value.spare = aligned_array(shape, value.array.dtype)
    return value.spare


def _updates_in_place(session: Session, index: int) -> set[_Ends]:
    """Each input and output that may be one buffer: the output is the input with a slice replaced,
    by a kernel that then skips the copy, and nothing else reads the input."""
    subgraph = session.subgraphs[index]
    readings = [i for node in subgraph.operators for i in node.inputs] + list(subgraph.outputs)
    counts = np.bincount(np.add(readings, 1))[1:]
    steps = session.steps(index).values()
    return {
        (node.inputs[0], node.outputs[0])
        for node in (step.nodes[0] for step in steps if step.backend == DEFAULT_KERNELS)
        if node.name == "DYNAMIC_UPDATE_SLICE"
        and not node.is_custom
        and counts[node.inputs[0]] == 1
    }

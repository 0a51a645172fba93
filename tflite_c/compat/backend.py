"""Owns the real interpreter, and gets intermediate tensors back by repeating an inference.

The first read of an intermediate runs the same inputs through a second interpreter that keeps it.
That one takes over at the next inference, so later frames run once. Inputs are not saved for this,
so the first read must come before the next `set_tensor`.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import cached_property
from typing import Any

from ..dtypes import RESOURCE, Array, Shape
from ..errors import ArgumentError, DelegateError, RunError, StateError
from ..graph import TensorInfo
from ..interpreter import Interpreter
from ..model import Model
from .arguments import as_index
from .details import Details, Operator, operator_details
from .entry import Entry, has_values, read_only
from .errors import as_litert_raises, lost_intermediate
from .turns import Turns

# A caller who asks for more intermediate tensors than this is probably going through them all.
_MOST_REPLAYS = 3


class Backend:
    """`settings` are keywords of `tflite_c.Interpreter`. Callers take `turns`."""

    def __init__(
        self, model: Model, settings: dict[str, Any], *, keep_all: bool, one_zero_point: bool
    ) -> None:
        self.model = model
        self.net: Interpreter | None = None
        self.turns = Turns()
        self._settings = settings
        self.entries = [Entry(s, one_zero_point=one_zero_point) for s in model.subgraphs]
        self.main = self.entries[0]
        self._wanted = set(self._intermediates) if keep_all else set()
        self._stateful = model.is_stateful or any(
            getattr(delegate, "stateful", False) for delegate in settings["delegates"]
        )
        self._replayable = not (keep_all or self._stateful)
        # An inference's number and a copy of its inputs.
        self._record: tuple[int, dict[int, Array]] = (0, {})
        # An interpreter that keeps more than `net`, and the inference that it has repeated.
        self._replay: tuple[Interpreter, int] | None = None
        # LiteRT's constructor refuses a bad model or delegate. Other faults await an allocation.
        try:
            with as_litert_raises(model):
                self.net = self._build(self._wanted, None)
        except RunError as error:
            if isinstance(error, DelegateError):
                raise

    def entry(self, index: Any) -> Entry:
        return self.entries[as_index(index, len(self.entries), "subgraph")]

    def operators(self) -> list[Operator]:
        return self.turns.call(self.main.operators)

    def operator_details(self, index: Any) -> Details:
        operators = self.operators()
        index = as_index(index, len(operators), "node")
        return operator_details(self.main.subgraph, index, operators[index])

    def details(self, entry: Entry, indices: Iterable[int]) -> list[Details]:
        return self.turns.call(list, map(entry.details, indices))

    def allocate(self, entry: Entry) -> None:
        if not entry.allocated:
            with as_litert_raises(self.model):
                self._allocate(entry)

    def invoke(self, entry: Entry) -> None:
        """Run the subgraph, and set `entry.run` once that alone will do."""
        if not entry.allocated or entry.runner is None:
            raise StateError("Invoke called on model that is not ready. Call allocate_tensors().")
        replayable = entry is self.main and self._replayable
        # Borrowed arrays belong to the present interpreter, so a switch has to wait for them.
        if replayable and self._replay is not None and not entry.has_borrowers():
            self._switch()
        entry.runner.invoke()
        entry.inferences += 1
        entry.inputs_intact = True
        if replayable and self._lends_inputs():  # we won't see the next write to them
            self._record = entry.inferences, self._inputs()
        elif entry.run is None and entry.inferences > 1 and not (replayable and self._replay):
            entry.settle()

    def read(self, entry: Entry, info: TensorInfo) -> Array:
        if not entry.is_hidden(info):
            return entry.read(info)
        if entry is not self.main:
            raise lost_intermediate(info, "its subgraph is not the first", can_keep=False)
        if info.index not in self._intermediates:
            raise ArgumentError(f"Tensor data is null: tensor {info.index} never has a value.")
        if not self._replayable:
            raise lost_intermediate(info, "the model is stateful")
        self._record_last_inference()
        if self._record[0] != entry.inferences:
            raise lost_intermediate(info, "set_tensor() has replaced an input since")
        return self._replayed(info.index).tensor(info.index).numpy()

    def view(self, info: TensorInfo) -> Array:
        """The memory of one of the main subgraph's tensors, or else a read-only copy."""
        main = self.main
        if main.is_hidden(info):
            return read_only(self.read(main, info))
        if info.index in main.shapes and self._replayable:  # we won't see the writes to it
            self._record_last_inference()
            main.run = None
        return main.view(info)

    def reset(self) -> None:
        if self.net is not None and self._stateful:
            self.net.reset()

    @cached_property
    def _intermediates(self) -> set[int]:
        subgraph = self.main.subgraph
        written = {index for node in subgraph.operators for index in node.outputs if index >= 0}
        return {i for i in written if has_values(subgraph.tensors[i])} - set(subgraph.outputs)

    def _build(self, keep: Collection[int], shapes: dict[int, Shape] | None) -> Interpreter:
        """`shapes` are the main subgraph's, by tensor index."""
        inputs = self.main.subgraph.inputs
        by_position = shapes and {inputs.index(index): shape for index, shape in shapes.items()}
        return Interpreter(self.model, shapes=by_position, keep=sorted(keep), **self._settings)

    def _allocate(self, entry: Entry) -> None:
        if self.net is None:
            self.net = self._build(self._wanted, entry.shapes if entry is self.main else None)
        runner, index = entry.runner, entry.subgraph.index
        if runner is None:
            keys = (key for key, s in self.model.signatures.items() if s.subgraph == index)
            runner = self.net if entry is self.main else self.net.signatures[next(keys)]
        shapes = {position: entry.shapes[t.index] for position, t in enumerate(runner.inputs)}
        try:
            runner.resize(shapes)
        except StateError:
            # In LiteRT a new allocation clears variable tensors, but not resource variables.
            if _has_resources(self.model):
                raise
            self.reset()
            runner.resize(shapes)
        entry.bind(runner)
        if entry is self.main:
            self._record, self._replay = (0, {}), self._replay and (self._replay[0], 0)

    def _lends_inputs(self) -> bool:
        return not self.main.lent.keys().isdisjoint(self.main.shapes)

    def _inputs(self) -> dict[int, Array]:
        """A copy of what the main subgraph's inputs hold."""
        return {index: self.main.tensor(index).numpy() for index in self.main.shapes}

    def _record_last_inference(self) -> None:
        if self.main.inputs_intact and self._record[0] != self.main.inferences:
            self._record = self.main.inferences, self._inputs()

    def _replayed(self, index: int) -> Interpreter:
        """An interpreter that has repeated the recorded inference, and has kept this tensor."""
        main = self.main
        inference, inputs = self._record
        shapes = {i: array.shape for i, array in inputs.items()}
        wanted = self._wanted | {index}
        if self._replay is None or all(t.index != index for t in self._replay[0].outputs):
            many = len(wanted - main.readable) > _MOST_REPLAYS
            self._replay = self._build(self._intermediates if many else wanted, shapes), 0
        net, repeated = self._replay
        if repeated != inference:
            _feed(net, inputs)
            net.invoke()
            self._replay = net, inference
        self._wanted, main.run = wanted, None
        return net

    def _switch(self) -> None:
        """Go on with an interpreter that keeps what was asked for: one inference a frame again."""
        main, net = self.main, self._replay and self._replay[0]
        if not net or {t.index for t in net.outputs} != main.readable | self._wanted:
            net = self._build(self._wanted, main.shapes)
        _feed(net, self._inputs())
        main.bind(net)
        self.net, self._record, self._replay = net, (0, {}), None


def _feed(net: Interpreter, inputs: dict[int, Array]) -> None:
    net.resize({position: inputs[t.index].shape for position, t in enumerate(net.inputs)})
    for tensor in net.inputs:
        tensor.set(inputs[tensor.index])


def _has_resources(model: Model) -> bool:
    return any(tensor.element is RESOURCE for s in model.subgraphs for tensor in s.tensors)

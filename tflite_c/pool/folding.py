"""Runs many samples in one inference, where that is faster and gives the same results."""

from __future__ import annotations

import math
import threading
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.conversion import fits
from ..dtypes import Array, Shape
from ..errors import TFLiteError
from ..graph.batching import Trace, UnfoldableError, Workload, batch_form, trace, workload
from ..interpreter import Interpreter
from ..model import Model
from ..tensor import Tensor
from .workers import Worker

Shapes = tuple[Shape, ...]  # of one sample, for each input

_MOST_FOLDS = 4  # each has a copy of the weights
_MOST_COUNTED_SHAPES = 1024
_SECONDS_TO_BUILD = 2e-3
_SECONDS_TO_BUILD_PER_BYTE = 2e-9
_TRIAL_SAMPLES = 32
_FLOAT_TOLERANCE = 1e-5  # of an output's largest magnitude
_STEP_FUNCTIONS = {"CEIL", "FAKE_QUANT", "FLOOR", "FLOOR_DIV", "FLOOR_MOD", "ROUND", "SIGN"}


class Folding(NamedTuple):
    """How many samples `run_batch` and `map` put into one inference."""

    size: int
    reason: str = ""  # why, if that is 1


class Fold:
    """The batch form of a model, for samples of one shape."""

    def __init__(
        self, model: Model, keywords: Mapping[str, Any], size: int, cost: Workload
    ) -> None:
        self.size = size
        # A fold is padded to its size, so fewer samples than this are quicker one at a time.
        self.least = min(size, math.ceil(cost.seconds(size) / cost.seconds()))
        self.seconds_per_sample = cost.seconds(size) / size
        self.output_shapes: list[Shape] = []  # of one sample
        self._model = model
        self._keywords = keywords
        self._nets: dict[Worker, Interpreter] = {}

    def net(self, worker: Worker) -> Interpreter:
        if worker not in self._nets:
            self._nets[worker] = Interpreter(self._model, **self._keywords)
        return self._nets[worker]

    def run(self, worker: Worker, columns: Sequence[Array]) -> list[Array]:
        """The stacked outputs for up to `size` stacked samples."""
        size, count = self.size, len(columns[0])
        if count < size:
            columns = [np.concatenate([c, c[-1:].repeat(size - count, 0)]) for c in columns]
        outputs = self.net(worker).run(*[c.reshape(-1, *c.shape[2:]) for c in columns])
        return [
            output.reshape(size, *shape)[:count]
            for output, shape in zip(outputs, self.output_shapes, strict=True)
        ]


class FoldCache:
    """Makes and keeps the folds of one pool, and the reasons that other shapes have none."""

    def __init__(
        self, net: Interpreter, keywords: Mapping[str, Any], allowed: Shapes, wanted: bool | int
    ) -> None:
        self._model = net.model
        self._inputs = [tensor.info for tensor in net.inputs]
        self._outputs = [tensor.index for tensor in net.outputs]
        self._keywords = {**keywords, "shapes": None}
        self._allowed = allowed
        self._wanted = wanted
        self._stored_cost = workload(net.model.graph)
        self._folds: dict[Shapes, Fold | str] = {}
        self._samples_seen: dict[Shapes, int] = {}
        self.after_fork()

    def after_fork(self) -> None:
        self._building = threading.Lock()

    def close(self) -> None:
        self._wanted = False
        self._folds = {}

    def cost(self, shapes: Shapes | None) -> Workload:
        if shapes is None:
            return self._stored_cost
        stored = sum(tensor.size for tensor in self._inputs)
        return self._stored_cost.grown(sum(map(math.prod, shapes)) / (stored or 1))

    def if_worthwhile(self, worker: Worker, shapes: Shapes, samples: int) -> Fold | None:
        """The fold for these shapes, once enough such samples have come to repay making it."""
        found = self._folds.get(shapes)
        if found is None:
            if len(self._samples_seen) >= _MOST_COUNTED_SHAPES:
                self._samples_seen.clear()
            seen = self._samples_seen[shapes] = self._samples_seen.get(shapes, 0) + samples
            effort = _SECONDS_TO_BUILD + _SECONDS_TO_BUILD_PER_BYTE * self._model.graph.data.size
            if self._wanted is True and seen * self.cost(shapes).seconds() < effort:
                return None
            found = self.find(worker, shapes)
        return None if isinstance(found, str) else found

    def find(self, worker: Worker, shapes: Shapes) -> Fold | str:
        """The fold for these shapes, or the reason that there is none."""
        with self._building:
            found = self._folds.get(shapes)
            if found is None:
                try:
                    found = self._build(worker, shapes)
                except UnfoldableError as error:
                    found = str(error)
                except TFLiteError as error:
                    found = f"a trial run failed: {error}"
                if len(self._folds) >= _MOST_FOLDS:
                    oldest = next(iter(self._folds))
                    self._folds.pop(oldest)
                    self._samples_seen.pop(oldest, None)
                if self._wanted:
                    self._folds[shapes] = found
            return found

    def _build(self, worker: Worker, shapes: Shapes) -> Fold:
        graph, cost = self._model.graph, self.cost(shapes)
        if self._wanted <= 1 and self._wanted is not True:
            raise UnfoldableError("folding is turned off")
        if self._keywords.get("delegates") or self._keywords.get("operators"):
            raise UnfoldableError("a delegate or an operator of the user's may compute in any way")
        if not self._outputs:
            raise UnfoldableError("the model has no outputs")
        if not all(map(fits, shapes, self._allowed)):
            raise UnfoldableError("the model does not take these shapes")
        if worker.net.is_stateful:
            raise UnfoldableError("the model is stateful")
        traced = trace(graph, self._outputs)
        size = cost.best_fold() if self._wanted is True else self._wanted
        if size == 1:
            raise UnfoldableError("one sample is already enough work for an inference")
        single = self._true_shapes(worker.net, traced, shapes)
        fold = Fold(Model(batch_form(graph, traced, single, size)), self._keywords, size, cost)
        fold.output_shapes = [single[index] for index in self._outputs]
        if self._wanted is not True:
            fold.least = 2
        self._check_rounding(worker, fold, traced, shapes)
        return fold

    def _true_shapes(self, net: Interpreter, traced: Trace, shapes: Shapes) -> dict[int, Shape]:
        with Interpreter(
            self._model,
            threads=1,
            xnnpack=False,
            shapes=dict(enumerate(shapes)),
            keep=traced.computed,
            optimize=False,
            library=net.library,
        ) as plain:
            for tensor, shape in zip(plain.inputs, shapes, strict=True):
                tensor.set(_trial_values(tensor, shape, real=False))
            plain.invoke()
            return {tensor.index: tensor.shape for tensor in (*plain.inputs, *plain.outputs)}

    def _check_rounding(self, worker: Worker, fold: Fold, traced: Trace, shapes: Shapes) -> None:
        """The graph proves that samples stay apart. This checks that the kernels round alike."""
        net, count = worker.net, min(fold.size, _TRIAL_SAMPLES)
        columns = [
            _trial_values(tensor, (count, *shape), real=net.float_io)
            for tensor, shape in zip(net.inputs, shapes, strict=True)
        ]
        singly = zip(*(net.run(*sample) for sample in zip(*columns, strict=True)), strict=True)
        tensors = self._model.subgraphs[0].tensors
        is_smooth = all(tensors[index].dtype.kind == "f" for index in traced.carriers) and not any(
            node.name in _STEP_FUNCTIONS for node in traced.nodes
        )
        for got, expected in zip(fold.run(worker, columns), map(np.array, singly), strict=True):
            if is_smooth:
                largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
                agree = np.allclose(got, expected, 0, _FLOAT_TOLERANCE * largest, equal_nan=True)
            else:
                agree = got.tobytes() == expected.tobytes()
            if not agree:
                raise UnfoldableError("this library's kernels round a batch differently")


def _trial_values(tensor: Tensor, shape: Shape, *, real: bool) -> Array:
    random = np.random.default_rng(tensor.index)
    if tensor.is_quantized:
        low, high = tensor.info.element.limits()
        stored = random.integers(low, high, shape, tensor.dtype, endpoint=True)
        return tensor.dequantize(stored) if real else stored
    if tensor.dtype.kind in "fc":
        return random.random(shape).astype(tensor.dtype)
    return random.integers(0, 2, shape).astype(tensor.dtype)  # perhaps indices

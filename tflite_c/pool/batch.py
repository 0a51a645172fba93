"""The results of one `run_batch`: each output of all its samples, along a new first axis."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Sequence

import numpy as np

from ..dtypes import Array
from ..errors import ShapeError
from .samples import Batch, at_position
from .workers import Worker


class BatchResults:
    def __init__(self, batch: Batch) -> None:
        self.arrays: list[Array] = []
        self._batch = batch
        self._allocating = threading.Lock()

    def store_folded(self, start: int, outputs: Sequence[Array]) -> None:
        """The stacked outputs of consecutive samples. Any thread may store those, in any order."""
        arrays = self.arrays or self._allocate(output[0, ...] for output in outputs)
        for array, output in zip(arrays, outputs, strict=True):
            array[start : start + len(output)] = output

    def store_single(self, start: int, samples: Sequence[Sequence[Array]]) -> None:
        """The outputs of each of some consecutive samples."""
        slots = [(array, array.shape[1:]) for array in self.arrays or self._allocate(samples[0])]
        for position, outputs in enumerate(samples, start):
            for (array, shape), output in zip(slots, outputs):  # noqa: B905 (slow)
                if output.shape != shape:
                    message = (
                        f"It gave an output of shape {output.shape}, and another sample one of "
                        f"shape {shape}, so they cannot be stacked. Use map()."
                    )
                    raise at_position(ShapeError(message), position)
                array[position, ...] = output

    def store_nothing(self, worker: Worker, _: None) -> None:
        """The results of no samples still have the outputs' shapes and types."""
        net = worker.net
        if self._batch.shapes is not None:
            net.resize(dict(enumerate(self._batch.shapes)))
        self.arrays = [
            np.empty((0, *t.shape), np.float32 if net.float_io and t.is_quantized else t.dtype)
            for t in net.outputs
        ]

    def _allocate(self, outputs: Iterable[Array]) -> list[Array]:
        with self._allocating:
            if not self.arrays:
                self.arrays = [np.empty((self._batch.size, *o.shape), o.dtype) for o in outputs]
            return self.arrays

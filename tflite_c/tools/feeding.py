"""Turns files into the inputs of inferences."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..dtypes import Array, Shape
from ..errors import ArgumentError, DTypeError
from ..model import Model
from ..runner import Runner
from .images import ASSUMED, Normalization, image_input
from .input_files import SOUNDS, FilePath, read_inputs
from .metadata import TensorMetadata, usable_metadata
from .sounds import sound_input


class ImageNote(NamedTuple):
    """What was done to an image."""

    input: str
    size: tuple[int, int]  # width and height of the upright original
    shape: Shape  # as the model took it
    normalization: Normalization
    file: str


class Feed(NamedTuple):
    """What files give to one inference."""

    arrays: dict[int, Array]  # by input position; an input without a file is left out
    images: tuple[ImageNote, ...]
    window: tuple[float, float] | None  # the start and end of its part of a sound, in seconds


class Feeder:
    def __init__(
        self,
        model: Model,
        runner: Runner,
        normalization: Normalization | None = None,
        sample_rate: int | None = None,
    ) -> None:
        self._runner, self._normalization, self._sample_rate = runner, normalization, sample_rate
        metadata = usable_metadata(model) if runner.subgraph.index == 0 else None
        self.metadata = {**metadata.inputs, **metadata.outputs} if metadata else {}  # by tensor
        self._shapes = [tensor.shape for tensor in runner.inputs]  # before any file changes them
        self._has_warned = False

    def feeds(self, files: Sequence[FilePath]) -> Iterator[Feed]:
        """One feed or, if a file is a sound, one for each of its windows."""
        tensors, float_io = self._runner.inputs, self._runner.float_io
        arrays, images, sounds = {}, [], {}
        for key, source in read_inputs(files, tensors).items():
            position = tensors.position(key)
            tensor, shape = tensors[position], self._shapes[position]
            stated = self.metadata.get(tensor.index, TensorMetadata())
            if not isinstance(source, Path):
                if source.dtype.kind == "f" and tensor.is_quantized and not float_io:
                    raise DTypeError(
                        f"Input {tensor.name!r} is quantized to {tensor.dtype}, but its file holds "
                        f"{source.dtype}. Quantize the values, or use `run --float-io`."
                    )
                arrays[position] = source[None] if (1, *source.shape) == shape else source
            elif source.suffix.lower() in SOUNDS:
                sounds[position] = sound_input(source, tensor, shape, self._sample_rate, stated)
            else:
                image = image_input(source, tensor, self._normalization, stated, shape=shape)
                self._warn_of_guess(used := image.normalization)
                arrays[position] = values = self._for_run(position, image.values)
                images.append(ImageNote(tensor.name, image.size, values.shape, used, str(source)))
        if self._normalization is not None and not images:
            raise ArgumentError("A mean and a std apply only to images. Drop them.")
        if self._sample_rate is not None and not sounds:
            raise ArgumentError("A sample rate applies only to sound files. Drop it.")
        if len(sounds) > 1:
            raise ArgumentError("Only one input can take a sound file. Use .npy for the others.")
        if not sounds:
            yield Feed(arrays, tuple(images), None)
        for position, windows in sounds.items():
            for start, end, values in windows:
                fed = arrays | {position: self._for_run(position, values)}
                yield Feed(fed, tuple(images), (start, end))

    def _for_run(self, position: int, stored: Array) -> Array:
        tensor = self._runner.inputs[position]
        is_real = self._runner.float_io and tensor.is_quantized
        return tensor.dequantize(stored) if is_real else stored

    def _warn_of_guess(self, used: Normalization) -> None:
        if used.source == ASSUMED and not self._has_warned:
            self._has_warned = True
            warnings.warn(
                f"The model does not say how it wants its pixels, so {used} is assumed. "
                "Give --mean and --std if it was trained otherwise.",
                stacklevel=2,
            )

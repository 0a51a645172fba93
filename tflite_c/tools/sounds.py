"""From a sound file to the windows of samples that an input takes. Needs soundfile and soxr."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..dtypes import Array, Shape
from ..errors import ArgumentError, ShapeError, TFLiteError
from ..tensor import Tensor
from .input_files import FilePath
from .metadata import TensorMetadata

Window = tuple[float, float, Array]  # its start and end in seconds, and its samples

_BLOCK = 2**16  # the most samples to decode, or to get from the resampler, at once
_HIGHEST_RATE = 1_000_000


class SampleRateError(TFLiteError, ValueError):
    """The rate that the model wants is unknown, which is no fault of any one file."""


def sound_windows(path: FilePath, rate: int, length: int | None = None) -> Iterator[Window]:
    """A file's sound in mono at `rate`, in windows of `length` samples, or else in one.

    Samples are float32, from -1 to 1. Silence fills up the last window.
    """
    if not 0 < rate <= _HIGHEST_RATE:
        raise SampleRateError(f"A sample rate lies from 1 to {_HIGHEST_RATE:,} Hz, unlike {rate}.")
    done, held = 0, []
    for block in _blocks(path, rate):
        held.append(block)
        if length and sum(map(len, held)) >= length:
            samples = np.concatenate(held)
            while len(samples) >= length:
                yield done / rate, (done + length) / rate, samples[:length]
                done, samples = done + length, samples[length:]
            held = [samples]
    rest = np.concatenate(held)
    if rest.size:
        padded = np.pad(rest, (0, (length or rest.size) - rest.size))
        yield done / rate, (done + rest.size) / rate, padded
    elif not done:
        raise ArgumentError(f"{path} holds no sound.")


def sound_input(
    path: FilePath, tensor: Tensor, shape: Shape, rate: int | None, metadata: TensorMetadata
) -> Iterator[Window]:
    """Windows in the type of `tensor` and in `shape`. A dynamic length of 1 takes the whole."""
    axes = [axis for axis, size in enumerate(shape) if size != 1]
    axes = axes or [axis for axis, mark in enumerate(tensor.shape_signature) if mark == -1][-1:]
    takes_samples = tensor.dtype.kind == "f" or tensor.is_quantized or tensor.dtype == np.int16
    if len(axes) != 1 or not all(shape) or not takes_samples or metadata.channels > 1:
        raise ShapeError(
            f"Input {tensor.name!r} takes {tensor.info.element} {list(shape)}, which is not a "
            "mono waveform. Compute its features yourself, and give them in a .npy file."
        )
    if rate is None and not metadata.sample_rate:
        raise SampleRateError(
            "The model does not say at which sample rate it was trained. Give that rate, "
            "as in --sample-rate 16000."
        )
    (axis,) = axes
    length = shape[axis] if shape[axis] > 1 else None
    rate = metadata.sample_rate if rate is None else rate
    for start, end, samples in sound_windows(path, rate, length):
        if tensor.is_quantized:
            samples = tensor.quantize(samples)
        elif tensor.dtype == np.int16:
            samples = (samples * 32768).round().clip(-32768, 32767)
        yield (
            start,
            end,
            samples.astype(tensor.dtype).reshape(*shape[:axis], -1, *shape[axis + 1 :]),
        )


def _blocks(path: FilePath, rate: int) -> Iterator[Array]:
    import soundfile  # type: ignore[import-untyped]
    import soxr  # type: ignore[import-untyped]

    class Stream(soundfile.SoundFile):  # type: ignore[misc]
        def seekable(self) -> bool:
            return False  # or it would seek after each read, which upsets the MP3 decoder

    try:
        with open(path, "rb") as file, Stream(file) as sound:
            resampler = soxr.ResampleStream(sound.samplerate, rate, 1)
            frames, is_last = min(_BLOCK, _BLOCK * sound.samplerate // rate + 1), False
            while not is_last:
                mono = sound.read(frames, "float32", always_2d=True).mean(axis=1)
                is_last = len(mono) < frames
                yield mono if sound.samplerate == rate else resampler.resample_chunk(mono, is_last)
    except soundfile.LibsndfileError as error:
        raise ArgumentError(
            f"{path} cannot be read as WAV, FLAC, OGG or MP3: {error.error_string}"
        ) from None

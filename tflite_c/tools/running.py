"""Runs a model on files."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ..dtypes import Array
from ..errors import ArgumentError, NotFoundError, RunError
from ..interpreter import Interpreter
from .feeding import Feed, Feeder, ImageNote
from .images import Normalization
from .input_files import FilePath, with_folders_listed
from .labels import Labels, parse_labels, read_labels
from .outputs import Listing, Output, OutputReader
from .predictions import Detection, Prediction


class RunResult(NamedTuple):
    files: tuple[str, ...]
    images: tuple[ImageNote, ...]
    outputs: tuple[Output, ...]
    detections: tuple[Detection, ...] | None  # in pixels of the image, or else from 0 to 1
    window: tuple[float, float] | None  # the start and end of its part of a sound, in seconds

    @property
    def top(self) -> tuple[Prediction, ...]:
        """The best classes of the first sample, in the first output that has any."""
        return next((output.top[0] for output in self.outputs if output.top), ())


def run_files(
    net: Interpreter,
    files: FilePath | Sequence[FilePath],
    *,
    signature: str | None = None,
    labels: Labels | FilePath | Sequence[str] | None = None,
    label_offset: int | None = None,
    top: int | None = None,
    threshold: float | None = None,
    activation: str | None = None,
    normalization: Normalization | None = None,
    sample_rate: int | None = None,
    on_error: Callable[[tuple[str, ...], Exception], object] | None = None,
) -> Iterator[RunResult]:
    """Run `net` on images, sounds, .npy and .npz files, and folders of them, lazily.

    Files go to the inputs in order, unless written as "INPUT=FILE". A model with one input runs
    once for each file, and once for each window of a sound.

    Args:
        labels: A file or a list of names, in place of those packed into the model.
        label_offset: The class of the first label, for labels that do not fit the model.
        top: How many classes or boxes to list. By default 5, or all that reach `threshold`.
        threshold: The least score of a class, a box or a pixel of a mask.
        activation: "sigmoid", "softmax" or "none", in place of the metadata's.
        normalization: Of images, in place of the metadata's.
        sample_rate: At which the model takes sound, in place of the metadata's.
        on_error: Takes the files that could not be read or run, and their error. The other
            files then go on. Without it, the error is raised.
    """
    if isinstance(labels, (str, os.PathLike)):
        labels = read_labels(labels)
    elif labels is not None and not isinstance(labels, Labels):
        labels = parse_labels("\n".join(labels).encode(), "The list")
    runner = net if signature is None else net.signatures[signature]
    feeder = Feeder(net.model, runner, normalization, sample_rate)
    asked = Listing(labels, label_offset, top, threshold, activation)
    reader = OutputReader(net.model, runner, feeder.metadata, asked)

    def inferences(group: tuple[str, ...]) -> Iterator[tuple[tuple[Array, ...], Feed]]:
        try:
            for feed in feeder.feeds(group):
                if missing := [t.name for i, t in enumerate(runner.inputs) if i not in feed.arrays]:
                    raise ArgumentError(f"No file is given for {missing}. Give one for each input.")
                yield runner.run(*(feed.arrays[i] for i in sorted(feed.arrays))), feed
        except (ArgumentError, NotFoundError, RunError, OSError) as error:
            if on_error is None:
                raise
            on_error(group, error)

    paths = tuple(with_folders_listed(files))
    for group in [(path,) for path in paths] if len(runner.inputs) == 1 and paths else [paths]:
        for results, feed in inferences(group):
            yield RunResult(group, feed.images, *reader.read(results, feed), feed.window)

"""From "[INPUT=]FILE" arguments to the input that each file is for."""

from __future__ import annotations

import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path
from tokenize import TokenError
from typing import Any, TypeVar

import numpy as np

from ..dtypes import Array
from ..errors import ArgumentError

T = TypeVar("T")
Key = int | str  # an input's position or name
FilePath = str | os.PathLike[str]

ARRAYS = (".npy", ".npz")
SOUNDS = (".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".m4a", ".aac")
IMAGES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".heic")


def split_key(text: str) -> tuple[Key | None, str]:
    """The parts of "[INPUT=]VALUE". The name of a file that exists may hold "=" too."""
    name, separator, value = text.partition("=")
    if not separator or os.path.exists(text):
        return None, text
    return (int(name) if name.isdecimal() else name), value


def by_input(values: Iterable[tuple[Key | None, T]], inputs: Any = None) -> dict[Key, T]:
    """Values without a key go to the other inputs, in order. Given `inputs`, keys are positions."""
    pairs = [(k if k is None or inputs is None else inputs.position(k), v) for k, v in values]
    named = [key for key, _ in pairs if key is not None]
    if twice := [key for key in named if named.count(key) > 1]:
        raise ArgumentError(f"Input {twice[0]!r} is given twice. Drop one.")
    free = (position for position in count() if position not in named)
    return {next(free) if key is None else key: value for key, value in pairs}


def read_inputs(files: Iterable[FilePath], inputs: Any = None) -> dict[Key, Any]:
    """The arrays in .npy and .npz files, and the `Path` of any other file, by input.

    A .npz file names its own arrays, and those that `np.savez` numbered go by position. `inputs`
    are an interpreter's, for `by_input`.
    """
    found: list[tuple[Key | None, Any]] = []
    for key, path in (split_key(os.fspath(file)) for file in files):
        arrays = _read_arrays(path)
        # A lone array fits wherever one is wanted, whatever its file calls it.
        if len(arrays) == 1 and (key is not None or len(inputs or ()) == 1):
            found.append((key, arrays[0][1]))
        elif key is not None and arrays:
            raise ArgumentError(f"{path} holds {len(arrays)} arrays. Give it without {key}=.")
        else:
            found += arrays or [(key, Path(path))]
    return by_input(found, inputs)


def with_folders_listed(files: FilePath | Sequence[FilePath]) -> list[str]:
    """`files`, with each folder replaced by the images, sounds and arrays in it and below it."""
    listed = []
    for each in [files] if isinstance(files, (str, os.PathLike)) else files:
        file = os.fspath(each)
        if not os.path.isdir(folder := split_key(file)[1]):
            listed.append(file)
            continue
        found = [
            file.removesuffix(folder) + str(path)
            for path in sorted(Path(folder).rglob("*"))
            if path.suffix.lower() in (*ARRAYS, *SOUNDS, *IMAGES)
            and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        ]
        if not found:
            raise ArgumentError(f"The folder {folder} holds no image, sound, .npy or .npz file.")
        listed += found
    return listed


def _read_arrays(path: str) -> list[tuple[Key | None, Array]]:
    """Empty for a file of another kind. Pickled objects are refused."""
    with open(path, "rb") as file:
        if not file.peek().startswith((b"\x93NUMPY", b"PK")):
            if path.lower().endswith(ARRAYS):
                raise ArgumentError(f"{path} is not a .npy or .npz file. Write one with np.save.")
            return []
        try:
            content = np.load(file)
            if isinstance(content, np.ndarray):
                return [(None, content)]
            return [
                (int(name[4:]) if re.fullmatch(r"arr_\d+", name) else name, np.asarray(array))
                for name, array in content.items()
            ]
        except (ValueError, EOFError, TokenError, zipfile.BadZipFile, zlib.error) as error:
            raise ArgumentError(f"{path} cannot be read: {error}. Save it again.") from None

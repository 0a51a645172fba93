"""Results as data for JSON, and outputs as a .npz file."""

from __future__ import annotations

import math
import os
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..quantization import Quantization
from .running import RunResult


def plain_data(value: Any) -> Any:
    """`value` as the dicts, lists, strings and finite numbers of JSON. Other floats become None."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, (np.ndarray, np.generic)):
        return plain_data(value.tolist())
    if isinstance(value, complex):
        return plain_data([value.real, value.imag])
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, Quantization):  # some of its properties suit only one scale
        value = value._asdict()
    elif hasattr(value, "as_dict"):
        value = value.as_dict()
    elif hasattr(value, "_asdict"):
        derived = [name for name, item in vars(type(value)).items() if isinstance(item, property)]
        value = {name: getattr(value, name) for name in (*value._fields, *derived)}
    if isinstance(value, Mapping):
        return {str(key): plain_data(item) for key, item in value.items()}
    return [plain_data(item) for item in value] if isinstance(value, (list, tuple)) else value


def save_outputs(results: Sequence[RunResult], path: str | os.PathLike[str]) -> list[str]:
    """Write every output under its name, and return the names.

    The names of several results start with "0/", "1/" and so on. An output whose name is empty,
    taken or unfit for an archive is "output_N".
    """
    keys: dict[str, None] = {}
    # np.savez takes names as keywords, and so cannot save an output named "file".
    with zipfile.ZipFile(path, "w") as archive:
        for number, result in enumerate(results):
            prefix = f"{number}/" if len(results) > 1 else ""
            for position, (name, values, *_) in enumerate(result.outputs):
                key = prefix + name
                if key in keys or not _is_fit(name):
                    key = f"{prefix}output_{position}"
                while key in keys:
                    key += "_"
                keys[key] = None
                with archive.open(f"{key}.npy", "w", force_zip64=True) as file:
                    np.save(file, values.astype(bytes) if values.dtype == object else values)
    return list(keys)


def _is_fit(name: str) -> bool:
    """Whether unpacking the archive would make a file of this name, below the present folder."""
    is_plain = name.isprintable() and len(name) < 1024 and "\\" not in name
    return is_plain and not {"", ".."} & {*name.split("/")}

"""Checks an engine against NumPy, on a model of sigmoid(x @ weights.T + bias)."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import RunError
from ..interpreter import Interpreter
from ..xnnpack import WeightsCache, XNNPack

Keywords = dict[str, Any]  # for `Interpreter`

MODEL = Path(__file__).with_name("self_test.tflite")  # tests/cli/test_doctor.py writes it


def choice(keywords: Keywords) -> tuple[str, str]:
    net = Interpreter(MODEL, **keywords)
    return net.engine, net.engine_reason


def library(keywords: Keywords) -> tuple[str, str, str, dict[str, bool]]:
    found = Interpreter(MODEL, 1, xnnpack=False, **keywords).library
    return found.version, found.path, found.source, found.features()


def _compare(keywords: Keywords, threads: int = 1, rows: int = 1, xnnpack: Any = True) -> str:
    net = Interpreter(MODEL, threads, xnnpack=xnnpack, **keywords)
    weights, bias = (net.tensor(name).numpy() for name in ("weights", "bias"))
    for count in (1, rows):
        x = np.linspace(-1, 1, count * bias.size, dtype=np.float32).reshape(count, -1)
        error = np.abs(net.run(x)[0] - 1 / (1 + np.exp(-(x @ weights.T + bias)))).max()
        if not error < 1e-4:
            raise RunError(f"The result differs from NumPy's by {error:.2g}.")
    delegation = net.delegation()
    if xnnpack and not delegation.fully_delegated:
        raise RunError("XNNPACK did not take the model.")
    return "the library applies a delegate on its own" * bool(delegation.partitions and not xnnpack)


def _profile(keywords: Keywords) -> None:
    if not Interpreter(MODEL, 1, xnnpack=False, **keywords).profile(runs=1).operators:
        raise RunError("The library reported no operator.")


CHECKS: dict[str, Callable[[Keywords], str | None]] = {
    "default kernels": partial(_compare, xnnpack=False),
    "XNNPACK": _compare,
    "XNNPACK on 2 threads": partial(_compare, threads=2),
    "XNNPACK after a resize": partial(_compare, rows=5),
    "XNNPACK weights cache": partial(_compare, xnnpack=XNNPack(WeightsCache())),
    "profiling": _profile,
}

"""Checks a library on a model that is made on the spot, against NumPy."""

from __future__ import annotations

import json
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ..dtypes import FLOAT32, Array
from ..engines.shared.library import Library
from ..engines.tflite.library import load_library
from ..errors import FallbackWarning, RunError, TFLiteError, UnsupportedError
from ..graph import read_graph
from ..graph.editing import SubgraphEditor, make_node
from ..graph.operators import CODES
from ..graph.structure import Subgraph
from ..graph.writing import probe_model, write_model
from ..interpreter import Interpreter
from ..xnnpack import WeightsCache, XNNPack

_WIDTH = 64
_WEIGHTS = np.sin(np.arange(_WIDTH * _WIDTH, dtype=np.float32)).reshape(_WIDTH, _WIDTH) / 8
_BIAS = np.cos(np.arange(_WIDTH, dtype=np.float32))


def _model() -> bytes:
    """sigmoid(x @ weights.T + bias)"""
    blank = read_graph(probe_model(CODES["FULLY_CONNECTED"], 1).data)
    editor = SubgraphEditor(blank.subgraphs[0])
    x, hidden, y = (editor.add_tensor(name, (1, _WIDTH), FLOAT32) for name in ("x", "hidden", "y"))
    weights = editor.add_constant("weights", _WEIGHTS, FLOAT32)
    bias = editor.add_constant("bias", _BIAS, FLOAT32)
    nodes = (
        make_node("FULLY_CONNECTED", [x, weights, bias], [hidden]),
        make_node("LOGISTIC", [hidden], [y]),
    )
    return write_model(blank, [Subgraph(0, "", tuple(editor.tensors), (x,), (y,), nodes)]).tobytes()


def _compare(net: Interpreter, rows: int = 1) -> None:
    x: Array = np.linspace(-1, 1, rows * _WIDTH, dtype=np.float32).reshape(rows, _WIDTH)
    net.resize({0: x.shape})
    error = np.abs(net.run(x)[0] - 1 / (1 + np.exp(-(x @ _WEIGHTS.T + _BIAS)))).max()
    if not error < 1e-4:
        raise RunError(f"The result differs from NumPy's by {error:.2g}.")


def _default_kernels(library: Library) -> str:
    net = Interpreter(_model(), 1, xnnpack=False, library=library)
    _compare(net)
    return "the library applies a delegate on its own" if net.delegation().partitions else ""


def _xnnpack(library: Library, threads: int = 1, rows: int = 1, **settings: Any) -> str:
    net = Interpreter(_model(), threads, xnnpack=XNNPack(**settings), library=library)
    _compare(net)
    _compare(net, rows)
    if not net.delegation().fully_delegated:
        raise RunError("XNNPACK did not take the model.")
    return ""


def _profiling(library: Library) -> str:
    profile = Interpreter(_model(), 1, xnnpack=False, library=library).profile(runs=1)
    if not profile.operators:
        raise RunError("The library reported no operator.")
    return ""


CHECKS: dict[str, Callable[[Library], str]] = {
    "default kernels": _default_kernels,
    "XNNPACK": _xnnpack,
    "XNNPACK on 2 threads": lambda library: _xnnpack(library, threads=2),
    "XNNPACK after a resize": lambda library: _xnnpack(library, rows=5),
    "XNNPACK weights cache": lambda library: _xnnpack(library, weights_cache=WeightsCache()),
    "profiling": _profiling,
}


def run_checks(path: str, *names: str) -> None:
    """Print a line of JSON after each check, so that a parent process can tell which crashed."""
    warnings.simplefilter("error", FallbackWarning)
    for name in names:
        try:
            status, detail = "passed", CHECKS[name](load_library(path))
        except UnsupportedError:
            status, detail = "skipped", "the library lacks it"
        except (TFLiteError, FallbackWarning) as error:
            status, detail = "failed", str(error)
        print(json.dumps([name, status, detail]), flush=True)

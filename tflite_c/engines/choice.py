"""Decides which engine runs a model, and with how many threads."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

from ..core.threads import default_threads
from ..dtypes import Shape
from ..errors import ArgumentError
from ..graph import Graph, estimate_cost
from ..model import Model
from .litert import library as litert
from .proven import first_unproven
from .quirks.mediapipe import TRANSPOSED_CONVOLUTION
from .shared.engine import NativeEngine
from .shared.library import Library
from .shared.session import NativeSession
from .shared.settings import Settings
from .tflite import library as tflite

VARIABLE = "TFLITE_C_ENGINE"
ENGINES = ("auto", "tflite", "litert")
LibrarySource = Library | str | os.PathLike[str] | None

# Multiply-adds, times the bytes of an element. Up to here, libLiteRt's extra microsecond for each
# call outweighs its newer kernels.
_SMALL_WORK = 400_000


class Request(NamedTuple):
    """What the user has asked for, beyond the `Settings`."""

    engine: str
    library: LibrarySource
    threads: int | None
    shapes: Mapping[int, Shape]  # of the first subgraph's inputs, by tensor index


class _Choice(NamedTuple):
    engine: str
    reason: str
    until_resized: bool = False


def load_engine(
    model: Model, request: Request, settings: Settings
) -> tuple[NativeEngine, Callable[[], NativeEngine] | None]:
    """The engine to start on, and what makes its successor if a change of shape calls for one."""
    choice = _forced(request, settings) or _by_model(model.graph, request, settings)
    engine = _load(model, choice, request, settings)
    if not choice.until_resized:
        return engine, None
    later = _Choice("litert", "the model's shapes have changed")
    return engine, cache(lambda: _load(model, later, request._replace(threads=1), settings))


def _forced(request: Request, settings: Settings) -> _Choice | None:
    """The choice that the arguments, the environment or the installation leave."""
    if request.engine not in ENGINES:
        raise ArgumentError(f"engine must be one of {ENGINES}, not {request.engine!r}.")
    needs = [_Choice(d._engine, f"only it has {d!r}") for d in settings.delegates if d._engine]
    if settings.reference_kernels:
        needs.append(_Choice("litert", "only it has the reference kernels"))
    if request.library is not None:
        name = request.library.engine if isinstance(request.library, Library) else "tflite"
        needs.append(_Choice(name, "library= names its library"))
    if request.engine != "auto":
        needs.append(_Choice(request.engine, "engine= names it"))
    if needs:
        for other in needs:
            if other.engine != needs[0].engine:
                raise ArgumentError(
                    f"These arguments need the {needs[0].engine} engine, as {needs[0].reason}, and "
                    f"also the {other.engine} engine, as {other.reason}. Leave one of them out."
                )
        return needs[-1]
    named = os.environ.get(VARIABLE, "").strip().lower() or "auto"
    if named not in ENGINES:
        raise ArgumentError(f"{VARIABLE} must be one of {ENGINES}, not {named!r}.")
    if named != "auto":
        return _Choice(named, f"{VARIABLE} names it")
    if os.environ.get(tflite.VARIABLE):
        return _Choice("tflite", f"{tflite.VARIABLE} names its library")
    if not litert.is_bundled():
        return _Choice("tflite", "this installation has no libLiteRt")
    if not os.path.exists(tflite.BUNDLED):
        return _Choice("litert", "this installation has no TFLite library")
    return None


def _by_model(graph: Graph, request: Request, settings: Settings) -> _Choice:
    tensors = graph.subgraphs[0].tensors
    if node := first_unproven(graph.subgraphs):
        return _Choice("litert", f"this form of {node.name!r} is not proved on the TFLite library")
    if any(shape != tensors[index].shape for index, shape in request.shapes.items()):
        return _Choice("litert", "the model's shapes have changed")
    if settings.xnnpack and settings.xnnpack.weights_cache and settings.xnnpack.weights_cache.path:
        return _Choice("litert", "only it keeps packed weights on disk")
    if (request.threads or 1) > 1:
        return _Choice("litert", "its threads share cores better")
    operands = (s.tensors[node.outputs[0]] for s in graph.subgraphs for node in s.operators)
    if _cost(graph) * max((t.dtype.itemsize for t in operands), default=1) > _SMALL_WORK:
        return _Choice("litert", "its kernels are faster on a model of this size")
    return _Choice("tflite", "the model is small, and its calls cost less", not graph.is_stateful)


def _load(model: Model, choice: _Choice, request: Request, settings: Settings) -> NativeEngine:
    session_type: type[NativeSession]
    threads = request.threads
    if choice.engine == "tflite":
        from .tflite.session import TFLiteSession

        library, session_type = tflite.load_library(request.library), TFLiteSession
        # This library's threads collapse when other work shares their cores.
        threads, optimize = threads or 1, False
    else:
        from .litert.session import LiteRtSession

        library, session_type = litert.load_litert(), LiteRtSession
        threads = threads or _default_threads(model.graph, request.shapes)
        # The rules for speed are tuned to this XNNPACK, in full precision.
        xnnpack = settings.xnnpack
        optimize = not (xnnpack is None or xnnpack.force_fp16 or settings.delegates)
        # One of them rewrites this operator, which would bypass a user's own.
        own = (operator.name for operator in settings.operators if not operator._yields_to_xnnpack)
        optimize &= TRANSPOSED_CONVOLUTION not in own
    settings = settings._replace(threads=threads, optimize=optimize and settings.optimize)
    return NativeEngine(model, library, session_type, settings, choice.reason)


def _cost(graph: Graph) -> int:
    return max(estimate_cost(graph, entry) for entry in graph.entries)


def _default_threads(graph: Graph, shapes: Mapping[int, Shape]) -> int:
    tensors = graph.subgraphs[0].tensors
    growths = (math.prod(shape) / (tensors[index].size or 1) for index, shape in shapes.items())
    return default_threads(int(_cost(graph) * max(growths, default=1)))

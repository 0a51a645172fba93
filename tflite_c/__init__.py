"""Run TensorFlow Lite models through the TFLite C API or Google's current runtime, and XNNPACK."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .engines.shared.library import Library
from .engines.tflite.library import load_library
from .errors import (
    ArgumentError,
    BusyError,
    CancelledError,
    ClosedError,
    DelegateError,
    DTypeError,
    FallbackWarning,
    LibraryError,
    MissingOperatorsError,
    ModelError,
    ModelFileError,
    ModelNotFoundError,
    NotFoundError,
    RunError,
    RunTimeoutError,
    ShapeError,
    StateError,
    TFLiteError,
    UnsupportedError,
)
from .interpreter import Interpreter
from .model import Model
from .quantization import Quantization
from .runner import Outputs
from .signature import Signature
from .tensor import Tensor
from .xnnpack import WeightsCache, XNNPack

__version__ = "0.2.0"

# Imported on first use, so that a program that only runs a model starts quickly: name -> module.
_LAZY: dict[str, str] = {
    "Benchmark": ".benchmarking",
    "benchmark": ".benchmarking",
    "ExternalDelegate": ".delegates.external",
    "Delegate": ".delegates.python",
    "Delegation": ".delegation",
    "Pool": ".pool",
    "Profile": ".profiling",
    "NNAPI": ".delegates.nnapi",
    "InPlace": ".operators.operator",
    "Operator": ".operators.operator",
    "custom_operator": ".operators.function",
}

__all__ = [
    "NNAPI",
    "ArgumentError",
    "Benchmark",
    "BusyError",
    "CancelledError",
    "ClosedError",
    "DTypeError",
    "Delegate",
    "DelegateError",
    "Delegation",
    "ExternalDelegate",
    "FallbackWarning",
    "InPlace",
    "Interpreter",
    "Library",
    "LibraryError",
    "MissingOperatorsError",
    "Model",
    "ModelError",
    "ModelFileError",
    "ModelNotFoundError",
    "NotFoundError",
    "Operator",
    "Outputs",
    "Pool",
    "Profile",
    "Quantization",
    "RunError",
    "RunTimeoutError",
    "ShapeError",
    "Signature",
    "StateError",
    "TFLiteError",
    "Tensor",
    "UnsupportedError",
    "WeightsCache",
    "XNNPack",
    "benchmark",
    "custom_operator",
    "load_library",
]

if TYPE_CHECKING:
    from .benchmarking import Benchmark, benchmark
    from .delegates.external import ExternalDelegate
    from .delegates.nnapi import NNAPI
    from .delegates.python import Delegate
    from .delegation import Delegation
    from .operators.function import custom_operator
    from .operators.operator import InPlace, Operator
    from .pool import Pool
    from .profiling import Profile
else:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(import_module(_LAZY[name], __name__), name)
        return globals()[name]

"""Models that an engine cannot run, and would not refuse by itself."""

from __future__ import annotations

from ...dtypes import FLOAT8_E4M3FN, FLOAT8_E5M2, FLOAT16, INT2, UINT4
from ...graph import TensorInfo
from ...graph.operators import NAMES
from .quirk import OLD, Kernels, Operands, Quirk, Remedy, tflite_before

_NEW_TYPES = (INT2, UINT4, FLOAT8_E4M3FN, FLOAT8_E5M2)


def _is_new(tensor: TensorInfo) -> bool:
    return tensor.element in _NEW_TYPES


def _has_new_type(it: Operands) -> str | None:
    found = (tensor.element for tensor in it.all_tensors() if _is_new(tensor))
    return next((f"has {element} tensors" for element in found), None)


def _has_channel_scales(it: Operands) -> str | None:
    # Files do not mark this with a version. These are the first known to have come after it.
    version = 12 if it.input(0).dtype.kind == "f" else 10
    if it.input(1).channels[0] > 1 and not it.around.has_operator(it.node.code, version):
        return "has a scale for each channel"
    return None


def _reduces_halves(it: Operands) -> str | None:
    return "has float16 values" if it.element(0) is FLOAT16 else None


def _has_six_axes(it: Operands) -> str | None:
    return "has more than five axes" if len(it.shape(0)) > 5 else None


_REDUCTIONS = ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD")
_SLICES = ("SLICE", "STRIDED_SLICE")
QUIRKS = (
    # The library refuses these two, but in words that seem to be about the inputs' shapes.
    Quirk(
        "float16_reductions", OLD, Kernels.ALL, _REDUCTIONS, _reduces_halves, Remedy.OTHER_ENGINE
    ),
    Quirk("deep_slices", OLD, Kernels.ALL, _SLICES, _has_six_axes, Remedy.OTHER_ENGINE),
    Quirk("new_types", OLD, Kernels.ALL, NAMES, _has_new_type, Remedy.OTHER_ENGINE, _is_new),
    Quirk(
        "dense_channel_scales",
        tflite_before(2, 17),
        Kernels.ALL,
        ("FULLY_CONNECTED",),
        _has_channel_scales,
        Remedy.OTHER_ENGINE,
    ),
)

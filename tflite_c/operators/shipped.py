"""The custom operators that an interpreter gets without asking, when its model needs them."""

from __future__ import annotations

from collections.abc import Collection

from ..engines.shared.plugins import OperatorPlugin
from ..engines.tflite.library import FEATURES, Library
from .mediapipe import Convolution2DTransposeBias, MaxPoolingWithArgmax2D, MaxUnpooling2D

_SHIPPED = (Convolution2DTransposeBias(), MaxPoolingWithArgmax2D(), MaxUnpooling2D())
for _operator in _SHIPPED:
    _operator._yields_to_xnnpack = True


def shipped_operators(names: Collection[str], library: Library) -> tuple[OperatorPlugin, ...]:
    """Those among `names`, or none if the library has no way to add an operator."""
    if library.has(*FEATURES["custom operators"]) or library.has(
        "TfLiteInterpreterOptionsAddCustomOp"
    ):
        return tuple(operator for operator in _SHIPPED if operator.name in names)
    return ()

"""The custom operators that an interpreter gets without asking, when its model needs them."""

from __future__ import annotations

from .mediapipe import Convolution2DTransposeBias, MaxPoolingWithArgmax2D, MaxUnpooling2D

SHIPPED = (Convolution2DTransposeBias(), MaxPoolingWithArgmax2D(), MaxUnpooling2D())
for _operator in SHIPPED:
    _operator._yields_to_xnnpack = True

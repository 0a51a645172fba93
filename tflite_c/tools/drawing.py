"""Draws a result's boxes and masks on its image. Needs Pillow."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..errors import ArgumentError
from .images import load_image
from .running import RunResult

if TYPE_CHECKING:
    from PIL.Image import Image


def draw(result: RunResult) -> Image:
    """The upright image, with each listed box outlined and each listed class but 0 tinted."""
    from PIL import Image, ImageDraw, ImageFont

    masked = next((output for output in result.outputs if output.mask is not None), None)
    if not result.images or (masked is None and result.detections is None):
        raise ArgumentError("There are no boxes or masks on an image to draw. Write .npz or .json.")
    image = load_image(result.images[0].file)
    pen, unit = ImageDraw.Draw(image), max(1, max(image.size) // 400)
    font, line = ImageFont.load_default(12 * unit), 16 * unit
    captions: list[tuple[float, float, int, str]] = []
    for index, label, score, x, y, width, height in result.detections or ():
        if np.isfinite([x, y, width, height]).all() and min(width, height) >= 0:
            pen.rectangle((x, y, x + width, y + height), outline=_color(index), width=2 * unit)
            captions.append((x, y - line, index, f"{label or index} {score:.2f}"))
    for index, label, share in masked.top[0] if masked else ():
        if masked and index:
            opacity = Image.fromarray(np.where(masked.mask == index, 128, 0).astype(np.uint8))
            image.paste(_color(index), mask=opacity.resize(image.size, Image.Resampling.BILINEAR))
            captions.append((0, line * len(captions), index, f"{label or index} {share:.0%}"))
    for x, y, index, text in reversed(captions):  # so that the best lies on top
        text, x, y = " ".join(text.split()), max(x, 0), max(y, 0)
        pen.rectangle((x, y, x + pen.textlength(text, font) + 4 * unit, y + line), _color(index))
        pen.text((x + 2 * unit, y), text, "black", font)
    return image


def _color(index: int) -> str:
    """Steps of the golden angle keep neighbouring classes apart."""
    return f"hsv({index * 137 % 360},75%,100%)"

"""From an image file to the array that an input takes. Needs Pillow."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..dtypes import Array, Shape
from ..errors import ArgumentError, DTypeError, ShapeError
from ..tensor import Tensor
from .input_files import FilePath
from .metadata import TensorMetadata

if TYPE_CHECKING:
    from PIL.Image import Image

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
ASSUMED = "assumed"


class Normalization(NamedTuple):
    """(pixel - mean) / std for pixels from 0 to 255, with one value or one for each channel."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    source: str = "given"  # or "metadata", "input type" or "assumed"

    def __str__(self) -> str:
        if set(self.mean) == {0} and set(self.std) == {1}:
            return "raw pixels, 0 to 255"
        mean, std = (", ".join(f"{v:g}" for v in values) for values in (self.mean, self.std))
        if len(self.mean) > 1 or len(self.std) > 1:
            return f"(pixel - [{mean}]) / [{std}]"
        return f"(pixel - {mean}) / {std}"


class ImageInput(NamedTuple):
    """An image as one input takes it."""

    values: Array  # in the input's own type, so quantized if the input is
    size: tuple[int, int]  # width and height of the upright original
    normalization: Normalization


def load_image(path: FilePath, mode: str = "RGB") -> Image:
    """An image of any mode as an 8-bit one, turned upright. Transparent parts become white."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    with open(path, "rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about damaged tags, and sizes short of Pillow's limit
        try:
            image = _eight_bits(ImageOps.exif_transpose(Image.open(file)))
            if image.has_transparency_data and mode != "RGBA":
                white = Image.new("RGBA", image.size, "white")
                image = Image.alpha_composite(white, image.convert("RGBA"))
            return (image.convert("RGB") if image.mode == "LAB" else image).convert(mode)
        except UnidentifiedImageError:
            raise ArgumentError(f"{path} is not an image, a sound, or a .npy file.") from None
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise ArgumentError(f"The image {path} cannot be read: {error}") from None


def image_input(
    path: FilePath,
    tensor: Tensor,
    normalization: Normalization | None = None,
    metadata: TensorMetadata | None = None,
    *,
    shape: Shape | None = None,
) -> ImageInput:
    """Load an image for `tensor`: stretched bilinearly to its size, normalized and quantized.

    Without `normalization`, that of the `metadata` applies, or else the usual one for the type.
    `shape` defaults to the tensor's. A dynamic height or width of 1 gives way to the image's own.
    """
    from PIL.Image import Resampling

    sizes = list(tensor.shape if shape is None else shape)
    # A file stores each dynamic size as 1.
    marked = zip(tensor.shape_signature, sizes, strict=False)
    unset = [axis for axis, pair in enumerate(marked) if pair == (-1, 1)]
    layout = _layout(sizes, unset, tensor.name)
    channels = sizes[layout.index("C")] if "C" in layout else 1
    image = load_image(path, _MODES[channels])
    for axis in unset:
        sizes[axis] = {"W": image.width, "H": image.height}.get(layout[axis], 1)
    width, height = sizes[layout.index("W")], sizes[layout.index("H")]
    pixels = np.asarray(image.resize((width, height), Resampling.BILINEAR))
    values, used = _normalize(np.atleast_3d(pixels), tensor, normalization, metadata)
    if layout.endswith("CHW"):
        values = values.transpose(2, 0, 1)
    return ImageInput(np.ascontiguousarray(values).reshape(sizes), image.size, used)


def _eight_bits(image: Image) -> Image:
    """Pillow would clip deeper grey images rather than scale them."""
    from PIL import Image

    if not image.mode.startswith(("I", "F")):
        return image
    values: Array = np.nan_to_num(np.asarray(image, np.float32))
    if image.mode.startswith("I;16") or values.max() > 255:
        values = values / 257
    elif image.mode == "F" and values.max() <= 1:
        values = values * 255
    return Image.fromarray(values.clip(0, 255).round().astype(np.uint8))


def _layout(shape: list[int], unset: list[int], name: str) -> str:
    for layout in ("NHWC", "NCHW", "HWC", "CHW", "NHW", "HW"):
        if len(layout) != len(shape) or not all(shape):
            continue
        sizes, free = dict(zip(layout, shape, strict=True)), {layout[axis] for axis in unset}
        # Otherwise the batch axis of a plain vector would pass for a height.
        has_rows = sizes["H"] > 1 or free >= {"H", "W"}
        if has_rows and sizes.get("N", 1) == 1 and sizes.get("C", 1) in _MODES and "C" not in free:
            return layout
    raise ShapeError(
        f"Input {name!r} has shape {tuple(shape)}, which is not that of one image. "
        "Give it a .npy file, or another shape with --shape."
    )


def _normalize(
    pixels: Array, tensor: Tensor, given: Normalization | None, metadata: TensorMetadata | None
) -> tuple[Array, Normalization]:
    if tensor.dtype.kind not in "fiu":
        raise DTypeError(f"Input {tensor.name!r} takes {tensor.info.element}, not an image.")
    if given is not None:
        return _apply(given, pixels, tensor), given
    # An 8-bit input spans the range of the pixels, whatever real numbers it stands for.
    is_direct = tensor.dtype.itemsize == 1 or not (tensor.dtype.kind == "f" or tensor.is_quantized)
    shift = 128 if tensor.dtype == np.int8 else 0
    if metadata is not None and metadata.mean and metadata.std:
        stated = Normalization(metadata.mean, metadata.std, "metadata")
        if not (is_direct and _changes_nothing(stated, pixels.shape[-1], tensor, shift)):
            return _apply(stated, pixels, tensor), stated
    if is_direct:
        direct = (pixels.astype(np.int16) - shift).astype(tensor.dtype)
        return direct, Normalization((shift,), (1,), "input type")
    # As in TensorFlow's MobileNets, and in most models of grey digits and letters.
    mean, std = (0, 255) if pixels.shape[-1] == 1 else (127.5, 127.5)
    assumed = Normalization((mean,), (std,), ASSUMED)
    return _apply(assumed, pixels, tensor), assumed


def _changes_nothing(stated: Normalization, channels: int, tensor: Tensor, shift: int) -> bool:
    """Whether quantizing would undo the normalization, and add only rounding errors."""
    if not tensor.is_quantized:
        return True
    levels = np.arange(256).repeat(channels).reshape(256, 1, channels)
    return bool(np.abs(_apply(stated, levels, tensor) - (levels - shift)).max() <= 1)


def _apply(normalization: Normalization, pixels: Array, tensor: Tensor) -> Array:
    channels = pixels.shape[-1]
    with np.errstate(all="ignore"):
        mean, std = (np.array(values, np.float32) for values in normalization[:2])
        fits = {mean.size, std.size} <= {1, channels}
        real: Array = (pixels.astype(np.float32) - mean) / std if fits else np.array(np.nan)
    if not np.isfinite(real).all():
        raise ArgumentError(
            f"The normalization {normalization} ({normalization.source}) does not suit an image of "
            f"{channels} channel(s). Give a finite --mean and a --std other than 0, each with one "
            "value or one for each channel."
        )
    if tensor.is_quantized:
        return tensor.quantize(real)
    if tensor.dtype.kind == "f":
        return real.astype(tensor.dtype)
    low, high = tensor.info.element.limits()
    return real.round().clip(max(low, -(2**30)), min(high, 2**30)).astype(tensor.dtype)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tflite_c as tfl
from support.tool_helpers import colour_classifier, metadata, passthrough
from tflite_c.tools import Normalization, image_input, load_image, read_metadata
from tflite_c.tools.metadata import TensorMetadata

Image = pytest.importorskip("PIL.Image")
PIXELS = np.arange(0, 240, 4, dtype=np.uint8).reshape(4, 5, 3)


@pytest.fixture
def photo(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "photo.png")
    return tmp_path / "photo.png"


def tensor(*arguments, **fields):
    return tfl.Interpreter(passthrough(*arguments, **fields).build()).inputs[0]


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA", "CMYK", "YCbCr", "I", "F"])
def test_modes(mode, tmp_path):
    Image.new("L", (3, 2), 102).convert(mode).save(tmp_path / "grey.tiff")
    try:
        with Image.open(tmp_path / "grey.tiff") as saved:
            saved.load()
    except OSError:
        pytest.skip(f"this version of Pillow cannot read its own {mode} file")
    assert np.array_equal(load_image(tmp_path / "grey.tiff"), np.full((2, 3, 3), 102))


@pytest.mark.parametrize("value", [np.uint16(102 * 257), np.int32(102 * 257), np.float32(0.4)])
def test_deep_images_are_scaled(value, tmp_path):
    Image.fromarray(np.full((2, 3), value)).save(tmp_path / "deep.tiff")
    assert np.array_equal(load_image(tmp_path / "deep.tiff"), np.full((2, 3, 3), 102))


def test_transparency_is_white(tmp_path):
    Image.new("RGBA", (1, 1), (9, 9, 9, 0)).save(tmp_path / "clear.png")
    assert load_image(tmp_path / "clear.png").getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (3, 2), (6, 1), (8, 3)])
def test_exif_rotation(orientation, turns, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(np.rot90(PIXELS, turns).copy()).save(tmp_path / "turned.png", exif=exif)
    assert np.array_equal(load_image(tmp_path / "turned.png"), PIXELS)


def test_bad_files(photo):
    for data, cause in ((photo.read_bytes()[:45], "cannot be read"), (b"text", "not an image")):
        photo.write_bytes(data)
        with pytest.raises(tfl.ArgumentError, match=cause):
            load_image(photo)


@pytest.mark.parametrize(
    ("shape", "signature", "expected"),
    [
        ([1, 4, 5, 3], None, PIXELS[None]),
        ([4, 5, 3], None, PIXELS),
        ([1, 3, 4, 5], None, PIXELS.transpose(2, 0, 1)[None]),
        ([1, 1, 1, 3], [-1, -1, -1, 3], PIXELS[None]),
        ([1, 3, 1, 1], [1, 3, -1, -1], PIXELS.transpose(2, 0, 1)[None]),
        ([1, 4, 5], None, (PIXELS @ [0.299, 0.587, 0.114]).round()[None]),
    ],
)
def test_layouts(photo, shape, signature, expected):
    values, size, _ = image_input(photo, tensor(shape, "uint8", signature=signature))
    assert size == (5, 4) and np.array_equal(values, expected)


@pytest.mark.parametrize("shape", [[1, 16000], [7], [2, 8, 8, 3], [1, 8, 8, 7]])
def test_inputs_that_take_no_image(photo, shape):
    with pytest.raises(tfl.ShapeError, match="not that of one image"):
        image_input(photo, tensor(shape))


HALVES = TensorMetadata(mean=(127.5,), std=(127.5,))


@pytest.mark.parametrize(
    ("fields", "flag", "stated", "source", "expected"),
    [
        ({}, None, None, "assumed", PIXELS / 127.5 - 1),
        ({}, None, TensorMetadata(mean=(1, 2, 3), std=(2,)), "metadata", (PIXELS - [1, 2, 3]) / 2),
        ({}, Normalization((0,), (255,)), HALVES, "given", PIXELS / 255),
        ({"dtype": "int32"}, None, None, "input type", PIXELS),
        ({"dtype": "int8", "scale": 0.1}, None, None, "input type", PIXELS - 128.0),
        (
            {"dtype": "uint8", "scale": 1 / 128, "zero_point": 128},
            None,
            HALVES,
            "input type",
            PIXELS,
        ),
        ({"dtype": "int8", "scale": 4 / 127.5}, None, HALVES, "metadata", PIXELS / 4 - 32),
    ],
)
def test_normalization(photo, fields, flag, stated, source, expected):
    target = tensor([4, 5, 3], **fields)
    values, _, used = image_input(photo, target, flag, stated)
    assert (used.source, values.dtype) == (source, target.dtype)
    np.testing.assert_allclose(values, expected, atol=1e-6)


@pytest.mark.parametrize(("mean", "std"), [((0,), (0,)), ((1, 2), (1,)), ((np.nan,), (1,))])
def test_bad_normalization(photo, mean, std):
    with pytest.raises(tfl.ArgumentError, match="--std other than 0"):
        image_input(photo, tensor([4, 5, 3]), Normalization(mean, std))


def test_metadata():
    found = read_metadata(tfl.Model(colour_classifier([1, 2, 3], [4], "r\ng\nb")))
    assert (found.name, found.author) == ("Colours", "Ada")
    assert list(found.inputs.values()) == [TensorMetadata("photo", "", (1, 2, 3), (4,))]
    assert [output.labels_file for output in found.outputs.values()] == ["colours.txt"]
    assert read_metadata(tfl.Model(colour_classifier())) is None


@given(st.data())
def test_damaged_metadata_is_read_or_refused(data):
    stored = bytearray(metadata([1], [2], sample_rate=8000, activation="softmax"))
    for _ in range(3):
        stored[data.draw(st.integers(0, len(stored) - 1))] = data.draw(st.integers(0, 255))
    model = passthrough([1])
    model.metadata["TFLITE_METADATA"] = bytes(stored[: data.draw(st.sampled_from([5, 40, None]))])
    try:
        outcome = str(read_metadata(tfl.Model(model.build())))
    except tfl.ModelError as error:
        outcome = str(error)
    assert outcome.startswith(("Metadata(", "The model's TFLITE_METADATA cannot be read"))

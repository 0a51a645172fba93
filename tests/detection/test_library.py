"""detection_postprocessing beside the library's TFLite_Detection_PostProcess, and the example."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tflite_c as tfl
from support.builders import ModelBuilder
from tflite_c.detection import detection_postprocessing

SSD = "tflite_support/coco_ssd_mobilenet_v1_1.0_quant_2018_06_29.tflite"
SSD_TENSORS = ("convert_scores", "Squeeze", "anchors")
PHOTOS = ("cats_and_dogs.jpg", "burger.jpg", "grace_hopper.bmp")
EXAMPLE = Path(__file__).parents[2] / "examples" / "detect_objects.py"
SSD_SETTINGS = {"score_threshold": 1e-8, "iou_threshold": 0.6, "max_detections": 10}


def run_ssd(models, photo):
    """The SSD's interpreter, after it has looked at a photograph."""
    image = pytest.importorskip("PIL.Image")
    with image.open(models / "images" / photo) as opened:
        pixels = np.asarray(opened.convert("RGB").resize((300, 300), image.Resampling.BILINEAR))
    net = tfl.Interpreter(models / SSD, keep=SSD_TENSORS)
    net.run(pixels[None])
    return net


def library_model(tensors, settings, classes=None, image_shape=None):
    """A model of the library's operator alone, on constants given as ours takes them."""
    model = ModelBuilder()
    if image_shape:
        model.input("image", image_shape)
    scores, deltas, anchors = (
        model.constant(tensor[0], scale=tensor[1], zero_point=tensor[2])
        if isinstance(tensor, tuple)
        else model.constant(tensor)
        for tensor in tensors
    )
    options = {
        "num_classes": classes or model.tensors[scores]["shape"][2] - 1,
        "max_detections": settings["max_detections"],
        "max_classes_per_detection": settings.get("max_classes_per_detection", 1),
        "detections_per_class": settings.get("max_detections_per_class", 100),
        "use_regular_nms": settings.get("use_regular_nms", False),
        "nms_score_threshold": settings["score_threshold"],
        "nms_iou_threshold": settings["iou_threshold"],
        "y_scale": 10.0,
        "x_scale": 10.0,
        "h_scale": 5.0,
        "w_scale": 5.0,
    }
    outputs = tuple(model.tensor() for _ in range(4))
    model.custom(
        "TFLite_Detection_PostProcess", [deltas, scores, anchors], outputs, options=options
    )
    model.output(*outputs)
    return model.build()


def assert_same(ours, theirs, classes_per_box=1):
    boxes, classes, scores, (found,) = theirs[:4]
    count = int(found) * classes_per_box  # the library counts boxes
    assert ours.num_detections.tolist() == [count] and count > 0
    np.testing.assert_array_equal(ours.scores[0, :count], scores[0, :count])
    np.testing.assert_array_equal(ours.classes[0, :count], classes[0, :count])
    np.testing.assert_allclose(ours.boxes[0, :count], boxes[0, :count], atol=1e-5)


@pytest.mark.parametrize("photo", PHOTOS)
def test_the_ssd_s_own_outputs(data_dir, photo):
    with run_ssd(data_dir / "models", photo) as net:
        tensors = [net.tensor(name) for name in SSD_TENSORS]
        theirs = [tensor.numpy() for tensor in net.outputs]
        assert_same(detection_postprocessing(*tensors, **SSD_SETTINGS), theirs)
        reals = [tensor.dequantize(tensor.numpy()) for tensor in tensors]
        assert_same(detection_postprocessing(*reals, **SSD_SETTINGS), theirs)


@pytest.fixture(scope="module", params=[*PHOTOS, "random"])
def raw_output(request):
    """Float scores, deltas and anchors. No two scores tie, since the library's order differs."""
    rng = np.random.default_rng(0)
    if request.param == "random":
        scores, deltas = rng.random((1, 900, 7)) ** 6, rng.normal(0, 1, (1, 900, 4))
        anchors = rng.uniform(0.2, 0.6, (900, 4))
    else:
        with run_ssd(request.getfixturevalue("data_dir") / "models", request.param) as net:
            scores, deltas, anchors = (
                t.dequantize(t.numpy()) for t in map(net.tensor, SSD_TENSORS)
            )
        scores += rng.random(scores.shape) / 512
    return [array.astype(np.float32) for array in (scores, deltas, anchors)]


@pytest.mark.parametrize(
    "changes",
    [
        {"max_detections": 100},
        {"max_classes_per_detection": 3},
        {"score_threshold": 0.35, "iou_threshold": 0.3, "max_detections": 50},
        {"use_regular_nms": True},
        {"use_regular_nms": True, "max_detections": 40, "max_detections_per_class": 2},
        {"use_regular_nms": True, "score_threshold": 0.35, "max_detections": 100},
    ],
)
def test_other_settings(raw_output, changes):
    settings = SSD_SETTINGS | changes
    with tfl.Interpreter(library_model(raw_output, settings), xnnpack=False) as net:
        theirs = net.run()
    ours = detection_postprocessing(*raw_output, **settings)
    assert_same(ours, theirs, changes.get("max_classes_per_detection", 1))


def run_example(*arguments):
    command = [sys.executable, EXAMPLE, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("scores", [[0.0, 0.1, 0.9], [0.1, 0.9]], ids=["background", "none"])
def test_the_example_draws_the_box(tmp_path, scores):
    image = pytest.importorskip("PIL.Image")
    tensors = [np.float32(values) for values in ([[scores]], [[[0] * 4]], [[0.5, 0.5, 0.5, 0.8]])]
    model, photo, labels, drawn = (tmp_path / n for n in ("m.tflite", "in.png", "l.txt", "out.png"))
    model.write_bytes(library_model(tensors, SSD_SETTINGS, classes=2, image_shape=[1, 8, 8, 3]))
    image.new("L", (200, 100)).save(photo)
    labels.write_bytes(b"\xef\xbb\xbf???\r\ncat\r\ndog\r\n\r\n")

    process = run_example(model, photo, "--labels", labels, "--output", drawn)

    assert "dog 90% at [20, 25, 180, 75]" in process.stdout, process.stderr
    with image.open(drawn) as picture:
        assert picture.getpixel((20, 50)) != picture.getpixel((100, 50)) == (0, 0, 0)


def test_the_example_finds_cats(data_dir, tmp_path):
    pytest.importorskip("PIL")
    models = data_dir / "models"
    process = run_example(
        models / SSD, models / "images" / PHOTOS[0], "--output", tmp_path / "o.jpg"
    )
    assert [line.split()[0] for line in process.stdout.splitlines()[:3]] == ["cat"] * 3


def test_the_example_refuses_another_kind_of_model(digits_path):
    pytest.importorskip("PIL")
    process = run_example(digits_path, "photo.jpg")
    assert process.returncode == 1
    assert process.stderr.startswith("error: The model has no TFLite_Detection_PostProcess")

"""Public models: the same answers as LiteRT, and the published ones."""

import json

import numpy as np
import pytest

import tflite_c as tfl
from support import oracle

pytestmark = pytest.mark.usefixtures("engine")

# The greatest difference from LiteRT that passes. Floats: as a share of the largest value.
# Integers, booleans and strings must be equal.
TOLERANCE = 1e-4
LOOSER = {
    # One side or both round activations to int8 inside the kernels, in different ways.
    "kws_ref_model_float32.tflite": 2e-2,
    "qwen_fc_blockwise_quantized.tflite": 1e-2,
}
LITERT_IS_WRONG = {
    "string_scalar.bin",  # it answers with the bytes of a pointer
    "static_w8_a16_quantized_k_einsum.tflite",  # it answers all zeros; ours is held to NumPy's
}


@pytest.fixture(scope="module")
def collected():
    return {}


@pytest.fixture
def results(collected, engine, data_dir, tmp_path_factory):
    """Each model's manifest entry, our results and LiteRT's."""
    pytest.importorskip("ai_edge_litert")
    manifest = json.loads((data_dir / "models/manifest.json").read_text())
    entries = {
        data_dir / "models" / entry["file"]: entry
        for entry in manifest
        if not entry["file"].startswith(("images/", "labels/"))
    }
    folder = tmp_path_factory.mktemp("corpus")
    for key, side in (engine, "ours"), ("peer", "litert"):
        if key not in collected:
            collected[key] = oracle.collect(side, folder / side, entries)
    ours, theirs = collected[engine], collected["peer"]
    return {path.name: (entry, ours[path], theirs[path]) for path, entry in entries.items()}


def test_no_model_kills_the_process_or_raises_a_foreign_error(results):
    assert len(results) > 100
    for name, (_, ours, _) in results.items():
        assert ours is not None, name
        assert isinstance(ours, dict) or "TFLiteError" in ours, (name, ours)


def test_runs_what_litert_runs(results):
    refused = [
        name
        for name, (entry, ours, _) in results.items()
        if entry.get("with_ai_edge_litert_2_4_1", "ok") == "ok" and not isinstance(ours, dict)
    ]
    assert refused == []


def test_answers_equal_litert(results):
    compared = 0
    for name, (_, ours, theirs) in results.items():
        if not (isinstance(ours, dict) and isinstance(theirs, dict)) or name in LITERT_IS_WRONG:
            continue
        compared += 1
        assert ours.keys() == theirs.keys(), name
        for key in theirs:
            for mine, other in zip(ours[key], theirs[key], strict=True):
                assert (mine.shape, mine.dtype) == (other.shape, other.dtype), (name, key)
                if mine.dtype.kind in "fc" and mine.size:
                    allowed = LOOSER.get(name, TOLERANCE) * np.nanmax(np.abs(other), initial=0)
                    np.testing.assert_allclose(mine, other, rtol=0, atol=allowed, err_msg=name)
                else:
                    np.testing.assert_array_equal(mine, other, err_msg=name)
    assert compared >= 97


def published(data_dir, name):
    """An interpreter that XNNPACK runs, the case, and the case's photograph if it has one."""
    cases = json.loads((data_dir / "models/expected_results.json").read_text())["cases"]
    (case,) = (case for case in cases if name in case["model"])
    net = tfl.Interpreter(data_dir / "models" / case["model"])
    assert net.delegation().share > 0.9
    if "image" not in case:
        return net, case, None
    image = pytest.importorskip("PIL.Image")
    with image.open(data_dir / "models" / case["image"]) as photograph:
        case["size"] = photograph.size
        resized = photograph.convert("RGB").resize(net.inputs[0].shape[2:0:-1], image.BILINEAR)
    return net, case, np.asarray(resized)[None]


@pytest.mark.parametrize("name", ["mobilenet_v1_0.25_224_quant", "tf2_mobilenet_v2"])
def test_published_classifications(data_dir, name):
    net, case, pixels = published(data_dir, name)
    scores = net.outputs[0].dequantize(net.run(pixels)[0][0])
    assert scores.argmax() == case["documented"]["index"]
    assert scores.max() == pytest.approx(case["observed"]["score"], abs=0.01)


def test_published_detections(data_dir):
    net, case, pixels = published(data_dir, "coco_ssd")
    boxes, classes, _, _ = net.run(pixels)
    for box, found, (label, _, x, y, width, height) in zip(
        boxes[0], classes[0], case["documented"][:3], strict=False
    ):
        ours = box[[1, 0, 3, 2]] * np.tile(case["size"], 2)
        theirs = np.array([x, y, x + width, y + height])
        shared = np.prod(np.minimum(ours[2:], theirs[2:]) - np.maximum(ours[:2], theirs[:2]))
        assert found == label
        assert shared / (np.prod(ours[2:] - ours[:2]) + width * height - shared) > 0.8


def test_published_sine(data_dir):
    net, case, _ = published(data_dir, "hello_world_float")
    for x in case["inputs"]:
        assert net.run([[x]])[0].item() == pytest.approx(np.sin(x), abs=case["documented"]["atol"])

import json

import numpy as np
import pytest

import tflite_c as tfl
from support.builders import ModelBuilder
from support.tool_helpers import (
    ESCAPED,
    HOSTILE,
    colour_classifier,
    command,
    command_json,
    mistake,
    passthrough,
    saved,
)
from tflite_c.tools import read_labels, run_files, save_outputs, top_classes

Image = pytest.importorskip("PIL.Image")
pytest.importorskip("rich")


@pytest.fixture
def green(tmp_path):
    Image.new("RGB", (20, 10), (10, 200, 30)).save(tmp_path / "grün=1.png")
    return tmp_path / "grün=1.png"


@pytest.fixture
def subtract(tmp_path):
    model = ModelBuilder()
    a, b = model.input("a", [1, 2]), model.input("b", [1, 2])
    model.output(model.op("SUB", [a, b], model.tensor("file", [1, 2])))
    np.save(tmp_path / "big.npy", np.float32([[5, 7]]))
    np.save(tmp_path / "small.npy", np.float64([1, 2]))
    np.savez(tmp_path / "both.npz", b=np.float32([[1, 2]]), a=np.float32([[5, 7]]))
    return saved(tmp_path, model)


def test_packed_labels_and_normalization(tmp_path, green):
    model = saved(tmp_path, colour_classifier([10], [100], "red\n[b]green\x1b[2J\nblue"))
    text = command("run", model, green).stdout
    assert "(pixel - 10) / 100 (from the model's metadata)" in text
    assert ["1", r"[b]green\x1b[2J", "1.900", "0.751"] in [
        line.split() for line in text.splitlines()
    ]


def test_flags_come_first(tmp_path, green):
    model = saved(tmp_path, colour_classifier([10], [100], "a\nb\nc"))
    (tmp_path / "labels").write_text("red\ngreen\nblue")
    options = ["--labels", tmp_path / "labels", "--std", "250", "--top", "1"]
    (result,) = command_json("run", model, green, *options)["results"]
    assert result["top"] == [
        {"index": 1, "label": "green", "score": pytest.approx(0.8), "softmax": None}
    ]
    assert result["images"][0]["normalization"] == {"mean": [0], "std": [250], "source": "given"}


def test_a_guess_is_announced_and_each_file_runs(tmp_path, green):
    Image.new("P", (3, 3), (0, 0, 255)).save(tmp_path / "blue.gif")
    files = [green, tmp_path / "blue.gif", "-o", tmp_path / "out.NPZ"]
    process = command("run", saved(tmp_path, colour_classifier()), *files)
    assert process.stderr.count("is assumed") == 1
    with np.load(tmp_path / "out.NPZ") as out:
        assert [out[f"{i}/logits"].argmax() for i in (0, 1)] == [1, 2]


@pytest.mark.parametrize(
    "files",
    [
        ["big.npy", "small.npy"],
        ["b=small.npy", "big.npy"],
        ["small.npy", "0=big.npy"],
        ["both.npz"],
    ],
)
def test_files_find_their_inputs(subtract, files, monkeypatch):
    monkeypatch.chdir(subtract.parent)
    (result,) = run_files(tfl.Interpreter(subtract), files)
    assert result.outputs[0].values.tolist() == [[4, 5]] and not result.top


def test_json_file(subtract, tmp_path):
    assert (
        "4, 5" in command("run", subtract, tmp_path / "both.npz", "-o", tmp_path / "o.json").stdout
    )
    (output,) = json.loads((tmp_path / "o.json").read_text())["results"][0]["outputs"]
    assert (output["name"], output["shape"], output["values"]) == ("file", [1, 2], [[4, 5]])


def test_no_output_is_lost_to_its_name(tmp_path):
    model = ModelBuilder()
    x = model.input("x", [1], "string")
    for name in ["file", "file", "", "../up", "a/b", HOSTILE]:
        model.output(
            model.op("GATHER", [x, model.constant([0])], model.tensor(name, [1], "string"))
        )
    np.savez(tmp_path / "in.npz", anything=["é"])
    path = saved(tmp_path, model)
    keys = save_outputs(
        list(run_files(tfl.Interpreter(path), [tmp_path / "in.npz"])), tmp_path / "o.npz"
    )
    assert keys == ["file", "output_1", "output_2", "output_3", "a/b", "output_5"]
    with np.load(tmp_path / "o.npz") as out:
        assert [out[key].tolist() for key in keys] == [["é".encode()]] * 6
    assert ESCAPED in command("run", path, tmp_path / "in.npz").stdout


def test_real_values_for_a_quantized_model(tmp_path):
    model = saved(tmp_path, passthrough([2], "int8", scale=0.5))
    np.save(tmp_path / "x.npy", [1.1, -3.0])
    assert "--float-io" in mistake("run", model, tmp_path / "x.npy")
    (result,) = command_json("run", model, tmp_path / "x.npy", "--float-io")["results"]
    assert result["outputs"][0]["values"] == [1, -3]


def test_a_dynamic_input_follows_each_image(tmp_path, green):
    Image.new("RGB", (3, 7)).save(tmp_path / "tall.png")
    net = tfl.Interpreter(passthrough([1, 1, 1, 3], "uint8", signature=[1, -1, -1, 3]).build())
    results = run_files(net, [green, tmp_path / "tall.png"])
    assert [result.outputs[0].values.shape for result in results] == [(1, 10, 20, 3), (1, 7, 3, 3)]


def test_a_detector_whose_outputs_are_shuffled(tmp_path):
    model = ModelBuilder()
    inputs = [model.input("deltas", [1, 1, 4]), model.input("scores", [1, 1, 3])]
    anchors = model.constant([[0.5, 0.25, 0.2, 0.5]])
    options = {"max_detections": 2, "max_classes_per_detection": 1, "num_classes": 2}
    options |= {"nms_score_threshold": 0.1, "nms_iou_threshold": 0.5}
    options |= {f"{axis}_scale": 1.0 for axis in "yxhw"}
    outputs = tuple(model.tensor() for _ in range(4))
    model.custom("TFLite_Detection_PostProcess", [*inputs, anchors], outputs, options=options)
    model.output(*(outputs[i] for i in (2, 0, 3, 1)))
    np.savez(tmp_path / "in.npz", np.zeros((1, 1, 4)), [[[0, 0.2, 0.9]]])
    (tmp_path / "labels").write_text("???\ncat\ndog")
    labels = read_labels(tmp_path / "labels")
    (result,) = run_files(tfl.Interpreter(model.build()), [tmp_path / "in.npz"], labels=labels)
    (found,) = result.detections
    assert found[:2] == (1, "dog") and found[2:] == pytest.approx((0.9, 0, 0.4, 0.5, 0.2))


def test_nan_never_ranks_first():
    assert [best.index for best in top_classes(np.array([np.nan, 0.2, 0.7]), 2)] == [2, 1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["big.npy"], "has 2 input(s)"),
        (["both.npz", "a=big.npy"], "same input"),
        (["big.npy", "absent.npy"], "absent.npy"),
        (["big.npy", "c=big.npy"], "No input is named 'c'"),
        (["both.npz", "-o", "out.txt"], "neither .npz nor .json"),
        (["both.npz", "--mean", "3"], "only to images"),
        (["both.npz", "--labels", "model.tflite"], "not UTF-8"),
        (["both.npz", "--top", "-1"], "0 or more"),
    ],
)
def test_mistakes(subtract, arguments, cause, monkeypatch):
    monkeypatch.chdir(subtract.parent)
    assert cause in mistake("run", subtract, *arguments)


def test_published_photographs(data_dir):
    models = data_dir / "models"
    burger, pets, portrait, _ = json.loads((models / "expected_results.json").read_text())["cases"]

    def run(case, *options):
        return command_json("run", models / case["model"], models / case["image"], *options)[
            "results"
        ][0]

    for case in (burger, portrait):
        best, documented = run(case)["top"][0], case["documented"]
        assert (best["index"], best["label"]) == (documented["index"], documented["label"])
        assert best["score"] == pytest.approx(case["observed"]["score"], abs=0.01)

    with_logits = portrait | {"model": "tflite_support/mobilenet_v2_1.0_224_quant.tflite"}
    best = run(with_logits, "--labels", models / "labels/labels_mobilenet_quant_v1_224.txt")["top"][
        0
    ]
    assert best["label"] == "military uniform" and best["score"] > 1 > best["softmax"] > 0.5

    for found, row in zip(run(pets)["detections"][:3], pets["documented"], strict=False):
        boxes = np.array([[found[key] for key in ("x", "y", "width", "height")], row[2:]])
        overlap = ((boxes[:, :2] + boxes[:, 2:]).min(0) - boxes[:, :2].max(0)).clip(0).prod()
        assert (found["index"], found["label"]) == (row[0], "cat")
        assert overlap / (boxes[:, 2:].prod(1).sum() - overlap) > 0.8


def test_segmentation(data_dir):
    net = tfl.Interpreter(data_dir / "models/tflite_support/deeplabv3.tflite", 1)
    (result,) = run_files(net, [data_dir / "models/images/grace_hopper.bmp"])
    assert [best.label for best in result.top[:2]] == ["person", "background"]


def test_one_file_and_labels_by_path_or_by_name(green, tmp_path):
    net, path = tfl.Interpreter(colour_classifier(mean=[0], std=[255], labels="x")), tmp_path / "l"
    path.write_text("red\ngreen\nblue")
    for labels in (path, str(path), ["red", "green", "blue"]):
        (result,) = run_files(net, str(green), labels=labels)
        assert result.top[0].label == "green"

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
    detector,
    metadata,
    mistake,
    passthrough,
    saved,
)
from tflite_c.tools import Detection, draw, read_labels, run_files, save_outputs, top_classes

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
    assert ["1", r"[b]green\x1b[2J", "1.900"] in [line.split() for line in text.splitlines()]


def test_flags_come_first(tmp_path, green):
    model = saved(tmp_path, colour_classifier([10], [100], "a\nb\nc"))
    (tmp_path / "labels").write_text("red\ngreen\nblue")
    options = ["--labels", tmp_path / "labels", "--std", "250", "--top", "1"]
    (result,) = command_json("run", model, green, *options)["results"]
    assert result["top"] == [{"index": 1, "label": "green", "score": pytest.approx(0.8)}]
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
    model = detector()
    np.savez(tmp_path / "in.npz", np.zeros((1, 2, 4)), [[[0, 0.2, 0.9], [0, 0.3, 0]]])
    (tmp_path / "labels").write_text("???\ncat\ndog")
    labels = read_labels(tmp_path / "labels")
    net = tfl.Interpreter(model.build())
    (result,) = run_files(net, [tmp_path / "in.npz"], labels=labels, threshold=0.5)
    (found,) = result.detections
    assert found[:2] == (1, "dog") and found[2:] == pytest.approx((0.9, 0, 0.4, 0.5, 0.2))


def test_nan_never_ranks_first():
    assert [best.index for best in top_classes(np.array([np.nan, 0.2, 0.7]), 2)] == [2, 1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["big.npy"], "No file is given for ['b']"),
        (["both.npz", "a=big.npy"], "given twice"),
        (["big.npy", "absent.npy"], "absent.npy"),
        (["big.npy", "c=big.npy"], "No input is named 'c'"),
        (["both.npz", "-o", "out.txt"], ".npz or .json or .png"),
        (["both.npz", "-o", "both.npz"], "overwrite"),
        (["both.npz", "-o", "out.png"], "no boxes or masks"),
        (["both.npz", "--sample-rate", "8000"], "only to sound"),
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
    assert best["label"] == "military uniform" and best["score"] > 1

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


@pytest.mark.parametrize(
    ("options", "scores"),
    [
        ([], [2, 0.3, 0.1]),
        (["--activation", "sigmoid"], [0.881, 0.574, 0.525]),
        (["--activation", "softmax"], [0.751, 0.137, 0.112]),
        (["--activation", "sigmoid", "--threshold", "0.55"], [0.881, 0.574]),
        (["--threshold", "0.2"], [2, 0.3]),
        (["--threshold", "3"], []),
    ],
)
def test_scores_are_raw_unless_an_activation_is_named(tmp_path, green, options, scores):
    model = saved(tmp_path, colour_classifier())
    (result,) = command_json("run", model, "--std", 100, green, *options)["results"]
    assert [best["score"] for best in result["top"]] == pytest.approx(scores, abs=1e-3)


def test_a_folder_goes_on_past_a_bad_file(tmp_path):
    model, folder = saved(tmp_path, colour_classifier([0], [255], "r\ng\nb")), tmp_path / "card"
    (folder / "DCIM").mkdir(parents=True)
    assert "holds no image" in mistake("run", model, folder)
    for name, colour in [("DCIM/z.JPG", "blue"), ("a.png", "red"), ("c.png", "green")]:
        Image.new("RGB", (5, 5), colour).save(folder / name)
    for name in ("b.png", "._a.png", "notes.txt"):
        (folder / name).write_text("no image")
    process = command("run", model, folder, "--json", status=1)
    found = json.loads(process.stdout)
    assert sorted(result["top"][0]["label"] for result in found["results"]) == ["b", "g", "r"]
    assert [failure["files"] for failure in found["failures"]] == [[str(folder / "b.png")]]
    assert process.stderr.count("\n") == 1 and "b.png" in process.stderr
    with pytest.raises(tfl.ArgumentError, match="b.png"):
        list(run_files(tfl.Interpreter(model), folder))


@pytest.fixture
def halves(tmp_path):
    """Black on the left, and white on the right."""
    Image.fromarray(np.uint8([[0] * 100 + [255] * 100] * 100)).save(tmp_path / "halves.png")
    return tmp_path / "halves.png"


def segmenter(shape, kind):
    """Finds what is bright: as one channel of logits, as two, or as a map of classes."""
    model = ModelBuilder()
    x, axis = model.input("image", shape), shape.index(1, 1)
    y = model.op("SUB", [x, model.constant([0.5])])
    if kind != "one":
        wide = [2 if place == axis else size for place, size in enumerate(shape)]
        y = model.op("CONCATENATION", [model.op("NEG", [y]), y], wide, axis=axis)
    if kind == "map":
        classes = model.tensor("classes", [1, 8, 8], "int32")
        y = model.op("ARG_MAX", [y, model.constant([axis])], classes, output_type=2)
    model.output(y)
    if kind == "one":
        model.metadata["TFLITE_METADATA"] = metadata([0], [255], activation="sigmoid")
    return model


@pytest.mark.parametrize("kind", ["one", "two", "map"])
@pytest.mark.parametrize("shape", [[1, 8, 8, 1], [1, 1, 8, 8]])
def test_a_mask_is_drawn_where_its_class_is(tmp_path, halves, shape, kind):
    model = saved(tmp_path, segmenter(shape, kind))
    (result,) = command_json("run", model, halves, "-o", tmp_path / "out.png")["results"]
    assert [(best["index"], best["score"]) for best in result["top"]] == [(0, 0.5), (1, 0.5)]
    assert result["outputs"][0]["activation"] == ("sigmoid" if kind == "one" else "none")
    drawn = Image.open(tmp_path / "out.png")
    assert drawn.size == (200, 100) and drawn.getpixel((50, 80)) == (0, 0, 0)
    assert len(set(drawn.getpixel((150, 80)))) > 1


def test_each_image_gets_its_own_drawing(tmp_path, halves):
    model = saved(tmp_path, segmenter([1, 8, 8, 1], "two"))
    command("run", model, halves, halves, "-o", tmp_path / "out.png")
    assert sorted(p.name for p in tmp_path.glob("out*")) == ["out-1-halves.png", "out-2-halves.png"]


def test_a_box_is_drawn_on_its_edges(halves):
    (result,) = run_files(tfl.Interpreter(colour_classifier([0], [1], "r\ng\nb")), halves)
    boxes = Detection(1, HOSTILE, 0.9, 20, 40, 50, 30), Detection(2, None, 0.5, np.nan, 0, -1, 0)
    drawn = draw(result._replace(detections=boxes))
    points = [(20, 60), (70, 60), (45, 70), (45, 60), (10, 60), (45, 80)]
    assert [drawn.getpixel(point) != (0, 0, 0) for point in points] == [True] * 3 + [False] * 3

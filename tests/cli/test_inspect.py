import pytest

import tflite_c as tfl
from support.builders import ModelBuilder
from support.tool_helpers import (
    ESCAPED,
    HOSTILE,
    bundle,
    colour_classifier,
    command,
    command_json,
    mistake,
    mixed_model,
    passthrough,
    rewritten_model,
    saved,
)
from tflite_c.tools import describe

pytest.importorskip("rich")


def test_text(tmp_path):
    text = command("inspect", saved(tmp_path, mixed_model(HOSTILE))).stdout
    assert ESCAPED in text and "\x1b" not in text
    assert "75% of the nodes, in 2 partitions" in text
    assert ["default", "CUMSUM", "1", "2"] in [line.split() for line in text.splitlines()]


def test_long_names_fit_80_columns(tmp_path):
    text = command("inspect", saved(tmp_path, mixed_model("q" * 300)), "--nodes").stdout
    assert max(map(len, text.splitlines())) <= 80 and text.count("q") >= 300
    assert ["3", "MUL", "XNNPACK", "1"] in [line.split() for line in text.splitlines()]


def test_json(digits_path):
    found = command_json("inspect", digits_path, "--shape", "5,8,8,1")
    assert found["inputs"][0]["shape_signature"] == [-1, 8, 8, 1]
    assert found["outputs"][0]["shape"] == [5, 10]
    assert found["operators"]["CONV_2D"] == 3
    assert found["delegation"]["fully_delegated"] and found["problem"] is None


def test_metadata_and_files(tmp_path):
    text = command("inspect", saved(tmp_path, colour_classifier([1], [2], "r\ng\nb"))).stdout
    assert all(part in text for part in ("Ada", "(pixel - 1) / 2", "colours.txt (5 B)"))


def test_quantization_and_signatures():
    model = ModelBuilder()
    x = model.input("x", [2], "int8", scale=0.5, zero_point=-3)
    model.output(model.op("ADD", [x, model.constant([1, 2], "int8", scale=0.5)]))
    model.signature("add", {"left": x}, {"sum": model.outputs[0]})
    found = describe(model.build())
    (signature,) = found.signatures
    assert (signature.name, signature.inputs[0].name) == ("add", "left")
    assert signature.inputs[0].quantization.zero_point == -3
    assert found.weights == {"int8 per tensor": 2}


def test_a_model_that_cannot_run(tmp_path):
    model = ModelBuilder()
    model.output(model.custom("FlexErf", [model.input("samples", [4])]))
    text = command("inspect", saved(tmp_path, model)).stdout
    assert "samples" in text and "FlexErf 1" in text
    assert "TFLITE_BUILTINS" in text.partition("Cannot run")[2]


def test_damaged_metadata_is_only_a_warning():
    model = passthrough([1])
    model.metadata["TFLITE_METADATA"] = b"nonsense"
    with pytest.warns(UserWarning, match="TFLITE_METADATA cannot be read"):
        found = describe(model.build())
    assert found.metadata is None and found.problem is None


def test_mistakes(digits_path, tmp_path):
    assert "No such file" in mistake("inspect", tmp_path / "absent")
    assert "No signature" in mistake("inspect", digits_path, "--signature", "absent")
    assert "(1, 3)" in mistake("inspect", digits_path, "--shape", "1,3")


def test_public_models_say_why_they_cannot_run(data_dir):
    found = describe(data_dir / "models/wakeword/melspectrogram.tflite")
    assert "shapes" in found.problem and found.inputs and found.delegation is None
    assert describe(found.path, shapes={0: (1, 1280)}).problem is None


def test_a_cure_in_python_names_its_option(digits_path, tmp_path):
    assert mistake("inspect", digits_path, "--shape", "1,3").endswith("command line: --shape.)")
    model = ModelBuilder()
    model.output(model.custom("Mine", [model.input("x", [4])]))
    assert "--delegate" in command("inspect", saved(tmp_path, model)).stdout


@pytest.mark.parametrize("name", ["auto", "tflite", "litert"])
def test_the_engine_and_why(digits_path, name):
    net = tfl.Interpreter(digits_path, engine=name)
    text = " ".join(command("inspect", digits_path, "--engine", name).stdout.split())
    assert f"Engine {net.engine}, because {net.engine_reason}" in text


def test_like_tensors_share_a_row(tmp_path):
    model = ModelBuilder()
    for layer in range(12):
        for kind in "kv":
            model.output(model.input(f"{kind}_{layer}", [3 if layer == 5 else 2]))
    path = saved(tmp_path, model)
    rows = [line.split() for line in command("inspect", path).stdout.splitlines()]
    assert [" ".join(row[1:]) for row in rows if row[:1] == ["input"]] == [
        "k_0 to k_11 (11 tensors) float32 [2]",
        "v_0 to v_11 (11 tensors) float32 [2]",
        "k_5 float32 [3]",
        "v_5 float32 [3]",
    ]
    assert command("inspect", path, "--nodes").stdout.count("\ninput") == 24


def test_a_bundle(tmp_path):
    path = bundle(tmp_path, first=mixed_model(), second=colour_classifier())
    assert command_json("inspect", path)["members"] == ["first.tflite", "second.tflite"]
    assert "second.tflite" in command("inspect", path).stdout
    assert command_json("inspect", path, "--member", "second.tflite")["operators"] == {"MEAN": 1}
    assert mistake("profile", path).endswith("--member.)")


def test_the_rules_that_fired(tmp_path):
    arguments = ["inspect", saved(tmp_path, rewritten_model()), "--engine", "litert"]
    assert "narrow_axis" in command(*arguments).stdout
    assert command_json(*arguments, "--no-optimize")["rewrites"] == []

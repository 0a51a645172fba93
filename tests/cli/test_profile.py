import json

import numpy as np
import pytest
from flatbuffers import flexbuffers

from support.builders import ModelBuilder
from support.tool_helpers import command, command_json, loop_model, mistake, mixed_model, saved

pytest.importorskip("rich")


def test_both_backends_side_by_side(tmp_path):
    model, trace = saved(tmp_path, mixed_model()), tmp_path / "trace.json"
    text = command("profile", model, "--runs", 2, "--top", 0, "--trace", trace).stdout
    rows = [line.split() for line in text.splitlines()]
    assert ["xnnpack", "default"] in rows and max(map(len, text.splitlines())) <= 80
    assert [row[:3] for row in rows if len(row) == 7 and row[0].isdigit()] == [
        ["0", "ADD", "XNNPACK"],
        ["1", "ABS", "XNNPACK"],
        ["2", "CUMSUM", "default"],
        ["3", "MUL", "XNNPACK"],
    ]
    events = json.loads(trace.read_text())["traceEvents"]
    assert [e["args"]["name"] for e in events if e["ph"] == "M"] == ["xnnpack", "default"]


def test_json_with_an_input_file(tmp_path):
    np.save(tmp_path / "i.npy", np.int32([-4]))
    options = ["--runs", 2, "--input", tmp_path / "i.npy"]
    results = command_json("profile", saved(tmp_path, loop_model()), *options)["results"]
    assert [(result["backend"], result["runs"]) for result in results] == [
        ("xnnpack", 2),
        ("default", 2),
    ]
    for result in results:
        assert [op["calls"] for op in result["operators"] if op["name"] == "MUL"] == [7]


def test_default_kernels_alone(digits_path):
    (result,) = command_json("profile", digits_path, "--no-xnnpack", "--runs", 1)["results"]
    assert {op["backend"] for op in result["operators"]} == {"default"}


def test_mistakes(digits_path, tmp_path):
    assert "runs" in mistake("profile", digits_path, "--runs", 0)
    assert "absent" in mistake("profile", digits_path, "--trace", tmp_path / "absent/trace.json")


@pytest.mark.parametrize("name", ["tflite", "litert"])
def test_each_composite_has_its_name(tmp_path, name):
    model = ModelBuilder()
    x = model.input("x", [4])
    for index, operator in enumerate(["SIN", "ABS"], 1):
        body = model.subgraph(operator)
        body.output(body.op(operator, [body.input("x", [4])]))
        options = {"name": f"mine.{operator.lower()}", "decomposition_subgraph_index": index}
        options["composite_attributes"] = bytes(flexbuffers.Dumps({}))
        x = model.op("STABLEHLO_COMPOSITE", [x], **options)
    model.output(x)
    found = command_json("profile", saved(tmp_path, model), "--runs", 1, "--engine", name)
    assert found["engine"] == name
    for result in found["results"]:
        assert {entry["name"] for entry in result["by_type"]} >= {"mine.sin", "mine.abs"}

"""The detection functions as nodes of a model."""

import json
import pickle

import numpy as np
import pytest

import tflite_c as tfl
from support.builders import ModelBuilder
from tflite_c import detection
from tflite_c.operators import detection as operators

RANDOM = np.random.default_rng(0)


def uniform(*shape):
    return RANDOM.random(shape, np.float32)


def corners(count, classes=1):
    start = uniform(count, classes, 2) * 20
    return np.concatenate([start, start + 30], -1).reshape(count, -1)


SIZE, FIRST_IMAGE = np.float32([[64, 64]]), np.zeros(9, np.int32)
CASES = {
    "axis_aligned_bbox_transform": ([corners(9), uniform(9, 8), FIRST_IMAGE, SIZE], {}),
    "box_with_nms_limit": ([uniform(9, 2), corners(9, 2), FIRST_IMAGE], {"score_threshold": 0.25}),
    "generate_proposals": (
        [uniform(1, 3, 3, 2), uniform(1, 3, 3, 8), corners(2), SIZE],
        {"height_stride": 8.0, "width_stride": 4.0},
    ),
    "detection_postprocessing": (
        [uniform(1, 9, 3), uniform(1, 9, 4), uniform(9, 4)],
        {"scale_y": 2.0},
    ),
}


def operator_for(name, **keywords):
    return getattr(operators, name.title().replace("_", ""))("Op", **keywords)


def build(inputs, outputs, options=b"", scalars=()):
    model = ModelBuilder()
    sources = [model.input(None, x.shape, x.dtype) for x in inputs]
    results = tuple(model.tensor(None, [], dtype) for dtype in outputs)
    sources += map(model.constant, scalars)
    model.output(*model.custom("Op", sources, results, options=options))
    return model.build()


@pytest.mark.parametrize("source", ["options", "inputs", "constructor"])
@pytest.mark.parametrize("name", CASES)
def test_it_gives_the_functions_result(name, source):
    inputs, parameters = CASES[name]
    expected = getattr(detection, name)(*inputs, **parameters)
    given = {"options": {"options": parameters}, "inputs": {"scalars": parameters.values()}}
    model = build(inputs, [field.dtype for field in expected], **given.get(source, {}))
    defaults = parameters if source == "constructor" else dict.fromkeys(parameters, 0.9)
    operator = pickle.loads(pickle.dumps(operator_for(name, **defaults)))
    actual = tfl.Interpreter(model, operators=[operator]).run(*inputs)
    for ours, theirs in zip(actual, expected, strict=True):
        assert theirs.size
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_no_detections_and_float_classes():
    inputs, _ = CASES["box_with_nms_limit"]
    operator = operator_for("box_with_nms_limit")
    net = tfl.Interpreter(build(inputs, ["float32"] * 4), operators=[operator])
    assert set(net.run(*inputs)[2]) == {1.0}
    assert [out.shape for out in net.run(0 * inputs[0], *inputs[1:])] == [(0,), (0, 4), (0,), (0,)]


@pytest.mark.parametrize(
    ("count", "options", "message"),
    [(3, {}, "takes the inputs"), (4, {}, "lacks height_stride"), (4, {"iou": 1}, "no parameter")],
)
def test_a_malformed_node_is_refused(count, options, message):
    model = build(CASES["generate_proposals"][0][:count], ["float32"] * 3, options)
    with pytest.raises(tfl.ModelError, match=message):
        tfl.Interpreter(model, operators=[operator_for("generate_proposals")])


@pytest.mark.parametrize("name", CASES)
def test_androids_conformance_cases(data_dir, name):
    def fields(tensor):
        return {k: tensor[k] for k in ("shape", "dtype", "scale", "zero_point") if k in tensor}

    def array(tensor):
        return np.array(tensor["data"], tensor["dtype"]).reshape(tensor["shape"])

    suite = json.loads((data_dir / "nnapi" / f"{name}.json").read_text(encoding="utf-8"))
    assert suite["cases"]
    for case in suite["cases"]:
        model, inputs, expected = ModelBuilder(), case["inputs"].values(), case["expected"].values()
        sources = [model.input(**fields(tensor)) for tensor in inputs]
        results = tuple(model.tensor(**fields(tensor)) for tensor in expected)
        model.output(*model.custom("Op", sources, results, options=case["params"]))
        net = tfl.Interpreter(model.build(), operators=[operator_for(name)])
        for actual, tensor in zip(net.run(*map(array, inputs)), expected, strict=True):
            kind = "quantized" if "scale" in tensor else tensor["dtype"]
            tolerance = suite["upstream_tolerance"].get(kind, {"atol": 0, "rtol": 0})
            assert list(actual.shape) == tensor["shape"]
            np.testing.assert_allclose(actual.astype(float), array(tensor), **tolerance)

"""Android's conformance cases, at upstream's tolerances."""

import json

import numpy as np
import pytest

from tflite_c import detection

CASE_COUNTS = {
    "axis_aligned_bbox_transform": 12,
    "box_with_nms_limit": 28,
    "generate_proposals": 20,
    "detection_postprocessing": 8,
}


def array(tensor):
    return np.array(tensor["data"], tensor["dtype"]).reshape(tensor["shape"])


def with_scale(tensor):
    if "scale" not in tensor:
        return array(tensor)
    return array(tensor), tensor["scale"], tensor["zero_point"]


def bare_coordinates(tensor):
    return array(tensor) if tensor["dtype"].endswith("16") else with_scale(tensor)


def real(tensor):
    if "scale" not in tensor:
        return array(tensor)
    return (array(tensor).astype(np.float32) - tensor["zero_point"]) * np.float32(tensor["scale"])


@pytest.mark.parametrize("read", [with_scale, bare_coordinates, real])
@pytest.mark.parametrize(
    ("name", "position"), [(name, n) for name, count in CASE_COUNTS.items() for n in range(count)]
)
def test_case(data_dir, name, position, read):
    suite = json.loads((data_dir / "nnapi" / f"{name}.json").read_text(encoding="utf-8"))
    assert len(suite["cases"]) == CASE_COUNTS[name]
    case = suite["cases"][position]
    inputs = {key: read(tensor) for key, tensor in case["inputs"].items()}

    result = getattr(detection, name)(**inputs, **case["params"])

    assert result._fields == tuple(case["expected"])
    for actual, tensor in zip(result, case["expected"].values(), strict=True):
        kind = "quantized" if "scale" in tensor else tensor["dtype"]
        if kind == "quantized" and read is real:
            actual = np.round(actual / tensor["scale"] + tensor["zero_point"])
        else:
            assert actual.dtype == tensor["dtype"]
        assert list(actual.shape) == tensor["shape"]
        tolerance = suite["upstream_tolerance"].get(kind, {"atol": 0, "rtol": 0})
        np.testing.assert_allclose(actual.astype(float), array(tensor).astype(float), **tolerance)

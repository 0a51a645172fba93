"""Public models through tflite_c.compat, LiteRT and, on request, the real tflite-runtime 2.14.

For that, TFLITE_C_TEST_RUNTIME_PYTHON names a Python that has it; see docs/migration.md.
"""

import os
import sys

import pytest

from support.compat_observer import assert_same, collect
from test_corpus import LITERT_IS_WRONG, LOOSER, TOLERANCE

# Google's runtimes forget a string tensor's shape_signature when they write to it.
FORGETFUL = {"string_input_model_with_signature.bin"}


@pytest.fixture(scope="module")
def paths(data_dir):
    return sorted(p for p in data_dir.glob("models/*/*") if p.suffix in (".tflite", ".bin"))


@pytest.fixture(scope="module")
def ours(paths, tmp_path_factory):
    notes = collect(sys.executable, "tflite_c.compat", tmp_path_factory.mktemp("ours"), paths)
    assert None not in notes.values()
    return notes


def assert_same_details(name, ours, theirs, **options):
    for key in theirs:
        if not key.startswith(("values", "error")) and (name not in FORGETFUL or "stored" in key):
            assert_same(ours[key], theirs[key], f"{name}: {key}", **options)


def assert_same_values(name, ours, theirs):
    for key in theirs:
        if key.startswith("values") and name not in LITERT_IS_WRONG:
            tolerance = LOOSER.get(name, TOLERANCE)
            assert_same(ours[key], theirs[key], f"{name}: {key}", tolerance=tolerance)


def test_details_outputs_and_error_types_equal_litert(request, paths, tmp_path):
    pytest.importorskip("ai_edge_litert")
    ours = request.getfixturevalue("ours")
    litert = collect(sys.executable, "ai_edge_litert.interpreter", tmp_path, paths)
    compared = 0
    for path, theirs in litert.items():
        if theirs is None:
            continue
        assert_same_details(path.name, ours[path], theirs)
        assert_same_values(path.name, ours[path], theirs)
        if "error" in ours[path]:  # at the same call, and of the same type
            assert list(ours[path]) == list(theirs), path.name
            assert ours[path]["error"][0] is theirs["error"][0], path.name
        compared += "error" not in theirs
    assert compared >= 98


def test_details_and_float_outputs_equal_tflite_runtime(request, paths, tmp_path):
    python = os.environ.get("TFLITE_C_TEST_RUNTIME_PYTHON")
    if not python:
        pytest.skip("TFLITE_C_TEST_RUNTIME_PYTHON does not name a Python with tflite-runtime")
    ours = request.getfixturevalue("ours")
    details = values = 0
    for path, theirs in collect(python, "tflite_runtime.interpreter", tmp_path, paths).items():
        # 2.14 runs blockwise quantization without knowing it.
        if theirs is None or "error" in theirs or "blockwise" in path.name:
            continue
        newer_keys = ("block_size", "operand_types", "result_types")
        assert_same_details(path.name, ours[path], theirs, newer_keys=newer_keys)
        details += 1
        # It runs quantized operators on other kernels, which round differently.
        if not any(t["quantization_parameters"]["scales"].size for t in theirs["stored tensors"]):
            assert_same_values(path.name, ours[path], theirs)
            values += 1
    print(f"details of {details} models, values of {values}")
    assert details >= 90
    assert values >= 55

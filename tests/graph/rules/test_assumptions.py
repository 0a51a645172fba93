"""When the speedups stand aside, and that models with nothing to gain don't load them."""

import numpy as np
import pytest

import tflite_c as tfl
from support.builders import ModelBuilder
from support.speedup_checks import assert_same_results, check, check_resize, random_inputs


def row_sums(model=None, *, declared=(64, 128)):
    model = model or ModelBuilder()
    x = model.op("EXP", [model.input("x", [64, 128])], list(declared))
    model.output(model.op("SUM", [x, model.constant([-1])], list(declared[:-1])))
    return model


@pytest.mark.parametrize("xnnpack", [False, tfl.XNNPack(force_fp16=True)])
def test_only_float32_xnnpack_gets_them(xnnpack):
    model = tfl.Model(row_sums().build())
    assert tfl.Interpreter(model).rewrites == ("row_sums",)
    assert tfl.Interpreter(model, xnnpack=xnnpack).rewrites == ()


@pytest.mark.parametrize("declared", [(128, 64), (1, 64, 128)])
def test_wrong_shapes_in_the_file_do_no_harm(declared):
    check(row_sums(declared=declared), "row_sums", fires=False)


def test_empty_inputs_run_as_in_the_plain_model():
    check_resize(*check(row_sums(), "row_sums"), [[0, 128]])


def test_a_stateful_model_keeps_its_state_through_any_resize():
    model = row_sums()
    handle = model.op("VAR_HANDLE", [], model.tensor("v", [], "resource"), shared_name="v")
    model.op("ASSIGN_VARIABLE", [handle, model.outputs[0]], ())
    assert check_resize(*check(model, "row_sums", fires=False), [[64, 100]])


def test_sizes_that_depend_on_values_are_not_assumed():
    model = ModelBuilder()
    x, shape = model.input("x", [64, 128]), model.input("shape", [2], "int32")
    model.output(model.op("SUM", [model.op("RESHAPE", [x, shape]), model.constant([1])], [64]))
    net = tfl.Interpreter(model.build())
    (sums,) = net.run(np.ones((64, 128), np.float32), [2, 4096])
    assert sums.tolist() == [4096, 4096]


def test_each_signature_is_checked():
    model = row_sums()
    model.signature("first", {"x": 0}, {"y": model.outputs[0]})
    other = row_sums(model.subgraph())
    other.signature("second", {"x": 0}, {"y": other.outputs[0]})
    fast, plain = check(model, "row_sums")
    assert check_resize(fast.signatures["second"], plain.signatures["second"], [[3, 50]])
    assert_same_results(fast, plain, random_inputs(plain))


def test_a_cnn_imports_no_speedup(run_python, digits_path):
    code = """
        tfl.Interpreter(sys.argv[1]).run(np.zeros((1, 8, 8, 1), np.float32))
        print([name for name in sys.modules if ".speedups." in name])
    """
    assert run_python(code, digits_path).stdout.strip() == "[]"


@pytest.mark.parametrize(
    "name",
    [
        "litert/ff.tflite",
        "litert/norm.tflite",
        "litert/rope.tflite",
        "litert/odml_sdpa_composite_gqa.tflite.bin",
        "litert/torchaudio_conformer.tflite",
        "quantizer/sdpa_composite.tflite",
        "quantizer/toy_model_with_kv_cache_multi_signature.tflite",
    ],
)
def test_public_models(data_dir, name):
    fast, plain = (tfl.Interpreter(data_dir / "models" / name, optimize=f) for f in (True, False))
    assert fast.rewrites != plain.rewrites
    assert_same_results(fast, plain, random_inputs(plain), tolerance=1e-4)


def test_public_model_with_dynamic_shapes(data_dir):
    path = data_dir / "models/tflite_testdata/dynamic_shapes.bin"
    fast, plain = tfl.Interpreter(path), tfl.Interpreter(path, xnnpack=False)
    assert fast.rewrites
    *features, length = random_inputs(plain)
    for count in (1, 90, 7):
        assert_same_results(fast, plain, [*features, np.full_like(length, count)], tolerance=1e-4)

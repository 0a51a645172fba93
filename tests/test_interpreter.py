import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tflite_c as tfl
from support import models
from support.builders import ModelBuilder

pytestmark = pytest.mark.usefixtures("engine")

X = np.arange(4, dtype=np.float32)[None]
both_backends = pytest.mark.parametrize("xnnpack", [True, False])


@both_backends
def test_run_matches_numpy(xnnpack):
    net = tfl.Interpreter(models.dense(), xnnpack=xnnpack)
    for seed in range(3):  # the first call and later ones take different paths
        x = np.random.default_rng(seed).normal(size=(1, 32)).astype(np.float32)
        assert_allclose(net.run(x)[0], models.dense_reference(x), atol=1e-5)
    assert net.delegation().share == float(xnnpack)


def test_a_default_run_prints_nothing(run_python, digits_path):
    process = run_python("tfl.Interpreter(sys.argv[1]).run(np.zeros((1, 8, 8, 1)))", digits_path)
    assert process.stdout + process.stderr == ""


def test_results_are_fresh_arrays():
    net = tfl.Interpreter(models.doubler())
    results = [net.run(X + step)[0] for step in range(3)]
    for step, result in enumerate(results):
        assert_array_equal(result, 2 * (X + step))
        assert result.flags.owndata and result.flags.writeable


def test_inputs_and_outputs_go_by_position_or_name():
    net = tfl.Interpreter(models.difference())
    a, b = np.float32([[5, 6, 7]]), np.float32([[1, 1, 2]])
    for inputs in [(a, b), ({"b": b, "a": a},), ({1: b, "left": a},)]:
        out = net.run(*inputs)
        assert isinstance(out, tuple)
        assert_array_equal(out[0], a - b)
        assert out["first"] is out["difference"] is out[0] is out[-2]
        assert out["sum"] is out[1:][0]
    assert list(dict(out)) == ["first", "second"]
    assert "sum" in out and "product" not in out
    assert_array_equal(pickle.loads(pickle.dumps(out))["sum"], a + b)
    assert net.inputs["b"] is net.inputs[1]


@pytest.mark.parametrize(
    ("inputs", "error", "words"),
    [
        ((), tfl.ArgumentError, "2 input.*got 0"),
        (([[1, 2, 3]],), tfl.ArgumentError, "2 input.*got 1"),
        (({"a": [[1, 2, 3]]},), tfl.ArgumentError, r"Add \['b'\]"),
        (({"a": 1, "c": 2},), KeyError, "No input is named 'c'.*'a', 'b'"),
        (({"a": 1, "left": 2},), tfl.ArgumentError, "twice"),
        (([1, 2, 3], [1, 2, 3]), tfl.ShapeError, r"'a' expects shape \(-1, 3\).*\(3,\).*x\[None\]"),
        (([[1, 2]], [[1, 2]]), ValueError, r"\(1, 2\).*resize"),
        (([[1, 2, 3], [1]], 0), tfl.ShapeError, "rectangular"),
        ((np.ones((2, 3)), np.ones((3, 3))), tfl.ShapeError, "cannot be prepared.*broadcastable"),
        ((np.ones((1, 3), np.uint8), 0), TypeError, "'a' expects float32, but got uint8.*astype"),
        (([np.ones(3, np.uint8)], 0), tfl.DTypeError, "got uint8"),
        ((np.ones((1, 3), complex), 0), tfl.DTypeError, "got complex128"),
        ((np.full((1, 3), 1e300), 0), tfl.DTypeError, "too large"),
        ((None, None), tfl.DTypeError, "NoneType"),
    ],
)
def test_bad_inputs_are_named_and_leave_it_usable(inputs, error, words):
    net = tfl.Interpreter(models.difference())
    with pytest.raises(error, match=words) as caught:
        net.run(*inputs)
    assert isinstance(caught.value, tfl.TFLiteError)
    assert_array_equal(net.run([[3, 3, 3]], [[1, 2, 3]])[0], [[2, 1, 0]])


@given(
    st.sampled_from(["<f4", ">f4", "<f8", ">f8", "<f2"]),
    st.sampled_from([1, 2, -1]),
    st.booleans(),
    st.integers(0, 5),
)
def test_any_layout_gives_the_same_result(dtype, step, transposed, rows):
    net = tfl.Interpreter(models.doubler())
    values = np.arange(rows * 4 * abs(step)).astype(dtype)[::step]
    x = values.reshape(4, rows).T if transposed else values.reshape(rows, 4)
    for _ in range(3):
        assert_array_equal(net.run(x)[0], 2 * x.astype(np.float32), strict=True)


@both_backends
@given(st.lists(st.tuples(st.integers(1, 3), st.integers(3, 12), st.integers(3, 12)), max_size=4))
def test_run_follows_dynamic_dimensions(xnnpack, sizes):
    model = tfl.Model(models.convolution())
    net = tfl.Interpreter(model, xnnpack=xnnpack)
    for size in sizes:
        x = np.random.default_rng(size).random((*size, 3), np.float32)
        fresh = tfl.Interpreter(model, xnnpack=False, shapes={"x": x.shape})
        assert_allclose(net.run(x)[0], fresh.run(x)[0], atol=1e-4)
        assert net.outputs[0].shape == (size[0], size[1] - 2, size[2] - 2, 8)


def test_resize_is_not_strict():
    net = tfl.Interpreter(models.doubler())
    net.resize({0: np.array([2, 1, 5])})
    assert net.outputs[0].shape == (2, 1, 5)
    assert_array_equal(net.run(np.ones((2, 1, 5)))[0], np.full((2, 1, 5), 2))


@pytest.mark.parametrize(
    "shapes",
    [{0: (1, 31)}, {0: (-1, 32)}, {0: (1.5, 32)}, {0: (2**20, 2**20)}, {7: (1, 32)}, [(1, 32)]],
)
def test_a_refused_resize_changes_nothing(shapes):
    net = tfl.Interpreter(models.dense())
    x = np.ones((1, 32), np.float32)
    net.inputs[0].set(x)
    with pytest.raises(tfl.TFLiteError):
        net.resize(shapes)
    net.invoke()
    assert_allclose(net.outputs[0].numpy(), models.dense_reference(x), atol=1e-5)
    with pytest.raises(tfl.TFLiteError):
        tfl.Interpreter(models.dense(), shapes=shapes)


def slicer(operator):
    model = ModelBuilder()
    x = model.input("x", (2, 4))
    begin = model.constant([0, 1])
    if operator == "SLICE":
        tail = model.op(operator, [x, begin, model.constant([-1, -1])], [2, 3])
    else:
        operands = [x, begin, model.constant([0, 0]), model.constant([1, 1])]
        tail = model.op(operator, operands, [2, 3], end_mask=3)
    model.output(model.op("SUM", [model.op("ABS", [tail]), model.constant([0, 1])], []))
    return model.build()


@pytest.mark.parametrize("operator", ["SLICE", "STRIDED_SLICE"])
@pytest.mark.filterwarnings("error")
def test_slices_follow_a_resize(operator):
    """XNNPACK would keep the slice's first size, and the sum would hide that."""
    net = tfl.Interpreter(slicer(operator))
    for shape in [(2, 4), (5, 9), (1, 2), (2, 4)]:
        net.resize({0: shape})
        assert net.run(np.ones(shape))[0] == shape[0] * (shape[1] - 1)


def test_out_receives_the_results():
    net = tfl.Interpreter(models.difference())
    first, second = np.empty((1, 3), np.float32), np.empty((1, 6), np.float32)[:, ::2]
    for out in [(first, second), {"sum": second, "first": first}]:
        result = net.run([[3, 3, 3]], [[1, 2, 3]], out=out)
        assert result[0] is first and result["sum"] is second
        assert (first.tolist(), second.tolist()) == ([[2, 1, 0]], [[4, 5, 6]])


@pytest.mark.parametrize(
    "out", [np.empty((2, 4), np.float32), np.empty((1, 4)), np.broadcast_to(X, (1, 4)), [], "y"]
)
def test_a_bad_out_is_refused(out):
    with pytest.raises(tfl.ArgumentError, match="out"):
        tfl.Interpreter(models.doubler()).run(X, out=out)


def test_views_may_be_passed_back_as_other_inputs():
    net = tfl.Interpreter(models.difference())
    a, b = (tensor.view() for tensor in net.inputs)
    a[...], b[...] = 5, 2
    assert_array_equal(net.run(b, a)[0], [[-3, -3, -3]])


def test_output_shape_may_depend_on_the_data():
    net = tfl.Interpreter(models.nonzero())
    for x in [[True, False, True], [False] * 4, [True] * 500, [False, True]]:
        assert_array_equal(net.run(x)[0], np.argwhere(x))
        assert net.outputs[0].shape == (sum(x), 1)


def test_keep_appends_intermediates_with_xnnpack_on():
    net = tfl.Interpreter(models.dense(), keep=["hidden"])
    x = np.ones((3, 32), np.float32)
    out = net.run(x)
    assert_allclose(out["hidden"], np.maximum(x @ models.dense_weights()[0].T, 0), atol=1e-5)
    assert_allclose(out[0], models.dense_reference(x), atol=1e-5)
    assert_array_equal(net.tensor("hidden").numpy(), out[1])
    assert net.delegation().fully_delegated


def test_a_model_that_is_invalid_as_stored_waits_for_a_shape(run_python):
    run_python(
        """
        from support import builders
        import pytest
        model = builders.ModelBuilder()
        x = model.input("x", (1, 1), signature=(-1, -1))
        pairs = model.op("RESHAPE", [x, model.constant([-1, 2])], [1, 2])
        model.output(model.op("ABS", [pairs]))
        net = tfl.Interpreter(model.build())
        with pytest.raises(tfl.ShapeError, match="shapes= or resize"):
            net.invoke()
        assert net.run([[-1, 2, -3, 4]])[0].tolist() == [[1, 2], [3, 4]]
        """
    )


def test_melspectrogram(run_python, data_dir):
    run_python(
        """
        import pytest
        audio = np.random.default_rng(0).normal(0, 1000, (1, 1760)).astype(np.float32)
        net, plain = tfl.Interpreter(sys.argv[1]), tfl.Interpreter(sys.argv[1], xnnpack=False)
        for length in (1280, 1760, 1280):
            with pytest.raises(tfl.ShapeError):
                net.run(audio[:, :1])
            x = audio[:, :length]
            np.testing.assert_allclose(net.run(x)[0], plain.run(x)[0], atol=1e-2)
        assert net.delegation().share > 0.5
        """,
        data_dir / "models/wakeword/melspectrogram.tflite",
    )


def test_the_default_kernels_take_over_when_xnnpack_fails(monkeypatch):
    net, x = tfl.Interpreter(models.dense()), np.ones((1, 32), np.float32)
    executor = net._ref.executor
    executor.session.reporter.add("failed to invoke XNNPACK runtime")
    monkeypatch.setattr(executor.buffers[0].native, "invoke", lambda: 1)
    with pytest.warns(tfl.FallbackWarning) as caught:
        assert_allclose(net.run(x)[0], models.dense_reference(x), atol=1e-5)
    assert caught[0].filename == __file__ and net.delegation().share == 0
    net.resize({0: (2, 32)})
    assert net.delegation().fully_delegated


def test_a_kernel_failure_carries_the_native_text():
    model = ModelBuilder()
    index = model.input("index", (1,), "int32")
    model.output(model.op("GATHER", [model.constant([1.0, 2.0]), index], [1]))
    net = tfl.Interpreter(model.build())
    for _ in range(2):
        assert net.run(np.int32([1]))[0] == 2
        with pytest.raises(RuntimeError, match="out of bounds.*GATHER"):
            net.run(np.int32([5]))
        with pytest.raises(tfl.StateError, match="no value yet"):
            net.outputs[0].numpy()


def test_all_missing_operators_are_listed_at_once():
    model = ModelBuilder()
    x = model.input("x", (2,))
    for name in ["Mystery", "FlexErf", "edgetpu-custom-op"]:
        x = model.custom(name, [x])
    model.output(model.op("TANH", [model.op("ABS", [x], version=90)], version=91))
    with pytest.raises(tfl.MissingOperatorsError) as caught:
        tfl.Interpreter(model.build())
    for words in ["Mystery", "FlexErf", "Coral", "ABS version 90", "TANH version 91"]:
        assert words in str(caught.value)


@pytest.mark.parametrize(
    "keywords",
    [{"xnnpack": "on"}, {"delegates": ["gpu"]}, {"operators": [abs]}, {"keep": ["nothing"]}],
)
def test_bad_settings_are_refused(keywords):
    with pytest.raises(tfl.TFLiteError, match="xnnpack|delegates|operators|nothing"):
        tfl.Interpreter(models.doubler(), **keywords)


def test_a_refused_run_changes_no_input():
    net = tfl.Interpreter(models.difference())
    net.run([[5, 5, 5]], [[2, 2, 2]])
    with pytest.raises(tfl.ShapeError):
        net.run(np.ones((1, 3), np.float32), np.ones(7, np.float32))
    net.invoke()
    assert net.outputs[0].numpy().tolist() == [[3, 3, 3]]


def test_a_large_result_beside_a_constant_one_owns_its_memory(run_python):
    run_python(
        """
        from support import builders
        model = builders.ModelBuilder()
        x = model.input("x", (10_000_000,))
        model.output(model.op("ADD", [x, x]), model.constant([1.0]))
        net = tfl.Interpreter(model.build(), keep=[1])
        large, constant, again = net.run(np.ones(10_000_000, np.float32))
        net.close()
        large += 1
        assert (large == 3).all() and constant == 1 and (again == 2).all()
        """
    )


def test_an_output_of_another_type_than_declared_is_refused():
    model = ModelBuilder()
    x = model.input("x", (4,), "int64")
    model.output(model.op("ADD", [x, x], model.tensor("y", (4,))))
    with pytest.raises(tfl.ModelError):
        tfl.Interpreter(model.build())

"""What tflite_c.compat does better than the runtimes that it replaces, and how programs call it."""

import gc
import pickle
import weakref
from contextlib import nullcontext, suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tflite_c as tfl
from support import compat_models as models
from support.builders import ModelBuilder
from tflite_c.compat import Interpreter, InterpreterWithCustomOps, OpResolverType, load_delegate
from tflite_c.compat.errors import IntermediateError
from tflite_c.engines.litert.library import is_bundled

pytestmark = pytest.mark.usefixtures("engine")

X = np.array([[1, 2]], np.float32)


def ready(content, **keywords):
    net = Interpreter(model_content=content, **keywords)
    net.allocate_tensors()
    return net


def frame(net, x, *wanted):
    net.set_tensor(0, x)
    net.invoke()
    return [net.get_tensor(index).tolist() for index in wanted]


@pytest.fixture
def inferences(monkeypatch):
    """Grows by one for each inference of a real interpreter."""
    calls = []
    invoke = tfl.Interpreter.invoke
    monkeypatch.setattr(tfl.Interpreter, "invoke", lambda net: (calls.append(net), invoke(net)))
    return calls


def test_a_path_content_and_threads_give_the_core_result(digits_path):
    image = np.linspace(0, 1, 64, dtype=np.float32).reshape(1, 8, 8, 1)
    (expected,) = tfl.Interpreter(digits_path).run(image)
    for net in (
        Interpreter(digits_path),
        Interpreter(bytes(digits_path), num_threads=2),
        Interpreter(model_content=bytearray(digits_path.read_bytes())),
        InterpreterWithCustomOps(model_path=str(digits_path), custom_op_registerers=[]),
        Interpreter(digits_path, experimental_default_delegate_latest_features=True),
    ):
        net.allocate_tensors()
        net.tensor(np.int32(net.get_input_details()[0]["index"]))()[0][:, :] = image[0]
        net.invoke()
        np.testing.assert_allclose(
            net.get_tensor(net.get_output_details()[0]["index"]), expected, 1e-4
        )


def test_reference_kernels_run_whichever_engine_the_environment_names():
    if not is_bundled():
        pytest.skip("this platform has no libLiteRt")
    net = ready(models.chain(), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    assert frame(net, X, 3, 1) == [[[8, 16]], [[2, 4]]]
    assert [node["op_name"] for node in net._get_ops_details()] == ["ADD"] * 3


def test_results_outlast_a_call_of_another_signature():
    net = Interpreter(model_content=models.two_signatures())
    net.get_signature_runner("add")(a=X, b=X)
    net.get_signature_runner("square")(x=np.ones((), np.int32))
    assert net.get_tensor(3).tolist() == [[2, 4]]


def test_one_thread_by_default(inferences):
    for keywords in ({}, {"num_threads": 3}):
        ready(models.chain(), **keywords).invoke()
    assert [net.threads for net in inferences] == [1, 3]


def test_details_and_values_are_the_callers_own():
    net = ready(models.chain())
    details = net.get_input_details()[0]
    details["shape"][0] = 7
    details["quantization_parameters"].clear()
    net.get_signature_list().clear()
    frame(net, X)
    net.get_tensor(3)[...] = 0
    assert net.get_input_details()[0]["shape"].tolist() == [1, 2]
    assert net.get_input_details()[0]["quantization_parameters"]
    assert net.get_signature_list() == {"serving_default": {"inputs": ["x"], "outputs": ["y"]}}
    assert net.get_tensor(3).tolist() == [[8, 16]]


def test_other_byte_orders_and_layouts_give_the_same_result():
    net = ready(models.chain())
    for x in (X.astype(">f4"), np.repeat(X, 2, axis=1)[:, ::2], [X[0]]):
        assert frame(net, x, 3) == [[[8, 16]]]


def test_strings():
    model = ModelBuilder()
    model.output(model.op("GATHER", [model.input("x", [2], "string"), model.constant([1, 0])]))
    net = ready(model.build())
    for words in (np.array(["é", "b"]), np.array(["é".encode(), b"b"], object)):
        assert frame(net, words, 2) == [[b"b", "é".encode()]]


def test_held_runners_and_views_block_nothing():
    net = ready(models.chain())
    runner, x, y = net.get_signature_runner(), net.tensor(0)(), net.tensor(3)()
    x[...] = X
    net.allocate_tensors()
    net.invoke()
    assert y.tolist() == [[8, 16]]
    assert runner(x=np.ones((3, 2), np.float32))["y"].tolist() == [[8, 8]] * 3
    del net, runner
    gc.collect()
    assert y.tolist() == [[8, 16]]
    with pytest.raises(ValueError, match="read-only"):  # the model no longer reads it
        x[...] = 0


def test_reset_reaches_resource_variables_and_leaves_the_outputs():
    net = ready(models.accumulator())
    assert [frame(net, X[0], 4) for _ in range(2)] == [[[2, 4]], [[4, 8]]]
    net.reset_all_variables()
    assert net.get_tensor(4).tolist() == [4, 8]
    assert frame(net, X[0], 4) == [[2, 4]]


def test_a_variable_tensor_can_be_set_and_reset():
    model = ModelBuilder()
    x, state = model.input("x", [1, 2]), model.tensor("state", [1, 2], is_variable=True)
    model.output(model.op("ADD", [x, state]))
    net = ready(model.build())
    net.set_tensor(state, X * 10)
    assert frame(net, X, state, 2) == [[[10, 20]], [[11, 22]]]
    net.reset_all_variables()
    assert frame(net, X, state, 2) == [[[0, 0]], [[1, 2]]]


def test_an_unchanged_shape_allocates_nothing_and_keeps_the_state(monkeypatch):
    net = ready(models.accumulator())
    monkeypatch.setattr(tfl.Interpreter, "resize", None)
    for count, shape in enumerate(([2], (2,), np.array([2])), 1):
        net.resize_tensor_input(0, shape, strict=count == 2)
        net.allocate_tensors()
        assert frame(net, X[0], 4) == [[2 * count, 4 * count]]


def test_a_model_that_is_invalid_as_stored_works_once_resized():
    net = Interpreter(model_content=models.invalid_as_stored())
    assert net.get_input_details()[0]["shape"].tolist() == [1]
    for refused in ([1], [3]):
        net.resize_tensor_input(0, refused)
        with pytest.raises(RuntimeError, match="failed to prepare"):
            net.allocate_tensors()
        with pytest.raises(RuntimeError, match="not ready"):
            net.invoke()
        net.resize_tensor_input(0, [4], strict=True)
        net.allocate_tensors()
        assert frame(net, np.arange(4, dtype=np.float32), 2) == [[[0, 1], [2, 3]]]


def test_resizing_an_output_too_does_no_harm():
    net = Interpreter(model_content=models.chain())
    for index in (0, 3):
        net.resize_tensor_input(index, [2, 2])
    net.allocate_tensors()
    assert frame(net, X.repeat(2, 0), 3) == [[[8, 16]] * 2]


def test_only_the_first_read_of_an_intermediate_costs_an_inference(inferences):
    net = ready(models.chain())
    for scale in (1, 2, 3, 4):
        x = X * scale
        assert frame(net, x, 2, 3, 2) == [(x * factor).tolist() for factor in (4, 8, 4)]
    assert len(inferences) == 5


def test_reading_every_intermediate_costs_few_inferences(inferences):
    net = ready(models.chain(20))
    for _ in range(2):
        assert frame(net, X, *range(21)) == [(X * 2**i).tolist() for i in range(21)]
    assert len(inferences) == 6


def test_large_intermediates_can_be_read_again_and_again():
    net, x = Interpreter(model_content=models.chain()), np.ones((300_000, 2), np.float32)
    net.get_signature_runner()(x=x)["y"][...] = 0
    for index in (1, 2, 1, 3):
        np.testing.assert_array_equal(net.get_tensor(index), x * 2**index)


def test_many_frames_with_changing_shapes_and_resets_stay_right():
    net, summing = ready(models.chain()), ready(models.accumulator())
    for count in range(40):
        x = np.full((1 + count // 4 % 3, 2), count, np.float32)
        net.resize_tensor_input(0, x.shape)
        net.allocate_tensors()
        assert frame(net, x, 3) == [(x * 8).tolist()]
        if count % 5 == 0:
            summing.reset_all_variables()
        assert frame(summing, X[0], 4) == [(X[0] * 2 * (count % 5 + 1)).tolist()]


@pytest.mark.parametrize("frames", [1, 2, 100, 101, 300])
def test_the_rule_for_intermediates_is_the_same_on_every_frame(frames):
    net = ready(models.chain())
    for _ in range(frames):
        frame(net, X)
    net.set_tensor(0, X * 5)
    with pytest.raises(ValueError, match=r"set_tensor.*keep=\[1\]"):
        net.get_tensor(1)
    net.invoke()
    assert net.get_tensor(1).tolist() == [[10, 20]]
    for scale in (1, 2):  # once read, it stays through a write
        before = net.get_tensor(1)
        net.set_tensor(0, X * scale)
        np.testing.assert_array_equal(net.get_tensor(1), before)
        net.invoke()


STEPS = ["set", "write", "hold", "drop", "invoke", "invoke", "call", "resize", "read", "view"]


@given(st.lists(st.tuples(st.sampled_from(STEPS), st.integers(1, 6)), min_size=8, max_size=40))
def test_intermediates_are_those_of_the_last_inference(steps):
    net = ready(models.chain(6))
    x, seen, held, replaced = np.zeros((1, 2), np.float32), None, None, False
    for step, number in steps:
        if step == "set":
            net.set_tensor(0, x := x + number)
            replaced = True
        elif step == "write":
            (net.tensor(0)() if held is None else held[0])[...] = x = x - number
        elif step in ("hold", "drop"):
            held = (net.tensor(0)()[:], net.tensor(6)()[:]) if step == "hold" else None
        elif step == "invoke":
            net.invoke()
            seen, replaced = x, False
        elif step == "call":
            net.get_signature_runner()(x=(seen := (x := x + 1)))
            replaced = False
        elif step == "resize" and number != len(x):
            x, seen, held = np.zeros((number, 2), np.float32), None, None
            net.resize_tensor_input(0, x.shape)
            net.allocate_tensors()
        elif seen is not None:
            with suppress(IntermediateError) if replaced else nullcontext():
                values = net.get_tensor(number) if step == "read" else net.tensor(number)().copy()
                np.testing.assert_array_equal(values, seen * 2**number)
        np.testing.assert_array_equal(net.get_tensor(0), x)
        if held is not None and seen is not None:
            np.testing.assert_array_equal(held[1], seen * 64)


def test_an_intermediate_that_cannot_be_had_again_is_refused():
    stateful = ready(models.accumulator())
    with pytest.raises(ValueError, match=r"stateful.*keep=\[3\]"):
        frame(stateful, X[0], 3)
    assert frame(stateful, X[0], 4) == [[4, 8]]

    model = ModelBuilder()
    noise = model.op("RANDOM_UNIFORM", [model.constant([2])], model.tensor("noise", [2]))
    model.output(model.op("NEG", [noise]))
    random = ready(model.build())
    random.invoke()
    with pytest.raises(ValueError, match=r"stateful.*keep="):
        random.get_tensor(noise)

    two = Interpreter(model_content=models.two_signatures())
    two.get_signature_runner("square")(x=np.ones(2, np.int32))
    with pytest.raises(ValueError, match="first subgraph"):
        two.get_tensor(1, subgraph_index=1)


def test_preserve_all_tensors_serves_a_stateful_model():
    net = ready(models.accumulator(), experimental_preserve_all_tensors=True)
    frame(net, X[0])
    assert frame(net, X[0], 2, 3, 4) == [[1, 2], [2, 4], [4, 8]]
    assert [details["index"] for details in net.get_output_details()] == [4]


@pytest.mark.parametrize(
    ("keyword", "value", "named"),
    [
        ("experimental_disable_delegate_clustering", True, "clustering"),
        ("experimental_disable_delegate_node_fusion", True, "fusion"),
        ("experimental_force_delegate_node_profiling", True, "profiling"),
        ("custom_op_registerers", ["TF_TestRegisterer"], "operators="),
    ],
)
def test_what_the_c_api_cannot_do_is_refused(keyword, value, named):
    with pytest.raises(tfl.UnsupportedError, match=named):
        InterpreterWithCustomOps(model_content=models.chain(), **{keyword: value})


def test_other_refusals_leave_the_interpreter_usable():
    net = ready(models.two_signatures())
    with pytest.raises(tfl.UnsupportedError, match=r"C\+\+"):
        net._native_handle()
    with pytest.raises(TypeError, match="cannot pickle"):
        pickle.dumps(net)
    with pytest.raises(ValueError, match="not an input"):
        net.set_tensor(2, X[0])
    with pytest.raises(RuntimeError, match="fixed-size"):
        net.resize_tensor_input(2, [3])
    assert frame(net, X, 4) == [[[2, 4]]]


def test_errors_about_coral_name_the_build_that_is_needed(tmp_path):
    with pytest.raises(OSError, match=r"built for TensorFlow 2\.5.*2\.17"):
        load_delegate(tmp_path / "libedgetpu.so.1")
    with pytest.raises(RuntimeError, match=r"built for TensorFlow 2\.5.*2\.17"):
        ready(models.one_node("edgetpu-custom-op", custom=True))
    with pytest.raises(OSError) as other:
        load_delegate(tmp_path / "libother.so")
    assert "Coral" not in str(other.value)


def test_the_real_interpreter_goes_with_the_last_reference(inferences):
    net = ready(models.chain())
    frame(net, X, 1)
    frame(net, X, 2)
    real = [weakref.ref(interpreter) for interpreter in inferences]
    inferences.clear()
    gc.disable()
    try:
        del net
        assert [reference() for reference in real] == [None] * 4
    finally:
        gc.enable()

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import tflite_c as tfl
from support import models
from support.builders import ModelBuilder
from tflite_c import dtypes

pytestmark = pytest.mark.usefixtures("engine")

NUMERIC = [
    element
    for element in dtypes.ELEMENT_TYPES[: dtypes.INT2.schema_code]
    if element.dtype != object
]


@pytest.mark.parametrize("element", NUMERIC, ids=str)
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 1)], ids=str)
def test_every_type_and_shape_goes_in_and_out(element, shape):
    net = tfl.Interpreter(models.identity(shape, element.name))
    value = (np.arange(np.prod(shape)).reshape(shape) - 1).astype(np.int8).astype(element.dtype)
    assert (net.inputs[0].dtype, net.inputs[0].shape) == (element.dtype, shape)
    assert_array_equal(net.run(value)[0], value, strict=True)


@pytest.mark.parametrize("name", ["float16", "int4", "uint16", "complex64", "bool"])
def test_the_library_reads_unusual_types_as_we_write_them(name):
    model = ModelBuilder()
    x = model.input("x", (5,), name)
    model.output(model.op("CAST", [x], model.tensor("y", (5,))))
    net = tfl.Interpreter(model.build())
    value = np.array([1, 0, -3, 7, -8]).astype(net.inputs[0].dtype)
    assert_array_equal(net.run(value)[0], value.real.astype(np.float32))


@given(st.floats(width=32))
def test_bfloat16_rounds_to_the_nearest_value(number):
    element, value = dtypes.BFLOAT16, np.float32([number])
    stored = element.decode(element.encode(value), (1,))
    if abs(number) < 3e38:
        assert abs(float(stored[0]) - number) <= max(abs(number) / 256, 2.0**-134)
    assert np.isnan(stored) == np.isnan(value)


def test_integers_are_accepted_when_they_fit():
    net = tfl.Interpreter(models.identity((2,), "uint8"))
    assert_array_equal(net.run([0, 255])[0], np.uint8([0, 255]), strict=True)
    with pytest.raises(tfl.DTypeError, match=r"\(0 to 255\).*from -1 to 3"):
        net.run([-1, 3])
    with pytest.raises(tfl.DTypeError, match="expects uint8, but got float64"):
        net.run([1.0, 2.0])


def reverser():
    model = ModelBuilder()
    x = model.input("x", (2,), "string", signature=(-1,))
    model.output(model.op("GATHER", [x, model.constant([1, 0])], model.tensor("y", (2,), "string")))
    return model.build()


@given(st.lists(st.lists(st.binary() | st.text(), min_size=2, max_size=4), min_size=1, max_size=3))
def test_strings_pass_through_a_kernel(batches):
    net = tfl.Interpreter(reverser())
    for strings in batches:
        stored = [item.encode() if isinstance(item, str) else item for item in strings]
        assert net.run(strings)[0].tolist() == stored[1::-1]
        assert net.inputs[0].numpy().tolist() == stored


def test_string_corners():
    net = tfl.Interpreter(reverser())
    net.invoke()
    assert net.outputs[0].numpy().tolist() == [b"", b""]
    assert net.run([b"a\0b\0", ""])[0].tolist() == [b"", b"a\0b\0"]
    assert net.run(np.array(["é", "bc"]))[0].tolist() == [b"bc", "é".encode()]
    assert tfl.Interpreter(models.identity((), "string")).run("one")[0].item() == b"one"
    with pytest.raises(tfl.DTypeError, match="expects strings, but got int"):
        net.run([1, 2])
    with pytest.raises(tfl.UnsupportedError, match="numpy"):
        net.inputs[0].view()


def test_description():
    net = tfl.Interpreter(models.dense(), shapes={"x": (5, 32)})
    x, hidden, weights = net.inputs[0], net.tensor("hidden"), net.tensor("w")
    assert (x.name, x.index, x.shape, x.shape_signature) == ("x", 0, (5, 32), (-1, 32))
    assert (x.quantization, x.sparsity) == (None, None)
    assert hidden.shape == (5, 32)
    assert net.tensor(np.int32(hidden.index)).name == "hidden"
    assert weights.allocation == ("mmapro", "mmap", "acrossruns", "acrossruns", "init", "init")
    assert hidden.allocation[:2] == ("arenarw", "arena")


@pytest.mark.parametrize("key", [-1, 99, 2**40, "absent", 1.0, None])
def test_an_unknown_tensor_is_refused(key):
    net = tfl.Interpreter(models.doubler())
    with pytest.raises(IndexError, match="tensor"):
        net.tensor(key)
    if key != -1:
        with pytest.raises(tfl.NotFoundError, match="input"):
            net.inputs[key]


def test_a_repeated_name_is_ambiguous():
    model = ModelBuilder()
    model.output(model.input("x", (1,)), model.input("x", (1,)))
    net = tfl.Interpreter(model.build())
    with pytest.raises(tfl.NotFoundError, match="More than one"):
        net.run([1], [2])["x"]
    with pytest.raises(tfl.NotFoundError, match="More than one"):
        net.tensor("x")


def test_only_tensors_with_a_value_can_be_read_and_only_inputs_set():
    net = tfl.Interpreter(models.dense())
    with pytest.raises(tfl.StateError, match="no value yet"):
        net.outputs[0].numpy()
    net.invoke()
    for access in (net.tensor("hidden").numpy, net.tensor("hidden").view):
        with pytest.raises(tfl.StateError, match=r"keep=\[1\]"):
            access()
    assert_array_equal(net.tensor("w").numpy(), models.dense_weights()[0])
    assert not net.tensor("w").view().flags.writeable
    with pytest.raises(tfl.ArgumentError, match="not an input"):
        net.tensor("w").set(np.zeros((32, 32)))
    with pytest.raises(tfl.ShapeError):
        net.inputs[0].set(np.zeros((2, 32), np.float32))
    net.resize({0: (2, 32)})
    with pytest.raises(tfl.StateError, match="no value yet"):
        net.outputs[0].numpy()


def test_views_follow_their_tensors_until_the_shape_changes():
    net = tfl.Interpreter(models.doubler())
    x, y = net.inputs[0].view(), net.outputs[0].view()
    for value in (1, 2):
        x[...] = value
        net.invoke()
        net.resize({0: (1, 4)})
        assert_array_equal(y, 2 * x)
    net.run(np.ones((3, 4)))
    assert y.tolist() == [[4] * 4]
    with pytest.raises(ValueError, match="read-only"):
        x[...] = 0


def test_views_work_on_outputs_that_the_library_sizes():
    net = tfl.Interpreter(models.nonzero())
    net.run([True, False, True, False])
    positions = net.outputs[0].view()
    assert positions.tolist() == [[0], [2]]
    net.run([False, True, False, True])
    assert positions.tolist() == [[1], [3]]
    net.run([True] * 4)
    assert (positions.tolist(), len(net.outputs[0].view())) == ([[1], [3]], 4)


@given(
    st.sampled_from(["int8", "uint8", "int16"]),
    st.sampled_from([0.5, 0.1, 1 / 255, 3.0]),
    st.lists(
        st.floats(-1e5, 1e5, width=32) | st.integers(-600, 600).map(lambda n: n / 4), min_size=1
    ),
)
def test_quantize_equals_the_reference_kernel(dtype, scale, numbers):
    model = ModelBuilder()
    zero_point = 0 if dtype == "int16" else 3
    # One value at a time, and per channel: the library's other paths round ties differently.
    details = {"scale": [scale, scale], "zero_point": [zero_point] * 2, "axis": 0}
    q = model.op("QUANTIZE", [model.input("x", (2,))], model.tensor("q", (2,), dtype, **details))
    model.output(q)
    net = tfl.Interpreter(model.build(), xnnpack=False)
    for number in numbers:
        pair = [number, -number]
        assert_array_equal(net.outputs[0].quantize(pair), net.run(pair)[0], strict=True)


def test_quantize_saturates_and_refuses_nan():
    tensor = tfl.Interpreter(models.identity((2,), "int8", scale=0.5, zero_point=-1)).inputs[0]
    assert (tensor.quantization.scale, tensor.quantization.zero_point) == (0.5, -1)
    stored = tensor.quantize([-np.inf, -0.25, 0.25, 1.25, 1e30])
    assert stored.tolist() == [-128, -2, 0, 2, 127]
    assert tensor.dequantize(stored).tolist() == [-63.5, -0.5, 0.5, 1.5, 64]
    with pytest.raises(tfl.ArgumentError, match="NaN"):
        tensor.quantize([np.nan])
    with pytest.raises(tfl.ArgumentError, match="not quantized"):
        tfl.Interpreter(models.doubler()).inputs[0].quantize([1])


def test_per_channel_quantization():
    details = {"scale": [1.0, 0.5, 0.25], "zero_point": [0, 1, 2], "axis": 1}
    tensor = tfl.Interpreter(models.identity((2, 3, 1), "int8", **details)).inputs[0]
    stored = tensor.quantize(np.ones((2, 3, 1)))
    assert stored[1].ravel().tolist() == [1, 3, 6]
    assert_array_equal(tensor.dequantize(stored), np.ones((2, 3, 1)))
    with pytest.raises(tfl.ShapeError, match="3 channels"):
        tensor.quantize(np.ones(3))


def test_float_io():
    data = models.single("ADD", (3,), "int8", arity=2, scale=0.25, zero_point=5)
    net, out = tfl.Interpreter(data, float_io=True), np.empty(3, np.float32)
    for _ in range(2):
        assert_array_equal(net.run([0.5, -1, 99])[0], np.float32([1, -2, 30.5]), strict=True)
    assert net.run([1, 2, 3], out=out)[0].tolist() == [2, 4, 6]
    with pytest.raises(tfl.DTypeError, match="expects float32, but got int8"):
        net.run(np.int8([1, 2, 3]))
    with pytest.raises(tfl.DTypeError, match="float_io=True"):
        tfl.Interpreter(data).run([0.5, -1, 99])


def test_sparse_weights():
    weights = np.float32([[0, 2, 0], [3, 0, 0]])
    model = ModelBuilder()
    dense = model.op("DENSIFY", [model.sparse_constant(weights, "sparse")], [2, 3])
    model.output(model.op("FULLY_CONNECTED", [model.input("x", (1, 3)), dense, -1], [1, 2]))
    net = tfl.Interpreter(model.build())
    assert net.run([[1, 2, 3]])[0].tolist() == [[4, 3]]
    assert net.tensor("sparse").sparsity is not None
    assert_array_equal(net.tensor("sparse").numpy(), weights)

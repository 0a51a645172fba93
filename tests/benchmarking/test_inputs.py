"""Generated inputs suit the model, and input files are read as users save them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tflite_c as tfl
from support.builders import ModelBuilder
from tflite_c.benchmarking import generate_inputs, read_inputs


def passthrough(dtype="float32", shape=(2, 50), **fields):
    model = ModelBuilder()
    model.output(model.input("x", shape, dtype, **fields))
    return model.build()


@pytest.mark.parametrize("shape", [(), (2, 50), (0,)])
@pytest.mark.parametrize(
    "dtype",
    ["float32", "float16", "float64", "complex64", "bool", "int8", "uint8", "int64", "string"],
)
def test_every_type_is_accepted_and_seeded(dtype, shape):
    net = tfl.Interpreter(passthrough(dtype, shape))
    (x,) = generate_inputs(net, seed=3)
    assert isinstance(x, np.ndarray) and (x.shape, x.dtype) == (shape, net.inputs[0].dtype)
    assert np.array_equal(net.run(x)[0], generate_inputs(net, seed=3)[0])
    if x.size > 1:
        assert not np.array_equal(x, generate_inputs(net, seed=4)[0])


@given(rows=st.integers(1, 40), columns=st.integers(1, 40), axis=st.sampled_from([0, 1, -1]))
def test_gather_indices_span_their_axis_through_a_reshape(rows, columns, axis):
    model = ModelBuilder()
    ids = model.op("RESHAPE", [model.input("ids", [1, 900], "int32"), model.constant([900])], [900])
    table = model.constant(np.zeros((rows, columns), np.float32))
    shape = [900, columns] if axis == 0 else [rows, 900]
    model.output(model.op("GATHER", [table, ids], shape, axis=axis))
    net = tfl.Interpreter(model.build())
    (x,) = generate_inputs(net)
    assert (x.min(), x.max()) == (0, (rows, columns)[axis] - 1)
    net.run(x)


def test_an_index_that_is_shifted_first_stays_in_range():
    model = ModelBuilder()
    ids = model.op("ADD", [model.input("ids", [50], "int32"), model.constant([2])])
    table = model.constant(np.ones((3, 2), np.float32))
    model.output(model.op("EMBEDDING_LOOKUP", [ids, table], model.tensor("y", [50, 2])))
    net = tfl.Interpreter(model.build())
    assert net.run(*generate_inputs(net))[0].all()


def test_divisors_shapes_and_permutations_are_valid():
    model = ModelBuilder()
    quotient = model.op("DIV", [model.input(name, [4, 500], "int32") for name in "ab"])
    folded = model.op("RESHAPE", [quotient, model.input("shape", [2], "int32")], [40, 50])
    model.output(model.op("TRANSPOSE", [folded, model.input("order", [2], "int32")], [40, 50]))
    net = tfl.Interpreter(model.build())
    assert net.run(*generate_inputs(net))[0].shape == (40, 50)


def test_ranges_are_inclusive_and_real_under_float_io():
    net = tfl.Interpreter(passthrough("uint8"))
    assert set(generate_inputs(net, ranges={"x": (3, 5)})[0].flat) == {3, 4, 5}
    net = tfl.Interpreter(passthrough("int8", scale=0.01, zero_point=0), float_io=True)
    (x,) = generate_inputs(net, ranges={0: (-0.5, -0.25)})
    assert x.dtype == np.float32 and -0.5 <= x.min() < x.max() <= -0.25
    assert 1 < np.abs(generate_inputs(net)[0]).max() <= 1.28


@pytest.mark.parametrize("limits", [(5, 3), (0, 256), (0.2, 0.8), (0, np.nan), 7, ("a", "b")])
def test_bad_ranges_name_the_input(limits):
    with pytest.raises(tfl.ArgumentError, match="'x'"):
        generate_inputs(tfl.Interpreter(passthrough("uint8")), ranges={0: limits})


def test_a_given_array_is_kept_and_sets_the_shape(digits_path):
    net, x = tfl.Interpreter(digits_path), np.ones((3, 8, 8, 1))
    (kept,) = generate_inputs(net, {"image": x})
    assert kept.dtype == np.float32 and np.array_equal(kept, x)
    assert net.inputs[0].shape == x.shape


def test_files_go_by_order_name_and_number(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a=é.npy", 1)
    np.save("b.npy", 2)
    np.savez("named.npz", mask=3)
    np.savez_compressed("numbered.npz", 4, 5)
    assert read_inputs(["a=é.npy", "b.npy", "named.npz"]) == {0: 1, 1: 2, "mask": 3}
    assert read_inputs(["numbered.npz", "x:0=b.npy", "7=named.npz"]) == {0: 4, 1: 5, "x:0": 2, 7: 3}
    assert read_inputs(["b.npy", "numbered.npz"]) == {0: 4, 1: 5, 2: 2}
    with pytest.raises(tfl.ArgumentError, match="given twice"):
        read_inputs(["0=b.npy", "numbered.npz"])


def test_damaged_and_pickled_files_are_refused(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}]))
    np.save(tmp_path / "a.npy", np.arange(9))
    np.savez(tmp_path / "a.npz", np.arange(9))
    with pytest.raises(tfl.ArgumentError, match="cannot be read"):
        read_inputs([tmp_path / "objects.npy"])
    for name in ("a.npy", "a.npz"):
        whole = (tmp_path / name).read_bytes()
        for length in range(0, len(whole), 7):
            (tmp_path / "cut.npy").write_bytes(whole[:length])
            with pytest.raises(tfl.ArgumentError, match="cut"):
                read_inputs([tmp_path / "cut.npy"])

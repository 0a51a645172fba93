"""Where a model's bytes come from: bundles, mapped files and files over 2 GB."""

import io
import mmap
import os
import pickle
import random
import zipfile

import numpy as np
import pytest

import tflite_c as tfl
from support import models
from support.builders import ModelBuilder
from tflite_c.graph import bundle_members, read_graph


def zipped(files, method=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def bundle(method=zipfile.ZIP_STORED, prefix=b""):
    inner = prefix + zipped({"hand.tflite": models.identity((2,), "int8")}, method)
    return prefix + zipped({"DETECTOR": models.dense(), "a.txt": "a", "inner.task": inner}, method)


def weights_last(value):
    model = ModelBuilder()
    x = model.input("x", value.shape, value.dtype)
    model.output(model.op("MAXIMUM", [x, model.constant(value)]))
    return model.build(offset_buffers=True)


def move_weights(data, start):
    """The flatbuffer of `weights_last`, saying that the weights are at `start`."""
    old = int(read_graph(data).buffers.starts[1])
    return data[:old].replace(old.to_bytes(8, "little"), start.to_bytes(8, "little")), data[old:]


@pytest.mark.parametrize("mapped", [False, True])
@pytest.mark.parametrize("prefix", [b"", b"\0\0", b"\0\0\0"])
@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_models_in_a_bundle(tmp_path, method, prefix, mapped):
    path = tmp_path / "hands.task"
    path.write_bytes(bundle(method, prefix))
    expected = {"DETECTOR": models.dense(), "inner.task/hand.tflite": models.identity((2,), "int8")}
    assert bundle_members(path) == bundle_members(path.read_bytes()) == list(expected)
    for name, content in expected.items():
        assert bytes(tfl.Model(path, member=name, mmap=mapped)) == content
        assert bytes(tfl.Model(path.read_bytes(), member=name)) == content
    for name in (None, "a.txt"):
        with pytest.raises(tfl.ModelError, match=r"member=.*'DETECTOR', 'inner.task/hand.tflite'"):
            tfl.Model(path, member=name)


def test_arguments_that_do_not_apply(digits_path):
    assert bundle_members(digits_path) == []
    with pytest.raises(tfl.ArgumentError, match="not a bundle"):
        tfl.Model(digits_path, member="labels.txt")
    with pytest.raises(tfl.ArgumentError, match="path"):
        tfl.Model(models.dense(), mmap=True)
    with pytest.raises(tfl.ArgumentError, match="already read"):
        tfl.Model(tfl.Model(digits_path), mmap=True)


def test_damaged_bundles_raise_only_our_errors():
    rng, seeds, refused = random.Random(0), [bundle(), bundle(zipfile.ZIP_DEFLATED)], 0
    for _ in range(300):
        data = bytearray(rng.choice(seeds))
        data[rng.randrange(-400, 60)] ^= 1 << rng.randrange(8)
        try:
            assert bytes(tfl.Model(data, member="DETECTOR")) == models.dense()
        except tfl.ModelError:
            refused += 1
    assert 0 < refused < 300


@pytest.mark.parametrize("spare", [0, 16, 1024])
def test_a_mapped_file_is_padded_wherever_it_ends(tmp_path, run_python, spare):
    value, path = np.arange(4, dtype=np.float32), tmp_path / "m.tflite"
    start = mmap.PAGESIZE - spare - value.nbytes
    head, weights = move_weights(weights_last(value), start)
    path.write_bytes(head.ljust(start, b"\0") + weights)
    run_python(
        f"""
        import ctypes
        model = tfl.Model({str(path)!r}, mmap=True)
        data = model.subgraphs[0].tensors[1].data
        assert np.shares_memory(data, model.graph.data)
        assert len(ctypes.string_at(data.ctypes.data + data.size, 64)) == 64
        assert tfl.Interpreter(model).run(np.ones(4, "f"))[0].tolist() == [1, 1, 2, 3]
        """
    )
    model = tfl.Model(path, mmap=True)
    assert bytes(pickle.loads(pickle.dumps(model))) == path.read_bytes()
    if os.name != "nt":  # it is the file itself, and no copy
        with path.open("r+b") as file:
            file.seek(start)
            file.write(np.float32(9).tobytes())
        assert model.subgraphs[0].tensors[1].value()[0] == 9


@pytest.mark.parametrize(("dtype", "shift", "is_view"), [("i8", 4, 0), ("f4", 1, 0), ("i1", 1, 1)])
def test_only_misaligned_weights_are_copied(dtype, shift, is_view):
    value = np.arange(16, dtype=dtype)
    head, weights = move_weights(weights_last(value), 1024 + shift)
    graph = read_graph(head.ljust(1024 + shift, b"\0") + weights)
    tensor = graph.subgraphs[0].tensors[1]
    assert tensor.data.ctypes.data % value.itemsize == 0
    assert np.shares_memory(tensor.data, graph.data) == is_view
    assert tensor.value().tolist() == value.tolist()


@pytest.mark.skipif(os.name == "nt", reason="needs sparse files")
def test_weights_may_lie_past_4_gb(tmp_path):
    value, path = np.arange(4, dtype=np.float32), tmp_path / "large.tflite"
    head, weights = move_weights(weights_last(value), 2**32 + 64)
    with path.open("wb") as file:
        file.write(head)
        file.seek(2**32 + 64)
        file.write(weights)
    model = tfl.Model(path, mmap=True)
    assert (model.subgraphs[0].tensors[1].value().tolist(), model.files) == ([0, 1, 2, 3], {})

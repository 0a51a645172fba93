"""Where a model's bytes come from: bundles, mapped files and files over 2 GB."""

import io
import mmap
import os
import pickle
import random
import struct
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
    model.metadata["note"] = b"stays near the flatbuffer"
    return model.build(offset_buffers=True)


def move_weights(data, start):
    """A model of `weights_last` that says its weights are at `start`, and those weights."""
    buffers = read_graph(data).buffers
    moved = bytearray(data)
    words = np.frombuffer(moved, "<u8", len(data) // 8)
    words[words == buffers.starts[1]] = start
    return bytes(moved), buffers.as_bytes(1)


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


def test_inner_archives_have_a_size_limit(monkeypatch):
    monkeypatch.setattr("tflite_c.graph.archives.MAX_UNPACKED_BYTES", 2**20)
    data = zipped({"inner.task": zipped({"zeros": bytes(2**21)})}, zipfile.ZIP_DEFLATED)
    with pytest.raises(tfl.ModelError, match="more than 1 MiB"):
        bundle_members(data)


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
def test_a_mapped_file_is_padded_wherever_it_ends(tmp_path, run_python, engine, spare):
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
def test_the_flatbuffer_itself_ends_within_2_gb(tmp_path):
    data, path = bytearray(models.dense()), tmp_path / "large.tflite"
    struct.pack_into("<I", data, int(read_graph(data).buffers.starts[1]) - 4, 2**31)
    path.write_bytes(data)
    os.truncate(path, 2**31 + len(data))
    with pytest.raises(tfl.ModelError, match="2 GB limit"):
        tfl.Model(path, mmap=True)


@pytest.mark.skipif(os.name == "nt", reason="needs sparse files")
def test_weights_may_lie_past_4_gb(tmp_path, engine):
    value, path = np.arange(4, dtype=np.float32), tmp_path / "large.tflite"
    head, weights = move_weights(weights_last(value), 2**32 + 64)
    with path.open("wb") as file:
        file.write(head)
        file.seek(2**32 + 64)
        file.write(weights)
    model = tfl.Model(path, mmap=True)
    assert model.files == {}
    assert tfl.Interpreter(model).run(np.ones(4, "f"))[0].tolist() == [1, 1, 2, 3]


@pytest.mark.skipif(
    "TFLITE_C_TEST_LARGE" not in os.environ, reason="needs 6 GB: set TFLITE_C_TEST_LARGE"
)
@pytest.mark.parametrize("mapped", [False, True])
@pytest.mark.parametrize("xnnpack", [False, True])
def test_a_model_with_over_2_gb_of_weights_runs(tmp_path, engine, xnnpack, mapped):
    """Layer k of 36 moves each value k places along, so that all weights count."""
    layers, width, path = 36, 4096, tmp_path / "large.tflite"
    model, size = ModelBuilder(), 4 * width * width
    x = model.input("x", [1, width])
    for _ in range(layers):
        x = model.op("FULLY_CONNECTED", [x, model.tensor(None, [width, width], data=bytes(1)), -1])
    model.output(x)
    # Each buffer's size and offset are neighbours, and stand for one byte until replaced here.
    small = model.build(offset_buffers=True)
    head = small[: -16 * layers]
    for layer in range(layers):
        old = struct.pack("<QQ", 1, len(head) + 16 * layer)
        head = head.replace(old, struct.pack("<QQ", size, len(head) + size * layer))
    with path.open("wb") as file:
        file.write(head)
        for layer in range(layers):
            np.roll(np.eye(width, dtype=np.float32), layer, axis=0).tofile(file)
    values = np.arange(width, dtype=np.float32)[None]
    with tfl.Interpreter(tfl.Model(path, mmap=mapped), xnnpack=xnnpack) as net:
        assert net.run(values)[0].tolist() == np.roll(values, sum(range(layers))).tolist()
    path.unlink()

import os
import pickle
import stat
import subprocess
import sys
import time

import numpy as np
import pytest

import tflite_c as tfl
from support import models
from support.builders import ModelBuilder
from tflite_c.engines.litert import cache_folder
from tflite_c.engines.litert.library import is_bundled

pytestmark = pytest.mark.skipif(not is_bundled(), reason="this platform has no libLiteRt")

WIDTH = 256
X = np.random.default_rng(1).random((1, WIDTH), np.float32)
CHILD = f"""
from support import models
def check():
    cache = tfl.WeightsCache(path=sys.argv[2])
    net = tfl.Interpreter(sys.argv[1], xnnpack=tfl.XNNPack(cache))
    x = np.ones((1, {WIDTH}), np.float32)
    np.testing.assert_allclose(net.run(x)[0], models.dense_reference(x, {WIDTH}), atol=1e-4)
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "dense.tflite").write_bytes(models.dense(WIDTH))
    time.sleep(0.03)  # so that its digest is remembered
    return tmp_path / "dense.tflite"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / 'caché "1"' / "weights"


def check(source, folder, seed=0, **flags):
    net = tfl.Interpreter(source, xnnpack=tfl.XNNPack(tfl.WeightsCache(path=folder), **flags))
    np.testing.assert_allclose(net.run(X)[0], models.dense_reference(X, WIDTH, seed), atol=1e-4)
    return net


def entries(folder):
    return sorted(folder.glob("*.packed"))


def test_a_later_load_maps_the_entry(path, folder):
    check(path, folder)
    (entry,) = entries(folder)
    before = entry.stat()
    nets = [check(source, folder) for source in (tfl.Model(path, mmap=True), path.read_bytes())]
    assert entries(folder) == [entry] and entry.stat().st_ino == before.st_ino
    assert {net.engine for net in nets} == {"litert"}
    if sys.platform == "linux":
        with open("/proc/self/maps") as maps:
            assert maps.read().count(entry.name) == 2


def test_entries_are_private(path, folder):
    check(path, folder)
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert {stat.S_IMODE(file.stat().st_mode) for file in folder.iterdir()} == {0o600}
    (entry,) = entries(folder)
    entry.chmod(0o666)
    check(path, folder)
    assert stat.S_IMODE(entry.stat().st_mode) == 0o600


@pytest.mark.parametrize("pause", [0, 0.03])
def test_a_model_replaced_by_one_of_the_same_size_and_time(path, folder, pause):
    before = path.stat()
    for seed in range(4):
        path.write_bytes(models.dense(WIDTH, seed))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        time.sleep(pause)
        check(path, folder, seed)
    assert len(entries(folder)) == 4


def test_flags_and_builds_have_their_own_entries(path, folder, monkeypatch):
    check(path, folder)
    check(path, folder, qs8=False)
    monkeypatch.setattr(cache_folder, "_build", lambda: "another library or processor")
    check(path, folder)
    assert len(entries(folder)) == 3


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data + b"more",
        lambda data: data[:1000] + b"\x7f" * 4000 + data[5000:],
    ],
)
def test_a_damaged_entry_is_rebuilt(path, folder, damage, capfd):
    check(path, folder)
    (entry,) = entries(folder)
    before, good = entry.stat(), entry.read_bytes()
    time.sleep(0.02)
    entry.write_bytes(damage(good))
    os.utime(entry, ns=(before.st_atime_ns, before.st_mtime_ns))
    check(path, folder)
    assert [entry.stat().st_size for entry in entries(folder)] == [len(good)]
    assert capfd.readouterr().err == ""


def test_digests_that_are_swapped_or_garbled_are_not_believed(path, folder, tmp_path):
    other = tmp_path / "other.tflite"
    other.write_bytes(models.dense(WIDTH, 1))
    time.sleep(0.03)
    check(other, folder, 1)
    check(path, folder)
    memos = sorted(folder.glob("*.digest"))
    for text in [*(memo.read_bytes() for memo in memos), b"\xff"]:
        for memo in memos:
            memo.write_bytes(text)
        check(other, folder, 1)
        check(path, folder)


def test_the_oldest_entries_make_room_and_other_files_stay(folder, monkeypatch):
    check(models.dense(WIDTH), folder)
    (first,) = entries(folder)
    os.utime(first, (1, 1))
    (folder / "notes.txt").write_bytes(bytes(2**22))
    monkeypatch.setattr(cache_folder, "SIZE_LIMIT", int(2.5 * first.stat().st_size))
    for seed in (1, 2):
        check(models.dense(WIDTH, seed), folder, seed)
    assert len(entries(folder)) == 2 and not first.exists()
    assert (folder / "notes.txt").exists()


def test_a_kill_during_writing(path, folder, run_python):
    code = CHILD + "import os\nos.fsync = lambda _: os._exit(0)\ncheck()\nraise SystemExit(1)"
    run_python(code, path, folder)
    (partial,) = folder.glob("*.partial")
    assert not entries(folder)
    os.utime(partial, (1, 1))
    check(path, folder)
    assert len(entries(folder)) == 1 and not partial.exists()


def test_eight_processes_starting_at_once(path, folder):
    tests = os.path.dirname(os.path.dirname(__file__))
    code = f"import sys, numpy as np, tflite_c as tfl\n{CHILD}\ninput()\ncheck()"
    command = [sys.executable, "-c", code, path, folder]
    children = [subprocess.Popen(command, stdin=subprocess.PIPE, cwd=tests) for _ in range(8)]
    for child in children:
        child.stdin.write(b"\n")
        child.stdin.close()
    assert [child.wait() for child in children] == [0] * 8
    check(path, folder)
    assert len(entries(folder)) == 1 and not list(folder.glob("*.partial"))


@pytest.mark.parametrize(
    "obstacle",
    [
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))",
        "def full(_): raise OSError(28, 'No space left on device')\nos.fsync = full",
    ],
)
def test_a_full_disk(path, folder, run_python, obstacle):
    process = run_python(f"{CHILD}\nimport os\n{obstacle}\ncheck()", path, folder)
    assert process.stderr == ""
    assert not entries(folder) and not list(folder.glob("*.partial"))


def test_a_folder_that_cannot_be_made_or_written(path, folder):
    check(path, path / "below a file")
    check(path, folder)
    folder.chmod(0o500)
    try:
        check(path, folder)
        check(models.dense(WIDTH, 1), folder, 1)
    finally:
        folder.chmod(0o700)


def test_the_path_is_checked_and_pickled(path, folder):
    assert pickle.loads(pickle.dumps(tfl.WeightsCache(path=folder))).path == str(folder)
    for wrong in (path, 3):
        with pytest.raises(tfl.ArgumentError, match="folder"):
            tfl.WeightsCache(path=wrong)


@pytest.mark.parametrize("through", [None, "DEQUANTIZE"])
def test_layers_with_one_buffer_and_different_scales(folder, through):
    model, rng = ModelBuilder(), np.random.default_rng(0)
    dtype, fields = ("float32", {}) if through else ("int8", {"scale": 0.5, "zero_point": 0})
    x = model.input("x", (1, 32), dtype, **fields)
    stored = rng.integers(-3, 4, (32, 32), np.int8)
    for scale in (0.25, 0.5):
        weights = model.constant(stored, scale=scale, zero_point=0, buffer=1)
        if through:
            weights = model.op(through, [weights], model.tensor(None, (32, 32)))
        model.output(model.op("FULLY_CONNECTED", [x, weights, -1]))
    values = (4 * rng.integers(-2, 3, (1, 32))).astype(dtype)
    cache = tfl.WeightsCache(path=folder)
    net = tfl.Interpreter(model.build(), xnnpack=tfl.XNNPack(cache), optimize=False)
    for output, scale in zip(net.run(values), (0.25, 0.5), strict=True):
        np.testing.assert_array_equal(output, values.astype(float) @ stored.T * scale)

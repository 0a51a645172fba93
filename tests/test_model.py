import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tflite_c as tfl
from support import models

X = np.ones((1, 32), np.float32)


def check(source):
    assert_allclose(tfl.Interpreter(source).run(X)[0], models.dense_reference(X), atol=1e-5)


@pytest.mark.parametrize(
    "wrap", [bytes, bytearray, lambda b: memoryview(b"." + b)[1:], lambda b: np.frombuffer(b, "u1")]
)
def test_loads_from_any_bytes_like_object(wrap):
    check(wrap(models.dense()))


@pytest.mark.parametrize("wrap", [str, lambda path: path])
def test_loads_from_a_non_ascii_path(tmp_path, wrap):
    path = tmp_path / "модель 模型 é.TFLITE"
    path.write_bytes(models.dense())
    check(wrap(path))


def test_a_missing_file_is_the_builtin_error_too(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent") as caught:
        tfl.Model(tmp_path / "absent.tflite")
    assert isinstance(caught.value, tfl.TFLiteError)


def test_the_source_may_change_under_a_running_interpreter(run_python):
    run_python(
        """
        from support import models
        import pathlib
        buffer, path = bytearray(models.dense()), pathlib.Path("model.tflite")
        path.write_bytes(buffer)
        nets = [tfl.Interpreter(source, xnnpack=False) for source in (buffer, path)]
        buffer[:] = bytes(len(buffer))
        buffer.clear()
        path.write_bytes(b"")
        path.unlink()
        x = np.ones((2, 32), np.float32)
        for net in nets:
            np.testing.assert_allclose(net.run(x)[0], models.dense_reference(x), atol=1e-5)
        """
    )


def test_pickles_by_content(tmp_path):
    path = tmp_path / "model.tflite"
    path.write_bytes(models.dense())
    model = tfl.Model(path)
    check(model)
    pickled = pickle.dumps(model)
    path.unlink()
    check(pickle.loads(pickled))


def test_describes_itself(digits_path):
    model = tfl.Model(digits_path)
    assert list(model.signatures) == ["serving_default"]
    assert "CONV_2D" in [node.name for node in model.subgraphs[0].operators]
    assert [len(labels.split()) for labels in model.files.values()] == [10]
    assert not model.is_stateful
    assert bytes(model) == digits_path.read_bytes()

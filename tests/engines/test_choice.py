import numpy as np
import pytest

import tflite_c as tfl
from support import models
from support.builders import ModelBuilder
from tflite_c.engines import choice
from tflite_c.engines.litert.library import is_bundled

pytestmark = pytest.mark.skipif(not is_bundled(), reason="this platform has no libLiteRt")


@pytest.fixture(autouse=True)
def nothing_named(monkeypatch):
    monkeypatch.delenv("TFLITE_C_ENGINE", raising=False)
    monkeypatch.delenv("TFLITE_C_LIBRARY", raising=False)


def doubling(width=32):
    model = ModelBuilder()
    x = model.input("x", (1, width), signature=(-1, width))
    model.output(model.op("ADD", [x, x]))
    return model.build()


def test_a_small_proven_model_stays_on_the_c_api():
    net = tfl.Interpreter(doubling())
    assert (net.engine, net.threads) == ("tflite", 1)
    assert "small" in net.engine_reason


def test_the_anomaly_detector_is_such_a_model(data_dir):
    assert tfl.Interpreter(data_dir / "models/mlperf_tiny/ad01_int8.tflite").engine == "tflite"


@pytest.mark.parametrize(
    ("model", "keywords", "reason"),
    [
        (doubling(1 << 20), {}, "size"),
        (doubling(), {"threads": 2}, "threads"),
        (doubling(), {"shapes": {"x": (3, 32)}}, "shapes"),
        (doubling(), {"reference_kernels": True}, "reference"),
        (models.nonzero(), {}, "not proved"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_anything_else_runs_on_litert(model, keywords, reason):
    net = tfl.Interpreter(model, **keywords)
    assert net.engine == "litert"
    assert reason in net.engine_reason


def test_a_stateless_model_moves_when_its_shapes_change():
    net = tfl.Interpreter(doubling())
    for rows, engine in [(1, "tflite"), (5, "litert"), (1, "litert")]:
        x = np.random.default_rng(rows).random((rows, 32), np.float32)
        np.testing.assert_allclose(net.run(x)[0], x + x)
        assert net.engine == engine


def test_a_named_engine_stays():
    net = tfl.Interpreter(models.dense(), engine="tflite")
    net.run(np.ones((5, 32), np.float32))
    assert net.engine == "tflite"


def test_only_litert_gets_threads_by_default(monkeypatch):
    monkeypatch.setattr(choice, "default_threads", lambda cost: 2)
    nets = [tfl.Interpreter(models.dense(512), engine=name) for name in ("tflite", "litert")]
    assert [net.threads for net in nets] == [1, 2]


def test_a_named_library_takes_the_c_api(monkeypatch):
    path = tfl.load_library().path
    assert tfl.Interpreter(models.dense(512), library=path).engine == "tflite"
    with pytest.raises(tfl.ArgumentError, match="Leave one of them out"):
        tfl.Interpreter(models.dense(), library=path, engine="litert")
    monkeypatch.setenv("TFLITE_C_LIBRARY", path)
    assert tfl.Interpreter(models.dense(512)).engine == "tflite"


def test_the_variable_replaces_only_auto(monkeypatch):
    monkeypatch.setenv("TFLITE_C_ENGINE", " LiteRT\n")
    assert tfl.Interpreter(doubling()).engine == "litert"
    assert tfl.Interpreter(models.dense(), engine="tflite").engine == "tflite"
    monkeypatch.setenv("TFLITE_C_ENGINE", "gpu")
    with pytest.raises(tfl.ArgumentError, match="TFLITE_C_ENGINE must be one of"):
        tfl.Interpreter(models.dense())


def test_a_platform_without_litert(monkeypatch):
    monkeypatch.setattr(choice.litert, "is_bundled", lambda: False)
    net = tfl.Interpreter(models.dense(512))
    assert (net.engine, net.engine_reason) == ("tflite", "this installation has no libLiteRt")

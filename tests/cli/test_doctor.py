import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import tflite_c as tfl
from support.builders import ModelBuilder
from support.tool_helpers import command, command_json
from tflite_c.tools import child, diagnose, self_test


def model_of_the_self_test():
    model = ModelBuilder()
    x = model.input("x", [1, 16], signature=[-1, 16])
    values = np.arange(17 * 16, dtype=np.float32).reshape(17, 16) * 37 % 64 / 128 - 0.25
    weights = model.constant(values[1:], name="weights")
    bias = model.constant(values[0], name="bias")
    model.output(model.op("LOGISTIC", [model.op("FULLY_CONNECTED", [x, weights, bias], [1, 16])]))
    return model.build()


def test_the_shipped_model_is_the_one_built_here():
    shipped, built = (tfl.Interpreter(m) for m in (self_test.MODEL, model_of_the_self_test()))
    x = np.eye(16, dtype=np.float32)
    assert np.array_equal(shipped.run(x)[0], built.run(x)[0])


def test_a_healthy_installation():
    text = " ".join(command("doctor", TFLITE_C_LIBRARY=tfl.load_library().path).stdout.split())
    for engine in ("tflite", "litert"):
        assert f"{engine} {tfl.Interpreter(self_test.MODEL, engine=engine).library.version}" in text
    assert "TFLITE_C_LIBRARY names it" in text and "runs on tflite, because" in text
    assert text.count("passed") == 2 * len(self_test.CHECKS)


def test_a_named_library_that_does_not_load(tmp_path):
    found = command_json("doctor", "--library", tmp_path / "absent.so", status=1)
    tflite, litert = found["engines"]
    assert not found["ok"] and "absent.so" in tflite["problem"] and litert["problem"] is None


@pytest.mark.parametrize(("absent", "present"), [("litert", "tflite"), ("tflite", "litert")])
def test_one_engine_is_enough(absent, present, tmp_path, monkeypatch):
    def ignored(folder, names):
        return ["lib"] if Path(folder).name == absent else []

    shutil.copytree(Path(tfl.__file__).parent, tmp_path / "tflite_c", ignore=ignored)
    monkeypatch.chdir(tmp_path)
    found = command_json("doctor")
    loads = {engine["name"]: engine["problem"] is None for engine in found["engines"]}
    assert found["engine"] == present and loads == {absent: False, present: True}
    assert "does not load" in command("doctor", "--engine", absent, status=1).stdout


def test_an_old_library_skips_what_it_lacks():
    if not os.environ.get("TFLITE_C_TEST_OLD_LIBRARY"):
        pytest.skip("TFLITE_C_TEST_OLD_LIBRARY is not set")
    found = diagnose(os.environ["TFLITE_C_TEST_OLD_LIBRARY"], engine="tflite")
    statuses = {check.name: check.status for check in found.engines[0].self_test}
    assert found.ok and not found.engines[0].features["profiling"]
    assert (statuses["XNNPACK"], statuses["profiling"]) == ("passed", "skipped")


class Crash:
    def __reduce__(self):
        return os._exit, (9,)


def test_a_crash_fails_one_check(monkeypatch):
    monkeypatch.setattr(self_test, "CHECKS", {"crash": Crash(), **self_test.CHECKS})
    found = diagnose(engine="litert")
    first, *others = found.engines[0].self_test
    assert first == ("crash", "failed", "Its process crashed (exit status 9).") and not found.ok
    assert [check.status for check in others] == ["passed"] * 6


def test_a_wrong_answer_fails(monkeypatch):
    sabotage = "import numpy; numpy.exp = numpy.cosh; "
    monkeypatch.setattr(child, "_BOOTSTRAP", sabotage + child._BOOTSTRAP)
    found = diagnose(engine="tflite")
    assert not found.ok and "differs from NumPy's" in found.engines[0].self_test[0].detail

import os

import pytest

import tflite_c as tfl
from support.tool_helpers import command, command_json
from tflite_c.tools import diagnose, diagnosis
from tflite_c.tools.self_test import CHECKS


def test_a_healthy_installation():
    library = tfl.load_library()
    text = command("doctor", TFLITE_C_LIBRARY=library.path).stdout
    assert library.version in text and "TFLITE_C_LIBRARY names it" in text
    assert text.count("passed") == len(CHECKS)


def test_a_library_that_does_not_load(tmp_path):
    found = command_json("doctor", "--library", tmp_path / "absent.so", status=1)
    assert not found["ok"] and found["library"] is None and "absent.so" in found["problem"]


def test_an_old_library_skips_what_it_lacks():
    if not os.environ.get("TFLITE_C_TEST_OLD_LIBRARY"):
        pytest.skip("TFLITE_C_TEST_OLD_LIBRARY is not set")
    found = diagnose(os.environ["TFLITE_C_TEST_OLD_LIBRARY"])
    statuses = {check.name: check.status for check in found.self_test}
    assert found.ok and not found.library.features["profiling"]
    assert (statuses["XNNPACK"], statuses["profiling"]) == ("passed", "skipped")


def sabotaged(monkeypatch, code):
    prelude = f"import os, tflite_c.tools.self_test as t; {code}; "
    monkeypatch.setattr(diagnosis, "_CHILD", prelude + diagnosis._CHILD)
    return diagnose()


def test_a_crash_fails_one_check(monkeypatch):
    found = sabotaged(monkeypatch, "t.CHECKS['XNNPACK'] = lambda library: os._exit(9)")
    (failed,) = [check for check in found.self_test if check.status != "passed"]
    assert failed == ("XNNPACK", "failed", "crashed with status 9.")
    assert not found.ok and len(found.self_test) == len(CHECKS)


def test_a_wrong_answer_fails(monkeypatch):
    found = sabotaged(monkeypatch, "made = t._model(); t._model = lambda: made; t._BIAS += 1")
    assert not found.ok and "differs from NumPy's" in found.self_test[0].detail

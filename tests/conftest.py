import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tflite_c.engines.litert.library import is_bundled

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

TESTS = Path(__file__).parent


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """On Windows, skip a test that needs one of the features which that library lacks."""
    try:
        return (yield)
    except Exception as error:
        lack = re.search(r"lacks support for (Python delegates|allocation q\w+|NNAPI)", str(error))
        if lack and sys.platform == "win32":
            pytest.skip(f"the library {lack[0]}")
        raise


@pytest.fixture(params=["tflite", "litert"])
def engine(request, monkeypatch):
    """Runs a test on each engine, its child processes too."""
    if request.param == "litert" and not is_bundled():
        pytest.skip("this platform has no libLiteRt")
    monkeypatch.setenv("TFLITE_C_ENGINE", request.param)
    return request.param


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public models and conformance cases."""
    folder = os.environ.get("TFLITE_C_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("TFLITE_C_TEST_DATA does not name the folder of test data")
    return Path(folder)


@pytest.fixture(scope="session")
def digits_path():
    return TESTS.parent / "examples" / "digits.tflite"


@pytest.fixture
def run_python(tmp_path):
    """Runs code that may crash or hang in a child, which must exit cleanly. Returns the process.

    The code starts with `np` and `tfl` imported, and can import the modules in tests/.
    """

    def run(code, *arguments, timeout=120):
        prelude = f"import sys; sys.path.insert(0, {str(TESTS)!r})\n"
        prelude += "import numpy as np, tflite_c as tfl\n"
        process = subprocess.run(
            [sys.executable, "-X", "faulthandler", "-c", prelude + textwrap.dedent(code)]
            + [str(argument) for argument in arguments],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=timeout,
            check=False,
        )
        assert process.returncode == 0, process.stdout + process.stderr
        return process

    return run

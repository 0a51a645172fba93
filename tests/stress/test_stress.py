"""A quick, seeded part of each stress run. `python tests/stress/run.py` is the full size."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [
    pytest.mark.usefixtures("engine"),
    pytest.mark.skipif(sys.platform != "linux", reason="needs /proc, fork and rlimits"),
]


def stress(*arguments):
    command = [sys.executable, Path(__file__).parent / "run.py", *arguments]
    process = subprocess.run(command, capture_output=True, text=True, timeout=900, check=False)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def test_nothing_leaks_and_planted_leaks_are_caught():
    assert stress("leaks", "--count", "60").count("caught") == 3


def test_threads_get_their_own_answers():
    assert "'run'" in stress("threads", "--seconds", "3")


def test_corrupted_models_run_or_are_refused():
    report = stress("corrupted", "--count", "250")
    assert "'ran'" in report and "'refused'" in report


def test_a_crash_a_hang_and_a_foreign_error_are_told_apart(run_python):
    run_python(
        """
        import itertools, os
        from stress import corrupted
        corrupted.HANG_SECONDS = 1
        works = [os.abort, lambda: sum(itertools.count()), lambda: 1 / 0, lambda: tfl.Model(b"")]
        outcomes = list(map(corrupted.outcome_in_child, works))
        assert outcomes == ["SIGABRT", "hang", "foreign error", "refused"], outcomes
        """
    )

"""Unmodified programs give the same results through the shims as on Google's packages.

Opt-in: docs/migration.md tells how to make the two environments.
"""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

SCRIPT = Path(__file__).parents[1] / "support" / "compat_programs.py"
PYTHONS = {"ours": "TFLITE_C_TEST_PROGRAMS_PYTHON", "google": "TFLITE_C_TEST_RUNTIME_PYTHON"}


@pytest.mark.skipif(
    not all(map(os.environ.get, PYTHONS.values())), reason=f"needs {' and '.join(PYTHONS.values())}"
)
@pytest.mark.parametrize("program", ["openwakeword", "basic_pitch", "birdnet"])
def test_same_results(program, tmp_path):
    results = []
    for runtime, variable in PYTHONS.items():
        file = tmp_path / f"{runtime}.npz"
        subprocess.run([os.environ[variable], SCRIPT, program, runtime, file], check=True)
        with np.load(file) as arrays:
            results.append(dict(arrays))
    ours, theirs = results
    assert ours.keys() == theirs.keys()
    for name, values in theirs.items():
        assert values.any(), name
        assert ours[name].shape == values.shape, name
        difference = np.abs(ours[name] - values).max() / np.abs(values).max()
        print(f"{program} {name} {values.shape}: {difference:.1e} of the greatest value")
        assert difference < 1e-3, name

"""Each known fault: the right answer with its quirk, and the fault itself without."""

import platform
import sys

import pytest

from support.faults import FAULTS


@pytest.mark.parametrize("xnnpack", [True, False])
@pytest.mark.parametrize("name", FAULTS)
def test_the_answer_is_right(name, engine, xnnpack):
    FAULTS[name].check(xnnpack=xnnpack)


@pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="the faults were seen there"
)
def test_each_quirk_is_still_needed(engine, run_python):
    """After an upgrade, the names that this prints are those of faults that are gone."""
    code = """
        from support.faults import FAULTS, shows_without_its_quirk
        engine = sys.argv[1]
        for name, case in FAULTS.items():
            if engine in case.shown_by and not shows_without_its_quirk(case, engine):
                print(name)
        """
    assert run_python(code, engine).stdout.split() == []

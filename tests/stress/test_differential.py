"""A quick, seeded part of `python tests/stress/run.py differential`."""

import pytest

pytestmark = pytest.mark.skipif("sys.platform != 'linux'", reason="needs fork and rlimits")


def test_random_graphs_give_numpys_answers(engine, run_python):
    code = """
        from stress.differential import examine
        print(*set().union(*map(examine, range(100))))
        """
    assert {"forms", "ignored_scales", "folded"} <= set(run_python(code).stdout.split())


def test_a_missing_quirk_is_noticed(engine, run_python):
    run_python(
        """
        from stress import differential
        from support.fault_checks import remove_quirk
        remove_quirk("ignored_scales")
        assert any(differential.run([seed]).keys() != {"ran"} for seed in range(100))
        """
    )

"""The best configuration, from times whose answer is known."""

import math

import numpy as np
import pytest

from tflite_c.benchmarking import Comparison, OutputDifference, Result
from tflite_c.benchmarking.advice import advise


def measured(backend, threads, median, stalls=0, stall=0):
    """Ten rounds of 100 calls, of which `stalls` take `stall` microseconds."""
    calls = np.array([median] * (100 - stalls) + [stall] * stalls, float)
    known = {"backend": backend, "label": backend, "threads": threads, "median_us": median}
    known |= {"mean_us": calls.mean(), "p99_us": np.percentile(calls, 99), "optimize": True}
    return {Result(**dict.fromkeys(Result._fields) | known): [calls] * 10}


def apart(backend, against, relative, steps=None):
    return Comparison(backend, against, 1, (OutputDifference("y", 1, relative, steps, 1, True),))


ONE = measured("default", 1, 160) | measured("xnnpack", 1, 60)


@pytest.mark.parametrize(
    ("two", "threads"),
    [
        (measured("xnnpack", 2, 40), 2),
        (measured("xnnpack", 2, 59.5), 1),  # within the noise
        (measured("xnnpack", 2, 40, 2, 77_000), 1),
        (measured("xnnpack", 2, 40, 2, 200), 1),  # only the tail is bad
        (measured("xnnpack", 2, 40, 1, 6000), 1),  # only the mean is
    ],
)
def test_a_low_median_does_not_make_up_for_a_bad_mean_or_tail(two, threads):
    best, cautions = advise(ONE | two, [])
    assert (best.backend, best.threads, cautions) == ("xnnpack", threads, [])


def test_there_is_a_caution_when_none_is_steady():
    best, (caution,) = advise(measured("default", 1, 160) | measured("xnnpack", 1, 9, 2, 900), [])
    assert best.backend == "xnnpack" and "machine busy" in caution


@pytest.mark.parametrize(
    ("relative", "steps", "warns"),
    [
        (1e-3, None, False),
        (0.3, None, True),
        (math.inf, None, True),
        (0.5, 1, False),
        (0.5, 9, True),
    ],
)
def test_outputs_that_disagree_get_a_caution(relative, steps, warns):
    best, cautions = advise(ONE, [apart("xnnpack", "default", relative, steps)])
    assert best.backend == "xnnpack" and ["disagree" in text for text in cautions] == [True] * warns


def test_two_backends_that_are_wrong_alike_are_both_named():
    wrong = [apart(backend, "reference", 1) for backend in ("default", "xnnpack")]
    best, cautions = advise(ONE | measured("reference", 1, 5), wrong)
    assert best.backend == "xnnpack"
    assert [text.split()[3] for text in cautions] == ["default", "xnnpack"]

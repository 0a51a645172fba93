"""Speed-ups and output differences, on numbers whose answers are known."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays

from tflite_c import Quantization
from tflite_c.benchmarking.configuration import thread_sweep
from tflite_c.benchmarking.differences import detection_difference, difference
from tflite_c.benchmarking.speedup import speedup
from tflite_c.tools.predictions import Detector


def noisy_rounds(random, median, count):
    """Each round is 20% off as a whole, which is far more than its calls' own spread tells."""
    return [median * random.lognormal(random.normal(0, 0.2), 0.05, 40) for _ in range(count)]


@pytest.mark.parametrize("count", [5, 20])
def test_the_interval_covers_the_true_ratio(count):
    random = np.random.default_rng(0)
    found = [
        speedup(noisy_rounds(random, 1, count), noisy_rounds(random, 3, count)) for _ in range(100)
    ]
    assert sum(each.low <= 3 <= each.high for each in found) >= 93
    assert sum(each.within_noise for each in found) <= 5


def test_noise_that_both_sides_meet_cancels():
    rounds = noisy_rounds(np.random.default_rng(0), 1, 20)
    found = speedup(rounds, [1.1 * times for times in rounds])
    assert found.ratio == pytest.approx(1.1) and not found.within_noise
    assert speedup(rounds, [1.01 * times for times in rounds]).within_noise


def test_too_few_rounds_claim_nothing():
    assert speedup([np.ones(99)] * 4, [np.full(99, 9.0)] * 4) == (9, 0, math.inf)


def test_the_sweep_ends_at_the_cores():
    sweeps = [thread_sweep(cores) for cores in (1, 2, 6, 64)]
    assert sweeps == [[1], [1, 2], [1, 2, 4, 6], [1, 2, 4, 8, 16]]


@given(arrays(np.float32, (2, 3)), arrays(np.float32, (2, 3)))
def test_neither_side_is_the_truth(a, b):
    found = difference("y", None, [(a, b)])
    assert found == difference("y", None, [(b, a)])
    assert (found.absolute == 0) == np.array_equal(a, b, equal_nan=True)
    assert difference("y", None, [(a, a)])[1:5] == (0, 0, None, 1)


def test_float_errors_are_the_worst_over_all_pairs():
    pairs = [([1.0, 4.0], [1.5, 4.0]), ([0.2, 0.1], [0.1, 0.2])]
    assert difference("y", None, np.array(pairs)) == ("y", 0.5, 0.5, None, 0.5, True)


def test_quantized_errors_count_steps_and_ties_agree():
    quantization = Quantization(np.float32([0.5]), np.int64([0]))
    found = difference("y", quantization, [(np.int8([-128, 127, 127]), np.int8([127, 0, 0]))])
    assert (found.steps, found.absolute, found.top1_agreement) == (255, 127.5, 0)
    assert difference("y", quantization, [(np.int8([5, 5]), np.int8([4, 5]))]).top1_agreement == 1


@pytest.mark.parametrize(
    ("a", "b", "absolute"),
    [
        (np.int64([2**62]), np.int64([2**62 + 1]), 1),
        (np.array([True]), np.array([False]), 1),
        (np.complex64([3]), np.complex64([4j]), 5),
        (np.array([np.nan, 1]), np.array([1.0, 1]), math.inf),
        (np.zeros(2), np.zeros(3), math.inf),
        (np.zeros((0, 2)), np.zeros((0, 2)), 0),
        (np.array([b"a"], object), np.array([b"b"], object), math.inf),
        (np.array(b"a", object), np.array(b"a", object), 0),
        (np.array(1.0), np.array(3.0), 2),
    ],
)
def test_other_kinds_of_output(a, b, absolute):
    assert difference("y", None, [(a, b)]).absolute == absolute


CAT, DOG, FAINT = (1, 0.9, 0.1), (17, 0.89, 0.5), (40, 0.31, 0.3)  # class, score and place


@pytest.mark.parametrize(
    ("a", "b", "error"),
    [
        ([CAT, DOG], [DOG, CAT], 0),
        ([CAT, DOG], [(17, 0.91, 0.5), CAT], 0.02),
        ([CAT, DOG], [CAT, (17, 0.89, 0.53)], 0.03),
        ([CAT, FAINT], [CAT], 0.01),  # it fell below the threshold
        ([CAT, DOG, (5, 0.6, 0.2)], [CAT, DOG, (9, 0.598, 0.7)], 0.002),  # or off a full list
        ([CAT, DOG], [CAT], 0.59),
        ([CAT], [(2, 0.9, 0.1)], 0.6),
        ([CAT], [(1, 0.9, 0.6)], 0.5),
        ([CAT], [(1, 0.9, math.nan)], math.inf),
        ([], [], 0),
    ],
)
def test_detections_are_compared_as_sets_of_boxes(a, b, error):
    def outputs(rows):
        classes, scores, places = np.array([*rows, *[(7, 7, 7)] * 3])[:3].T  # junk beyond the count
        return np.add.outer(places, [0, 0, 0.2, 0.2]), classes, scores, np.array([len(rows)])

    for pair in ((a, b), (b, a)):
        found = detection_difference(Detector((), 90, 0.3), [tuple(map(outputs, pair))])
        assert found.absolute == found.relative == pytest.approx(error)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tflite_c as tfl
from support.patterns import deconvolution, one_pattern
from support.rule_checks import assert_same_results, check, check_resize, load, random_inputs

RULE = "tiled_deconvolutions"


@given(
    st.integers(2, 4),
    st.sampled_from([1, 3, 20]),
    st.sampled_from(["constant", "computed", "mediapipe"]),
    st.sampled_from(["float32", "float16"]),
    st.sampled_from(["SAME", "VALID"]),
)
def test_any_tile(size, channels, form, weights, padding):
    options = {"form": form, "weights": weights, "padding": padding}
    model = one_pattern(deconvolution, [2, 17, 16, 5], size, channels, **options)
    fast, _ = check(model, RULE)
    assert form == "computed" or fast.delegation().fully_delegated


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [({"fused_activation_function": "RELU"}, 1e-5), ({"weights": "int8"}, 0.02)],
)
def test_activations_and_int8_weights(options, tolerance):
    model = one_pattern(deconvolution, [1, 12, 11, 16], 2, 4, **options)
    fast, plain = load(model), load(model, optimize=False)
    assert_same_results(fast, plain, random_inputs(plain), tolerance)
    assert RULE in fast.rewrites


def test_a_computed_shape_follows_a_resize():
    model = one_pattern(
        deconvolution, [1, 1, 1, 5], 2, 3, form="computed", signature=[-1, -1, -1, 5]
    )
    fast, plain = check(model, RULE)
    for shape in ([2, 7, 9, 5], [1, 30, 2, 5]):
        assert check_resize(fast, plain, [shape])
        assert RULE in fast.rewrites
    check_resize(fast, plain, [[0, 7, 9, 5]])


def test_a_constant_shape_keeps_its_meaning_after_a_resize():
    fast, plain = check(one_pattern(deconvolution, [1, 12, 12, 5], 2, 3), RULE)
    check_resize(fast, plain, [[1, 13, 12, 5]])


def test_an_output_that_cuts_its_last_tiles_stays():
    check(one_pattern(deconvolution, [1, 12, 12, 5], 2, 3, short=1), RULE, fires=False)


def test_a_users_own_operator_is_not_bypassed():
    @tfl.custom_operator("Convolution2DTransposeBias")
    def sevens(*_):
        return np.full((2, 34, 32, 3), 7, np.float32)

    model = one_pattern(deconvolution, [2, 17, 16, 5], 2, 3, form="mediapipe")
    net = load(model, operators=[sevens])
    assert (net.run(*random_inputs(net))[0] == 7).all()

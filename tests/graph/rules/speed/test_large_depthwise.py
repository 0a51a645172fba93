import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.patterns import convolution, one_pattern
from support.rule_checks import assert_same_results, check, check_resize, load, random_inputs

RULE = "large_depthwise"
pairs = st.tuples(st.integers(1, 3), st.integers(1, 3))


@given(
    kernel=st.sampled_from([(7, 7), (6, 6), (3, 9), (31, 1), (1, 26), (13, 8), (2, 13)]),
    extra=st.tuples(st.integers(0, 5), st.integers(0, 5)),
    kind=st.sampled_from(["depthwise", "grouped"]),
    strides=pairs,
    dilations=pairs,
    padding=st.sampled_from(["SAME", "VALID"]),
    weights=st.sampled_from(["float32", "float16"]),
)
def test_any_filter(kernel, extra, **options):
    spans = [(taps - 1) * gap + 1 for taps, gap in zip(kernel, options["dilations"], strict=True)]
    shape = [2, *(span + more for span, more in zip(spans, extra, strict=True)), 8]
    fast, _ = check(one_pattern(convolution, shape, kernel, **options), RULE)
    assert fast.delegation().fully_delegated


@pytest.mark.parametrize("activation", ["RELU", "RELU6"])
def test_the_activation_follows_the_sum(activation):
    model = one_pattern(convolution, [1, 9, 9, 8], (7, 7), activation=activation)
    fast, plain = load(model), load(model, optimize=False)
    assert_same_results(fast, plain, random_inputs(plain, 5))
    assert RULE in fast.rewrites


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_it_follows_a_resize(padding):
    model = one_pattern(
        convolution, [1, 9, 9, 8], (7, 7), padding=padding, signature=[-1, -1, -1, 8]
    )
    fast, plain = check(model, RULE)
    for shape in ([3, 20, 7, 8], [1, 7, 12, 8], [1, 9, 9, 8]):
        assert check_resize(fast, plain, [shape])
        assert RULE in fast.rewrites
    for shape in ([1, 2, 1, 8], [0, 9, 9, 8], [1, 9, 9, 4]):
        check_resize(fast, plain, [shape])


def test_padding_that_depends_on_the_size():
    arguments = convolution, [1, 10, 10, 8], (7, 7)
    check(one_pattern(*arguments, strides=(2, 2), signature=[1, -1, -1, 8]), RULE, fires=False)
    assert check_resize(*check(one_pattern(*arguments, strides=(2, 2)), RULE), [[1, 11, 11, 8]])


@pytest.mark.parametrize("kernel", [(3, 3), (7, 7)])
def test_a_grouped_convolution_with_int8_weights(kernel):
    model = one_pattern(convolution, [1, 9, 9, 16], kernel, kind="grouped", weights="int8")
    fast, plain = load(model), load(model, optimize=False)
    assert_same_results(fast, plain, random_inputs(plain), tolerance=0.02)
    assert RULE in fast.rewrites


@pytest.mark.parametrize(
    ("channels", "kernel", "kind"),
    [(8, (5, 5), "depthwise"), (3, (7, 7), "depthwise"), (8, (7, 7), "full")],
)
def test_others_stay(channels, kernel, kind):
    check(one_pattern(convolution, [1, 9, 9, channels], kernel, kind=kind), RULE, fires=False)

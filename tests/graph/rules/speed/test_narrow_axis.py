import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.builders import ModelBuilder
from support.rule_checks import check, check_resize


def rotary(batch, half, *, strided, signature=False, activation="NONE"):
    """Turns the two halves of the last axis by angles that the axis before it shares."""
    model, rank = ModelBuilder(), len(batch) + 1

    def tensor(last, leading=batch, make=model.tensor):
        marks = [-1, *leading[1:], last] if signature else None
        return make(None, [*leading, last], signature=marks)

    x, angle = tensor(2 * half, make=model.input), tensor(half, [*batch[:-1], 1], model.input)
    lead = [0] * (rank - 1)

    def part(which):
        if not strided:
            bounds = [[*lead, which * half], [*([-1] * (rank - 1) if signature else batch), half]]
            return model.op("SLICE", [x, *map(model.constant, bounds)], tensor(half))
        bounds = [[*lead, which], [*lead, 2 * half], [1] * (rank - 1) + [2]]
        masks = dict.fromkeys(["begin_mask", "end_mask"], 2 ** (rank - 1) - 1)
        return model.op("STRIDED_SLICE", [x, *map(model.constant, bounds)], tensor(half), **masks)

    a, b = part(0), part(1)
    scaled = model.op("MUL", [angle, model.constant(np.arange(1, half + 1, dtype=np.float32))])
    sin, cos = model.op("SIN", [scaled]), model.op("COS", [scaled])
    halves = [
        model.op(
            name,
            [model.op("MUL", [first, cos]), model.op("MUL", [second, sin])],
            fused_activation_function=activation,
        )
        for name, first, second in [("SUB", a, b), ("ADD", b, a)]
    ]
    model.output(model.op("CONCATENATION", halves, tensor(2 * half), axis=-1))
    return model


@given(
    st.lists(st.integers(1, 2), min_size=1, max_size=2),
    st.integers(2, 4),
    st.booleans(),
    st.booleans(),
    st.sampled_from(["NONE", "RELU"]),
)
def test_narrow_axis(outer, half, strided, signature, activation):
    batch = [*outer[:-1], 90 * outer[-1], 33]
    model = rotary(batch, half, strided=strided, signature=signature, activation=activation)
    fast, plain = check(model, "narrow_axis")
    more = [batch[0] + 1, *batch[1:]]
    check_resize(fast, plain, [[*more, 2 * half], [*more[:-1], 1, half]])
    check_resize(fast, plain, [[*batch, 2 * half + 2], [*batch, 1]])
    check_resize(fast, plain, [[*batch, 2 * half], [half]])
    if not signature:  # with one, the library finds out only while it runs
        assert not check_resize(fast, plain, [[*batch, 2 * half], [*batch, half + 1]])


def test_every_tensor_of_a_narrow_region_can_be_kept():
    model = rotary([200, 30], 2, strided=False)
    for node in model.nodes:
        check(model, "narrow_axis", keep=node["outputs"])


@pytest.mark.parametrize(("batch", "half"), [([200, 30], 32), ([5, 6], 2)])
def test_wide_or_small_regions_stay(batch, half):
    check(rotary(batch, half, strided=False), "narrow_axis", fires=False)

import numpy as np
import pytest

from support.patterns import mel_bands, one_pattern
from support.rule_checks import SPECIAL, assert_close, check, check_resize, random_inputs

RULE = "projected_spectra"


@pytest.mark.parametrize("length", [128, 2048])
@pytest.mark.parametrize("dynamic", [False, True])
def test_the_transform_goes(length, dynamic):
    model = one_pattern(
        mel_bands, [2, 5, length], 24, signature=[-1, -1, length] if dynamic else None
    )
    fast, plain = check(model, RULE, special=())
    assert {"MUL", "RFFT2D"} <= {node.name for node in fast.delegation().nodes if node.removed}
    assert check_resize(fast, plain, [[3, 7, length]]) == dynamic
    assert RULE in fast.rewrites
    for shape in ([2, 5, 1], [0, 5, length]):
        check_resize(fast, plain, [shape])


@pytest.mark.parametrize("value", SPECIAL)
def test_a_sample_that_is_not_finite_spoils_its_own_frame_alone(value):
    fast, plain = check(one_pattern(mel_bands, [8, 256], 24), RULE, special=())
    (x,) = random_inputs(fast)
    x[3, 77] = value
    (got,), (wanted,) = fast.run(x), plain.run(x)
    assert not np.isfinite([got[3], wanted[3]]).any()
    assert_close(np.delete(got, 3, axis=0), np.delete(wanted, 3, axis=0))


def test_a_kept_real_part_is_still_computed():
    model = one_pattern(mel_bands, [8, 256], 24)
    check(model, RULE, fires=False, special=(), keep=model.nodes[-1]["inputs"][:1])

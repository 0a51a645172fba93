import numpy as np
import pytest

from support.builders import ModelBuilder
from support.patterns import magnitudes, one_pattern, part, spectrum
from support.rule_checks import SPECIAL, assert_close, check, check_resize, load, random_inputs

RULE = "spectra"
PARTS = {"REAL": np.real, "IMAG": np.imag, "COMPLEX_ABS": np.abs, "CAST": np.real}


def all_parts(shape, signature=None):
    model = ModelBuilder()
    numbers = spectrum(model, model.input("x", shape, signature=signature))
    model.output(*(part(model, numbers, name) for name in PARTS))
    return model


@pytest.mark.parametrize("length", [128, 256, 512, 1024, 2048, 4096])
def test_every_part_matches_numpy(length):
    fast, _ = check(all_parts([2, 5, length]), RULE, special=())
    (x,) = random_inputs(fast)
    for got, take in zip(fast.run(x), PARTS.values(), strict=True):
        assert_close(got, take(np.fft.rfft(x.astype(float))), 1e-6)
    assert "RFFT2D" in {node.name for node in fast.delegation().nodes if node.removed}


def test_silence_stays_zero():
    net = load(one_pattern(magnitudes, [8, 256]))
    assert not net.run(np.zeros((8, 256), np.float32))[0].any()
    assert RULE in net.rewrites


@pytest.mark.parametrize("value", SPECIAL)
def test_a_sample_that_is_not_finite_spoils_its_own_frame_alone(value):
    fast, plain = check(one_pattern(magnitudes, [8, 256]), RULE, special=())
    (x,) = random_inputs(fast)
    x[3, 77] = value
    (got,), (wanted,) = fast.run(x), plain.run(x)
    assert not np.isfinite([got[3], wanted[3]]).any()
    assert_close(np.delete(got, 3, axis=0), np.delete(wanted, 3, axis=0))


@pytest.mark.parametrize("signature", [[-1, 9, 256], [1, -1, 256], [-1, -1, 256]])
def test_it_follows_a_resize(signature):
    fast, plain = check(all_parts([1, 9, 256], signature), RULE, special=())
    assert check_resize(fast, plain, [[7 if size < 0 else size for size in signature]])
    assert RULE in fast.rewrites
    for shape in ([2, 3, 256], [1, 9, 200], [1, 9, 300], [0, 9, 256]):
        check_resize(fast, plain, [shape])


@pytest.mark.parametrize("shape", [[1, 512], [20, 64]])
def test_small_transforms_stay(shape):
    check(one_pattern(magnitudes, shape), RULE, fires=False, special=())


def test_a_transform_whose_complex_result_is_needed_stays():
    model = all_parts([9, 256])
    model.output(model.nodes[-1]["inputs"][0])
    check(model, RULE, fires=False, special=())

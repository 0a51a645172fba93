"""Compares a model that a rule for speed rewrote with the same model under optimize=False."""

import warnings

import numpy as np

import tflite_c as tfl

SPECIAL = (np.nan, np.inf, -np.inf)


def load(model, **settings):
    data = model if isinstance(model, bytes) else model.build()
    return tfl.Interpreter(data, **{"threads": 1, "engine": "litert"} | settings)


def random_inputs(net, scale=1.0, special=()):
    rng = np.random.default_rng(0)
    arrays = [(scale * rng.standard_normal(t.shape)).astype(t.dtype) for t in net.inputs]
    for array in arrays:
        if special and array.size:
            array.flat[rng.integers(array.size, size=len(special))] = special
    return arrays


def assert_close(got, wanted, tolerance=1e-5):
    """Within a share of the largest finite value. NaN and infinities must match exactly."""
    assert got.shape == wanted.shape
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * float(scale))


def assert_same_results(fast, plain, inputs, tolerance=1e-5):
    with warnings.catch_warnings():
        warnings.simplefilter("error", tfl.FallbackWarning)
        results = fast.run(*inputs)
    for got, wanted in zip(results, plain.run(*inputs), strict=True):
        assert_close(got, wanted, tolerance)


def check(model, rule, *, fires=True, special=SPECIAL, tolerance=1e-5, **settings):
    """Both agree on ordinary, tiny, huge and `special` values. Returns the two interpreters."""
    data = model.build()
    fast, plain = load(data, **settings), load(data, optimize=False, **settings)
    for arguments in [(1.0,), (1e-25,), (1e30,), (1.0, special)]:
        assert_same_results(fast, plain, random_inputs(plain, *arguments), tolerance)
    assert (rule in fast.rewrites) == fires
    return fast, plain


def check_resize(fast, plain, shapes, tolerance=1e-5):
    """Both take `shapes` or both refuse them, and then they agree. Returns which it was."""
    refusals = []
    for net in (fast, plain):
        try:
            net.resize(dict(enumerate(shapes)))
        except tfl.ShapeError as error:
            refusals.append(str(error))
    assert not refusals or refusals == [refusals[0]] * 2
    assert_same_results(fast, plain, random_inputs(plain), tolerance)
    return not refusals

"""Compares a model that a speedup rewrote with the same model under optimize=False."""

import warnings

import numpy as np

import tflite_c as tfl


def node_names(net):
    """The operators of the program that `net` runs."""
    return [node.name for node in net._ref.executor.program.subgraphs[0].operators]


def random_inputs(net, *, special=False):
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal(tensor.shape).astype(tensor.dtype) for tensor in net.inputs]
    if special:
        for array in arrays:
            array.flat[rng.integers(array.size, size=3)] = np.nan, np.inf, -np.inf
    return arrays


def assert_same_results(fast, plain, inputs, tolerance=1e-5):
    with warnings.catch_warnings():
        warnings.simplefilter("error", tfl.FallbackWarning)
        results = fast.run(*inputs)
    for got, wanted in zip(results, plain.run(*inputs), strict=True):
        assert got.shape == wanted.shape
        # In the plain model, some default kernels turn NaN into infinity.
        wanted[np.isnan(got) & np.isposinf(wanted)] = np.nan
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
        np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * scale)


def check(model, rewrite, *, fires=True, **settings):
    """Both agree on ordinary, NaN and infinite values. Returns the two interpreters."""
    data, settings = model.build(), {"threads": 1} | settings
    fast = tfl.Interpreter(data, **settings)
    plain = tfl.Interpreter(data, optimize=False, **settings)
    if fires is not None:
        assert (rewrite in fast.rewrites) == fires
    for special in (False, True):
        assert_same_results(fast, plain, random_inputs(plain, special=special))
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

"""Seeded random graphs, in which the rules meet each other's output."""

from functools import partial

import numpy as np
import pytest

import tflite_c as tfl
from support import patterns
from support.builders import ModelBuilder
from support.rule_checks import assert_close, load, random_inputs
from tflite_c.graph.rules.speed import RULE_NAMES

SIZE = 8192  # of the tensors between patterns
# For each rule: a pattern on which it fires, and the shape of that pattern's input.
ROUNDING = {
    "called_composites": (patterns.composite, [64, 128]),
    "computed_reshapes": (patterns.flattened, [64, 4, 32]),
    "large_depthwise": (partial(patterns.convolution, kernel=(7, 7)), [2, 16, 16, 16]),
    "loop_inputs": (partial(patterns.recurrence, units=64), [8, 16, 64]),
    "loop_outputs": (partial(patterns.recurrence, units=32), [4, 64, 32]),
    "matmul_operands": (partial(patterns.cache_product, repeats=4, keys=True), [1, 2, 128, 32]),
    "narrow_axis": (patterns.halves, [2, 1024, 4]),
    "projected_spectra": (partial(patterns.mel_bands, bands=32), [32, 256]),
    "spectra": (patterns.magnitudes, [64, 128]),
    "tiled_deconvolutions": (partial(patterns.deconvolution, size=2, channels=2), [1, 32, 32, 8]),
}
# These differ by whole steps, which later patterns would spread. So they end branches.
QUANTIZING = {
    "int16_activations": (
        partial(patterns.quantized, name="TANH", dtype="int16", span=32767 / 32768),
        [SIZE],
    ),
    "narrow_weights": (
        partial(patterns.convolution, kernel=(3, 3), weights="int8"),
        [1, 16, 16, 32],
    ),
    "quantized_fallbacks": (
        partial(patterns.quantized, name="HARD_SWISH", dtype="int8", span=1),
        [SIZE],
    ),
}


def test_there_is_a_pattern_for_every_rule():
    assert {*ROUNDING, *QUANTIZING} == set(RULE_NAMES)


def standard_size(model, x):
    """The first `SIZE` elements of a tensor repeated, brought between -1 and 1."""
    size = int(np.prod(model.tensors[x]["shape"]))
    x, picks = patterns.reshape(model, x, [size]), model.constant(np.arange(SIZE) % size)
    return model.op("SIN", [model.op("GATHER", [x, picks], [SIZE])])


def random_model(seed, part=None):
    """A subgraph, the rules that must fire in it, and each output's tolerance."""
    rng, model = np.random.default_rng(seed), part or ModelBuilder()
    # The seed itself picks two of the rules, so that a few seeds in a row cover them all.
    names = [list(ROUNDING)[seed % len(ROUNDING)], *rng.choice(list(ROUNDING), 3)]
    names = [*rng.permutation(names), list(QUANTIZING)[seed % len(QUANTIZING)]]
    made = [model.input("x", [SIZE])]
    for name in names:
        pattern, shape = (ROUNDING | QUANTIZING)[name]
        x = model.op("ADD", [made[-1], rng.choice(made)]) if rng.integers(2) else made[-1]
        made.append(standard_size(model, pattern(model, patterns.reshape(model, x, shape))))
    model.output(made[rng.integers(1, 4)], *made[-2:])
    return model, set(names), (1e-3, 1e-3, 0.05)


def assert_agree(fast, plain, tolerances):
    inputs = random_inputs(plain, 0.3)
    for results in zip(fast.run(*inputs), plain.run(*inputs), tolerances, strict=True):
        assert_close(*results)


@pytest.mark.parametrize("seed", range(36))
def test_random_graph(seed):
    model, rules, tolerances = random_model(seed)
    cached = tfl.XNNPack(weights_cache=tfl.WeightsCache())
    fast, plain = load(model, xnnpack=cached if seed % 2 else True), load(model, optimize=False)
    assert_agree(fast, plain, tolerances)
    assert rules <= set(fast.rewrites)


@pytest.mark.parametrize("seed", range(9))
def test_in_a_second_signature_of_a_stateful_model(seed):
    model = ModelBuilder()
    handle = model.op("VAR_HANDLE", [], model.tensor("v", [], "resource"), shared_name="v")
    model.op("ASSIGN_VARIABLE", [handle, model.input("x", [2])], ())
    model.output(model.op("READ_VARIABLE", [handle], model.tensor("y", [2])))
    model.signature("first", {"x": model.inputs[0]}, {"y": model.outputs[0]})
    second, rules, tolerances = random_model(seed, model.subgraph())
    second.signature("second", {"x": 0}, dict(zip("abc", second.outputs, strict=True)))
    fast, plain = load(model), load(model, optimize=False)
    assert_agree(fast.signatures["second"], plain.signatures["second"], tolerances)
    assert rules <= set(fast.rewrites)


@pytest.mark.parametrize("name", [*ROUNDING, *QUANTIZING])
def test_in_a_loop_body(name):
    pattern, shape = (ROUNDING | QUANTIZING)[name]
    model = ModelBuilder()
    condition, body = model.subgraph(), model.subgraph()
    count, _ = condition.input(None, [], "int32"), condition.input(None, [SIZE])
    condition.output(
        condition.op("LESS", [count, condition.constant(2)], condition.tensor(None, [], "bool"))
    )
    count, x = body.input(None, [], "int32"), body.input(None, [SIZE])
    y = standard_size(body, pattern(body, patterns.reshape(body, x, shape)))
    body.output(body.op("ADD", [count, body.constant(1)]), y)
    results = model.tensor(None, [], "int32"), model.tensor("y", [SIZE])
    called = {"cond_subgraph_index": condition.index, "body_subgraph_index": body.index}
    model.output(
        model.op("WHILE", [model.constant(0), model.input("x", [SIZE])], results, **called)[1]
    )
    fast = load(model)
    assert_agree(fast, load(model, optimize=False), [1e-3 if name in ROUNDING else 0.05])
    assert name in fast.rewrites

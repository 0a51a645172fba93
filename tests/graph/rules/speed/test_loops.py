"""The rules loop_inputs and loop_outputs, which meet in every recurrent layer."""

import numpy as np
import pytest

import tflite_c as tfl
from support.builders import ModelBuilder
from support.patterns import one_pattern, recurrence
from support.rule_checks import check, check_resize, load, random_inputs

RULES = ("loop_outputs", "loop_inputs")


@pytest.mark.parametrize("weights", ["float32", "float16", "int8"])
@pytest.mark.parametrize("batch", [1, 3])
def test_stacked_layers_keep_their_bits(weights, batch):
    model = ModelBuilder()
    x = recurrence(model, model.input("x", [9, batch, 20]), 32, weights=weights)
    model.output(recurrence(model, x, 16, weights=weights))
    peer = pytest.importorskip("ai_edge_litert.interpreter").Interpreter(
        model_content=model.build()
    )
    peer.allocate_tensors()
    fast = load(model, optimize="exact")
    for scale in (1, 0.01, 100):
        (x,) = random_inputs(fast, scale)
        peer.set_tensor(model.inputs[0], x)
        peer.invoke()
        np.testing.assert_array_equal(fast.run(x)[0], peer.get_tensor(model.outputs[0]))
    assert fast.rewrites == RULES


def test_any_length():
    fast, plain = check(one_pattern(recurrence, [1, 2, 20], 32, signature=[-1, 2, 20]), RULES[0])
    for length in (7, 1, 40):
        assert check_resize(fast, plain, [[length, 2, 20]])
        assert fast.rewrites == RULES
    check_resize(fast, plain, [[0, 2, 20]])


def test_a_fixed_length_after_a_resize():
    fast, plain = check(one_pattern(recurrence, [6, 2, 20], 32), RULES[1])
    assert check_resize(fast, plain, [[8, 2, 20]])
    with pytest.raises(tfl.TFLiteError):
        check_resize(fast, plain, [[4, 2, 20]])


@pytest.mark.parametrize("options", [{"first": 1}, {"stride": 2}, {"steps": 3}])
def test_loops_that_skip_steps_stay(options):
    model = one_pattern(recurrence, [6, 2, 20], 32, **options)
    assert load(model).rewrites == ()


def test_a_body_with_two_callers_stays():
    model = one_pattern(recurrence, [6, 2, 20], 32)
    loop = model.nodes[-1]
    results = tuple(model.tensor(**model.tensors[i] | {"name": None}) for i in loop["outputs"])
    model.output(model.op("WHILE", loop["inputs"], results, **loop["options"])[2])
    for rule in RULES:
        check(model, rule, fires=False)


def test_a_loop_as_exported_stays_on_xnnpack():
    """Its first step joins an empty tensor to the others."""
    plain = load(one_pattern(recurrence, [5, 2, 20], 32), optimize=False)
    plain.run(*random_inputs(plain))
    assert any(body.partitions for body in plain.delegation().called)

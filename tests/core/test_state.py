"""`state=` feeds outputs back to inputs."""

import runpy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import tflite_c as tfl
from support.builders import ModelBuilder

pytestmark = pytest.mark.usefixtures("engine")


def running_sum(dtype="float32", output=None, **quantization):
    model = ModelBuilder()
    x, total = (model.input(name, [2], dtype, **quantization) for name in ("x", "total"))
    fields = {"shape": [2], "dtype": dtype, **quantization, **(output or {})}
    new = model.op("ADD", [x, total], model.tensor("new", **fields))
    model.output(model.op("ADD", [new, new], model.tensor("twice", **fields)), new)
    return model.build()


def cache_model(*, reads_old=False):
    """Signatures that write 2 rows or 1 into a cache, and then look up one row of a table."""
    model = ModelBuilder()
    for key, graph, rows in ("prefill", model, 2), ("decode", model.subgraph("decode"), 1):
        ends = {
            "cache": graph.input(f"{key}_cache", [4, 2]),
            "rows": graph.input("rows", [rows, 2]),
            "at": graph.input("at", [2], "int32"),
            "pick": graph.input("pick", [1], "int32"),
        }
        new = graph.op("DYNAMIC_UPDATE_SLICE", [ends["cache"], ends["rows"], ends["at"]])
        seen = graph.op("SUB", [new, ends["cache"]]) if reads_old else new
        row = graph.op("GATHER", [seen, ends["pick"]], [1, 2])
        graph.output(new, row)
        graph.signature(key, ends, {"cache": new, "row": row})
    return model.build()


def step(runner, rows, at, pick):
    return runner.run({"rows": rows, "at": [at, 0], "pick": [pick]})["row"].tolist()


def growing():
    model = ModelBuilder()
    past = model.input("past", [1, 2], signature=[-1, 2])
    both = model.op("CONCATENATION", [past, model.input("x", [1, 2])], [2, 2], axis=0)
    model.tensors[both].update(name="present", signature=[-1, 2])
    model.output(both, model.op("SUM", [both, model.constant([0])], [2]))
    return model.build()


def test_state_leaves_the_arguments_and_results():
    net = tfl.Interpreter(running_sum(), state={"new": "total"})
    assert (net.inputs.names, net.outputs.names, net.state.names) == (
        ("x",),
        ("twice",),
        ("total",),
    )
    assert net.is_stateful
    x = np.float32([1, 2])
    assert [net.run(x)[0].tolist() for _ in range(3)] == [[2, 4], [4, 8], [6, 12]]
    assert net.tensor("total").numpy().tolist() == net.tensor("new").numpy().tolist() == [3, 6]


@given(st.lists(st.sampled_from(["run", "invoke", "timed", "reset", "save", "load", "profile"])))
def test_any_order_of_calls_follows_numpy(calls):
    net = tfl.Interpreter(running_sum(), state={"new": "total"})
    x, total, saved = np.float32([1, 2]), np.zeros(2), np.ones(2, np.float32)
    net.inputs[0].set(x)
    for call in calls:
        if call in ("run", "timed"):
            total = total + x
            assert_array_equal(net.run(x, timeout=60 if call == "timed" else None)[0], 2 * total)
        elif call == "invoke":
            total = total + x
            net.invoke()
        elif call == "reset":
            total = np.zeros(2)
            net.reset()
        elif call == "save":
            saved = net.state["total"].numpy()
        elif call == "load":
            total = saved
            net.state["total"].set(saved)
        elif len(calls) < 3:
            net.profile(runs=1)
        assert_array_equal(net.state[0].numpy(), total)


def test_quantized_state_starts_at_its_zero_point():
    data = running_sum("int8", scale=0.5, zero_point=-100)
    net = tfl.Interpreter(data, state={"new": "total"}, float_io=True)
    assert net.state["total"].numpy().tolist() == [-100, -100]
    assert [net.run([1, 2])[0].tolist() for _ in range(2)] == [[2, 4], [4, 8]]


def test_prefill_hands_its_cache_to_decode_in_place():
    net = tfl.Interpreter(cache_model(), state=True)
    prefill, decode = net.signatures["prefill"], net.signatures["decode"]
    memory = net._ref.executor.state.values["cache"].array
    assert step(prefill, [[1, 2], [3, 4]], 0, 1) == [[3, 4]]
    assert step(decode, [[5, 6]], 2, 0) == [[1, 2]]
    assert step(decode, [[7, 8]], 3, 2) == [[5, 6]]
    assert_array_equal(decode.tensor("cache").numpy(), np.arange(1, 9).reshape(4, 2))
    assert_array_equal(memory, net.state["cache"].numpy())


def test_a_cache_whose_old_values_are_read_is_not_overwritten():
    net = tfl.Interpreter(cache_model(reads_old=True), state=True)
    prefill, decode = net.signatures["prefill"], net.signatures["decode"]
    assert step(prefill, [[1, 2], [3, 4]], 0, 1) == [[3, 4]]
    for _ in range(2):
        assert step(decode, [[5, 9]], 1, 1) == [[2, 5]]
        assert step(decode, [[3, 4]], 1, 1) == [[-2, -5]]
        assert step(prefill, [[1, 2], [3, 4]], 0, 1) == [[0, 0]]


@pytest.mark.parametrize("cure", ["reset", "set"])
def test_half_written_state_is_never_used(cure):
    net = tfl.Interpreter(cache_model(), state=True)
    decode = net.signatures["decode"]
    step(decode, [[1, 2]], 0, 0)
    saved = net.state["cache"].numpy()
    with pytest.raises(tfl.RunError, match="out of bounds"):
        step(decode, [[9, 9]], 0, 99)
    for use in (lambda: step(decode, [[1, 2]], 1, 0), net.invoke, net.state["cache"].numpy):
        with pytest.raises(tfl.StateError, match=r"cache.*reset\(\)"):
            use()
    net.reset() if cure == "reset" else net.state["cache"].set(saved)
    assert step(decode, [[3, 4]], 1, 0) == ([[0, 0]] if cure == "reset" else [[1, 2]])


def test_a_failure_leaves_swapped_state_as_it_was():
    net = tfl.Interpreter(cache_model(reads_old=True), state=True)
    decode = net.signatures["decode"]
    step(decode, [[1, 2]], 0, 0)
    with pytest.raises(tfl.RunError):
        step(decode, [[9, 9]], 0, 99)
    assert step(decode, [[1, 3]], 0, 0) == [[0, 1]]


@pytest.mark.parametrize("start", [None, 0])
def test_state_that_grows(start):
    shapes = None if start is None else {"past": (start, 2)}
    net = tfl.Interpreter(growing(), state={"present": "past"}, shapes=shapes)
    first, x = net.state["past"].shape[0], np.float32([[1, 2]])
    for count in range(1, 20):
        assert net.run(x)[0].tolist() == [count, 2 * count]
    assert net.state["past"].shape == (first + 19, 2)
    net.state["past"].set(np.ones((3, 2)))
    assert net.run(x, out=np.empty(2, np.float32))[0].tolist() == [4, 5]
    net.reset()
    assert net.run(x)[0].tolist() == [1, 2] and net.state["past"].shape == (first + 1, 2)


def test_state_whose_size_depends_on_the_data():
    model = ModelBuilder()
    seen = model.input("seen", [1], "int32", signature=[-1])
    both = model.op("CONCATENATION", [seen, x := model.input("x", [1], "int32")], [2], axis=0)
    unique = model.tensor("unique", [1], "int32", signature=[-1])
    model.op("UNIQUE", [both], (unique, model.tensor(None, [2], "int32")), idx_out_type="INT32")
    model.output(unique, model.op("NEG", [x]))
    net = tfl.Interpreter(model.build(), state={"unique": "seen"})
    for value in 0, 0, 0, 5, 5, 5, 7:
        assert net.run(np.int32([value]))[0].tolist() == [-value]
    assert net.state["seen"].numpy().tolist() == [0, 5, 7]


@pytest.mark.parametrize(
    ("data", "state", "words"),
    [
        (running_sum(), {"total": "new"}, "no input is named 'new'"),
        (running_sum(), True, "has none"),
        (running_sum(), ["new"], "map output names"),
        (running_sum(), {"new": "total", "twice": "total"}, "twice"),
        (running_sum(output={"shape": [1, 2]}), {"new": "total"}, "shapes"),
        (running_sum("int8", {"scale": 1}, scale=0.5), {"new": "total"}, "quantizations"),
    ],
    ids=range(6),
)
def test_bad_pairs_are_refused_at_load(data, state, words):
    with pytest.raises(tfl.TFLiteError, match=words):
        tfl.Interpreter(data, state=state)


def test_a_pool_runs_its_samples_in_order():
    with tfl.Pool(running_sum(), state={"new": "total"}, fold=4) as pool:
        assert pool.run_batch(np.ones((8, 2)))[0][:, 0].tolist() == list(range(2, 18, 2))


def summing_language_model(room=12, words=11):
    """Its next token is the sum of those that the mask lets it see, modulo `words`."""
    model = ModelBuilder()
    for key, graph, length in ("prefill_4", model, 4), ("decode", model.subgraph("decode"), 1):
        ends = {
            "tokens": graph.input("tokens", [1, length], "int32"),
            "input_pos": graph.input("input_pos", [length], "int32"),
            "mask": graph.input("mask", [1, 1, length, room]),
            "cache": graph.input("cache", [room]),
        }
        real = graph.op("CAST", [ends["tokens"]], graph.tensor(None, [1, length]))
        row = graph.op("RESHAPE", [real, graph.constant([length])], [length])
        start = graph.op("GATHER", [ends["input_pos"], graph.constant([0])], [1])
        outputs = {"cache": graph.op("DYNAMIC_UPDATE_SLICE", [ends["cache"], row, start])}
        if key == "decode":
            seen = graph.op("MUL", [graph.op("EXP", [ends["mask"]]), outputs["cache"]])
            total = graph.op("SUM", [seen, graph.constant([3])], [1, 1, 1])
            word = graph.op("FLOOR_MOD", [total, graph.constant(float(words))])
            each = graph.constant(np.arange(words, dtype=np.float32))
            distance = graph.op("SQUARED_DIFFERENCE", [word, each], [1, 1, words])
            outputs["logits"] = graph.op("NEG", [distance])
        graph.output(*outputs.values())
        graph.signature(key, ends, outputs)
    return model.build()


def test_the_example_generates_until_the_cache_is_full(digits_path):
    generate = runpy.run_path(digits_path.with_name("generate_text.py"))["generate"]
    net = tfl.Interpreter(summing_language_model(), state=True)
    for length in range(1, 13):
        wanted = list(range(1, length + 1))
        while len(wanted) <= 12:
            wanted.append(sum(wanted) % 11)
        assert list(generate(net, wanted[:length])) == wanted[length:]

"""Any sequence of public calls behaves as a plain NumPy description of the API says."""

import contextlib
import gc
import os
import pickle
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    consumes,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

import tflite_c as tfl
from support import models

pytestmark = pytest.mark.usefixtures("engine")

RUNS = int(os.environ.get("TFLITE_C_MACHINE_RUNS", "40"))
SEED = int(os.environ.get("TFLITE_C_MACHINE_SEED", "0"))


class Kind(NamedTuple):
    content: bytes
    shapes: list  # that its input takes, starting with the stored one
    answer: Callable  # from the input and the sum of earlier inputs


KINDS = {
    "dense": Kind(
        models.dense(), [(1, 32), (3, 32), (0, 32)], lambda x, _: models.dense_reference(x)
    ),
    # The last shape's output is large enough to be handed over without a copy.
    "doubler": Kind(models.doubler(), [(1, 4), (2, 4), (70_000, 4)], lambda x, _: 2 * x),
    "nonzero": Kind(models.nonzero(), [(4,), (1,), (9,)], lambda x, _: np.argwhere(x)),
    "accumulator": Kind(models.accumulator(), [(2,)], lambda x, total: x + total),
}
ways = st.integers(0, 11)


def assert_same(actual, expected):
    assert actual.shape == expected.shape
    assert np.allclose(actual, expected, atol=1e-4)


class Subject:
    """An interpreter, and what it should hold."""

    def __init__(self, name, net):
        self.name, self.kind, self.net = name, KINDS[name], net
        self.x = np.zeros(self.kind.shapes[0], net.inputs[0].dtype)
        self.total, self.closed = 0, False
        self.y = None  # the output, where the API promises one
        self.view = None  # of the input, while its shape lasts

    def values(self, way, shape=None):
        shape = shape or self.kind.shapes[way % len(self.kind.shapes)]
        return np.random.default_rng(way).integers(0, 3, shape).astype(self.x.dtype)

    def take(self, x):
        if x.shape != self.x.shape and self.view is not None:
            assert not self.view.flags.writeable
            self.view = None
        self.x, self.y = x, None

    def infer(self):
        self.y = self.kind.answer(self.x, self.total)
        if self.name == "accumulator":
            self.total = self.y
        return self.y

    def unless_closed(self):
        return pytest.raises(tfl.ClosedError) if self.closed else contextlib.nullcontext()


class Machine(RuleBasedStateMachine):
    subjects = Bundle("subjects")

    def __init__(self):
        super().__init__()
        self.models = {name: tfl.Model(kind.content) for name, kind in KINDS.items()}
        self.cache = tfl.WeightsCache()
        self.alive, self.results, self.views = [], [], []

    @initialize(target=subjects, name=st.sampled_from(list(KINDS)), way=ways)
    def start(self, name, way):
        return self.create(name, way)

    @rule(target=subjects, name=st.sampled_from(list(KINDS)), way=ways)
    def create(self, name, way):
        xnnpack = (True, False, tfl.XNNPack(self.cache))[way % 3]
        net = tfl.Interpreter(self.models[name], 1 + way % 2, xnnpack=xnnpack, optimize=way < 6)
        self.alive.append(Subject(name, net))
        return self.alive[-1]

    @rule(it=subjects, way=ways, call=st.sampled_from(["plain", "named", "timed", "out", "twice"]))
    def run(self, it, way, call):
        x = it.values(way)
        out = np.empty_like(x) if call == "out" and it.name != "nonzero" else None
        for _ in range(1 + (call == "twice")):  # a repeat takes the quickest path
            with it.unless_closed():
                timeout = 60 if call == "timed" else None
                (y,) = it.net.run({"x": x} if call == "named" else x, out=out, timeout=timeout)
                it.take(x)
                assert_same(y, it.infer())
                self.results = [*self.results[-3:], (y, y.copy())]

    @rule(it=subjects, way=ways)
    def set_input(self, it, way):
        x = it.values(way, it.x.shape)
        with it.unless_closed():
            if way % 2 and it.view is not None and not it.closed:
                it.view[...] = x
            else:
                it.net.inputs[0].set(x)
            it.x = x

    @rule(it=subjects)
    def invoke(self, it):
        with it.unless_closed():
            it.net.invoke()
            assert_same(it.net.outputs[0].numpy(), it.infer())

    @rule(it=subjects, viewed=st.booleans())
    def read_output(self, it, viewed):
        if it.y is not None:
            with it.unless_closed():
                y = it.net.outputs[0].view() if viewed else it.net.outputs[0].numpy()
                assert_same(y, it.y)
                self.views = [*self.views[-3:], y]

    @rule(it=subjects)
    def view_input(self, it):
        with it.unless_closed():
            it.view = it.net.inputs[0].view()
            self.views = [*self.views[-3:], it.view]

    @rule(it=subjects, way=ways)
    def resize(self, it, way):
        zeros = np.zeros_like(it.values(way))
        with it.unless_closed():
            it.net.resize({0: zeros.shape})
            if zeros.shape != it.x.shape:
                it.take(zeros)

    @rule(it=subjects, way=ways)
    def make_a_mistake(self, it, way):
        """It is refused, and changes nothing."""
        mistakes = [
            lambda: it.net.run(np.zeros((2, 2, 7), it.x.dtype)),
            lambda: it.net.run(it.x, it.x),
            lambda: it.net.run({"absent": it.x}),
            lambda: it.net.run(it.x, timeout=-1),
            lambda: it.net.inputs[0].set("text"),
            lambda: it.net.outputs[0].set(it.x),
            lambda: it.net.resize({0: (-1, 4)}),
            lambda: it.net.resize({0: (2**20, 2**20)}),
            lambda: it.net.resize({0: (1, 5) if it.name == "dense" else (0.5,)}),
            lambda: it.net.signatures["absent"],
            lambda: it.net.tensor(99),
            lambda: pickle.dumps(it.net),
        ]
        with pytest.raises(tfl.TFLiteError):
            mistakes[way]()

    @rule(it=subjects, way=ways)
    def read_state(self, it, way):
        if it.name == "accumulator":
            x = it.values(way)
            with it.unless_closed():
                assert_same(it.net.signatures["read"].run(x)[0], x + it.total)

    @rule(it=subjects)
    def reset(self, it):
        with it.unless_closed():
            it.net.reset()
            it.total, it.y = 0, None

    @rule(it=subjects, way=ways)
    def look_on(self, it, way):
        """None of these changes what the interpreter holds."""
        it.net.cancel()
        with it.unless_closed():
            it.net.profile(runs=1) if way % 2 else it.net.delegation()

    @rule(name=st.sampled_from(["dense", "doubler"]), way=ways)
    def use_a_pool(self, name, way):
        kind = KINDS[name]
        x = np.random.default_rng(way).random((1 + way, kind.shapes[0][1]), np.float32)
        with tfl.Pool(self.models[name], 2, xnnpack=tfl.XNNPack(self.cache)) as pool:
            assert_same(pool.run_batch(x)[0], kind.answer(x, 0))
            assert_same(np.concatenate([y for (y,) in pool.map(x[:, None])]), kind.answer(x, 0))

    @rule(name=st.sampled_from(list(KINDS)))
    def replace_model(self, name):
        self.models[name] = pickle.loads(pickle.dumps(self.models[name]))

    @rule(way=ways)
    def end_cache(self, way):
        self.cache.finalize(hard=way % 2)
        if way < 4:
            self.cache.close()
            self.cache = tfl.WeightsCache()

    @rule(it=consumes(subjects), target=subjects)
    def close(self, it):
        it.net.close()
        it.closed = True
        return it

    @rule(it=consumes(subjects))
    def abandon(self, it):
        self.alive.remove(it)
        it.net.itself, it.net = it.net, None
        gc.collect(1)

    @invariant()
    def inputs_hold_what_was_put_there(self):
        for it in self.alive:
            assert it.net.closed == it.closed
            if not it.closed:
                assert np.array_equal(it.net.inputs[0].numpy(), it.x)
            if it.view is not None:
                assert np.array_equal(it.view, it.x)

    @invariant()
    def arrays_that_were_given_out_last(self):
        assert all(np.array_equal(result, copy) for result, copy in self.results)
        assert all(np.isfinite(view).all() for view in self.views)


def explore():
    steps = settings(max_examples=RUNS, stateful_step_count=40, deadline=None, database=None)
    run_state_machine_as_test(seed(SEED)(Machine), settings=steps)


def test_any_sequence_of_calls(run_python, monkeypatch):
    monkeypatch.setenv("MALLOC_PERTURB_", "165")  # spoils freed memory
    code = "import conftest; from stress.test_api_machine import explore; explore()"
    run_python(code, timeout=300 + 10 * RUNS)

"""The state of Python kernels, and what they may keep."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tflite_c as tfl
from support.builders import ModelBuilder

pytestmark = pytest.mark.usefixtures("engine")

X = np.float32([1, 2])


def two_nodes():
    model = ModelBuilder()
    x = model.input("x", [2], signature=[-1])
    model.output(*(model.custom("Count", [x], options={"step": step}) for step in (1, 10)))
    return tfl.Model(model.build())


class Tracked:
    def __init__(self, owner=None):
        self.owner, self.made, self.freed = owner, [], []

    def new_state(self, step):
        state = {"step": step, "total": 0}
        self.made.append(state)
        return state

    def free(self, state):
        self.freed.append(state)


class Count(Tracked, tfl.Operator):
    def init(self, options):
        return self.new_state(options["step"])

    def invoke(self, node, x):
        if x[0] < 0:
            raise ValueError("negative")
        node.state["total"] += node.state["step"]
        return node.state["total"] + 0 * x


class CountingDelegate(Tracked, tfl.Delegate):
    def supports(self, node, context):
        return True

    def init(self, partition):
        return self.new_state(1)

    def invoke(self, partition, values):
        if values[0][0] < 0:
            raise ValueError("negative")
        partition.state["total"] += 1
        return {1: partition.state["total"] + 0 * X, 2: partition.state["total"] * 10 + 0 * X}


def load(plugin, model=None):
    keyword = "operators" if isinstance(plugin, tfl.Operator) else "delegates"
    return tfl.Interpreter(model or two_nodes(), **{keyword: [plugin]})


def totals(net, x=X):
    return [int(output[0]) for output in net.run(x)]


both_kinds = pytest.mark.parametrize("kind", [Count, CountingDelegate])


@both_kinds
def test_state_lasts_until_a_reset(kind):
    net = load(kind())
    assert net.is_stateful
    assert totals(net) == [1, 10]
    with pytest.raises(ValueError, match="negative"):
        net.run(-X)
    assert totals(net) == [2, 20]
    assert totals(net, np.ones(9, np.float32)) == [3, 30]
    net.reset()
    assert totals(net) == [1, 10]


@both_kinds
def test_threads_share_a_plugin_but_no_state(kind):
    plugin, model = kind(), two_nodes()

    def work(count):
        net = load(plugin, model)
        return [totals(net) for _ in range(count)][-1]

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(work, range(50, 58))) == [[n, 10 * n] for n in range(50, 58)]


@both_kinds
def test_closing_frees_each_state_once(kind):
    plugin = kind()
    gc.disable()
    try:
        with load(plugin) as net:
            for _ in range(3):
                totals(net)
                net.reset()
            totals(net)
            assert 0 < len(plugin.made) - len(plugin.freed) <= 2
    finally:
        gc.enable()
    assert sorted(map(id, plugin.freed)) == sorted(map(id, plugin.made))


@both_kinds
def test_a_plugin_may_own_its_interpreter(kind):
    plugin, model = kind(), two_nodes()
    plugin.owner = load(plugin, model)
    totals(plugin.owner)
    made, freed, alive = plugin.made, plugin.freed, weakref.ref(plugin)
    del plugin
    gc.collect()
    assert alive() is None
    assert sorted(map(id, freed)) == sorted(map(id, made))


def test_a_node_with_no_state_is_freed_too():
    class Stateless(Tracked, tfl.Operator):
        name = "Count"

        def invoke(self, node, x):
            return x

    operator = Stateless()
    with load(operator) as net:
        assert not net.is_stateful
        before = len(operator.freed)
    assert operator.freed[before:] == [None, None]


def test_what_an_operator_keeps_stays_valid(run_python):
    run_python("""
        import gc
        from support.builders import ModelBuilder

        kept = []

        class Keep(tfl.Operator):
            def invoke(self, node, x, constant):
                kept.append((node, x, constant))
                return x

        model = ModelBuilder()
        x = model.op("NEG", [model.input("x", [1], signature=[-1])])
        model.output(model.custom("Keep", [x, model.constant(np.ones(10**6, np.float32))]))
        net = tfl.Interpreter(model.build(), operators=[Keep()])
        for value in (1, 2, 3):
            net.run(np.full(value * 10**6, value, np.float32))
        net.close()
        del net, model
        gc.collect()
        for value, (node, x, constant) in enumerate(kept, 1):
            assert (x == -value).all() and constant.sum() == node.inputs[1].value().sum() == 10**6
            x[...] = 0
    """)


def test_calling_back_into_the_interpreter(run_python):
    run_python("""
        import pytest
        from operators.test_operator_lifetimes import X, two_nodes

        action = lambda: net.run(X)
        operator = tfl.custom_operator("Count")(lambda x: (action(), x)[1])
        net = tfl.Interpreter(two_nodes(), operators=[operator])
        with pytest.raises(tfl.BusyError):
            net.run(X)
        action = net.close
        assert net.run(X)[1].tolist() == [1, 2] and net.closed
    """)


def test_attachments_leave_nothing_behind():
    model, operator = two_nodes(), tfl.custom_operator("Count")(np.negative)

    def objects_after(cycles):
        for _ in range(cycles):
            load(operator, model).run(X)
            load(CountingDelegate(), model).run(X)
        gc.collect()
        return len(gc.get_objects())

    settled = objects_after(5)
    assert objects_after(100) - settled < 50

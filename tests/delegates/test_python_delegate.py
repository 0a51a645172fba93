"""Delegates written in Python."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tflite_c as tfl
from support.builders import ModelBuilder

pytestmark = [pytest.mark.usefixtures("engine"), pytest.mark.filterwarnings("error")]

X = np.float32([3, -1, 0.5])
KERNELS = {"NEG": np.negative, "ABS": np.abs, "ADD": np.add, "MUL": np.multiply, "LESS": np.less}


def evaluate(nodes, values):
    for node in nodes:
        values[node.outputs[0]] = KERNELS[node.name](*(values[i] for i in node.inputs))
    return values


class Takes(tfl.Delegate):
    def __init__(self, *names):
        self.names, self.ran = names, []

    def supports(self, node, context):
        return node.name in self.names

    def invoke(self, partition, values):
        self.ran += [(partition.subgraph.index, node.name) for node in partition.nodes]
        return evaluate(partition.nodes, values)


class Static(Takes):
    def prepare(self, partition):
        shape = np.broadcast_shapes(*(tensor.shape for tensor in partition.inputs))
        return {tensor.index: shape for tensor in partition.outputs}


def chain():
    """|2 - x| * x"""
    model = ModelBuilder()
    x = model.input("x", [3], signature=[-1])
    y = model.op("ABS", [model.op("ADD", [model.op("NEG", [x]), model.constant([2.0])])])
    model.output(model.op("MUL", [y, x]))
    return model.build()


def loop():
    """Doubles x until it reaches 100."""
    model = ModelBuilder()
    test, body = model.subgraph("test"), model.subgraph("body")
    go = test.tensor("go", [1], "bool")
    test.output(test.op("LESS", [test.input("x", [1]), test.constant([100.0])], go))
    body.output(body.op("ADD", [body.input("x", [1])] * 2))
    x = model.input("x", [1])
    model.output(model.op("WHILE", [x], cond_subgraph_index=1, body_subgraph_index=2))
    return model.build()


@given(
    st.sets(st.sampled_from(["NEG", "ADD", "ABS", "MUL"])),
    st.sampled_from([Takes, Static]),
    st.booleans(),
    st.lists(st.integers(0, 200), max_size=3),
)
def test_any_choice_of_nodes_gives_the_same_result(names, kind, xnnpack, sizes):
    delegate = kind(*sorted(names))
    net = tfl.Interpreter(chain(), delegates=[delegate], xnnpack=xnnpack)
    for size in (3, *sizes):
        x, delegate.ran = np.arange(size, dtype=np.float32) - size, []
        np.testing.assert_array_equal(net.run(x)[0], abs(2 - x) * x)
        assert sorted(name for _, name in delegate.ran) == sorted(names)


def test_delegates_choose_in_order_and_xnnpack_takes_the_rest():
    first, second, third = Takes("NEG"), Takes("NEG", "ABS"), Static("ABS")
    net = tfl.Interpreter(chain(), delegates=[first, second, third])
    np.testing.assert_array_equal(net.run(X)[0], abs(2 - X) * X)
    assert (first.ran, second.ran, third.ran) == ([(0, "NEG")], [(0, "ABS")], [])
    assert [node.where for node in net.delegation().nodes] == ["Takes", "XNNPACK"] * 2


def test_a_custom_node_whose_shape_depends_on_the_data():
    class Positive(Takes):
        def invoke(self, partition, values):
            (node,), (x,) = partition.nodes, values.values()
            return {node.outputs[0]: x[x > int(node.custom_options)]}

    model = ModelBuilder()
    model.output(model.op("NEG", [model.custom("Above", [model.input("x", [3])], options=b"0")]))
    net = tfl.Interpreter(model.build(), delegates=[Positive("Above")])
    for x in (X, -X, abs(X), 0 * X):
        np.testing.assert_array_equal(net.run(x)[0], -x[x > 0])


def test_nodes_inside_a_loop():
    delegate = Takes("ADD")
    assert tfl.Interpreter(loop(), delegates=[delegate]).run([20.0])[0] == 160
    assert delegate.ran == [(2, "ADD")] * 3


class Loops(tfl.Delegate):
    def __init__(self):
        self.contexts = []

    def select(self, context):
        self.contexts.append(context)
        for node in context.nodes:
            called = [context.subgraph(index) for index in node.called_subgraphs]
            if called and all(inner.name in KERNELS for body in called for inner in body.nodes):
                for body in called:
                    context.skip_subgraph(body.index)
                yield node

    def invoke(self, partition, values):
        def call(index, x):
            subgraph = partition.subgraphs[index]
            known = {t.index: t.value() for t in subgraph.tensors if t.is_constant}
            return evaluate(subgraph.operators, known | {subgraph.inputs[0]: x})[
                subgraph.outputs[0]
            ]

        (node,), (x,) = partition.nodes, values.values()
        while call(node.options.cond_subgraph_index, x):
            x = call(node.options.body_subgraph_index, x)
        return {node.outputs[0]: x}


def test_a_whole_loop_through_subgraph_contexts():
    delegate = Loops()
    net = tfl.Interpreter(loop(), delegates=[delegate])
    assert net.run([3.0])[0] == 192
    assert net.delegation().nodes[0].where == "Loops"
    (context,) = delegate.contexts  # the two skipped subgraphs were not offered
    net.close()
    assert context.nodes[0].name == "WHILE"
    with pytest.raises(tfl.StateError, match="only inside"):
        context.subgraph(1)


def test_a_context_shows_only_the_nodes_that_are_left():
    class Looks(Takes):
        def select(self, context):
            self.ran.append([node.name for node in context.subgraph(2).nodes])
            return []

    looks = Looks()
    assert tfl.Interpreter(loop(), delegates=[Takes("ADD"), looks]).run([60.0])[0] == 120
    assert looks.ran == [[], [], []]


@pytest.mark.parametrize("step", ["supports", "init", "prepare", "invoke"])
@pytest.mark.parametrize("kind", [KeyboardInterrupt, tfl.DelegateError])
def test_an_exception_comes_out_as_itself(step, kind):
    def fail(*arguments):
        raise kind("no")

    delegate = type("Fails", (Takes,), {step: fail})("ADD")
    with pytest.raises(kind, match=r"^no$"):
        tfl.Interpreter(chain(), delegates=[delegate]).run(X)


@pytest.mark.parametrize(
    ("step", "function", "message"),
    [
        ("select", lambda self, context: [0], "not one of context.nodes"),
        ("select", lambda self, context: context.subgraph(1), "subgraphs are 0 to 0"),
        ("select", lambda self, context: context.skip_subgraph(0), "cannot be skipped"),
        ("supports", tfl.Delegate.supports, "must define supports"),
        ("prepare", lambda self, partition: (3,), "must return a dict"),
        ("prepare", lambda self, partition: {partition.outputs[0].index: [1]}, "prepared with"),
        ("invoke", lambda self, partition, values: None, "must return a dict"),
        ("invoke", lambda self, partition, values: values, "lacks tensors"),
    ],
)
def test_mistakes_are_named(step, function, message):
    delegate = type("Wrong", (Takes,), {step: function})("ADD")
    with pytest.raises(tfl.TFLiteError, match=message):
        tfl.Interpreter(chain(), delegates=[delegate]).run(X)


def test_pickling_after_use():
    delegate = Takes("ABS")
    expected = tfl.Interpreter(chain(), delegates=[delegate]).run(X)[0]
    copy = pickle.loads(pickle.dumps(delegate))
    np.testing.assert_array_equal(tfl.Interpreter(chain(), delegates=[copy]).run(X)[0], expected)
    assert len(copy.ran) == 2

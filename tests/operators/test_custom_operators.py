"""Custom operators: what they are given, and what may be returned."""

import os
import pickle
import traceback

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tflite_c as tfl
from support.builders import ModelBuilder

pytestmark = [pytest.mark.usefixtures("engine"), pytest.mark.filterwarnings("error")]

X = np.float32([3, -1, 2, 2])
both_backends = pytest.mark.parametrize("xnnpack", [True, False])


@tfl.custom_operator("Op")
def sinh(x):
    return np.sinh(x)


def lone(dtype="float32", **node):
    model = ModelBuilder()
    model.output(model.custom("Op", [model.input("x", [4], dtype)], **node))
    return model.build()


def sandwiched():
    """-Op(-x), for a vector of any length."""
    model = ModelBuilder()
    x = model.op("NEG", [model.input("x", [4], signature=[-1])])
    model.output(model.op("NEG", [model.custom("Op", [x])]))
    return model.build()


def load(model, function, *, xnnpack=True, **keywords):
    operator = tfl.custom_operator("Op", **keywords)(function)
    return tfl.Interpreter(model, operators=[operator], xnnpack=xnnpack)


def test_upstreams_sinh_model(data_dir):
    path = data_dir / "models" / "tflite_testdata" / "custom_sinh.bin"
    net = tfl.Interpreter(path, operators=[tfl.custom_operator("Sinh")(np.sinh)])
    assert net.run([1.0])[0] == pytest.approx(1.1752012)


@both_backends
@given(st.lists(st.lists(st.integers(-3, 3), max_size=40), min_size=1, max_size=6))
def test_any_output_shape_by_default(xnnpack, vectors):
    net = load(sandwiched(), lambda x: np.tile(x[x < 0], (2, 3)), xnnpack=xnnpack)
    for x in map(np.float32, vectors):
        np.testing.assert_array_equal(net.run(x)[0], np.tile(x[x > 0], (2, 3)), strict=True)


@both_backends
def test_a_shape_function_follows_resizes(xnnpack):
    net = load(sandwiched(), lambda x: np.outer(x, x), shape=lambda x: x + x, xnnpack=xnnpack)
    for size in (4, 300, 0, 2):
        x = np.arange(size, dtype=np.float32)
        net.resize({0: x.shape})
        assert net.outputs[0].shape == (size, size)
        np.testing.assert_array_equal(net.run(x)[0], -np.outer(x, x))


@pytest.mark.parametrize("shape", [None, lambda x: ()])
def test_a_scalar_result(shape):
    np.testing.assert_array_equal(load(lone(), np.sum, shape=shape).run(X)[0], X.sum(), strict=True)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: x, X),
        (lambda x, gain=1: x * gain, 3 * X),
        (lambda x, *, gain, absent=1: x * gain + absent, 3 * X + 1),
        (lambda x, **options: x * options["nested"]["list"][1], 2.5 * X),
    ],
)
def test_options_arrive_by_name(function, expected):
    model = lone(options={"gain": 3, "nested": {"list": [1, 2.5, "a"]}})
    np.testing.assert_array_equal(load(model, function).run(X)[0], expected)


def test_options_in_another_format():
    class Op(tfl.Operator):
        def decode_options(self, data):
            return int(data)

        def invoke(self, node, x):
            return x * node.options

    model = lone(options=b"12")
    assert tfl.Interpreter(model, operators=[Op()]).run(X)[0][0] == 36
    assert load(model, lambda x: x).run(X)[0][0] == 3
    with pytest.raises(tfl.ModelError, match="not a FlexBuffers map.*decode_options"):
        load(model, lambda x, gain=1: x)


def test_several_inputs_and_outputs():
    seen = []

    class Op(tfl.Operator):
        def prepare(self, node):
            x, absent, table = node.inputs
            seen.append((x.name, x.quantization.scale, x.is_constant, absent, table.value()[1, 1]))
            return [x.shape, None]

        def invoke(self, node, x, absent, table):
            assert absent is None and not table.flags.writeable
            return x * table[1, 1], np.flatnonzero(x == 2)

    model = ModelBuilder()
    table = model.sparse_constant(np.float32([[0, 0], [0, 5]]))
    outputs = model.tensor("scaled"), model.tensor("where", [], "int32")
    model.output(
        *model.custom("Op", [model.input("x", [4], "int8", scale=0.5), -1, table], outputs)
    )
    scaled, where = tfl.Interpreter(model.build(), operators=[Op()]).run(X.astype(np.int8))
    assert (scaled.tolist(), where.tolist()) == ([15, -5, 10, 10], [2, 3])
    assert set(seen) == {("x", 0.5, False, None, 5)}


@pytest.mark.parametrize("shape", [None, lambda x: x])
@pytest.mark.parametrize("dtype", ["float16", "int64", "bool", "complex64", "bfloat16", "int4"])
def test_element_types(dtype, shape):
    net = load(lone(dtype), lambda x: x[::-1], shape=shape)
    x = np.array([0, 1, -2, 3]).astype(net.inputs[0].dtype)
    np.testing.assert_array_equal(net.run(x)[0], x[::-1], strict=True)


@pytest.mark.parametrize("shape", [None, lambda x: x])
def test_strings(shape):
    net = load(lone("string"), lambda x: [word.decode().upper() * 2 for word in x], shape=shape)
    for size in (1, 5000, 0):
        words = ["é" * size, "", "a\0", "b"]
        assert net.run(words)[0].tolist() == [(word.upper() * 2).encode() for word in words]


@pytest.mark.parametrize(
    ("dtype", "function", "error", "message"),
    [
        ("float32", lambda x: np.tile(x, 9999), tfl.ShapeError, r"\(4,\), but .* \(39996,\)"),
        ("float32", lambda x: x[:1], tfl.ShapeError, r"operator 'Op' was prepared with"),
        ("float32", lambda x: (x, x), tfl.ShapeError, r"1 output.*2 result"),
        ("float32", lambda x: None, tfl.DTypeError, "NoneType"),
        ("int32", lambda x: x / 2, tfl.DTypeError, "expects int32, but got float64"),
        ("int8", lambda x: x.astype(int) * 99, tfl.DTypeError, "-128 to 127"),
    ],
)
def test_wrong_results(dtype, function, error, message):
    net = load(lone(dtype), function, shape=lambda x: x)
    with pytest.raises(error, match=message):
        net.run(X.astype(dtype))


@pytest.mark.parametrize("shape", [(-1,), (2**20, 2**20), (1.5,), 4, [(4,), (4,)]])
def test_wrong_shapes_from_prepare(shape):
    with pytest.raises(tfl.ShapeError, match="'Op'"):
        load(lone(), np.abs, shape=lambda x: shape)


@both_backends
@pytest.mark.parametrize("kind", [ZeroDivisionError, KeyboardInterrupt, tfl.RunError, SystemExit])
def test_an_exception_comes_out_as_itself(kind, xnnpack):
    def fussy(x):
        if x[0]:
            raise kind("no")
        return x

    net = load(sandwiched(), fussy, xnnpack=xnnpack)
    for _ in range(2):
        with pytest.raises(kind, match=r"^no$") as caught:
            net.run(X)
        assert traceback.extract_tb(caught.value.__traceback__)[-1].name == "fussy"
        assert net.run([0, 7])[0].tolist() == [0, 7]


@pytest.mark.parametrize("step", ["init", "prepare"])
@pytest.mark.parametrize("kind", [KeyboardInterrupt, tfl.RunError, tfl.DelegateError])
def test_an_exception_comes_out_of_the_constructor(step, kind):
    def fail(self, argument):
        raise kind("no")

    operator = type("Op", (tfl.Operator,), {step: fail, "invoke": None})()
    with pytest.raises(kind, match=r"^no$"):
        tfl.Interpreter(sandwiched(), operators=[operator])


def test_a_refused_resize_changes_nothing():
    net = load(sandwiched(), np.negative, shape=lambda x: {(4,): x}[x])
    with pytest.raises(KeyError):
        net.resize({0: [5]})
    np.testing.assert_array_equal(net.run(X)[0], -X)


def test_versions():
    class Op(tfl.Operator):
        versions = (2, 3)

        def invoke(self, node, x):
            return x * node.version

    for version in (2, 3):
        assert tfl.Interpreter(lone(version=version), operators=[Op()]).run(X)[0][0] == 3 * version
    with pytest.raises(tfl.MissingOperatorsError, match="'Op'"):
        tfl.Interpreter(lone(version=4), operators=[Op()])


@pytest.mark.parametrize(
    ("flags", "shared"),
    [
        (tfl.InPlace.NONE, False),
        (tfl.InPlace.INPUT_0, True),
        (tfl.InPlace.INPUT_1, False),
        (tfl.InPlace.INPUT_0 | tfl.InPlace.DATA_UNMODIFIED, True),
    ],
)
def test_in_place_flags_reach_the_memory_planner(flags, shared):
    class Op(tfl.Operator):
        in_place = flags

        def prepare(self, node):
            return node.inputs[0].shape

        def invoke(self, node, x):
            return x if flags & tfl.InPlace.DATA_UNMODIFIED else x[::-1]

    net = tfl.Interpreter(sandwiched(), operators=[Op()], xnnpack=False)
    np.testing.assert_array_equal(net.run(X)[0], Op().invoke(None, X))
    context = net._ref.call(lambda executor: executor.session.contexts[0])
    node = net.model.graph.subgraphs[0].operators[1]
    source, result = (context.tensor(i).data.raw for i in node.inputs + node.outputs)
    assert (source == result) == shared


@both_backends
def test_in_a_loop_body_that_grows(xnnpack):
    model = ModelBuilder()
    test, body = model.subgraph("test"), model.subgraph("body")
    total = test.op("SUM", [test.input("x", [4], signature=[-1]), test.constant([0])], [])
    test.output(test.op("LESS", [total, test.constant(40.0)], test.tensor("go", [], "bool")))
    body.output(body.custom("Op", [body.input("x", [4], signature=[-1])]))
    x = model.input("x", [4], signature=[-1])
    model.output(model.op("WHILE", [x], cond_subgraph_index=1, body_subgraph_index=2))
    net = load(model.build(), lambda x: np.tile(x, 2), xnnpack=xnnpack)
    for factor, copies in ((1, 8), (4, 2), (0.5, 16)):
        np.testing.assert_array_equal(net.run(X * factor)[0], np.tile(X * factor, copies))


@pytest.mark.parametrize("operator", [sinh, tfl.custom_operator("Op")(np.sinh)])
def test_pickling(operator):
    net = tfl.Interpreter(lone(), operators=[pickle.loads(pickle.dumps(operator))])
    np.testing.assert_array_equal(net.run(X)[0], operator(X))


def test_a_library_without_the_operator_api():
    if not (library := os.environ.get("TFLITE_C_TEST_OLD_LIBRARY")):
        pytest.skip("TFLITE_C_TEST_OLD_LIBRARY is not set")
    net = tfl.Interpreter(sandwiched(), operators=[sinh], library=library, xnnpack=False)
    for x in (X, X[:3]):
        np.testing.assert_allclose(net.run(x)[0], np.sinh(x))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": np.sinh}, "Give the name"),
        ({"name": ""}, "name is the str"),
        ({"name": "Op", "versions": 2}, "positive integers"),
        ({"name": "Op", "shape": (4,)}, "must be a function"),
    ],
)
def test_bad_declarations(arguments, message):
    with pytest.raises(tfl.ArgumentError, match=message):
        tfl.custom_operator(**arguments)


def test_later_kernels_may_move_the_tensors():
    model = ModelBuilder()
    x = model.custom("Op", [model.input("x", [1, 2, 2, 1])])
    identity = np.zeros((1, 3, 3, 1), np.float32)
    identity[0, 1, 1] = 1
    constants = model.constant(identity), model.constant([0.0])
    for _ in range(400):  # each adds scratch tensors when it is prepared
        x = model.op("CONV_2D", [x, *constants])
    model.output(x)
    for shape in (None, lambda x: x):
        net = load(model.build(), np.negative, shape=shape, xnnpack=False)
        for x in (X, 2 * X):
            np.testing.assert_array_equal(net.run(x.reshape(1, 2, 2, 1))[0].ravel(), -x)


def test_a_new_shape_of_the_same_size():
    model = ModelBuilder()
    model.output(model.custom("Op", [model.custom("Op", [model.input("x", [12])])]))
    net = load(model.build(), lambda x: x.reshape(int(x[0]), -1) if x.ndim == 1 else x.T)
    for rows in (2, 2, 3, 3, 4, 2, 6, 6):
        assert net.run(np.full(12, rows, np.float32))[0].shape == (12 // rows, rows)

"""Rewritten models, run by the real library, against NumPy and against LiteRT."""

import numpy as np
import pytest

import tflite_c as tfl
from support.builders import ModelBuilder
from support.programs import for_old_library
from tflite_c import errors
from tflite_c.graph import read_graph
from tflite_c.graph.writing import write_model

pytestmark = pytest.mark.usefixtures("engine")

rng = np.random.default_rng(0)
X = rng.normal(size=(2, 64)).astype(np.float32)
WEIGHTS = rng.normal(size=(64, 64)).astype(np.float16).astype(np.float32)
NIBBLES = rng.integers(-8, 8, (64, 64))
SCALES = rng.uniform(0.1, 1, (64, 2)).astype(np.float16)
EXPANDED = NIBBLES * SCALES.astype(np.float32).repeat(32, axis=1)


def layer(make_weights, **options):
    model = ModelBuilder()
    x = model.input("x", X.shape)
    product = model.op("FULLY_CONNECTED", [x, make_weights(model), -1], **options)
    model.output(model.op("NEG", [model.op("ABS", [product])]))
    return model


def dequantized(model, stored):
    return model.op("DEQUANTIZE", [stored], model.tensor(None, WEIGHTS.shape), version=3)


def in_blocks(model):
    return model.constant(NIBBLES, "int4", blockwise=(model.constant(SCALES), -1, 32))


def offset_buffers():
    data = layer(lambda model: model.constant(WEIGHTS)).build(offset_buffers=True)
    return data, [-abs(X @ WEIGHTS.T)]


def float16():
    data = layer(lambda model: dequantized(model, model.constant(WEIGHTS, "float16"))).build()
    return data, [-abs(X @ WEIGHTS.T)]


def blockwise():
    return layer(in_blocks, version=6).build(), [-abs(X @ EXPANDED.T)]


def composites():
    model = ModelBuilder()
    outer, inner = model.subgraph(), model.subgraph()
    inner.output(inner.op("ADD", [inner.input("x", X.shape), inner.constant([1.5])]))
    twice = outer.composite(inner, [outer.composite(inner, [outer.input("x", X.shape)])])
    outer.output(outer.op("MUL", [twice, twice]))
    model.output(model.composite(outer, [model.input("x", X.shape)]))
    return model.build(), [(X + 3) ** 2]


def assert_close(outputs, expected, tolerance=1e-5):
    for output, value in zip(outputs, expected, strict=True):
        np.testing.assert_allclose(output, value, rtol=0, atol=tolerance * abs(value).max())


each_rewrite = pytest.mark.parametrize("case", [offset_buffers, float16, blockwise, composites])


@each_rewrite
@pytest.mark.parametrize("xnnpack", [True, False])
def test_results(case, xnnpack):
    data, expected = case()
    net = tfl.Interpreter(data, xnnpack=xnnpack)
    # LiteRT rounds the activations that meet blockwise weights to 8 bits.
    is_rounded = case is blockwise and net.engine == "litert"
    assert_close(net.run(X), expected, 2e-2 if is_rounded else 1e-5)


@each_rewrite
def test_results_match_litert(case):
    data, _ = case()
    peer = pytest.importorskip("ai_edge_litert.interpreter").Interpreter(model_content=data)
    peer.allocate_tensors()
    peer.set_tensor(peer.get_input_details()[0]["index"], X)
    peer.invoke()
    expected = [peer.get_tensor(details["index"]) for details in peer.get_output_details()]
    # LiteRT rounds the activations that meet blockwise weights to 8 bits.
    assert_close(tfl.Interpreter(data).run(X), expected, 2e-2 if case is blockwise else 1e-5)


@each_rewrite
def test_the_reported_structure_is_what_was_written(case):
    def outline(subgraphs):
        return [
            (
                [(t.index, t.name, t.shape, t.is_constant) for t in subgraph.tensors],
                [(n.index, n.name, n.inputs, n.outputs, n.options) for n in subgraph.operators],
            )
            for subgraph in subgraphs
        ]

    prepared = for_old_library(read_graph(case()[0]))
    assert outline(
        read_graph(write_model(prepared.graph, prepared.subgraphs)).subgraphs
    ) == outline(prepared.subgraphs)


@pytest.mark.parametrize("case", [float16, blockwise, composites])
def test_only_what_the_library_needs_is_rewritten(case):
    assert tfl.Interpreter(case()[0], engine="litert", optimize=False).rewrites == ()


def test_inlined_nodes_know_their_origin_and_leave_nothing_behind():
    main, *rest = for_old_library(read_graph(composites()[0])).subgraphs
    assert [(n.name, n.origin) for n in main.operators] == [("ADD", 0), ("ADD", 0), ("MUL", 0)]
    assert [subgraph.tensors for subgraph in rest] == [(), ()]


def test_a_composite_may_return_its_input_a_constant_or_one_tensor_twice():
    model = ModelBuilder()
    body = model.subgraph()
    x = body.input("x", X.shape)
    negated = body.op("NEG", [x])
    body.output(x, body.constant(X + 1), negated, negated)
    results = tuple(model.tensor(None, X.shape) for _ in range(4))
    model.output(*model.composite(body, [model.input("x", X.shape)], results))
    assert_close(tfl.Interpreter(model.build()).run(X), [X, X + 1, -X, -X])


def test_composites_that_double_at_each_level_are_refused():
    model = caller = ModelBuilder()
    for _ in range(40):
        body = model.subgraph()
        caller.output(caller.composite(body, [caller.composite(body, [caller.input()])]))
        caller = body
    caller.output(caller.op("NEG", [caller.input()]))
    with pytest.raises(errors.ModelError, match="unfold"):
        for_old_library(read_graph(model.build()))


def test_blockwise_embeddings():
    model = ModelBuilder()
    inputs = [model.input("rows", [2], "int32"), in_blocks(model)]
    model.output(model.op("EMBEDDING_LOOKUP", inputs, model.tensor("y", [2, 64]), version=4))
    assert_close(tfl.Interpreter(model.build()).run(np.int32([5, 0])), [EXPANDED[[5, 0]]])


def test_blockwise_operands_that_no_kernel_takes_are_expanded():
    model = ModelBuilder()
    model.output(model.op("ADD", [model.input("x", [64]), in_blocks(model)]))
    assert_close(
        tfl.Interpreter(model.build()).run(X[0]),
        [X[0] + EXPANDED],
    )


def test_a_bias_with_its_filters_channel_axis_is_repaired():
    model = ModelBuilder()
    x = model.input("x", [1, 1, 1, 2], "int8", scale=1)
    weights = model.constant([[[[1, 1]]]], "int8", scale=[0.5, 2], axis=3)
    bias = model.constant([2, 3], scale=[0.5, 2], axis=3)
    model.output(model.op("DEPTHWISE_CONV_2D", [x, weights, bias], version=3))
    assert tfl.Interpreter(model.build()).run(np.int8([[[[2, 1]]]]))[0].ravel().tolist() == [2, 8]


def sparse_float16(model):
    stored = model.sparse_constant(np.triu(WEIGHTS).astype(np.float16))
    return dequantized(model, model.op("DENSIFY", [stored]))


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize(
    ("make_weights", "weights"),
    [
        (lambda model: dequantized(model, model.constant(WEIGHTS, "float16")), [WEIGHTS]),
        (lambda model: dequantized(model, model.constant(NIBBLES, "int8", scale=2)), [2 * NIBBLES]),
        (sparse_float16, [np.triu(WEIGHTS)] * 2),
    ],
)
def test_every_written_tensor_can_be_kept(make_weights, weights, optimize):
    model = layer(make_weights)
    written = [node["outputs"][0] for node in model.nodes[:-1]]
    outputs = tfl.Interpreter(model.build(), keep=written, optimize=optimize).run(X)
    product = X @ weights[-1].T
    assert_close(outputs, [-abs(product), *weights, product, abs(product)])

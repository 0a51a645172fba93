"""Small models that several test files share. Each function returns a file's bytes."""

import numpy as np

from support.builders import ModelBuilder


def single(operator, shape=(2, 3), dtype="float32", *, arity=1, **details):
    """One elementwise operator, from x (repeated `arity` times) to y."""
    model = ModelBuilder()
    x = model.input("x", shape, dtype, **details)
    model.output(model.op(operator, [x] * arity, model.tensor("y", shape, dtype, **details)))
    return model.build()


def doubler(shape=(1, 4), signature=(-1, 4)):
    """y = x + x"""
    return single("ADD", shape, arity=2, signature=signature)


def identity(shape, dtype, **details):
    """No node: the input is the output."""
    model = ModelBuilder()
    model.output(model.input("x", shape, dtype, **details))
    return model.build()


def difference():
    """first = a - b and second = a + b. The signature lists both sides in the other order."""
    model = ModelBuilder()
    a, b = (model.input(name, (1, 3), signature=(-1, 3)) for name in "ab")
    first = model.op("SUB", [a, b], model.tensor("first", (1, 3)))
    second = model.op("ADD", [a, b], model.tensor("second", (1, 3)))
    model.output(first, second)
    model.signature("both", {"right": b, "left": a}, {"sum": second, "difference": first})
    return model.build()


def dense_weights(width=32, seed=0):
    return np.random.default_rng(seed).normal(0, width**-0.5, (2, width, width)).astype(np.float32)


def dense(width=32, seed=0):
    """y = hidden @ w[1].T, where hidden = relu(x @ w[0].T) and w = dense_weights(width, seed)."""
    model = ModelBuilder()
    first, second = dense_weights(width, seed)
    x = model.input("x", (1, width), signature=(-1, width))
    hidden, y = model.tensor("hidden", (1, width)), model.tensor("y", (1, width))
    weights = model.constant(first, name="w")
    model.op("FULLY_CONNECTED", [x, weights, -1], hidden, fused_activation_function="RELU")
    model.output(model.op("FULLY_CONNECTED", [hidden, model.constant(second), -1], y))
    return model.build()


def dense_reference(x, width=32, seed=0):
    first, second = dense_weights(width, seed)
    return np.maximum(x @ first.T, 0) @ second.T


def counting_loop():
    """Counts from 0 up to the float `limit`, which takes forever past 2**24. So does "again"."""
    model = ModelBuilder()
    again, test, body = (model.subgraph(name) for name in ("again", "test", "body"))
    for key, graph in (("main", model), ("again", again)):
        limit = graph.input("limit")
        count, _ = graph.op(
            "WHILE",
            [graph.constant(0.0), limit],
            (graph.tensor("count"), graph.tensor("same_limit")),
            cond_subgraph_index=test.index,
            body_subgraph_index=body.index,
        )
        graph.output(count)
        graph.signature(key, {"limit": limit}, {"count": count})
    operands = [test.input("count"), test.input("limit")]
    test.output(test.op("LESS", operands, test.tensor("more", (), "bool")))
    count, limit = body.input("count"), body.input("limit")
    body.output(body.op("ADD", [count, body.constant(1.0)]), limit)
    return model.build()


def accumulator():
    """Keeps a running sum in a resource variable. Signature "add" adds x; "read" only looks."""
    model = ModelBuilder()
    read, init = model.subgraph("read"), model.subgraph("init")

    def variable(graph):
        handle = graph.tensor("handle", (), "resource")
        return graph.op("VAR_HANDLE", [], handle, shared_name="total")

    init.op("ASSIGN_VARIABLE", [variable(init), init.constant([0.0, 0.0])], ())
    for key, graph in (("add", model), ("read", read)):
        x = graph.input("x", (2,))
        graph.op("CALL_ONCE", [], (), init_subgraph_index=init.index)
        handle = variable(graph)
        before = graph.op("READ_VARIABLE", [handle], graph.tensor("before", (2,)))
        total = graph.op("ADD", [before, x], graph.tensor("total", (2,)))
        if key == "add":
            graph.op("ASSIGN_VARIABLE", [handle, total], ())
        graph.output(total)
        graph.signature(key, {"x": x}, {"total": total})
    return model.build()


def nonzero(length=4):
    """The positions of x's true values: an output whose shape depends on the data."""
    model = ModelBuilder()
    x = model.input("x", (length,), "bool", signature=(-1,))
    positions = model.tensor("positions", (1, 1), "int64", signature=(-1, 1))
    model.output(model.op("WHERE", [x], positions))
    return model.build()


def convolution(shape=(1, 8, 8, 3), channels=8):
    """A 3x3 convolution without padding, so it needs a height and width of 3 or more."""
    model = ModelBuilder()
    weights = np.random.default_rng(0).normal(size=(channels, 3, 3, shape[3])).astype(np.float32)
    x = model.input("x", shape, signature=(-1, -1, -1, shape[3]))
    operands = [x, model.constant(weights), model.constant([0.0] * channels)]
    model.output(model.op("CONV_2D", operands, [1, 1, 1, channels], padding="VALID"))
    return model.build()

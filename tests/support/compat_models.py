"""Small models for the tests of tflite_c.compat."""

import numpy as np

from support.builders import ModelBuilder


def chain(length=3):
    """Tensor 0 is the input, [-1, 2]. Each later one is twice the one before; the last is out."""
    model = ModelBuilder()
    x = y = model.input("x", [1, 2], signature=[-1, 2])
    for _ in range(length):
        y = model.op("ADD", [y, y])
    model.output(y)
    model.signature("serving_default", {"x": x}, {"y": y})
    return model.build()


def two_signatures():
    """`add` takes tensors 0 and 1 and gives 3 and 4. `square` has a subgraph of its own."""
    model = ModelBuilder()
    a, b = model.input("a", [1, 2], signature=[-1, 2]), model.input("b", [1, 2])
    bias = model.constant([1.0, 2.0])
    total = model.op("ADD", [a, b], model.tensor("total", [1, 2], signature=[-1, 2]))
    shifted = model.op("ADD", [total, bias])
    model.output(total, shifted)
    model.signature("add", {"b": b, "a": a}, {"total": total, "shifted": shifted})
    other = model.subgraph("square")
    x = other.input("x", [2], "int32")
    y = other.op("MUL", [other.op("ADD", [x, x]), x])
    other.output(y)
    other.signature("square", {"x": x}, {"y": y})
    return model.build()


def accumulator():
    """Adds its input, tensor 0, to a resource variable. Tensor 3 is the sum, and 4 twice that."""
    model = ModelBuilder()
    start = model.subgraph("start")
    handle = start.op("VAR_HANDLE", [], start.tensor("v", [], "resource"), shared_name="v")
    start.op("ASSIGN_VARIABLE", [handle, start.constant(np.zeros(2, np.float32))], ())
    x = model.input("x", [2])
    model.op("CALL_ONCE", [], (), init_subgraph_index=start.index)
    handle = model.op("VAR_HANDLE", [], model.tensor("v", [], "resource"), shared_name="v")
    total = model.op("ADD", [model.op("READ_VARIABLE", [handle], model.tensor("old", [2])), x])
    model.op("ASSIGN_VARIABLE", [handle, total], ())
    model.output(model.op("ADD", [total, total]))
    return model.build()


def one_node(name, *, custom=False, dtype="float32", shape=(2,), **fields):
    """Tensor 0 goes in, and tensor 1 comes out."""
    model = ModelBuilder()
    add_node = model.custom if custom else model.op
    model.output(add_node(name, [model.input("x", shape, dtype)], **fields))
    return model.build()


def invalid_as_stored():
    """Stored as [1], but it splits its input in pairs."""
    model = ModelBuilder()
    x = model.input("x", [1], signature=[-1])
    model.output(model.op("RESHAPE", [x, model.constant([-1, 2])], [1, 2]))
    return model.build()

"""The sound models of which corrupted copies are made. Each function returns a `ModelBuilder`."""

from functools import partial

import numpy as np

from support.builders import ModelBuilder


def _normal(*shape):
    return np.random.default_rng(0).normal(0, 0.3, shape).astype(np.float32)


class Layers(ModelBuilder):
    """Builds a network in float32, float16, an integer type or "hybrid" (int8 weights)."""

    def __init__(self, kind="float32"):
        super().__init__()
        self.kind, self.is_integer = kind, "int" in kind

    def activation(self, shape, scale=0.05, zero_point=-3):
        if not self.is_integer:
            return self.tensor(None, shape)
        zero_point = {"int8": zero_point, "uint8": zero_point + 128, "int16": 0}[self.kind]
        return self.tensor(None, shape, self.kind, scale=scale, zero_point=zero_point)

    def another(self, shape):
        """One more input, of the activations' type."""
        self.inputs.append(self.activation(shape))
        return self.inputs[-1]

    def start(self, shape):
        x = self.input("x", shape, signature=[-1, *shape[1:]])
        return self.op("QUANTIZE", [x], self.activation(shape)) if self.is_integer else x

    def finish(self, y):
        if self.is_integer:
            y = self.op("DEQUANTIZE", [y], self.tensor("y", self.tensors[y]["shape"]))
        self.output(y)
        self.signature("serving_default", {"x": self.inputs[0]}, {"y": y})
        return self

    def weights(self, *shape, axis=None):
        values = _normal(*shape)
        if self.kind == "float32":
            return self.constant(values)
        if self.kind == "float16":
            stored = self.constant(values.astype(np.float16))
            return self.op("DEQUANTIZE", [stored], self.tensor(None, shape))
        if self.kind == "uint8":
            return self.constant((values * 100 + 128).astype(np.uint8), scale=0.01, zero_point=128)
        scales = {"scale": 0.01} if axis is None else {"scale": [0.01] * shape[axis], "axis": axis}
        return self.constant((values * 100).astype(np.int8), **scales)

    def bias(self, count, per_channel=True):
        if not self.is_integer:
            return self.constant(_normal(count))
        scales = [0.0005] * (count if per_channel and self.kind != "uint8" else 1)
        dtype = np.int64 if self.kind == "int16" else np.int32
        return self.constant(np.arange(count, dtype=dtype), scale=scales)

    def layer(self, name, inputs, shape, **options):
        return self.op(name, inputs, self.activation(shape), **options)


def cnn(kind):
    m, halving = Layers(kind), {"stride_w": 2, "stride_h": 2}
    window = {"filter_width": 2, "filter_height": 2, **halving}
    x = m.op("PAD", [m.start([1, 14, 14, 3]), m.constant([[0, 0], [1, 1], [1, 1], [0, 0]])])
    m.tensors[x].update(shape=[1, 16, 16, 3], signature=None)
    x = m.layer("CONV_2D", [x, m.weights(8, 3, 3, 3, axis=0), m.bias(8)], [1, 8, 8, 8], **halving)
    operands = [x, m.weights(1, 3, 3, 8, axis=3), m.bias(8)]
    y = m.layer("DEPTHWISE_CONV_2D", operands, [1, 8, 8, 8], fused_activation_function="RELU6")
    x = m.op("HARD_SWISH", [m.layer("ADD", [x, y], [1, 8, 8, 8])])
    pools = [m.op(name, [x], [1, 4, 4, 8], **window) for name in ("MAX_POOL_2D", "AVERAGE_POOL_2D")]
    x = m.op("CONCATENATION", pools, [1, 4, 4, 16], axis=3)
    gate = m.layer("MEAN", [x, m.constant([1, 2])], [1, 1, 1, 16], keep_dims=True)
    gate = m.op("LOGISTIC", [gate], m.activation([1, 1, 1, 16], 1 / 256, -128))
    x = m.op("RESHAPE", [m.layer("MUL", [x, gate], [1, 4, 4, 16]), m.constant([-1, 256])], [1, 256])
    x = m.layer("FULLY_CONNECTED", [x, m.weights(4, 256), m.bias(4, False)], [1, 4])
    return m.finish(m.op("SOFTMAX", [x], m.activation([1, 4], 1 / 256, -128)))


def decoder(kind):
    m = Layers(kind)
    operands = [m.constant([1, 8, 8, 8]), m.weights(8, 3, 3, 4, axis=0), m.start([1, 4, 4, 4])]
    x = m.layer("TRANSPOSE_CONV", [*operands, m.bias(8)], [1, 8, 8, 8], stride_w=2, stride_h=2)
    x = m.op("LEAKY_RELU", [x], alpha=0.1)
    x = m.op("DEPTH_TO_SPACE", [x], [1, 16, 16, 2], block_size=2)
    x = m.op("RESIZE_BILINEAR", [x, m.constant([6, 6])], [1, 6, 6, 2])
    x = m.op("RESIZE_NEAREST_NEIGHBOR", [x, m.constant([8, 8])], [1, 8, 8, 2])
    x = m.op("SPACE_TO_DEPTH", [m.op("RELU", [x])], [1, 4, 4, 8], block_size=2)
    x = m.op("TRANSPOSE", [x, m.constant([0, 3, 1, 2])], [1, 8, 4, 4])
    x = m.op("SLICE", [x, m.constant([0, 2, 0, 0]), m.constant([1, 4, -1, 4])], [1, 4, 4, 4])
    halves = m.activation([1, 4, 4, 2]), m.activation([1, 4, 4, 2])
    x = m.layer("SUB", m.op("SPLIT", [m.constant(3), x], halves, num_splits=2), [1, 4, 4, 2])
    return m.finish(m.op("TANH", [x], m.activation([1, 4, 4, 2], 1 / 128, 0)))


def dense(kind):
    m = Layers(kind)
    x = m.start([1, 16])
    for size, units in ((16, 8), (8, 8), (8, 2)):
        operands = [x, m.weights(units, size), m.bias(units, False)]
        x = m.layer("FULLY_CONNECTED", operands, [1, units], fused_activation_function="RELU")
    return m.finish(x)


def attention():
    m = Layers()
    table, tokens = m.weights(10, 8), m.input("tokens", [4], "int32")
    x = m.op("EMBEDDING_LOOKUP", [tokens, table], m.tensor(None, [4, 8]))
    x = m.op("ADD", [x, m.op("GATHER", [table, tokens], [4, 8])])
    x = m.op("EXPAND_DIMS", [x, m.constant(0)], [1, 4, 8])
    power = m.op("SUM", [m.op("SQUARE", [x]), m.constant([-1])], [1, 4, 1], keep_dims=True)
    x = m.op("MUL", [x, m.op("RSQRT", [power])])
    query = m.op("BATCH_MATMUL", [x, m.weights(8, 8)])
    scores = m.op("SOFTMAX", [m.op("BATCH_MATMUL", [query, x], [1, 4, 4], adj_y=True)])
    x = m.op("GELU", [m.op("BATCH_MATMUL", [scores, x], [1, 4, 8])], approximate=True)
    bounds = map(m.constant, ([0, 3, 0], [1, 4, 8], [1, 1, 1]))
    last = m.op("STRIDED_SLICE", [x, *bounds], [1, 8], shrink_axis_mask=2)
    m.output(m.op("ARG_MAX", [last, m.constant(1)], m.tensor(None, [1], "int32"), output_type=2))
    best = m.tensor(None, [1, 3]), m.tensor(None, [1, 3], "int32")
    m.output(*m.op("TOPK_V2", [last, m.constant(3)], best))
    return m


def lstm(kind):
    m = Layers(kind)
    operands = [m.start([1, 3, 5]), *(m.weights(4, size) for size in [5] * 4 + [4] * 4), -1, -1, -1]
    operands += [*(m.bias(4) for _ in range(4)), -1, -1]
    operands += [*(m.tensor(None, [1, 4], is_variable=True) for _ in range(2)), -1, -1, -1, -1]
    name = "UNIDIRECTIONAL_SEQUENCE_LSTM"
    return m.finish(m.layer(name, operands, [1, 3, 4], fused_activation_function="TANH"))


def control_flow():
    """Three rounds of a loop that holds a branch."""
    m = ModelBuilder()
    test, body, *branches = (m.subgraph(name) for name in ("test", "body", "then", "else"))
    results = m.tensor("count", (), "int32"), m.tensor("y", [2, 3])
    called = {"cond_subgraph_index": test.index, "body_subgraph_index": body.index}
    m.output(*m.op("WHILE", [m.constant(0), m.input("x", [2, 3])], results, **called))
    count, _ = test.input("count", (), "int32"), test.input("x", [2, 3])
    test.output(test.op("LESS", [count, test.constant(3)], test.tensor(None, (), "bool")))
    count, x = body.input("count", (), "int32"), body.input("x", [2, 3])
    is_first = body.op("EQUAL", [count, body.constant(0)], body.tensor(None, (), "bool"))
    y = body.op("IF", [is_first, x], body.tensor(None, [2, 3]), then_subgraph_index=3)
    body.nodes[-1]["options"]["else_subgraph_index"] = 4
    body.output(body.op("ADD", [count, body.constant(1)]), y)
    for branch, name in zip(branches, ("ADD", "MUL"), strict=True):
        branch.output(branch.op(name, [branch.input("x", [2, 3]), branch.constant(_normal(3))]))
    return m


def strings():
    m = ModelBuilder()
    words = m.constant([b"one", b"", b"three"], "string")
    picked = m.op("GATHER", [words, m.input("positions", [2], "int32")], [2])
    text = m.op("RESHAPE", [m.input("text", [1, 2], "string"), m.constant([2])], [2])
    m.output(m.op("EQUAL", [picked, text], m.tensor("same", [2], "bool")))
    m.output(m.op("TILE", [text, m.constant([2])], [4]))
    return m


def streaming():
    """A convolution over a window that a resource variable holds, as in wake-word models."""
    m = Layers()
    init = m.subgraph("init")
    handle, at_init = (
        graph.op("VAR_HANDLE", [], graph.tensor(None, (), "resource"), shared_name="window")
        for graph in (m, init)
    )
    init.op("ASSIGN_VARIABLE", [at_init, init.constant(_normal(1, 2, 1, 4))], ())
    m.op("CALL_ONCE", [], (), init_subgraph_index=init.index)
    past = m.op("READ_VARIABLE", [handle], m.tensor(None, [1, 2, 1, 4]))
    window = m.op("CONCATENATION", [past, m.input("x", [1, 1, 1, 4])], [1, 3, 1, 4], axis=1)
    bounds = map(m.constant, ([0, 1, 0, 0], [1, 3, 1, 4], [1, 1, 1, 1]))
    m.op("ASSIGN_VARIABLE", [handle, m.op("STRIDED_SLICE", [window, *bounds], [1, 2, 1, 4])], ())
    operands = [window, m.weights(2, 3, 1, 4), m.bias(2)]
    return m.finish(m.op("LOGISTIC", [m.op("CONV_2D", operands, [1, 1, 1, 2], padding="VALID")]))


def signatures():
    m = ModelBuilder()
    for key, graph in (("encode", m), ("decode", m.subgraph("decode"))):
        a, b = (graph.input(name, [1, 4], signature=[-1, 4]) for name in "ab")
        y = graph.op(
            "FULLY_CONNECTED", [graph.op("MAXIMUM", [a, b]), graph.constant(_normal(4, 4))]
        )
        graph.output(y := graph.op("DIV", [y, graph.constant([2.0])]))
        graph.signature(key, {"a": a, "b": b}, {"y": y})
    return m


def sparse():
    m = Layers()
    pruned = np.triu(_normal(4, 4))
    x = m.op("FULLY_CONNECTED", [m.start([1, 4]), m.sparse_constant(pruned), m.bias(4)])
    return m.finish(m.op("FULLY_CONNECTED", [x, m.op("DENSIFY", [m.sparse_constant(pruned)]), -1]))


def composite():
    m = Layers()
    norm = m.subgraph("norm")
    x = norm.input("x", [2, 4])
    mean = norm.op("MEAN", [x, norm.constant([1])], [2, 1], keep_dims=True)
    norm.output(norm.op("SQRT", [norm.op("SQUARED_DIFFERENCE", [x, mean])]))
    blocks = (m.constant([[0.5], [2]], "float16"), -1, 4)
    weights = m.constant([[1, 2, 3, 4], [-1, 0, 1, 2]], "int4", blockwise=blocks)
    x = m.composite(norm, [m.composite(norm, [m.input("x", [2, 4])])])
    return m.finish(m.op("FULLY_CONNECTED", [x, weights], [2, 2]))


def data_dependent():
    """WHERE picks rows, so no later node has a shape before the inference."""
    m = Layers()
    x = m.input("x", [6, 4])
    peaks = m.op("REDUCE_MAX", [x, m.constant([1])], [6])
    chosen = m.op("GREATER_EQUAL", [peaks, m.constant(0.0)], m.tensor(None, [6], "bool"))
    positions = m.op("WHERE", [chosen], m.tensor(None, [1, 1], "int64", signature=[-1, 1]))
    rows = m.op("GATHER_ND", [x, positions], m.tensor(None, [1, 4], signature=[-1, 4]))
    rows = m.op("FULLY_CONNECTED", [rows, m.weights(4, 4), m.bias(4)])
    return m.finish(m.op("SOFTMAX", [m.op("ADD", [rows, m.weights(4)])]))


def shape_arithmetic():
    m = ModelBuilder()
    x = m.input("x", [2, 3], signature=[-1, 3])
    shape = m.op("SHAPE", [x], m.tensor(None, [2], "int32"), out_type="INT32")
    sizes = m.tensor(None, (), "int32"), m.tensor(None, (), "int32")
    rows, columns = m.op("UNPACK", [shape], sizes, num=2)
    swapped = m.op("PACK", [columns, rows], [2], values_count=2)
    ones = m.op("FILL", [swapped, m.constant(1.0)], m.tensor(None, [3, 2]))
    m.output(m.op("ADD", [m.op("RESHAPE", [x, swapped], [3, 2]), ones]))
    steps = m.op("RANGE", [m.constant(0), m.constant(6), m.constant(2)], [3])
    halves = m.op("FLOOR_MOD", [m.op("FLOOR_DIV", [steps, m.constant(2)]), m.constant(2)])
    operands = [halves, m.constant(3), m.constant(1.0), m.constant(0.0)]
    m.output(m.op("ONE_HOT", operands, m.tensor(None, [3, 3]), axis=-1))
    m.output(m.op("CAST", [m.op("DIV", [steps, m.constant(2)])], m.tensor(None, [3])))
    padded = m.op("MIRROR_PAD", [x, m.constant([[1, 0], [1, 1]])], [3, 5])
    m.output(m.op("TILE", [m.op("CUMSUM", [padded, m.constant(1)]), m.constant([1, 2])], [3, 10]))
    return m


SAMPLES = {
    f"{make.__name__} {kind}": partial(make, kind)
    for make, kinds in (
        (cnn, "float32 float16 int8 uint8"),
        (decoder, "float32 int8"),
        (dense, "float32 int8 hybrid"),
        (lstm, "float32 hybrid"),
    )
    for kind in kinds.split()
} | {
    make.__name__: make
    for make in (
        *(attention, control_flow, strings, streaming, signatures),
        *(sparse, composite, data_dependent, shape_arithmetic),
    )
}

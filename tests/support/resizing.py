"""Resizes one-operator models at random, and compares XNNPACK with the default kernels."""

import sys

import numpy as np

import tflite_c as tfl
from support.builders import ModelBuilder

STORED = (2, 6, 6, 4)


def weights(model, *shape):
    return model.constant(np.random.default_rng(0).normal(size=shape).astype(np.float32))


def pooling(name, size, padding):
    options = {"filter_width": size, "filter_height": size, "stride_w": 2, "stride_h": 2}
    return lambda m, x: m.op(name, [x], padding=padding, **options)


def with_constants(name, *values, **options):
    return lambda m, x: m.op(name, [x, *map(m.constant, values)], **options)


def split(m, x, axis):
    halves = m.op("SPLIT", [m.constant(axis), x], (m.tensor(), m.tensor()), num_splits=2)
    return m.op("SUB", halves)


CASES = {
    "add": lambda m, x: m.op("ADD", [x, weights(m, 4)]),
    "multiply": lambda m, x: m.op("MUL", [x, weights(m, 6, 1)]),
    "prelu": lambda m, x: m.op("PRELU", [x, weights(m, 4)]),
    "softmax": lambda m, x: m.op("SOFTMAX", [x]),
    "convolution": lambda m, x: m.op(
        "CONV_2D", [x, weights(m, 4, 3, 3, 4), weights(m, 4)], padding="VALID"
    ),
    "grouped": lambda m, x: m.op(
        "CONV_2D", [x, weights(m, 4, 3, 3, 2), weights(m, 4)], stride_w=2, stride_h=2
    ),
    "depthwise": lambda m, x: m.op(
        "DEPTHWISE_CONV_2D", [x, weights(m, 1, 3, 3, 4), weights(m, 4)], padding="VALID"
    ),
    "transposed": lambda m, x: m.op(
        "TRANSPOSE_CONV",
        [m.constant([2, 12, 12, 4]), weights(m, 4, 3, 3, 4), x],
        m.tensor(None, (2, 12, 12, 4)),
        stride_w=2,
        stride_h=2,
    ),
    "dense": lambda m, x: m.op("FULLY_CONNECTED", [x, weights(m, 3, 4), -1], keep_num_dims=True),
    "flat dense": lambda m, x: m.op("FULLY_CONNECTED", [x, weights(m, 3, 12), -1]),
    "matmul": lambda m, x: m.op("BATCH_MATMUL", [x, x], adj_y=True),
    "constant matmul": lambda m, x: m.op("BATCH_MATMUL", [x, weights(m, 2, 6, 4, 3)]),
    "max pool": pooling("MAX_POOL_2D", 3, "VALID"),
    "average pool": pooling("AVERAGE_POOL_2D", 3, "SAME"),
    "global pool": pooling("AVERAGE_POOL_2D", 6, "VALID"),
    "mean": with_constants("MEAN", [1, 2]),
    "kept mean": with_constants("MEAN", [2], keep_dims=True),
    "sum": with_constants("SUM", [1, 2]),
    "last sum": with_constants("SUM", [-1]),
    "pad": with_constants("PAD", [[0, 0], [1, 2], [0, 1], [0, 0]]),
    "reshape": with_constants("RESHAPE", [-1, 4]),
    "fixed reshape": with_constants("RESHAPE", [72, 4]),
    "transpose": with_constants("TRANSPOSE", [0, 3, 1, 2]),
    "resize": with_constants("RESIZE_BILINEAR", [5, 9]),
    "slice": with_constants("SLICE", [0, 1, 0, 0], [-1, 2, -1, -1]),
    "strided": with_constants("STRIDED_SLICE", [0, 1, 0, 0], [1, 0, 0, 0], [1] * 4, end_mask=14),
    "concatenate": lambda m, x: m.op("CONCATENATION", [x, m.op("NEG", [x])], axis=-1),
    "concatenate rows": lambda m, x: m.op("CONCATENATION", [x, m.op("NEG", [x])], axis=1),
    "split": lambda m, x: split(m, x, -1),
    "split rows": lambda m, x: split(m, x, 1),
    "to space": lambda m, x: m.op("DEPTH_TO_SPACE", [x], block_size=2),
    "to depth": lambda m, x: m.op("SPACE_TO_DEPTH", [x], block_size=2),
}


def build(case):
    """The operator between two others, so that it sits inside an XNNPACK partition."""

    def write(shapes):
        model = ModelBuilder()
        model.output(model.op("NEG", [case(model, model.op("ABS", [model.input("x", STORED)]))]))
        for tensor, shape in zip(model.tensors, shapes, strict=False):
            tensor["shape"] = shape
        return model

    # Let the default kernels work out the shapes that a converter would have stored.
    draft = write([])
    written = [index for node in draft.nodes for index in node["outputs"]]
    for index in written:
        draft.tensors[index]["shape"] = []
    net = tfl.Interpreter(draft.build(), xnnpack=False)
    return write([net.tensor(index).shape for index in range(len(draft.tensors))]).build()


def random_shape(rng):
    shape = [size if rng.random() < 0.6 else int(rng.choice([1, 2, 3, 4, 8, 9])) for size in STORED]
    if rng.random() < 0.1:
        shape[rng.integers(4)] = 0
    return tuple([1, *shape][rng.choice([1] * 6 + [0, 2, 3, 4, 5]) :])


def outcome(net, x):
    try:
        net.resize({0: x.shape})
        return net.run(x)[0]
    except tfl.TFLiteError as error:
        return ... if "this library's kernel does so" in str(error) else None


def disagreements(name, rounds):
    model, rng = tfl.Model(build(CASES[name])), np.random.default_rng(0)
    plain, lasting = tfl.Interpreter(model, xnnpack=False), tfl.Interpreter(model)
    for _ in range(rounds):
        x = rng.normal(size=random_shape(rng)).astype(np.float32)
        print(name, x.shape, file=sys.stderr, flush=True)  # for when it crashes
        expected = outcome(plain, x)
        if expected is ...:  # only XNNPACK has a kernel for it
            continue
        for result in (outcome(lasting, x), outcome(tfl.Interpreter(model), x)):
            if (result is None) != (expected is None) or (
                result is not None
                and not (
                    result.shape == expected.shape
                    and np.allclose(result, expected, atol=1e-3, equal_nan=True)
                )
            ):
                yield name, x.shape

"""Random graphs in which the speedups meet each other's output."""

import numpy as np
import pytest

import tflite_c as tfl
from support.builders import ModelBuilder
from support.speedup_checks import assert_same_results, check_resize, random_inputs

SHAPES = [[2, 32, 64], [64, 64], [4, 1, 16, 64], [32, 64, 2], [1, 1024, 4], [2, 2, 32, 32]]


def random_model(seed):
    """Each step turns 4,096 elements into 4,096 others."""
    rng, model = np.random.default_rng(seed), ModelBuilder()

    def pick(items):
        return items[rng.integers(len(items))]

    def add(name, inputs, shape, **options):
        operands = [model.constant(i) if isinstance(i, list | np.ndarray) else i for i in inputs]
        return model.op(name, operands, list(shape), **options)

    def grow(x, shape):
        rank, (*batch, rows, depth) = len(shape), shape
        kind = pick(["transpose", "reshape"] * 2 + ["weights", "product", "sum", "gelu", "halves"])
        if kind == "transpose":
            order = rng.permutation(rank).tolist()
            return add("TRANSPOSE", [x, order], [shape[axis] for axis in order])
        if kind == "weights" and depth <= 64:
            weights = rng.normal(0, depth**-0.5, (depth, depth)).astype(np.float32)
            return add("BATCH_MATMUL", [x, weights], shape)
        if kind == "product" and rows <= 64:
            other = pick([t for t in made if model.tensors[t]["shape"] == shape])
            scores = add("BATCH_MATMUL", [x, other], [*batch, rows, rows], adj_y=True)
            return add("BATCH_MATMUL", [model.op("TANH", [scores]), other], shape)
        if kind == "sum":
            sums = add("SUM", [x, [-1]], [*batch, rows, 1], keep_dims=True)
            return add("MUL", [x, model.op("TANH", [sums])], shape)
        if kind == "gelu":
            return model.op("GELU", [x], approximate=bool(rng.integers(2)))
        if kind == "halves" and depth % 2 == 0:
            half = [*batch, rows, depth // 2]
            a, b = (add("SLICE", [x, [0] * (rank - 1) + [at], half], half) for at in (0, half[-1]))
            return add("CONCATENATION", [add("SUB", [a, b], half), a], shape, axis=rank - 1)
        new = pick(SHAPES)
        return add("RESHAPE", [x, new], new)

    made = [model.input("x", pick(SHAPES))]
    for _ in range(8):
        x = pick(made[-2:])
        made.append(grow(x, model.tensors[x]["shape"]))
    model.output(*{made[-1], made[-2], pick(made[1:])})
    return model


@pytest.mark.parametrize("seed", range(100))
def test_random_graph(seed):
    data = random_model(seed).build()
    cached = tfl.XNNPack(weights_cache=tfl.WeightsCache())
    fast = tfl.Interpreter(data, threads=1, xnnpack=cached if seed % 2 else True)
    plain = tfl.Interpreter(data, threads=1, optimize=False)
    assert_same_results(fast, plain, random_inputs(plain), tolerance=2e-3)
    first, *others = plain.inputs[0].shape
    check_resize(fast, plain, [[*others, first]], tolerance=2e-3)

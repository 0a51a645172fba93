"""Random valid graphs, each with NumPy's answers for a sequence of inputs.

NumPy computes every node as it is drawn, for all the inputs at once. That gives the shapes, the
scales and the answers. A second computation, in which each node errs as much as a right kernel
may, tells how far from those answers a right result can be.
"""

from typing import NamedTuple

import numpy as np

from support.builders import ModelBuilder
from support.weighted import COMPUTE

KINDS = ("float32", "int8", "uint8", "dynamic range", "float16")
_RUNS = 5
_MOST_VALUES = 20_000
_UNARY = {
    "RELU": lambda x: x.clip(0),
    "RELU6": lambda x: x.clip(0, 6),
    "HARD_SWISH": lambda x: x * (x + 3).clip(0, 6) / 6,
    "TANH": np.tanh,
    "LOGISTIC": lambda x: (1 + np.tanh(x / 2)) / 2,
}
_FLOAT_UNARY = {"ABS": np.abs, "NEG": np.negative, "SIN": np.sin}
_BINARY = {"ADD": np.add, "SUB": np.subtract, "MUL": np.multiply, "MAXIMUM": np.maximum}
_REDUCING = {"MEAN": np.mean, "SUM": np.sum, "REDUCE_MAX": np.max}
_FIXED_STEPS = {"TANH": (1 / 128, 0), "LOGISTIC": (1 / 256, -128), "SOFTMAX": (1 / 256, -128)}
_KEEP_STEPS = ("RESHAPE", "TRANSPOSE", "SLICE", "PAD", "CONCATENATION", "REDUCE_MAX", "POOL")


class Value(NamedTuple):
    index: int
    exact: list  # the real values, for each run
    rough: list
    steps: tuple | None  # the scale and the zero point

    @property
    def signature(self):
        sizes = zip(*(x.shape for x in self.exact), strict=True)
        return [axis[0] if len(set(axis)) == 1 else -1 for axis in sizes]


def _softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def _padded(x, kernel, stride):
    """As SAME padding has it."""
    totals = [max((-(-n // stride) - 1) * stride + k - n, 0) for n, k in zip(x.shape[1:3], kernel)]  # noqa: B905
    return np.pad(x, [(0, 0), *((t // 2, t - t // 2) for t in totals), (0, 0)])


def _require(condition):
    if not condition:
        raise ValueError("This node does not fit here.")


class Graph:
    """`model` is the file. `inputs` has one array for each run."""

    def __init__(self, seed, resized=True):
        self.rng = np.random.default_rng(seed)
        self.kind = KINDS[seed % len(KINDS)]
        self.dtype = self.kind if "int" in self.kind else "float32"
        self.builder = ModelBuilder()
        self.values = [self._source(resized)]
        ways = [self.unary, self.binary, self.binary, self.reduce, self.move, self.move]
        ways += [self.join, self.dense, self.product, self.convolve, self.convolve, self.pool]
        wanted = self.rng.integers(3, 9)
        while len(self.values) < wanted:
            x = self.values[-1] if self.rng.random() < 0.7 else self.pick(self.values)
            try:
                self.values.append(self.pick(ways)(x))
            except ValueError:
                continue
        self.outputs = [value for value in self.values[1:-1] if self.rng.random() < 0.3]
        self.outputs.append(self.values[-1])
        self.builder.output(*(value.index for value in self.outputs))
        self.model = self.builder.build()
        self.inputs = [self._stored(x, self.values[0].steps) for x in self.values[0].exact]

    def problem(self, run, results):
        """What is wrong with the results of a run, if anything."""
        for position, (value, found) in enumerate(zip(self.outputs, results, strict=True)):
            exact, (scale, zero_point) = value.exact[run], value.steps or (1, 0)
            if found.shape != exact.shape:
                return f"output {position} has shape {found.shape}, not {exact.shape}"
            pairs = zip(value.exact, value.rough, strict=True)
            allowed = 4 * max(np.abs(a - b).max() for a, b in pairs) + 1e-5
            error = np.abs((found.astype(float) - zero_point) * scale - exact).max()
            if not error <= allowed + (2.5 * scale if value.steps else 0):
                return f"output {position} is off by {error:.3g}, where {allowed:.3g} is allowed"
        return None

    def pick(self, choices):
        return list(choices)[self.rng.integers(len(choices))]

    # The kinds of node. Each raises ValueError if it does not fit.

    def unary(self, x):
        functions = _UNARY | {"SOFTMAX": _softmax} | (_FLOAT_UNARY if not x.steps else {})
        name = self.pick(functions)
        return self._node(name, [x], functions[name])

    def binary(self, x):
        name, y = self.pick(_BINARY), self.pick(self.values)
        if self.rng.random() < 0.5:
            shape = [n if n > 0 and self.rng.random() < 0.6 else 1 for n in x.signature]
            y = self._constant(shape[self.rng.integers(len(shape)) :])
        return self._node(name, self.pick([[x, y], [y, x]]), _BINARY[name])

    def reduce(self, x):
        name, rank = self.pick(_REDUCING), len(x.signature)
        axes = tuple(self.rng.permutation(rank)[: self.rng.integers(1, 3)].tolist())
        keep = self.pick([True, False])
        function = _REDUCING[name]
        return self._node(
            name, [x, axes], lambda a: function(a, axes, keepdims=keep), keep_dims=keep
        )

    def move(self, x):
        rank, way = len(x.signature), self.rng.integers(4)
        small = self.rng.integers(0, 2, (rank, 2)).tolist()
        if way == 0:
            order = self.rng.permutation(rank).tolist()
            return self._node("TRANSPOSE", [x, order], lambda a: a.transpose(order))
        if way == 1:
            shape = [-1, *(n for n in x.signature[self.rng.integers(rank) + 1 :] if n > 0)]
            return self._node("RESHAPE", [x, shape], lambda a: a.reshape(shape))
        if way == 2:
            return self._node("PAD", [x, small], lambda a: np.pad(a, small))
        starts = [pair[0] for pair in small]
        part = tuple(slice(start, None) for start in starts)
        return self._node("SLICE", [x, starts, [-1] * rank], lambda a: a[part])

    def join(self, x):
        y = self.pick([value for value in self.values if value.steps == x.steps])
        axis = int(self.rng.integers(len(x.signature)))
        return self._node("CONCATENATION", [x, y], lambda *a: np.concatenate(a, axis), axis=axis)

    def dense(self, x):
        _require(x.signature[-1] > 0)
        weights, bias = self._layer(x, [self.pick([1, 3, 16]), x.signature[-1]], 0)
        operands = [x, weights, bias]
        return self._node(
            "FULLY_CONNECTED", operands, lambda a, w, b: a @ w.T + b, keep_num_dims=True
        )

    def product(self, x):
        y = self.pick(self.values)
        _require(self.kind != "uint8" and min(len(x.signature), len(y.signature)) > 1)
        options = {"adj_x": self.pick([False, True]), "adj_y": self.pick([False, True])}
        multiply = COMPUTE["BATCH_MATMUL"]
        return self._node("BATCH_MATMUL", [x, y], lambda a, b: multiply(a, b, options), **options)

    def convolve(self, x):
        _require(len(x.signature) == 4 and x.signature[3] > 0)
        name, channels = self.pick(["CONV_2D", "DEPTHWISE_CONV_2D"]), x.signature[3]
        kernel, stride = self.rng.integers(1, 4, 2).tolist(), self.pick([1, 1, 2, 3])
        if name == "CONV_2D":
            weights, bias = self._layer(x, [self.pick([1, 3, 8]), *kernel, channels], 0)
        else:
            weights, bias = self._layer(x, [1, *kernel, channels], 3)
        options = {"stride_h": stride, "stride_w": stride}

        def compute(a, w, b):
            return COMPUTE[name](_padded(a, kernel, stride), w, options) + b

        return self._node(name, [x, weights, bias], compute, padding="SAME", **options)

    def pool(self, x):
        _require(len(x.signature) == 4)
        name, function = self.pick([("MAX_POOL_2D", np.max), ("AVERAGE_POOL_2D", np.mean)])
        height, width = self.rng.integers(1, 4, 2).tolist()

        def compute(a):
            windows = np.lib.stride_tricks.sliding_window_view(a, (height, width), (1, 2))
            return function(windows, (4, 5))

        return self._node(
            name, [x], compute, padding="VALID", filter_height=height, filter_width=width
        )

    # Tensors

    def _source(self, resized):
        shape = [self.pick([1, 2, 3, 4, 6, 8]) for _ in range(self.pick([2, 3, 4, 4, 4]))]
        shapes = [shape] * _RUNS
        if resized:
            is_free = [self.rng.random() < 0.6 for _ in shape[:-1]] + [self.rng.random() < 0.15]
            others = (np.where(is_free, self.rng.integers(1, 9, len(shape)), shape) for _ in "abc")
            shapes = [shape, *others, shape]
        reals = [self.rng.normal(size=shape) for shape in shapes]
        value = self._tensor(reals, reals, self._steps_for(reals))
        self.builder.inputs.append(value.index)
        return value

    def _steps_for(self, reals):
        if self.dtype == "float32":
            return None
        scale = float(np.float32(max(0.5, *(np.abs(x).max() for x in reals)) / 100))
        return scale, int(self.rng.integers(-20, 20)) + 128 * (self.dtype == "uint8")

    def _stored(self, real, steps):
        if not steps:
            return real.astype(np.float32)
        limits = np.iinfo(self.dtype)
        return (
            (np.round(real / steps[0]) + steps[1]).clip(limits.min, limits.max).astype(self.dtype)
        )

    def _rounded(self, real, steps):
        scale, zero_point = steps or (1, 0)
        return (self._stored(real, steps).astype(float) - zero_point) * scale

    def _tensor(self, exact, rough, steps):
        value = Value(-1, *([self._rounded(x, steps) for x in xs] for xs in (exact, rough)), steps)
        fields = {"scale": steps[0], "zero_point": steps[1]} if steps else {}
        shape = exact[0].shape
        index = self.builder.tensor(None, shape, self.dtype, signature=value.signature, **fields)
        return value._replace(index=index)

    def _known(self, stored, real, steps=None, **fields):
        index = self.builder.constant(stored, **fields)
        if stored.dtype == np.float16:
            index = self.builder.op("DEQUANTIZE", [index], self.builder.tensor(None, stored.shape))
        return Value(index, [real] * _RUNS, [real] * _RUNS, steps)

    def _constant(self, shape, spread=1):
        real = self.rng.normal(0, spread, shape)
        if steps := self._steps_for([real]):
            stored, real = self._stored(real, steps), self._rounded(real, steps)
            return self._known(stored, real, steps, scale=steps[0], zero_point=steps[1])
        stored = real.astype("float16" if self.kind == "float16" else "float32")
        return self._known(stored, stored.astype(float))

    def _layer(self, x, shape, axis):
        """Weights and a bias. Some of these forms are ones that the kernels misread."""
        channels = shape[axis]
        spread = (np.prod(shape) / channels) ** -0.5
        if self.kind in ("float32", "float16"):
            return self._constant(shape, spread), self._constant([channels])
        count = self.pick([1, channels]) if self.kind != "uint8" else 1
        scales = np.float32(spread / 60 * self.rng.uniform(0.5, 1.5, count))
        zero_point = 128 if self.kind == "uint8" else self.pick([0, 0, 0, 9])
        whole = self.rng.integers(-110, 110, shape)
        stored = (whole + zero_point).astype("uint8" if self.kind == "uint8" else "int8")
        real = whole * scales.reshape(-1, *[1] * (len(shape) - axis - 1)).astype(float)
        fields = {"scale": scales, "zero_point": [zero_point] * count, "axis": axis * (count > 1)}
        weights = self._known(stored, real, **fields)
        if not x.steps:
            return weights, self._constant([channels])
        scales = scales * np.float32(x.steps[0])
        stored = (self.rng.normal(0, 0.5, channels) / scales).astype(np.int32)
        return weights, self._known(stored, stored * scales.astype(float), scale=scales)

    def _node(self, name, operands, compute, **options):
        """Operands that are no `Value` are constants of int32, which `compute` does not get."""
        values = [operand for operand in operands if isinstance(operand, Value)]
        exact = [compute(*xs) for xs in zip(*(value.exact for value in values), strict=True)]
        _require(all(0 < x.size < _MOST_VALUES and x.ndim and abs(x).max() < 1e3 for x in exact))
        steps = self._steps_for(exact)
        if steps and name in _FIXED_STEPS:
            steps = _FIXED_STEPS[name][0], _FIXED_STEPS[name][1] + 128 * (self.dtype == "uint8")
        elif any(word in name for word in _KEEP_STEPS):
            steps = values[0].steps
        rough = []
        for first, *others in zip(*(value.rough for value in values), strict=True):
            # Dynamic-range kernels round their input to 8 bits.
            step = np.abs(first).max() / 127 * (self.kind == "dynamic range" and len(others) == 2)
            result = compute(first + step * self.rng.uniform(-1, 1, first.shape), *others)
            error = steps[0] if steps else 1e-6 * (np.abs(result).max() + 1)
            rough.append(result + error * self.rng.choice([-1, 0, 1], result.shape))
        result = self._tensor(exact, rough, steps)
        indices = [x.index if isinstance(x, Value) else self.builder.constant(x) for x in operands]
        self.builder.op(name, indices, result.index, **options)
        return result

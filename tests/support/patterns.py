"""The patterns that the rules for speed look for, as converters write them.

Each function adds nodes to a `ModelBuilder`, from a tensor `x`, and returns their result.
"""

import struct

import numpy as np

from support.builders import ModelBuilder
from tflite_c.graph import read_graph


def one_pattern(pattern, shape, *arguments, signature=None, **options):
    """A model of one input, one pattern and its result."""
    model = ModelBuilder()
    model.output(
        pattern(model, model.input("x", shape, signature=signature), *arguments, **options)
    )
    return model


def noise(*shape, scale=1.0):
    return np.random.default_rng(shape).normal(0, scale, shape).astype(np.float32)


def shapes(model, x):
    tensor = model.tensors[x]
    return tensor["shape"], tensor.get("signature") or tensor["shape"]


def like(model, x, shape, dtype="float32", **fields):
    """A tensor whose leading sizes are dynamic where those of `x` are."""
    marks = [*[*shapes(model, x)[1], *shape][: len(shape) - 1], 0]
    signature = [-1 if mark < 0 else size for mark, size in zip(marks, shape, strict=True)]
    return model.tensor(None, shape, dtype, signature=signature, **fields)


def reshape(model, x, shape):
    return model.op("RESHAPE", [x, model.constant(list(shape))], list(shape))


def stored(model, real, form, axis=0):
    """Weights as "float32", as "float16" behind a DEQUANTIZE, or as "int8" or "int4"."""
    if form == "float32":
        return model.constant(real)
    if form == "float16":
        return model.op("DEQUANTIZE", [model.constant(real, form)], model.tensor(None, real.shape))
    others = tuple(at for at in range(real.ndim) if at != axis)
    scales = abs(real).max(others, keepdims=True) / (127 if form == "int8" else 7)
    return model.constant(np.round(real / scales), form, scale=scales.ravel(), axis=axis)


def real_values(model, index):
    """What a result of `stored` stands for."""
    makers = [node["inputs"][0] for node in model.nodes if node["outputs"] == [index]]
    tensor = read_graph(model.build()).subgraphs[model.index].tensors[[*makers, index][0]]
    value = tensor.value()
    return (tensor.quantization.dequantize(value) if tensor.quantization else value).astype(float)


def convolution(
    model,
    x,
    kernel,
    *,
    kind="depthwise",
    strides=(1, 1),
    dilations=(1, 1),
    padding="SAME",
    weights="float32",
    activation="NONE",
):
    """The kinds are "depthwise", "grouped" (the same, written as CONV_2D) and "full"."""
    batch, *sizes, depth = shapes(model, x)[0]
    for axis in range(2):
        lost = (kernel[axis] - 1) * dilations[axis] if padding == "VALID" else 0
        sizes[axis] = -(-(sizes[axis] - lost) // strides[axis])
    ends = {"depthwise": (1, depth), "grouped": (depth, 1), "full": (depth, depth)}[kind]
    real = noise(ends[0], *kernel, ends[1], scale=(np.prod(ends) / depth * np.prod(kernel)) ** -0.5)
    taps = stored(model, real, weights, axis=3 if kind == "depthwise" else 0)
    return model.op(
        "DEPTHWISE_CONV_2D" if kind == "depthwise" else "CONV_2D",
        [x, taps, model.constant(noise(depth))],
        like(model, x, [batch, *sizes, depth]),
        padding=padding,
        stride_h=strides[0],
        stride_w=strides[1],
        dilation_h_factor=dilations[0],
        dilation_w_factor=dilations[1],
        fused_activation_function=activation,
    )


def deconvolution(
    model, x, size, channels, *, form="constant", weights="float32", short=0, **options
):
    """The forms are "constant" and "computed", for the output's shape, and "mediapipe"."""
    batch, height, width, depth = shapes(model, x)[0]
    shape = [batch, height * size - short, width * size, channels]
    taps = stored(model, noise(channels, size, size, depth, scale=depth**-0.5), weights)
    bias, result = model.constant(noise(channels)), like(model, x, shape)
    if form == "mediapipe":
        packed = struct.pack("<3i", 1, size, size)
        return model.custom("Convolution2DTransposeBias", [x, taps, bias], result, options=packed)
    asked = model.constant(shape)
    if form == "computed":
        sizes = [size_of(model, x, axis) for axis in range(3)]
        sizes[1:] = [model.op("MUL", [each, model.constant(size)]) for each in sizes[1:]]
        asked = model.op("PACK", [*sizes, model.constant(channels)], [4], values_count=4)
    operands = [asked, taps, x, bias]
    return model.op("TRANSPOSE_CONV", operands, result, 3, stride_w=size, stride_h=size, **options)


def shape_of(model, x):
    rank = len(shapes(model, x)[0])
    return model.op("SHAPE", [x], model.tensor(None, [rank], "int32"), out_type="INT32")


def size_of(model, x, axis):
    bounds = map(model.constant, ([axis], [axis + 1], [1]))
    return model.op("STRIDED_SLICE", [shape_of(model, x), *bounds], [], shrink_axis_mask=1)


def spectrum(model, x):
    """The complex transform of each row, as `tf.signal.rfft` becomes."""
    shape, signature = shapes(model, x)
    *leading, length = shape
    bins, axis = length // 2 + 1, model.constant(-2)
    frames = model.op("EXPAND_DIMS", [x, axis], like(model, x, [*leading, 1, length]))
    result = like(model, frames, [*leading, 1, bins], "complex64")
    model.tensors[frames]["signature"] = [*signature[:-1], 1, length]
    model.tensors[result]["signature"] = [*signature[:-1], 1, bins]
    model.op("RFFT2D", [frames, model.constant([1, length])], result)
    squeezed = like(model, x, [*leading, bins], "complex64")
    if -1 in signature:
        return model.op("SQUEEZE", [result], squeezed, squeeze_dims=[-2])
    return model.op("RESHAPE", [result, model.constant([*leading, bins])], squeezed)


def part(model, numbers, name):
    return model.op(name, [numbers], like(model, numbers, shapes(model, numbers)[0]))


def magnitudes(model, x):
    return part(model, spectrum(model, x), "COMPLEX_ABS")


def mel_bands(model, x, bands):
    """BirdNET's front end: a window, the transform's real part, and a matrix."""
    (*leading, length), signature = shapes(model, x)
    windowed = model.op("MUL", [x, model.constant(np.hanning(length), "float32")])
    real = part(model, spectrum(model, windowed), "CAST")
    operands = [model.constant(noise(bands, length // 2 + 1, scale=1 / length)), -1]
    result = like(model, x, [*leading, bands])
    if -1 not in signature:
        return model.op("FULLY_CONNECTED", [real, *operands], result, 5, keep_num_dims=True)
    rank, count = len(leading), int(np.prod(leading))
    rows = model.tensor(None, [count, length // 2 + 1], signature=[-1, -1])
    model.op("RESHAPE", [real, model.constant([-1, length // 2 + 1])], rows)
    rows = model.op("FULLY_CONNECTED", [rows, *operands], like(model, rows, [count, bands]))
    sizes = model.op("GATHER", [shape_of(model, real), model.constant(list(range(rank)))], [rank])
    sizes = model.op("CONCATENATION", [sizes, model.constant([bands])], [rank + 1])
    return model.op("RESHAPE", [rows, sizes], result)


def recurrence(model, x, units, *, weights="float32", first=0, stride=1, steps=None):
    """A Keras SimpleRNN over x, which is [steps, batch, depth]. Returns every step's state."""
    (length, batch, depth), signature = shapes(model, x)
    every = [length, batch, units]
    if signature[0] < 0:
        bound = size_of(model, x, 0)
        shape = model.op(
            "CONCATENATION", [reshape(model, bound, [1]), model.constant(every[1:])], [3]
        )
        states = model.op("FILL", [shape, model.constant(0.0)], like(model, x, every))
    else:
        bound, states = model.constant(steps or length), model.constant(np.zeros(every, np.float32))
    start = [model.constant(first), bound, states, model.constant(noise(batch, units)), x]

    def variables(part, make):
        tensors = [model.tensors[index] for index in start]
        return [make(None, t["shape"], t["dtype"], signature=t.get("signature")) for t in tensors]

    condition, body = model.model.subgraph(), model.model.subgraph()
    step, limit, *_ = variables(condition, condition.input)
    condition.output(condition.op("LESS", [step, limit], condition.tensor(None, [], "bool")))

    step, limit, states, state, rows = variables(body, body.input)
    following = body.op("ADD", [step, body.constant(stride)])
    row = body.op("GATHER", [rows, step], [batch, depth])
    sums = [
        body.op("FULLY_CONNECTED", [source, taps, body.constant(noise(units))], [batch, units])
        for source, width in [(row, depth), (state, units)]
        for taps in [stored(body, noise(units, width, scale=width**-0.5), weights)]
    ]
    state = body.op("TANH", [body.op("ADD", sums)])

    def corner(at, rest):
        return body.op("CONCATENATION", [reshape(body, at, [1]), body.constant([rest] * 2)], [3])

    head, tail = (
        body.op("SLICE", [states, *bounds], body.tensor(None, every, signature=[-1, batch, units]))
        for bounds in [
            (body.constant([0] * 3), corner(step, -1)),
            (corner(following, 0), body.constant([-1] * 3)),
        ]
    )
    parts = [head, reshape(body, state, [1, batch, units]), tail]
    body.output(
        following, limit, body.op("CONCATENATION", parts, like(body, states, every)), state, rows
    )
    results = tuple(variables(model, model.tensor))
    called = {"cond_subgraph_index": condition.index, "body_subgraph_index": body.index}
    return model.op("WHILE", start, results, **called)[2]


def cache_product(model, x, repeats, *, keys, rows=1, scaled=False, heads_first=True):
    """Queries against the keys x, or scores against the values x.

    x is [1, groups, context, depth], or [1, context, groups, depth].
    """

    def transpose(y, order):
        shape = [shapes(model, y)[0][axis] for axis in order]
        return model.op("TRANSPOSE", [y, model.constant(order)], shape)

    x = x if heads_first else transpose(x, [0, 2, 1, 3])
    _, groups, *matrix = shapes(model, x)[0]
    if repeats > 1:
        wide = [groups, repeats, *matrix]
        x = model.op(
            "BROADCAST_TO", [reshape(model, x, [groups, 1, *matrix]), model.constant(wide)], wide, 2
        )
    if scaled:
        x = model.op("MUL", [x, model.constant(0.3)])
    if keys:
        x, matrix = transpose(x, [0, 1, 3, 2]), matrix[::-1]
    heads = groups * repeats
    left = model.op(
        "TANH", [model.constant(noise(heads, rows, matrix[0], scale=matrix[0] ** -0.5))]
    )
    right = reshape(model, x, [heads, *matrix])
    return model.op("BATCH_MATMUL", [left, right], [heads, rows, matrix[1]])


def halves(model, x):
    """Takes a last axis apart and joins it again, as the decoding of boxes does."""
    *leading, width = shapes(model, x)[0]
    half = [*leading, width // 2]
    a, b = (
        model.op("SLICE", [x, *map(model.constant, ([0] * len(leading) + [at], half))], half)
        for at in (0, width // 2)
    )
    b = model.op("MUL", [b, model.constant(noise(width // 2))])
    corners = [model.op(name, [a, b]) for name in ("SUB", "ADD")]
    return model.op("CONCATENATION", corners, [*leading, width], axis=len(leading))


def composite(model, x):
    body = model.model.subgraph()
    inner = body.input(None, shapes(model, x)[0])
    body.output(body.op("MUL", [inner, body.op("LOGISTIC", [inner])]))
    return model.composite(body, [x])


def quantized(model, x, name, dtype, span=4.0):
    """A node on integers, between a QUANTIZE and a DEQUANTIZE."""
    shape, scale = shapes(model, x)[0], span / np.iinfo(dtype).max
    x = model.op("QUANTIZE", [x], model.tensor(None, shape, dtype, scale=scale))
    return model.op("DEQUANTIZE", [model.op(name, [x])], model.tensor(None, shape))


def flattened(model, x):
    """All axes but the first as one, by a target that comes from SHAPE."""
    first, *rest = model.tensors[x]["shape"]
    width = int(np.prod(rest))
    target = model.op("PACK", [size_of(model, x, 0), model.constant(width)], [2], values_count=2)
    return model.op(
        "RESHAPE", [x, target], model.tensor(None, [first, width], signature=[-1, width])
    )

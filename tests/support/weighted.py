"""Models of one weighted node in any form of quantization, with NumPy's answer for each.

A form is written as in tflite_c/engines/quirks/forms.py.
"""

import itertools
from typing import NamedTuple

import numpy as np

from support.builders import ELEMENTS, ModelBuilder

# For each operator: the data's shape, the weights', and options. They lie on both sides of the
# sizes at which kernels switch paths. A form with the trait "odd" has its rows one value shorter.
_ASYMMETRIC = {"asymmetric_quantize_inputs": True}
_STRIDED = {"stride_h": 2, "stride_w": 2}
_DILATED = {"dilation_h_factor": 2, "dilation_w_factor": 2}
_RELU = {"fused_activation_function": 1}
_TABLES = [((3,), (6, 32), {}), ((5,), (7, 96), {}), ((4,), (5, 3, 4), {})]
LAYOUTS = {
    "FULLY_CONNECTED": [
        ((1, 32), (4, 32), {}),
        ((2, 9, 128), (33, 128), {"keep_num_dims": True, **_ASYMMETRIC}),
        ((3, 12), (3, 12), _ASYMMETRIC),
        ((5, 96), (16, 96), _RELU),
        ((4, 8), (8, 8), {}),
        ((2, 64), (1, 64), {}),
        ((2, 36), (5, 36), {}),
    ],
    "CONV_2D": [
        ((1, 4, 4, 8), (4, 1, 1, 8), {}),
        ((2, 6, 5, 4), (17, 3, 3, 4), _STRIDED | _RELU),
        ((2, 7, 7, 32), (8, 3, 2, 32), _DILATED),
        ((2, 4, 4, 8), (6, 3, 3, 4), {}),  # two groups
        ((3, 3, 3, 4), (1, 3, 3, 4), {}),
    ],
    "DEPTHWISE_CONV_2D": [
        ((1, 4, 4, 16), (1, 1, 1, 16), {}),
        ((2, 7, 6, 8), (1, 3, 3, 8), _STRIDED | _RELU),
        ((2, 7, 7, 4), (1, 3, 2, 8), {"depth_multiplier": 2, **_DILATED}),
        ((1, 8, 8, 36), (1, 5, 5, 36), {}),
    ],
    "TRANSPOSE_CONV": [
        ((1, 3, 3, 4), (4, 2, 2, 4), _STRIDED),
        ((2, 3, 4, 32), (5, 3, 3, 32), _STRIDED | _RELU),
        ((2, 4, 2, 8), (17, 3, 1, 8), {}),
        ((1, 2, 2, 8), (1, 2, 2, 8), {}),
    ],
    "BATCH_MATMUL": [
        ((1, 3, 16), (16, 8), _ASYMMETRIC),
        ((2, 5, 32), (12, 32), {"adj_y": True}),
        ((3, 8, 5), (3, 8, 36), {"adj_x": True}),
        ((4, 64), (2, 8, 64), {"adj_y": True, **_ASYMMETRIC}),
        ((1, 2, 17, 8), (1, 2, 8, 4), {}),
    ],
    "CONV_3D": [((2, 3, 3, 3, 4), (2, 2, 2, 4, 8), {})],
    "CONV_3D_TRANSPOSE": [((2, 2, 2, 2, 4), (2, 2, 2, 8, 4), {})],
    "EMBEDDING_LOOKUP": _TABLES,
    "GATHER": _TABLES,
    "DEQUANTIZE": [((), (6, 32), {}), ((), (3, 2, 2, 4), {}), ((), (12,), {})],
}
_LOOKUPS = ("EMBEDDING_LOOKUP", "GATHER", "DEQUANTIZE")
_BLOCK_SIZES = {"block": 32, "shortblock": 4}


class Case(NamedTuple):
    model: bytes
    inputs: list
    expected: np.ndarray
    tolerance: float

    def is_met_by(self, found):
        return found.shape == self.expected.shape and bool(
            np.abs(found - self.expected).max() <= self.tolerance
        )


def _windows(size, kernel, options):
    """For each tap of a VALID window, its position and the slices of the image that it meets."""
    stride, gap = options.get("stride_h", 1), options.get("dilation_h_factor", 1)
    for tap in itertools.product(*map(range, kernel)):
        spans = zip(tap, size, kernel, strict=True)
        yield (
            tap,
            (slice(None), *(slice(t * gap, n - (k - 1 - t) * gap, stride) for t, n, k in spans)),
        )


def _convolve(x, w, options):
    """`w` has the output channels first and the input channels last."""
    groups = x.shape[-1] // w.shape[-1]
    parts = zip(np.split(x, groups, -1), np.split(w, groups), strict=True)
    taps = list(_windows(x.shape[1:-1], w.shape[1:-1], options))
    sums = [sum(a[at] @ b[(slice(None), *tap)].T for tap, at in taps) for a, b in parts]
    return np.concatenate(sums, -1)


def _spread(x, w, options):
    stride, kernel = options.get("stride_h", 1), w.shape[1:-1]
    size = [(n - 1) * stride + k for n, k in zip(x.shape[1:-1], kernel, strict=True)]
    result = np.zeros((len(x), *size, len(w)))
    for tap, at in _windows(size, kernel, options):
        result[at] += x @ w[(slice(None), *tap)].T
    return result


def _multiply(x, w, options):
    left = x.swapaxes(-1, -2) if options.get("adj_x") else x
    return left @ (w.swapaxes(-1, -2) if options.get("adj_y") else w)


COMPUTE = {
    "FULLY_CONNECTED": lambda x, w, _: x @ w.T,
    "CONV_2D": _convolve,
    "DEPTHWISE_CONV_2D": lambda x, w, options: _convolve(x, w.swapaxes(0, 3), options),
    "TRANSPOSE_CONV": _spread,
    "BATCH_MATMUL": _multiply,
    "CONV_3D": lambda x, w, options: _convolve(x, np.moveaxis(w, 4, 0), options),
    "CONV_3D_TRANSPOSE": lambda x, w, options: _spread(x, np.moveaxis(w, 3, 0), options),
    "EMBEDDING_LOOKUP": lambda x, w, _: w[x],
    "GATHER": lambda x, w, _: w[x],
    "DEQUANTIZE": lambda x, w, _: w,
}


def _channel_axis(operator, shape, options):
    if operator == "BATCH_MATMUL":
        return len(shape) - 1 - options.get("adj_y", 0)
    if operator == "DEQUANTIZE":
        return len(shape) // 4 * 3
    return {"DEPTHWISE_CONV_2D": 3, "CONV_3D": 4, "CONV_3D_TRANSPOSE": 3}.get(operator, 0)


def _activation(real, kind, is_symmetric=False):
    """The stored values, the real ones that they stand for, and the tensor's fields."""
    if "float" in kind:
        return real.astype(kind), real.astype(kind).astype(float), {}
    zero = {"int8": -7, "uint8": 120}.get(kind, 0) * (not is_symmetric)
    scale = float(np.float32((np.abs(real).max() + 0.01) / (30000 if kind == "int16" else 118)))
    steps = np.round(real / scale)
    return (steps + zero).astype(kind), steps * scale, {"scale": scale, "zero_point": zero}


def _sparse_mask(rng, shape, traits):
    if "sparse" not in traits:
        return 1
    run = int(traits.removeprefix("sparse") or 1)
    return (rng.random(shape) < 0.7)[..., ::run].repeat(run, -1)[..., : shape[-1]]


def _sparse_constant(model, stored, run, fields):
    runs = stored.reshape(len(stored), -1, run)
    rows, columns = runs.any(-1).nonzero()
    levels = [len(stored), (np.searchsorted(rows, np.arange(len(stored) + 1)), columns)]
    sparsity = {"order": [0, 1], "block_map": [], "levels": levels}
    if run > 1:
        sparsity = {"order": [0, 1, 2], "block_map": [1], "levels": [*levels, run]}
    data = runs[rows, columns].tobytes()
    return model.tensor("w", stored.shape, stored.dtype, data=data, sparsity=sparsity, **fields)


def _weights(model, rng, shape, axis, kind, scales, traits, is_float_node):
    """As `_activation`. None if this shape cannot have the form."""
    if "float" in kind:
        real = rng.normal(0, 0.2, shape) * _sparse_mask(rng, shape, traits)
        return real.astype(kind), real.astype(kind).astype(float), {}
    low, high = ELEMENTS[kind].limits()
    stored = rng.integers(low, high + 1, shape)
    if rng.random() < 0.7:  # as converters do
        stored[abs(stored) == 128] = 127
    stored = stored * _sparse_mask(rng, shape, traits)
    if size := _BLOCK_SIZES.get(scales):
        if shape[-1] % size:
            return None
        steps = (rng.uniform(0.1, 1, (*shape[:-1], shape[-1] // size)) / high).astype(np.float16)
        fields = {"blockwise": (model.constant(steps), -1, size)}
        return stored, stored * steps.astype(float).repeat(size, -1), fields
    axis = (axis + 1) % len(shape) if scales == "other" else axis
    count = 1 if scales == "tensor" else shape[axis]
    if count == 1 and scales != "tensor":
        return None
    steps = rng.uniform(0.1, 1, 1 if scales == "equal" else count) / high
    steps = np.broadcast_to(steps.astype(np.float32), count)
    zeros = rng.integers(high // 4 + 1, high // 2 + 2, count) * ("zero" in traits)
    along = (-1,) + (1,) * (len(shape) - axis - 1)
    # Old converters labelled the signed weights of a float node as unsigned.
    signed = kind == "uint8" and is_float_node and "zero" not in traits and not axis
    whole = stored.astype(np.int8) if signed else stored
    real = (whole - zeros.reshape(along)) * steps.astype(float).reshape(along)
    return stored, real, {"scale": steps, "zero_point": zeros, "axis": axis * (count > 1)}


def _shapes(operator, layout, traits):
    data, weights, options = layout
    if "odd" not in traits:
        return data, weights
    shorter = (*weights[:-1], weights[-1] - 1)
    if operator in _LOOKUPS or (operator == "BATCH_MATMUL" and not options.get("adj_y")):
        return data, shorter
    if data[-1] % weights[-1]:
        return None
    return (*data[:-1], data[-1] // weights[-1] * shorter[-1]), shorter


def _case(operator, form, layout, rng):
    source, kind, scales, traits, bias, result = form.split()
    options, model, inputs = layout[2], ModelBuilder(), []
    if not (shapes := _shapes(operator, layout, traits)):
        return None
    axis = _channel_axis(operator, shapes[1], options)
    is_float_node = "float" in result and operator in (
        "FULLY_CONNECTED",
        "CONV_2D",
        "EMBEDDING_LOOKUP",
    )
    if not (made := _weights(model, rng, shapes[1], axis, kind, scales, traits, is_float_node)):
        return None
    stored, weights, fields = made
    stored = stored.astype(ELEMENTS[kind].dtype)
    if "live" in traits:
        operands = [model.input("w", stored.shape, kind, **fields)]
        inputs.append(stored)
    elif "sparse" in traits:
        run = int(traits.removeprefix("sparse") or 1)
        if stored.ndim != 2 or stored.shape[1] % run:
            return None
        operands = [_sparse_constant(model, stored, run, fields)]
    else:
        operands = [model.constant(stored, kind, **fields)]

    given = data = rng.integers(0, len(weights), shapes[0], np.int32)
    data_fields = {}
    if operator not in _LOOKUPS:
        # Rows of unlike sizes, so that one row's scale does not pass for another's.
        real = rng.normal(0.3, 1, shapes[0]) * rng.uniform(0.3, 1, (*shapes[0][:-1], 1))
        given, data, data_fields = _activation(real, source, result == "int32")
    if operator != "DEQUANTIZE":
        place = operator == "GATHER" or "TRANSPOSE" in operator
        operands.insert(place, model.input("x", given.shape, given.dtype.name, **data_fields))
        inputs.append(given)
    real = COMPUTE[operator](data, weights, options)
    if "TRANSPOSE" in operator:
        operands.insert(0, model.constant(real.shape))
    if bias != "none":
        added, bias_fields = rng.normal(size=real.shape[-1]), {}
        if "int" in bias:
            bias_fields["scale"] = data_fields["scale"] * np.float32(fields.get("scale", 1))
        values = added / bias_fields.get("scale", 1)
        values = values.clip(-1e9, 1e9).astype(bias)
        operands.append(model.constant(values, **bias_fields))
        real = real + values * bias_fields.get("scale", 1)
    elif operator == "FULLY_CONNECTED":
        operands.append(-1)
    if options.get("fused_activation_function"):
        real = real.clip(0)

    if operator in _LOOKUPS and result == kind and (scales == "tensor" or operator == "GATHER"):
        out_fields = {key: np.ravel(value)[0] for key, value in fields.items() if key != "axis"}
        expected, tolerance = stored[data].astype(float), 0
    elif result == "int32":
        out_fields = {"scale": data_fields["scale"] * fields["scale"][0].item()}
        expected = real / out_fields["scale"]
        tolerance = 0.5
    else:
        expected, _, out_fields = _activation(real, result)
        expected, tolerance = expected.astype(float), 3 if result == "int16" else 1
        if "float" in result:
            is_rough = result == "float16" or (operator not in _LOOKUPS and "int" in kind)
            tolerance = (np.abs(real).max() + 0.5) * (0.025 if is_rough else 1e-5)
    if "CONV" in operator:
        options = options | {"padding": "VALID"}
    output = model.tensor("y", real.shape, result, **out_fields)
    model.op(operator, operands, output, **options)
    if operator == "DEQUANTIZE":  # XNNPACK unpacks a constant only for its own nodes
        output = model.op("ADD", [output, model.input("x", real.shape, result)])
        inputs.append(np.zeros(real.shape, result))
    model.output(output)
    return Case(model.build(), inputs, expected, tolerance)


def cases(operator, form, seed=0):
    """One for each layout that can have the form."""
    for position, layout in enumerate(LAYOUTS[operator]):
        if case := _case(operator, form, layout, np.random.default_rng([seed, position])):
            yield case

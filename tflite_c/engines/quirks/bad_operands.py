"""What kernels assume of their operands' shapes and values, and crash or misread without."""

from __future__ import annotations

import math

import numpy as np

from ...dtypes import FLOAT32, INT8, INT16, INT32, STRING
from ...graph.checks.kernels import is_permutation
from ...graph.checks.tensors import MAX_ELEMENTS, MAX_STRINGS
from .quirk import BOTH, OLD, Kernels, Operands, Quirk, Remedy

_VALID = 1  # padding
_REFLECT = 0  # MIRROR_PAD's mode
# The most dimensions in which each default kernel broadcasts. With more, it aborts the process.
_BROADCAST_RANKS = {
    **dict.fromkeys(("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"), 4),
    **dict.fromkeys(("LOGICAL_AND", "LOGICAL_OR", "BITWISE_XOR", "RIGHT_SHIFT"), 4),
    **dict.fromkeys(("POW", "FLOOR_DIV", "FLOOR_MOD", "PRELU"), 4),
    **dict.fromkeys(("DIV", "MAXIMUM", "MINIMUM", "SELECT_V2"), 5),
    **dict.fromkeys(("MUL", "SQUARED_DIFFERENCE"), 6),
}


def _rows(it: Operands) -> str | None:
    given, row = it.shape(0), it.shape(1)[-1]
    if row and math.prod(given) % row:
        return f"would get shape {given}, but needs rows of {row} values"
    return None


def _channels(it: Operands) -> str | None:
    given = it.shape(0)
    return f"would get the empty shape {given}" if given[-1:] == (0,) else None


def _last_axis(it: Operands) -> str | None:
    return None if it.shape(0) else "would get a scalar, which has no axis"


def _matrices(it: Operands) -> str | None:
    given = it.shape(0)
    summed = given[-2:][:1] if it.node.options.adj_x else ()  # the result would stay unwritten
    if 0 in summed or (0 in given and it.element(0) is INT16):
        return f"would get the empty shape {given}"
    return _channels(it)


def _convolution(it: Operands) -> str | None:
    given, weights = it.shape(0), it.shape(1)
    if not (groups := given[-1] // weights[-1]) or weights[0] % groups:
        return f"would get shape {given}, which does not fit its weights of shape {weights}"
    return f"would get the empty shape {given}" if it.is_hybrid() and 0 in given[1:] else None


def _depthwise(it: Operands) -> str | None:
    """XNNPACK and the int16 and hybrid kernels go by the option, and the rest by the shapes."""
    source, weights = it.element(0), it.element(1)
    multiplier, given = it.node.options.depth_multiplier, it.shape(0)
    trusts = source is INT16 or it.is_hybrid() or given[-1:] != it.input(0).shape[-1:]
    if trusts and given[-1] * multiplier != it.shape(1)[-1]:
        return f"would get shape {given}, which does not fit its depth multiplier {multiplier}"
    return f"would get the empty shape {given}" if 0 in given and weights is INT8 else _channels(it)


def _transposed(it: Operands) -> str | None:
    node, given, result = it.node, it.shape(2), tuple(it.values(0).tolist())
    stored = it.input(2).shape, it.output().shape
    if len(result) == 4 and result[3] == it.shape(1)[0]:
        spans = it.shape(1)[1:3] if node.options.padding == _VALID else (1, 1)
        strides = node.options.stride_h, node.options.stride_w
        sizes = zip(result[1:3], spans, strides, strict=True)
        needed = (result[0], *((size - span) // stride + 1 for size, span, stride in sizes))
        if min(result[1:]) > 0 and (given[:3] == needed or (given, result) == stored):
            return None
    return f"would get shape {given}, which does not fit its fixed output shape {result}"


def _reduction(it: Operands) -> str | None:
    given, axes = it.shape(0), it.values(1).tolist()
    if not axes and it.node.name == "REDUCE_PROD" and it.input(0).is_quantized:
        return "would get no axes"
    if len(axes) > max(len(given), 4):  # MEAN copies them into an array of 4
        return f"would get {len(axes)} axes for shape {given}"
    if given and not all(-len(given) <= axis < len(given) for axis in axes):
        return f"would get shape {given}, which lacks the axes {axes}"
    return None


def _resize(it: Operands) -> str | None:
    given, size = it.shape(0), it.values(1).tolist()
    if min(size, default=0) < 1 or 0 in given[1:]:
        return f"would resize shape {given} to {size}"
    return None


def _slice(it: Operands) -> str | None:
    given, starts, sizes = it.shape(0), it.values(1).tolist(), it.values(2).tolist()
    if len(given) == len(starts) == len(sizes):
        spans = list(zip(given, starts, sizes, strict=True))
        taken = [whole - start if size == -1 else size for whole, start, size in spans]
        result = it.result()
        if all(
            0 <= start <= start + size <= whole or size == 0
            for (whole, start, _), size in zip(spans, taken, strict=True)
        ) and (result is None or math.prod(result) == math.prod(taken)):
            return None
    return f"cannot take {sizes} values from {starts} on in shape {given}"


def _transpose(it: Operands) -> str | None:
    axes = it.values(1).tolist()
    return None if is_permutation(axes) else f"would get the axes {axes[:32]}, not a permutation"


def _mirror(it: Operands) -> str | None:
    given, pads = it.shape(0), it.values(1).tolist()
    edge = it.node.options.mode == _REFLECT
    if len(pads) != 2 * len(given) or not all(
        pad == 0 or 0 < pad <= given[at // 2] - edge for at, pad in enumerate(pads)
    ):
        return f"cannot mirror shape {given} by {pads[:32]}"
    return None


def _concatenation(it: Operands) -> str | None:
    if it.shape(0) or all(map(it.is_known, range(len(it.node.inputs)))):
        return None
    return "would get scalars, which it can join only if they are constant"


def _diagonal(it: Operands) -> str | None:
    given, diagonal = it.shape(0), it.shape(1)
    fits = math.prod(diagonal) == math.prod(given[:-2]) * min(given[-2:])
    return None if fits else f"would get a diagonal of shape {diagonal} for shape {given}"


def _pad(it: Operands) -> str | None:
    """Of images without rows, the kernel fills only the first."""
    given = it.shape(0)
    is_unfilled = len(given) == 4 and given[0] > 1 and given[1] == 0
    return (
        f"would get the empty shape {given}"
        if is_unfilled and 0 not in (it.result() or ())
        else None
    )


def _repeats(it: Operands) -> str | None:
    counts = it.values(1).tolist()
    most = MAX_STRINGS if it.element(0) is STRING else MAX_ELEMENTS
    if min(counts, default=0) < 0 or math.prod(counts) * math.prod(it.shape(0)) > most:
        return f"would repeat its input {counts[:32]} times"
    return None


def _best(it: Operands) -> str | None:
    count = it.values(1).tolist()
    return None if min(count, default=0) > 0 or 0 in it.shape(0) else f"would get k = {count}"


def _broadcast_arguments(it: Operands) -> str | None:
    first, second = it.values(0).tolist(), it.values(1).tolist()
    pairs = zip(first[::-1], second[::-1], strict=False)
    if any(1 not in pair and pair[0] != pair[1] for pair in pairs):
        return f"cannot broadcast {first[:32]} with {second[:32]}"
    return None


def _scatter(it: Operands) -> str | None:
    indices, shape = it.values(0), it.values(1)
    if shape.size and not indices.size % shape.size:
        rows = indices.reshape(-1, shape.size)
        if ((rows >= 0) & (rows < shape)).all():
            return None
    return f"would get indices outside shape {shape.tolist()[:32]}"


def _division(it: Operands) -> str | None:
    if it.input(1).dtype.kind != "i" or it.input(1).is_quantized:
        return None
    divisor = it.values(1).reshape(it.shape(1))
    if divisor.min(initial=1) > 0:
        return None
    dividend = it.values(0).reshape(it.shape(0))
    if not divisor.all():
        return "would divide integers by zero"
    if ((dividend == np.iinfo(divisor.dtype).min) & (divisor == -1)).any():
        return "would divide the lowest integer by -1, which overflows"
    return None


def _broadcast(it: Operands) -> str | None:
    name, most = it.node.name, _BROADCAST_RANKS[it.node.name]
    shapes = [it.shape(position) for position in range(len(it.node.inputs))]
    if name == "SQUARED_DIFFERENCE" and it.element(1) is INT32:
        most = 4
    elif name == "DIV" and it.element(1) is FLOAT32:
        most = 6
    if max(map(len, shapes)) <= most or len(set(shapes)) == 1 or _is_whole_power(it):
        return None
    return (
        f"broadcasts {' with '.join(map(str, shapes))}, and this library's kernel does so in at "
        f"most {most} dimensions"
    )


def _is_whole_power(it: Operands) -> bool:
    """POW has a separate path for these, at any rank."""
    exponent = it.input(1)
    if it.node.name != "POW" or not exponent.is_constant or exponent.size != 1:
        return False
    value = exponent.value().item() if exponent.dtype.kind in "fi" else 0
    return value >= 1 and value % 1 == 0


def _vector(it: Operands) -> str | None:
    """The kernel writes before its array of sizes, and only then checks its operands' rank."""
    short = (shape for shape in (it.shape(0), it.shape(1)) if len(shape) < 2)
    return next((f"would get shape {shape}, but needs two axes or more" for shape in short), None)


_REFUSED = (
    (_division, BOTH, "DIV FLOOR_MOD"),
    (_resize, BOTH, "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR"),
    (_last_axis, BOTH, "LOG_SOFTMAX L2_NORMALIZATION"),
    (_channels, BOTH, "SOFTMAX"),
    (_matrices, BOTH, "BATCH_MATMUL"),
    (_convolution, BOTH, "CONV_2D"),
    (_reduction, BOTH, "MEAN SUM REDUCE_PROD"),
    (_broadcast_arguments, BOTH, "BROADCAST_ARGS"),
    (_depthwise, BOTH, "DEPTHWISE_CONV_2D"),
    (_rows, BOTH, "FULLY_CONNECTED"),
    (_mirror, BOTH, "MIRROR_PAD"),
    (_concatenation, BOTH, "CONCATENATION"),
    (_diagonal, BOTH, "MATRIX_SET_DIAG"),
    (_pad, BOTH, "PAD"),
    (_slice, BOTH, "SLICE"),
    (_scatter, BOTH, "SPARSE_TO_DENSE"),
    (_repeats, BOTH, "TILE"),
    (_best, BOTH, "TOPK_V2"),
    (_transpose, BOTH, "TRANSPOSE"),
    (_transposed, BOTH, "TRANSPOSE_CONV"),
)
QUIRKS = (
    *(
        Quirk(check.__name__[1:], affects, Kernels.ALL, tuple(names.split()), check, Remedy.REFUSE)
        for check, affects, names in _REFUSED
    ),
    Quirk("broadcast", OLD, Kernels.DEFAULT, tuple(_BROADCAST_RANKS), _broadcast, Remedy.REFUSE),
    Quirk("vector", OLD, Kernels.ALL, ("BATCH_MATMUL",), _vector, Remedy.REFUSE_UNPREPARED),
)

"""What kernels assume of their operands' shapes and values, and crash or misread without."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ...dtypes import FLOAT32, INT8, INT16, STRING, Array, ElementType, Shape
from ...errors import ShapeError
from ...graph import Node, Subgraph
from ...graph.checks.kernels import is_permutation
from ...graph.checks.tensors import MAX_ELEMENTS, MAX_STRINGS
from ..shared.context import DYNAMIC, Context, integers, tensor_values

_KNOWN_EARLY = (1, 5)  # TfLiteAllocationType: stored in the file, or computed while preparing
_VALID = 1  # padding
_REFLECT = 0  # MIRROR_PAD's mode


class Operands:
    """A node's tensors as a native interpreter has them now."""

    def __init__(self, context: Context, subgraph: Subgraph, node: Node) -> None:
        self.subgraph, self.node = subgraph, node
        self._tensor = context.tensor

    def shape(self, position: int) -> Shape:
        return integers(self._tensor(self.node.inputs[position]).dims)

    def element(self, position: int) -> ElementType:
        return self.subgraph.tensors[self.node.inputs[position]].element

    def result(self) -> Shape | None:
        """None if the kernel works it out only as it runs."""
        tensor = self._tensor(self.node.outputs[0])
        return None if tensor.allocation_type == DYNAMIC else integers(tensor.dims)

    def values(self, position: int) -> Array:
        return tensor_values(self._tensor(self.node.inputs[position])).reshape(-1)

    def is_known(self, position: int) -> bool:
        return self._tensor(self.node.inputs[position]).allocation_type in _KNOWN_EARLY

    def awaits_values(self) -> bool:
        """Whether the rule reads values that only an inference brings."""
        inputs, tensors = self.node.inputs, self.subgraph.tensors
        if self.node.name in _DIVISIONS:
            divisor = tensors[inputs[1]]
            is_plain_integer = divisor.dtype.kind == "i" and not divisor.is_quantized
            return is_plain_integer and not (self.is_known(1) and (self.values(1) > 0).all())
        return not all(map(self.is_known, _VALUES_READ.get(self.node.name, ())))

    def check(self) -> None:
        """Apply the node's rule. The kernel must have accepted the operands' ranks."""
        if self.node.name in RULES and (problem := RULES[self.node.name](self)):
            raise self.refusal(problem)

    def refusal(self, problem: str) -> ShapeError:
        where = f" of subgraph {self.subgraph.index}" if self.subgraph.index else ""
        return ShapeError(
            f"With these inputs, node {self.node.origin} ({self.node.name}){where} {problem}. "
            "Use other inputs, or convert the model again."
        )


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
    if 0 in given and it.element(0) is INT16:
        return f"would get the empty shape {given}"
    return _channels(it)


def _convolution(it: Operands) -> str | None:
    given, weights = it.shape(0), it.shape(1)
    if not (groups := given[-1] // weights[-1]) or weights[0] % groups:
        return f"would get shape {given}, which does not fit its weights of shape {weights}"
    is_hybrid = it.element(0) is FLOAT32 and it.element(1) is not FLOAT32
    return f"would get the empty shape {given}" if is_hybrid and 0 in given[1:] else None


def _depthwise(it: Operands) -> str | None:
    """The int16 and hybrid kernels go by the option, and the others by the shapes."""
    source, weights = it.element(0), it.element(1)
    multiplier, given = it.node.options.depth_multiplier, it.shape(0)
    trusts = source is INT16 or (weights is INT8 and source is not INT8)
    if trusts and given[-1] * multiplier != it.shape(1)[-1]:
        return f"would get shape {given}, which does not fit its depth multiplier {multiplier}"
    return f"would get the empty shape {given}" if 0 in given and weights is INT8 else _channels(it)


def _transposed(it: Operands) -> str | None:
    node, given, result = it.node, it.shape(2), tuple(it.values(0).tolist())
    stored = tuple(it.subgraph.tensors[i].shape for i in (node.inputs[2], node.outputs[0]))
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
    if (
        not axes
        and it.node.name == "REDUCE_PROD"
        and it.subgraph.tensors[it.node.inputs[0]].is_quantized
    ):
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
    if not it.awaits_values():
        return None
    dividend, divisor = (it.values(at).reshape(it.shape(at)) for at in (0, 1))
    if divisor.min(initial=1) > 0:
        return None
    if not divisor.all():
        return "would divide integers by zero"
    if ((dividend == np.iinfo(divisor.dtype).min) & (divisor == -1)).any():
        return "would divide the lowest integer by -1, which overflows"
    return None


_DIVISIONS = ("DIV", "FLOOR_MOD")
_REDUCTIONS = ("MEAN", "SUM", "REDUCE_PROD")
_RESIZES = ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
_VALUES_READ: dict[str, tuple[int, ...]] = {
    **dict.fromkeys((*_RESIZES, *_REDUCTIONS, "TRANSPOSE", "MIRROR_PAD", "TILE", "TOPK_V2"), (1,)),
    **dict.fromkeys(("BROADCAST_ARGS", "SPARSE_TO_DENSE"), (0, 1)),
    "SLICE": (1, 2),
    "TRANSPOSE_CONV": (0,),
}
RULES: dict[str, Callable[[Operands], str | None]] = {
    **dict.fromkeys(_DIVISIONS, _division),
    **dict.fromkeys(_RESIZES, _resize),
    **dict.fromkeys(("LOG_SOFTMAX", "L2_NORMALIZATION"), _last_axis),
    "SOFTMAX": _channels,
    "BATCH_MATMUL": _matrices,
    "CONV_2D": _convolution,
    **dict.fromkeys(_REDUCTIONS, _reduction),
    "BROADCAST_ARGS": _broadcast_arguments,
    "DEPTHWISE_CONV_2D": _depthwise,
    "FULLY_CONNECTED": _rows,
    "MIRROR_PAD": _mirror,
    "CONCATENATION": _concatenation,
    "MATRIX_SET_DIAG": _diagonal,
    "PAD": _pad,
    "SLICE": _slice,
    "SPARSE_TO_DENSE": _scatter,
    "TILE": _repeats,
    "TOPK_V2": _best,
    "TRANSPOSE": _transpose,
    "TRANSPOSE_CONV": _transposed,
}

"""Nodes that kernels misread or lack, and that a rewrite can put right."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from operator import attrgetter

import numpy as np

from ...graph.operators import NAMES
from ...graph.rules import Site
from .quirk import BOTH, OLD, Kernels, Operands, Quirk, on_arm


def rewrite_by(module: str, function: str) -> Callable[[Site], None]:
    """A replacement from graph/rules. Most models need none, so each is imported on demand."""

    def replacement(site: Site) -> None:
        getattr(import_module(f"tflite_c.graph.rules.{module}"), function)(site)

    return replacement


IN_FLOAT = rewrite_by("floats", "run_in_float")
IN_FLOAT32 = rewrite_by("widening", "run_in_float32")  # also for float16 and sparse operands
_INLINE = rewrite_by("composites", "inline_composite")
IN_BLOCKS = attrgetter("blockwise")
_TAKE_BLOCKS = ("FULLY_CONNECTED", "EMBEDDING_LOOKUP")  # forms.py speaks for these


def _has_blocks(it: Operands) -> bool:
    return any(tensor.blockwise for tensor in it.all_tensors())


def _is_unknown(it: Operands) -> bool:
    return not it.around.has_operator(it.node.code, it.node.version)


def _passes_values_through(it: Operands) -> bool:
    """The kernel returns only what the decomposition computes, and each tensor only once."""
    body = it.around.subgraphs[it.node.called_subgraphs[0]]
    computed = {index for node in body.operators for index in node.outputs}
    return len(computed.intersection(body.outputs)) < len(body.outputs)


def _unpacks_an_output(it: Operands) -> bool:
    """XNNPACK holds unpacked constants privately, so the output would never be written."""
    if it.node.outputs[0] not in it.subgraph.outputs:
        return False
    sparse = (n for n in it.subgraph.operators if n.name == "DENSIFY")
    return it.input(0).is_constant or any(n.outputs == it.node.inputs for n in sparse)


def _has_equal_channel_scales(it: Operands) -> bool:
    """The kernel then uses the tensor's single scale, which is 0."""
    if not (it.is_hybrid() and (quantization := it.input(1).quantization)):
        return False
    return quantization.per_channel and bool((quantization.scales == quantization.scales[0]).all())


def _has_two_batch_axes(it: Operands) -> bool:
    """The kernel takes some rows' scales for those of others."""
    return it.is_hybrid() and sum(size != 1 for size in it.input(0).shape_signature[:-2]) > 1


def _has_groups_and_one_scale(it: Operands) -> bool:
    weights = it.input(1)
    return it.is_hybrid() and weights.channels[0] == 1 and it.shape(0)[-1:] != weights.shape[-1:]


def _has_lowest_byte(it: Operands) -> bool:
    """It overflows in kernels that negate weights or sum in 16 bits. Converters stop at -127."""
    weights = it.input(1)
    if not (it.is_hybrid() and weights.element.plain and weights.data is not None):
        return False
    return bool(weights.data.view(np.int8).min(initial=0) == -128)


def _is_hybrid_by_channel(it: Operands) -> bool:
    """The default kernel ignores the scales, and with XNNPACK the process may crash."""
    return it.is_hybrid() and it.input(1).channels[0] > 1


_OTHERS = tuple(name for name in NAMES if name not in _TAKE_BLOCKS)
_COMPOSITE = ("STABLEHLO_COMPOSITE",)
_DENSE, _MATMUL, _CONV = ("FULLY_CONNECTED",), ("BATCH_MATMUL",), ("CONV_2D",)
_PRODUCTS = (*_DENSE, *_MATMUL, *_CONV)
QUIRKS = (
    Quirk("blockwise", BOTH, Kernels.ALL, _OTHERS, _has_blocks, IN_FLOAT, IN_BLOCKS),
    Quirk("composites", OLD, Kernels.ALL, _COMPOSITE, _is_unknown, _INLINE),
    Quirk("composites", BOTH, Kernels.ALL, _COMPOSITE, _passes_values_through, _INLINE),
    Quirk(
        "unpacked_outputs",
        BOTH,
        Kernels.XNNPACK,
        ("DENSIFY",),
        _unpacks_an_output,
        rewrite_by("floats", "fold_densify"),
    ),
    Quirk("unpacked_outputs", BOTH, Kernels.XNNPACK, ("DEQUANTIZE",), _unpacks_an_output, IN_FLOAT),
    Quirk("equal_scales", OLD, Kernels.DEFAULT, _CONV, _has_equal_channel_scales, IN_FLOAT),
    Quirk("hybrid_groups", BOTH, Kernels.ALL, _CONV, _has_groups_and_one_scale, IN_FLOAT32),
    Quirk("hybrid_batches", BOTH, Kernels.DEFAULT, _MATMUL, _has_two_batch_axes, IN_FLOAT),
    Quirk("lowest_byte", BOTH, Kernels.DEFAULT, _PRODUCTS, _has_lowest_byte, IN_FLOAT32),
    Quirk("lowest_byte", on_arm(BOTH), Kernels.XNNPACK, _PRODUCTS, _has_lowest_byte, IN_FLOAT32),
    Quirk("channel_scales", on_arm(OLD), Kernels.ALL, _DENSE, _is_hybrid_by_channel, IN_FLOAT),
)

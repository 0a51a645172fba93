"""Nodes that kernels misread or lack, and that a rewrite can put right."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from operator import attrgetter

from ...dtypes import INT8, INT16
from ...graph.operators import NAMES
from ...graph.rules import Site
from .quirk import BOTH, OLD, Kernels, Operands, Quirk, tflite_before


def rewrite_by(module: str, function: str) -> Callable[[Site], None]:
    """A replacement from graph/rules. Most models need none, so each is imported on demand."""

    def replacement(site: Site) -> None:
        getattr(import_module(f"tflite_c.graph.rules.{module}"), function)(site)

    return replacement


IN_FLOAT = rewrite_by("floats", "run_in_float")
_INLINE = rewrite_by("composites", "inline_composite")
IN_BLOCKS = attrgetter("blockwise")
_TAKE_BLOCKS = ("FULLY_CONNECTED", "EMBEDDING_LOOKUP")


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


def _multiplies_int16_by_int8(it: Operands) -> bool:
    return (it.element(0), it.element(1)) == (INT16, INT8)


_OTHERS = tuple(name for name in NAMES if name not in _TAKE_BLOCKS)
_COMPOSITE = ("STABLEHLO_COMPOSITE",)
_MATMUL = ("BATCH_MATMUL",)
QUIRKS = (
    Quirk(
        "blockwise",
        tflite_before(2, 20),
        Kernels.ALL,
        _TAKE_BLOCKS,
        _has_blocks,
        IN_FLOAT,
        IN_BLOCKS,
    ),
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
    Quirk("hybrid", BOTH, Kernels.DEFAULT, ("CONV_2D",), _has_equal_channel_scales, IN_FLOAT),
    Quirk("hybrid", BOTH, Kernels.DEFAULT, _MATMUL, _has_two_batch_axes, IN_FLOAT),
    Quirk("int16_matmuls", BOTH, Kernels.ALL, _MATMUL, _multiplies_int16_by_int8, IN_FLOAT),
)

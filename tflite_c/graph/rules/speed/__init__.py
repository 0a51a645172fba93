"""The rules that only add speed. They are tuned for libLiteRt 2.5.1 with XNNPACK."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto
from importlib import import_module

from ...reading import Graph
from ..engine import Rule


class _Change(Enum):
    """How far a rule can change results."""

    NONE = auto()
    ROUNDING = auto()  # of float32, which can tip a later rounding to integers
    QUANTIZATION = auto()  # it rounds to integers in another way, or not at all


# In running order: the module, its change, and the operators or types that make it worth importing.
_RULES = (
    ("called_composites", _Change.NONE, {"STABLEHLO_COMPOSITE"}),
    ("loop_outputs", _Change.NONE, {"WHILE"}),
    ("loop_inputs", _Change.NONE, {"WHILE"}),
    ("int16_activations", _Change.QUANTIZATION, {"int16"}),
    ("quantized_fallbacks", _Change.QUANTIZATION, {"int8", "uint8"}),
    ("narrow_weights", _Change.QUANTIZATION, {"int8", "int4", "int2"}),
    ("large_depthwise", _Change.ROUNDING, {"DEPTHWISE_CONV_2D", "CONV_2D"}),
    ("tiled_deconvolutions", _Change.ROUNDING, {"TRANSPOSE_CONV", "Convolution2DTransposeBias"}),
    ("projected_spectra", _Change.ROUNDING, {"RFFT2D"}),
    ("spectra", _Change.ROUNDING, {"RFFT2D"}),
    ("matmul_operands", _Change.ROUNDING, {"BATCH_MATMUL"}),
    ("narrow_axis", _Change.NONE, {"SLICE", "STRIDED_SLICE"}),
    ("computed_reshapes", _Change.NONE, {"SHAPE"}),
)


RULE_NAMES = tuple(name for name, _, _ in _RULES)


def speed_rules(graph: Graph, exact: bool) -> Sequence[Rule]:
    """The rules that may speed up a model. With `exact`, those that change no integer result."""
    signs = {name for name, _, _ in graph.operator_codes}
    signs.update({t.element.name for subgraph in graph.subgraphs for t in subgraph.tensors})
    allowed = set(_Change)
    if exact:
        is_float = signs.isdisjoint({"int2", "int4", "int8", "uint8", "int16"})
        allowed = {_Change.NONE, _Change.ROUNDING} if is_float else {_Change.NONE}
    return [
        import_module(f"{__package__}.{module}").RULE._replace(optional=True)
        for module, change, needs in _RULES
        if change in allowed and not signs.isdisjoint(needs)
    ]

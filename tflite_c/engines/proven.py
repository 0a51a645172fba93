"""The forms of node that the bundled TFLite library is proved to run exactly as libLiteRt does.

tests/engines/test_proven.py holds each entry against both engines and NumPy.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..graph import Node, Subgraph, TensorInfo

_MAX_RANK = 4
# Each operator's operands and then its result: the element type, marked "*" for a constant and "#"
# for a scale in each channel. An optional operand that is absent is left out.
FORMS = {
    # Not in float32, where that library's XNNPACK turns NaN into a number.
    "FULLY_CONNECTED": ("int8 int8* int8", "int8 int8* int32* int8", "int8 int8*# int32*# int8"),
    **dict.fromkeys(
        ("ADD", "SUB", "MUL"),
        ("float32 float32 float32", "float32 float32* float32", "float32* float32 float32"),
    ),
    "RESHAPE": ("float32 int32* float32", "int8 int32* int8"),
}
_CLAMPS = range(4)  # of the fused activations: none, and the three forms of ReLU


def first_unproven(subgraphs: Sequence[Subgraph]) -> Node | None:
    nodes = ((node, subgraph.tensors) for subgraph in subgraphs for node in subgraph.operators)
    return next((node for node, tensors in nodes if not _is_proven(node, tensors)), None)


def _is_proven(node: Node, tensors: Sequence[TensorInfo]) -> bool:
    used = [tensors[index] for index in (*node.inputs, *node.outputs) if index >= 0]
    return (
        not node.is_custom
        and " ".join(map(_form, used)) in FORMS.get(node.name, ())
        and node.options.get("fused_activation_function", 0) in _CLAMPS
        and not node.options.get("weights_format")
        and all(len(tensor.shape) <= _MAX_RANK and tensor.size for tensor in used)
        and not any(t.is_constant and _has_zero_point(t) for t in used)
        and not any(t.sparsity or t.blockwise or t.is_variable for t in used)
    )


def _has_zero_point(tensor: TensorInfo) -> bool:
    return bool(tensor.quantization and tensor.quantization.zero_points.any())


def _form(tensor: TensorInfo) -> str:
    return f"{tensor.element}{'*' * tensor.is_constant}{'#' * (tensor.channels[0] > 1)}"

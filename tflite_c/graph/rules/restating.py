"""Other ways to write a node, for kernels that get the usual way wrong.

op(x, fused TANH) = TANH(op(x))
SQRT(x) = POW(x, 0.5)
LOGISTIC(x) = LOGISTIC(x clamped to where the result is 0 or 1 already)
QUANTIZE(x) = QUANTIZE(x clamped to the greatest value that the result can hold)
BATCH_MATMUL(a, b, adj_x) = BATCH_MATMUL(TRANSPOSE(a), b)
"""

from __future__ import annotations

from .site import Site

_MOST_BROADCAST_AXES = 4  # in POW
_SATURATED = 128.0


def unfuse_tanh(site: Site) -> None:
    node, result = site.node, site.node.outputs[0]
    plain = site.add_copy(node, node.inputs, [site.tensor(result)], fused_activation_function=0)
    site.add("TANH", [plain], result)


def root_as_power(site: Site) -> None:
    source, half = site.operand(), site.constant(0.5)
    if len(source.shape) > _MOST_BROADCAST_AXES:
        zeros = site.add("ZEROS_LIKE", [source.index], site.tensor(source.index))
        half = site.add("ADD", [zeros, half], site.tensor(source.index))
    site.add("POW", [source.index, half], site.node.outputs[0])


def clamp_logits(site: Site) -> None:
    logits = site.node.inputs[0]
    for name, bound in (("MINIMUM", _SATURATED), ("MAXIMUM", -_SATURATED)):
        logits = site.add(name, [logits, site.constant(bound)], site.tensor(logits))
    site.add_copy(site.node, [logits], site.node.outputs)


def clamp_before_quantizing(site: Site) -> None:
    source, result = site.node.inputs[0], site.output()
    assert result.quantization
    top = (result.element.limits()[1] - result.quantization.zero_point) * result.quantization.scale
    clamped = site.add("MINIMUM", [source, site.constant(top)], site.tensor(source))
    site.add_copy(site.node, [clamped], site.node.outputs)


def transpose_left_operand(site: Site) -> None:
    left, right = site.node.inputs
    *batches, rows, columns = range(len(site.tensors[left].shape))
    turned = site.transpose(left, [*batches, columns, rows])
    site.add_copy(site.node, [turned, right], site.node.outputs, adj_x=False)

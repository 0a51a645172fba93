"""FULLY_CONNECTED(x[i]) = FULLY_CONNECTED(x)[i], so a loop over x can do it once, beforehand.

One product over all steps reads the weights once, where a product in each step reads them anew.
"""

from __future__ import annotations

from ...structure import Node
from ..engine import Rule
from ..site import Site
from .counted_loops import Loop, counted_loop, is_invariant


def _match(site: Site) -> tuple[Loop, list[tuple[Node, Node, int]]] | None:
    """The loop, and each FULLY_CONNECTED with its GATHER and the caller's x."""
    loop = counted_loop(site)
    if not loop:
        return None
    body, found = loop.body, []
    for position, index in enumerate(body.subgraph.inputs):
        steps = site.tensors[site.node.inputs[position]]
        length = loop.bound if isinstance(loop.bound, int) else -1
        if is_invariant(body, position) and steps.shape_signature[:-2] == (length,):
            found += [
                (node, gather, steps.index)
                for gather in body.subgraph.consumers(index)
                if gather.name == "GATHER" and not gather.is_custom
                if gather.inputs[1] in loop.counters and not any(gather.options.values())
                for node in body.subgraph.consumers(gather.outputs[0])
                if _is_projection(body, node, steps.shape_signature[-1])
            ]
    return (loop, found) if found else None


def _is_projection(body: Site, node: Node, depth: int) -> bool:
    if node.name != "FULLY_CONNECTED" or node.is_custom or len(node.outputs) > 1:
        return False
    stored = [body.tensors[_stored(body, index)] for index in node.inputs[1:] if index >= 0]
    return stored[0].shape[1:] == (depth,) and all(
        tensor.is_constant and not tensor.blockwise for tensor in stored
    )


def _stored(body: Site, index: int) -> int:
    dequantize = body.producer(index, "DEQUANTIZE")
    return dequantize.inputs[0] if dequantize else index


def _hoist(site: Site) -> None:
    (condition, body, _, _), found = site.match
    inputs, outputs = list(site.node.inputs), list(site.node.outputs)
    for node, gather, index in found:
        steps, row = site.tensors[index], body.tensors[node.outputs[0]]
        site.assume(index, steps.shape[-1:])
        width = body.tensors[node.inputs[1]].shape[0]
        whole = row.replace(
            shape=(*steps.shape[:-1], width), shape_signature=(*steps.shape_signature[:-1], width)
        )
        before, after, unread, within = (
            part.subgraph.adopt(whole) for part in (site, site, condition, body)
        )
        operands = [_brought_out(site, body, operand) for operand in node.inputs[1:]]
        site.add_copy(node, [index, *operands], [before], keep_num_dims=True)
        inputs.append(before)
        outputs.append(after)
        condition.add_ports([unread], [])
        body.add_ports([within], [within])
        body.add_copy(gather, [within, gather.inputs[1]], node.outputs)
        body.replace(node)
    site.add_copy(site.node, inputs, outputs)


def _brought_out(site: Site, body: Site, index: int) -> int:
    """The caller's copy of a constant of the body, or of a DEQUANTIZE of one."""
    if index < 0:
        return index
    copy = site.subgraph.adopt(body.tensors[index])
    if dequantize := body.producer(index, "DEQUANTIZE"):
        site.add_copy(dequantize, [_brought_out(site, body, dequantize.inputs[0])], [copy])
    return copy


RULE = Rule("loop_inputs", ("WHILE",), _match, _hoist)

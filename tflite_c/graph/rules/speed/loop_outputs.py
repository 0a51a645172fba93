"""concat(x[:i], row, x[i + 1:]) = DYNAMIC_UPDATE_SLICE(x, row, i), where 0 <= i < len(x).

That is how a converted loop stores each step's result. The slices change their shapes in each
step, so the library plans the body's memory and copies all its variables again every time.
"""

from __future__ import annotations

from ...structure import Node
from ..engine import Rule
from ..site import Site
from .counted_loops import Loop, counted_loop
from .sizes import Unknown, integers


def _match(site: Site) -> tuple[Site, list[tuple[Node, int, int]]] | None:
    """The body, and each CONCATENATION with its x and i."""
    loop = counted_loop(site)
    if not loop:
        return None
    body, found = loop.body, []
    ports = zip(site.node.inputs, body.subgraph.inputs, body.subgraph.outputs, strict=True)
    for first, old, new in ports:
        join = body.producer(new, "CONCATENATION")
        if join and len(join.inputs) == 3 and not any(join.options.values()):
            shape = _shape(site, first)
            counter = _position(loop, join, old, len(shape))
            row = body.producer(join.inputs[1], "RESHAPE")
            if (
                counter is not None
                and shape[:1] == [loop.bound]
                and row
                and body.integers(row.inputs[-1]) == [1, *shape[1:]]
                and not body.tensors[new].is_quantized  # whose parts could differ in scale
            ):
                found.append((join, old, counter))
    return (body, found) if found else None


def _shape(site: Site, index: int) -> list[int | Unknown]:
    """The shape with which x enters the loop, if the graph itself proves it."""
    if fill := site.producer(index, "FILL"):
        return integers(site, fill.inputs[0])
    dequantize = site.producer(index, "DEQUANTIZE")
    tensor = site.tensors[dequantize.inputs[0] if dequantize else index]
    return list(tensor.shape) if tensor.is_constant else []


def _position(loop: Loop, join: Node, whole: int, rank: int) -> int | None:
    """The counter i, if the outer parts are whole[:i] and whole[i + 1:]."""
    body = loop.body
    parts = [body.producer(index, "SLICE") for index in join.inputs[::2]]
    found = [
        [integers(body, index) for index in part.inputs[1:]]
        for part in parts
        if part and part.inputs[0] == whole
    ]
    for counter, following in loop.counters.items():
        head = [[0] * rank, [Unknown(counter)] + [-1] * (rank - 1)]
        tail = [[Unknown(following)] + [0] * (rank - 1), [-1] * rank]
        if found == [head, tail]:
            return counter
    return None


def _update(site: Site) -> None:
    body, found = site.match
    for join, whole, counter in found:
        rank = len(body.tensors[whole].shape)
        corner = [counter, *[body.constant(0)] * (rank - 1)]
        start = body.add("PACK", corner, body.tensor(counter, (rank,)), values_count=rank)
        body.add("DYNAMIC_UPDATE_SLICE", [whole, join.inputs[1], start], join.outputs[0])
        body.replace(join)
    site.add_node(site.node)


RULE = Rule("loop_outputs", ("WHILE",), _match, _update)

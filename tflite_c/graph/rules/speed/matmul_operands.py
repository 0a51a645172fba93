"""a @ move(b) = reshape(reshape(a) @ b), where `move` only reshapes, transposes or repeats b.

In attention, b is a cache of keys or values, far larger than a, and each move copies it whole.
Where heads share a matrix of b, the matrices of a that meet it are stacked into a taller one.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from ...structure import Node
from ..engine import Rule
from ..site import Site, is_float
from . import views

_STEPS = ("BROADCAST_TO", "RESHAPE", "TRANSPOSE", "MUL")
_LONGEST_CHAIN = 12
_MAX_RANK = 5  # of the default TRANSPOSE and BATCH_MATMUL
_LEAST_ELEMENTS = 8192


class _Match(NamedTuple):
    chain: list[Node]  # from b to the product
    repeats: int
    runs: list[views.Run]  # the distinct matrices of the right operand, within b
    adj_y: bool  # whether `runs` has the summed axis last


def _match(site: Site) -> _Match | None:
    left, right, options = site.operand(0), site.operand(1), site.node.options
    if not (
        _is_fixed(site, left.index)
        and not options.adj_x
        and len(left.shape) == len(right.shape) > 2
        and left.shape[:-2] == right.shape[:-2]
        and right.size >= max(_LEAST_ELEMENTS, 2 * left.size)
    ):
        return None
    chain: list[Node] = []
    index = right.index
    while len(chain) < _LONGEST_CHAIN and (step := _step_to(site, index)):
        chain.insert(0, step)
        index = step.inputs[0]
    view = _view(site, chain)
    if not view:
        return None
    batch = views.joined(view[:-2])
    repeats = batch.pop().size if batch and not batch[-1].stride else 1
    depth, columns = view[:-3:-1] if options.adj_y else view[-2:]
    layouts = (
        _Match(chain, repeats, views.joined([batch, columns, depth]), adj_y=True),
        _Match(chain, repeats, views.joined([batch, depth, columns]), adj_y=False),
    )
    best = min(layouts, key=lambda layout: len(layout.runs))
    if len(best.runs) > _MAX_RANK or not all(run.stride for run in best.runs):
        return None
    is_stored_so = len(best.runs) == 1 and site.tensors[index].shape[-2:] == _matrix(site, best)
    only_moves = all(step.name != "MUL" for step in chain)
    return best if repeats > 1 or (is_stored_so and only_moves) else None


def _matrix(site: Site, match: _Match) -> tuple[int, int]:
    depth = site.operand(0).shape[-1]
    columns = site.operand(1).shape[-2 if site.node.options.adj_y else -1]
    return (columns, depth) if match.adj_y else (depth, columns)


def _is_fixed(site: Site, index: int) -> bool:
    tensor = site.tensors[index]
    return is_float(tensor) and -1 not in tensor.shape_signature and len(tensor.shape) <= _MAX_RANK


def _step_to(site: Site, index: int) -> Node | None:
    """The tensor's producer, if it only moves its first input's elements, or scales all alike."""
    node = site.producer(index, *_STEPS)
    if not (node and _is_fixed(site, index) and _is_fixed(site, node.inputs[0])):
        return None
    before, after = site.tensors[node.inputs[0]].shape, site.tensors[index].shape
    if node.name == "MUL":
        factor = site.tensors[node.inputs[1]]
        fits = factor.is_constant and factor.shape in ((), (1,)) and before == after
    elif node.name == "TRANSPOSE":
        fits = sorted(site.integers(node.inputs[1]) or [-1]) == list(range(len(before)))
    else:
        is_known = len(node.inputs) == 1 or site.integers(node.inputs[1]) is not None
        fits = is_known and (node.name == "RESHAPE" or len(before) == len(after))
    return node if fits else None


def _view(site: Site, chain: list[Node]) -> views.View | None:
    """The end of the chain as a view of its start."""
    view = views.whole(site.tensors[chain[0].inputs[0]].shape) if chain else None
    for node in chain:
        if view is None:
            break
        before, after = (site.tensors[index].shape for index in (node.inputs[0], node.outputs[0]))
        if node.name == "RESHAPE":
            view = views.reshaped(view, after)
        elif node.name == "TRANSPOSE":
            view = [view[axis] for axis in site.integers(node.inputs[1]) or ()]
        elif node.name == "BROADCAST_TO":
            axes = zip(view, before, after, strict=True)
            view = [runs if old == new else [views.Run(new, 0)] for runs, old, new in axes]
    return view


def _multiply_in_place(site: Site) -> None:
    (chain, repeats, runs, adj_y), node, left = site.match, site.node, site.operand(0)
    for index in (*node.inputs, *(step.inputs[0] for step in chain)):
        site.assume_declared(index)
    matrix = _matrix(site, site.match)
    right = views.add_gathering(site, chain[0].inputs[0], runs)
    if site.tensors[right].shape[-2:] != matrix:
        right = site.reshape(right, (math.prod(left.shape[:-2]) // repeats, *matrix))
    for step in chain:
        if step.name == "MUL":
            right = site.add_copy(step, [right, step.inputs[1]], [site.tensor(right)])
    rows = (*site.tensors[right].shape[:-2], repeats * left.shape[-2])
    columns = matrix[0 if adj_y else 1]
    stacked = site.reshape(left.index, (*rows, left.shape[-1]))
    product = site.tensor(node.outputs[0], (*rows, columns))
    site.add_copy(node, [stacked, right], [product], adj_y=adj_y)
    site.reshape(product, (*left.shape[:-1], columns), node.outputs[0])


RULE = Rule("matmul_operands", ("BATCH_MATMUL",), _match, _multiply_in_place)

"""STABLEHLO_COMPOSITE(x) = its decomposition(x), whose nodes can take its place."""

from __future__ import annotations

from collections.abc import Iterable

from ...dtypes import INT32
from ...errors import ModelError
from ..calls import callees_first, reachable
from ..editing import SubgraphEditor
from ..operators import CODES
from .site import Site

MAX_INLINED = 500_000  # nodes and tensors; nesting can multiply them at every level

_COMPOSITE = CODES["STABLEHLO_COMPOSITE"]


def inline_composite(site: Site) -> None:
    """The engine then empties each subgraph that nothing calls any more."""
    if not can_inline(site):
        raise ModelError(
            f"The model's composite operators unfold to more than {MAX_INLINED:,} nodes and "
            'tensors. Run it with engine="litert", which can call them as they are.'
        )
    body = site.draft.subgraphs[site.node.called_subgraphs[0]]
    inline(site, body, site.node.inputs, site.node.outputs)


def can_inline(site: Site) -> bool:
    """Whether the model stays within `MAX_INLINED` even if every composite is inlined."""
    graph, shared = site.draft.graph, site.draft.shared
    if "inlined size" not in shared:
        live, total = reachable(graph.subgraphs, graph.entries), 0
        sizes: dict[int, int] = {}
        for index in callees_first(graph.subgraphs):
            subgraph = graph.subgraphs[index]
            nodes = subgraph.operators
            added = sum(sizes[n.called_subgraphs[0]] for n in nodes if n.code == _COMPOSITE)
            sizes[index] = len(nodes) + len(subgraph.tensors) + len(subgraph.outputs) + added
            total += added if index in live else 0
        shared["inlined size"] = total
    return bool(shared["inlined size"] <= MAX_INLINED)


def inline(site: Site, body: SubgraphEditor, inputs: Iterable[int], outputs: Iterable[int]) -> None:
    """Add the nodes of another subgraph, between these tensors of the site's."""
    placed = {-1: -1} | dict(zip(body.inputs, inputs, strict=True))
    passed_through = []
    for inner, outer in zip(body.outputs, outputs, strict=True):
        if inner in body.producers and inner not in placed:
            placed[inner] = outer
        else:  # an input, a constant, or the same tensor twice
            passed_through.append((inner, outer))

    def place(index: int) -> int:
        if index not in placed:
            tensor = body.tensors[index]
            if blocks := tensor.blockwise:
                scales, zero_points = map(place, blocks[:2])
                blocks = blocks._replace(scales=scales, zero_points=zero_points)
                tensor = tensor.replace(blockwise=blocks)
            placed[index] = site.subgraph.adopt(tensor)
        return placed[index]

    for node in body.operators:
        site.add_node(
            node.replace(
                inputs=tuple(map(place, node.inputs)),
                outputs=tuple(map(place, node.outputs)),
                intermediates=tuple(map(place, node.intermediates)),
            )
        )
    for inner, outer in passed_through:
        copy(site, place(inner), outer)


def copy(site: Site, source: int, target: int) -> None:
    """TFLite has no identity operator. This one suits every type and follows a resize."""
    shape = site.tensor(source, (len(site.tensors[source].shape),), element=INT32)
    site.add("SHAPE", [source], shape, out_type=INT32.schema_code)
    site.add("RESHAPE", [source, shape], target)

"""From the user's model to the bytes that one library runs rightly."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ..dtypes import FLOAT32, INT8, INT16, Array, Shape
from ..errors import ModelError
from .checks.channel_scales import check_channel_scales
from .operators import NAMES
from .reading import Graph
from .rules import Rule, Site, channel_axis, composites, floats, rewrite, speed_rules
from .structure import Subgraph

_TAKE_BLOCKS = ("FULLY_CONNECTED", "EMBEDDING_LOOKUP")


class Target(NamedTuple):
    """What the loaded library can do."""

    has_operator: Callable[[int, int], bool]  # by builtin code and version
    blockwise: bool
    xnnpack: bool = False  # whether XNNPACK, and no other delegate, will run the model
    shared: bool = True  # whether several interpreters may use the result


class Prepared(NamedTuple):
    """A model as the library will see it."""

    data: Array  # aligned and padded; the graph's own array if no rewrite applied
    rewrites: tuple[str, ...]
    subgraphs: tuple[Subgraph, ...]
    assumed: dict[tuple[int, int], Shape]  # see `Rewritten.assumed`


def prepare(
    graph: Graph, target: Target, *, keep: tuple[int, ...] = (), optimize: bool = True
) -> Prepared:
    """Apply the rewrites that `target` needs, and with `optimize` those that only add speed."""
    if graph.unsupported:
        raise ModelError(
            f"The model uses {', '.join(graph.unsupported)}, which the C library would ignore or "
            "misread. Export it without that feature, or run it with Google's LiteRT."
        )
    if not target.blockwise:  # which dates the library
        check_channel_scales(graph.subgraphs, target.has_operator)
    faster = speed_rules(graph, exact=False) if optimize and target.xnnpack else ()
    subgraphs, applied, assumed = rewrite(graph, [*_repairs(target), *faster], keep)
    if not applied and not graph.buffers.is_behind.any() and all(s.table for s in subgraphs):
        return Prepared(graph.data, (), subgraphs, assumed)
    from .writing import write_model

    return Prepared(write_model(graph, subgraphs), applied, subgraphs, assumed)


def _repairs(target: Target) -> list[Rule]:
    def is_unknown(site: Site) -> bool:
        return not target.has_operator(site.node.code, site.node.version)

    def has_blocks(site: Site) -> bool:
        is_ignored = not target.blockwise or site.node.name not in _TAKE_BLOCKS
        return is_ignored and any(site.tensors[i].blockwise for i in site.node.inputs if i >= 0)

    def is_output(site: Site) -> bool:
        source = site.operand()
        is_constant = source.is_constant or site.producer(source.index, "DENSIFY")
        return bool(is_constant) and site.subgraph.is_port(site.output().index)

    def is_misread(site: Site) -> bool:
        data, weights = site.operand(0), site.operand(1)
        if not (weights.element is INT8 and (quantization := weights.quantization)):
            return False
        if site.node.name == "CONV_2D":
            scales = quantization.scales
            return data.element is FLOAT32 and len(scales) > 1 and (scales == scales[0]).all()
        batches = sum(size != 1 for size in data.shape_signature[:-2])
        return data.element is INT16 or (data.element is FLOAT32 and batches > 1)

    return [
        channel_axis.RULE,
        Rule("blockwise", NAMES, has_blocks, floats.run_in_float),
        Rule("composites", ("STABLEHLO_COMPOSITE",), is_unknown, composites.inline_composite),
        Rule("unpacked_outputs", ("DENSIFY",), is_output, floats.fold_densify),
        Rule("unpacked_outputs", ("DEQUANTIZE",), is_output, floats.run_in_float),
        Rule("hybrid", ("CONV_2D", "BATCH_MATMUL"), is_misread, floats.run_in_float),
    ]

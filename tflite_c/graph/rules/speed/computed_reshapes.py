"""Gives a constant target, with one -1, to a RESHAPE whose target the graph computes from SHAPE.

XNNPACK takes only those, so each computed one would cut its partition in two.
"""

from __future__ import annotations

from ....dtypes import Shape
from ..engine import Rule
from ..site import Site


def _from_shapes(site: Site) -> set[int]:
    """The tensors that follow from shapes and constants alone."""
    if "found" not in site.notes:
        found = site.notes["found"] = set()
        for node in site.nodes:
            computed = [i for i in node.inputs if i >= 0 and site.tensors[i].data is None]
            if node.name == "SHAPE" or (computed and found.issuperset(computed)):
                found.update(node.outputs)
    tensors: set[int] = site.notes["found"]
    return tensors


def _target(site: Site) -> Shape | None:
    output, target = site.output(), site.input(1)
    if not target or target.is_constant:
        return None
    if target.index not in _from_shapes(site) or target.shape != (len(output.shape),):
        return None
    # With no -1, a signature may be no more than the sizes at the time of the export.
    if output.shape_signature.count(-1) == 1 and 0 not in output.shape_signature:
        return output.shape_signature
    return _rows(site)


def _rows(site: Site) -> Shape | None:
    """A dense layer's weights tell the length of its rows."""
    output = site.output()
    dense = site.subgraph.only_consumer(output.index)
    if not dense or dense.name != "FULLY_CONNECTED" or dense.is_custom or len(output.shape) != 2:
        return None
    weights = site.tensors[dense.inputs[1]]
    is_rows = dense.inputs[0] == output.index and weights.is_constant and len(weights.shape) == 2
    return (-1, weights.shape[1]) if is_rows and weights.size else None


def _reshape(site: Site) -> None:
    output, target = site.output(), site.match
    site.assume(output.index, target)
    if target != output.shape_signature:
        site.update_tensor(output.index, shape=(1, target[1]), shape_signature=target)
    site.reshape(site.node.inputs[0], target, output.index)


RULE = Rule("computed_reshapes", ("RESHAPE",), _target, _reshape)

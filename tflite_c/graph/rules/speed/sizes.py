"""The short integer vectors, such as shapes, that a graph puts together as it runs."""

from __future__ import annotations

from typing import NamedTuple

from ..site import Site


class Unknown(NamedTuple):
    """An integer that only a run decides."""

    tensor: int


def integers(site: Site, index: int) -> list[int | Unknown]:
    """The elements of a scalar, or of a vector made of scalars and constants. Otherwise none."""
    join = site.producer(index, "CONCATENATION", "PACK")
    elements: list[int | Unknown] = []
    for part in join.inputs if join else [index]:
        known, reshape = site.integers(part), site.producer(part, "RESHAPE")
        scalar = reshape.inputs[0] if reshape and site.tensors[part].shape else part
        if known is not None:
            elements += known
        elif site.tensors[scalar].shape == ():
            elements.append(Unknown(scalar))
        else:
            return []
    return elements


def is_size(site: Site, value: Unknown, tensor: int, axis: int, factor: int) -> bool:
    """Whether the graph computes a value as `tensor.shape[axis] * factor`."""
    index = value.tensor
    if factor != 1:
        product = site.producer(index, "MUL")
        if not product or site.integers(product.inputs[1]) != [factor]:
            return False
        index = -1 if product.options.fused_activation_function else product.inputs[0]
    pick = site.producer(index, "STRIDED_SLICE")
    shape = site.producer(pick.inputs[0], "SHAPE") if pick else None
    return bool(
        pick
        and shape
        and shape.inputs[0] == tensor
        and site.integers(pick.inputs[1]) == [axis]
        and [name for name, value in pick.options.items() if value] == ["shrink_axis_mask"]
    )


def add_shape(site: Site, source: int, count: int, last: int, output: int) -> int:
    """Compute the first `count` sizes of a tensor, followed by `last`.

    The library evaluates these three operators as it allocates, so what follows stays static.
    """
    element = site.tensors[output].element
    shape = site.tensor(output, (len(site.tensors[source].shape),))
    site.add("SHAPE", [source], shape, out_type=element.schema_code)
    leading = site.add(
        "GATHER", [shape, site.constant(range(count))], site.tensor(output, (count,))
    )
    return site.add("CONCATENATION", [leading, site.constant([last], element)], output)

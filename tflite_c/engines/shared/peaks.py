"""Tells whether XNNPACK's memory plan still holds for nodes that have scratch memory.

It plans anew only when some tensor outgrows the largest size that it has had, its stored size
included. The scratch memory of a reduction is planned for the shapes of that moment, and does not
ask for more later. So the inputs must all stay within those shapes, or else all grow from shapes
that are no smaller than the stored ones.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from operator import le

from ...core.engine import ShapePlan
from ...dtypes import Shape
from ...graph import Subgraph

_Shapes = Mapping[int, Shape]  # by tensor index


class Peaks:
    def __init__(self, subgraphs: Sequence[Subgraph]) -> None:
        self._subgraphs = subgraphs
        self._planned: dict[int, _Shapes] = {}  # by subgraph

    def admit(self, plan: ShapePlan) -> bool:
        planned = self._planned.get(plan.subgraph)
        if planned is None or _is_within(plan.inputs, planned):
            return True
        tensors = self._subgraphs[plan.subgraph].tensors
        stored = {index: tensors[index].shape for index in planned}
        return _is_within(planned, plan.inputs) and _is_within(stored, planned)

    def record(self, plan: ShapePlan) -> None:
        planned = self._planned.get(plan.subgraph)
        if planned is None or not _is_within(plan.inputs, planned):
            self._planned[plan.subgraph] = dict(plan.inputs)


def _is_within(inner: _Shapes, outer: _Shapes) -> bool:
    return all(
        len(shape) == len(outer[index]) and all(map(le, shape, outer[index]))
        for index, shape in inner.items()
    )

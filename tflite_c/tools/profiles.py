"""Profiles of one model on XNNPACK and on the default kernels."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from ..model import ModelSource, as_model
from ..profiling import OperatorTime, Profile
from ..runner import Shapes
from ..xnnpack import XNNPack
from .opening import open_runner


class NodeTimes(NamedTuple):
    """One node of the user's file in several profiles."""

    subgraph: int
    node: int | None
    name: str
    times_us: tuple[float | None, ...]  # None where it was fused into another, or did not run
    backends: tuple[str, ...]  # what ran it in each


def profile_backends(
    model: ModelSource,
    *inputs: Any,
    runs: int | None = None,
    signature: str | None = None,
    shapes: Shapes | None = None,
    xnnpack: bool | XNNPack = True,
    **keywords: Any,
) -> dict[str, Profile]:
    """The profiles "xnnpack" (unless that is False) and "default".

    Inputs are as for `run`, and further keywords are `Interpreter`'s.
    """
    model = as_model(model)
    profiles = {}
    settings: dict[str, bool | XNNPack] = {"xnnpack": xnnpack} if xnnpack else {}
    for name, setting in (settings | {"default": False}).items():
        net, runner = open_runner(model, signature, shapes or {}, xnnpack=setting, **keywords)
        with net:
            profiles[name] = runner.profile(*inputs, runs=runs)
    return profiles


def side_by_side(profiles: Mapping[str, Profile]) -> list[NodeTimes]:
    """Each node's time in each profile, in the file's order. Kernels of no one node come last."""
    rows: dict[tuple[int, int | None, str], dict[str, list[OperatorTime]]] = {}
    for title, profile in profiles.items():
        for operator in profile.operators:
            row = rows.setdefault((operator.subgraph, operator.node, operator.name), {})
            row.setdefault(title, []).append(operator)
    nodes = [
        NodeTimes(
            *key,
            tuple(sum(op.time_us for op in row[t]) if t in row else None for t in profiles),
            tuple("+".join(sorted({op.backend for op in row.get(t, ())})) for t in profiles),
        )
        for key, row in rows.items()
    ]
    return sorted(nodes, key=lambda row: (row.subgraph, row.node is None, row.node or 0))

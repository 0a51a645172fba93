"""Every known fault of an engine, and its remedy. `quirk.py` has the form that they all take."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

from . import (
    bad_operands,
    forms,
    miscomputed,
    repairs,
    scales,
    unsupported,
    unusual_nodes,
    windows,
    xnnpack_nodes,
)
from .quirk import Kernels, NotKnownYetError, Operands, Quirk, Remedy, Surroundings

__all__ = [
    "QUIRKS",
    "Kernels",
    "NotKnownYetError",
    "Operands",
    "Quirk",
    "Remedy",
    "Surroundings",
    "by_operator",
    "quirks_of",
]

# Rewrites run in this order, and each sees the nodes that earlier ones have added.
QUIRKS = [
    *unsupported.QUIRKS,
    *repairs.QUIRKS,
    *unusual_nodes.QUIRKS,
    *forms.QUIRKS,
    *scales.QUIRKS,
    *miscomputed.QUIRKS,
    *xnnpack_nodes.QUIRKS,
    *bad_operands.QUIRKS,
    *windows.QUIRKS,
]


@cache
def quirks_of(engine: str, version: str) -> tuple[Quirk, ...]:
    """A version that cannot be read counts as the oldest."""
    numbers = tuple(int(part) for part in version.split(".")[:2] if part.isdecimal()) or (0,)
    return tuple(
        quirk
        for quirk in QUIRKS
        if (span := quirk.affects.get(engine)) and span[0] <= numbers < span[1]
    )


def by_operator(
    quirks: Iterable[Quirk], remedy: Remedy, kernels: Kernels = Kernels.ALL
) -> dict[str, list[Quirk]]:
    """Those with this remedy that concern any of these kernels."""
    found: dict[str, list[Quirk]] = {}
    for quirk in quirks:
        if quirk.remedy is remedy and quirk.kernels & kernels:
            for operator in quirk.operators:
                found.setdefault(operator, []).append(quirk)
    return found

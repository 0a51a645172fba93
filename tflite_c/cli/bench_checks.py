"""The checks of `bench` that set its exit status. One that cannot be made counts as failed."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from ..benchmarking import Benchmark
from ..benchmarking.configuration import DELEGATE, EXPORTED, XNNPACK
from .text import percent

Tolerance = tuple[str, float]  # a field of OutputDifference, and its limit

_KINDS = ("relative", "absolute", "steps")


def tolerance(text: str) -> Tolerance:
    prefix, _, number = text.rpartition("=")
    kind, *_ = (kind for kind in _KINDS if kind.startswith(prefix.lower()))
    if not 0 <= (limit := float(number)) < math.inf:
        raise ValueError(text)
    return kind, limit


def unmet_checks(
    report: Benchmark, tolerances: Sequence[Tolerance], full_delegation: bool
) -> Iterator[str]:
    if tolerances or full_delegation:
        for label in dict.fromkeys(failure.label for failure in report.failures):
            yield f"the {label} backend failed, so it could not be checked"
    if tolerances and any(result.implicit_xnnpack for result in report.results):
        yield "the library applies XNNPACK on its own, so there are no default kernels to compare"
    for kind, limit in tolerances:
        yield from _beyond_tolerance(report, kind, limit)
    if full_delegation:
        yield from _not_delegated(report)


def _beyond_tolerance(report: Benchmark, kind: str, limit: float) -> Iterator[str]:
    for comparison in report.comparisons:
        errors = [(getattr(output, kind), output.name) for output in comparison.outputs]
        known = [(error, name) for error, name in errors if error is not None]
        if not known:
            yield f"no output has a difference in {kind}"
        elif (worst := max(known))[0] > limit:
            yield (
                f"output {worst[1]!r} differs by {worst[0]:.3g} ({kind}) between "
                f"{comparison.backend} and {comparison.against}; the tolerance is {limit:g}"
            )


def _not_delegated(report: Benchmark) -> Iterator[str]:
    measured = {result.backend for result in report.results}
    backend = DELEGATE if DELEGATE in measured else XNNPACK
    if backend not in measured and not report.failures:
        yield "no delegate was measured"
    # A row for the file as exported is only there to compare with.
    rows = [r for r in report.results if r.backend == backend and not r.label.endswith(EXPORTED)]
    if shares := [row.delegated_share for row in rows if not row.fully_delegated]:
        yield f"{backend} runs {percent(min(shares))} of the nodes; `inspect` lists the rest"

"""Which configuration to recommend, and what to know before trusting that."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..dtypes import Array
from .configuration import REFERENCE
from .differences import Comparison
from .results import Result
from .speedup import speedup

_CLOSE_ENOUGH = 1.1  # however noisy the run, no median above this much of the fastest is as good
_WORSE_MEAN, _WORSE_TAIL = 1.5, 2.0  # a mean or p99 beyond this many times the lowest is far worse
_ROUNDING, _ROUNDING_STEPS = 0.05, 2  # outputs disagree if they differ by more than both


def advise(
    times: Mapping[Result, Sequence[Array]], comparisons: Sequence[Comparison]
) -> tuple[Result, list[str]]:
    """The best result, and cautions. `times` has the call times of each round."""
    cautions = []
    for label, against, _, outputs in comparisons:
        apart = [o for o in outputs if o.steps is None or o.steps > _ROUNDING_STEPS]
        worst = max(apart, key=lambda output: output.relative, default=None)
        if worst and worst.relative > _ROUNDING:
            cautions.append(
                f"The outputs of {label} and {against} disagree: {worst.name!r} differs by "
                f"{worst.relative:.2g} (relative). Check the answers on real inputs."
            )
    candidates = [result for result in times if result.backend != REFERENCE] or list(times)
    mean, p99 = min(r.mean_us for r in candidates), min(r.p99_us for r in candidates)
    lag = {r: max(r.mean_us / mean / _WORSE_MEAN, r.p99_us / p99 / _WORSE_TAIL) for r in candidates}
    if (least := min(lag.values())) > 1:
        cautions.append("None has both a good mean and a good p99. Is the machine busy?")
    steady = [result for result in candidates if lag[result] <= max(least, 1)]
    fastest = min(steady, key=lambda result: result.median_us)
    as_good = [
        result
        for result in steady
        if result.median_us <= fastest.median_us * _CLOSE_ENOUGH
        and speedup(times[result], times[fastest]).within_noise
    ]
    # Fewer threads leave the cores to others.
    return min(as_good, key=lambda r: (r.threads, not r.optimize, r.median_us)), cautions

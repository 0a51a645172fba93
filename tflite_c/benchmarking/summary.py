"""From the finished trials to results and comparisons."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..delegation import XNNPACK as XNNPACK_NAME
from ..delegation import Delegation
from ..dtypes import Array
from .configuration import DEFAULT, DELEGATE, EXPORTED, REFERENCE
from .differences import Comparison, detection_difference, difference
from .results import Failure, Result
from .rounds import Trial
from .speedup import Speedup, speedup
from .worker import Survey


def result_of(trial: Trial, trials: Sequence[Trial]) -> Result:
    configuration, start, delegation = trial.configuration, trial.start, trial.delegation
    times = np.concatenate(trial.times)
    median, p90, p99 = np.percentile(times, [50, 90, 99]).tolist()
    calls = len(times) * trial.batch
    waiting = float(np.mean([measured.waiting for measured in trial.rounds]))
    if configuration.backend == DELEGATE:
        delegation = _without_xnnpack(delegation)
    key = configuration.engine, trial.threads
    peers = [t for t in trials if (t.configuration.engine, t.threads) == key]
    default = next((t for t in peers if t.configuration.backend == DEFAULT), None)
    unchanged = next((t for t in peers if t.label == trial.label + EXPORTED), None)
    return Result(
        backend=configuration.backend,
        threads=trial.threads,
        median_us=median,
        p90_us=p90,
        p99_us=p99,
        cpu_us=1e6 * sum(measured.cpu_seconds for measured in trial.rounds) / calls,
        load_us=1e6 * start.load,
        first_inference_us=1e6 * start.first_inference,
        peak_memory_bytes=start.peak_memory,
        delegated_share=delegation.share,
        fully_delegated=delegation.fully_delegated,
        partitions=delegation.partitions,
        contention=max(0.0, waiting / trial.threads),
        calls=calls,
        calls_per_sample=trial.batch,
        mean_us=float(times.mean()),
        engine=configuration.engine,
        library_version=start.library_version,
        optimize="optimize" not in configuration.keywords,
        label=trial.label,
        speedup=_speedup(trial, trials[0]),
        speedup_at_equal_threads=_speedup(trial, default),
        speedup_over_exported=_speedup(trial, unchanged),
        rewrites=start.rewrites,
        warnings=tuple(trial.child.warnings),
        code=configuration.code(),
    )


def failure_of(trial: Trial) -> Failure:
    own = trial.configuration
    return Failure(own.backend, trial.threads, str(trial.error), own.engine, own.label)


def comparisons_of(trials: Sequence[Trial], survey: Survey) -> tuple[Comparison, ...]:
    """Each label against the reference or else the first, at equal thread counts if both have."""
    base = next((t for t in trials if t.configuration.backend == REFERENCE), trials[0])
    bases = {t.threads: t for t in trials if t.label == base.label}
    runs: dict[str, list[tuple[tuple[Array, ...], tuple[Array, ...]]]] = {}
    for trial in trials:
        if trial.label != base.label:
            other = bases.get(trial.threads, base)
            runs.setdefault(trial.label, []).extend(zip(trial.outputs, other.outputs, strict=True))
    boxed = survey.detector.tensors if survey.detector else ()

    def boxes(values: Sequence[Array]) -> list[Array]:
        both = zip(survey.outputs, values, strict=True)
        real = {index: scale.dequantize(v) if scale else v for (index, _, scale), v in both}
        return [real[index] for index in boxed]

    comparisons = []
    for label, pairs in runs.items():
        outputs = [
            difference(name, quantization, [(a[position], b[position]) for a, b in pairs])
            for position, (index, name, quantization) in enumerate(survey.outputs)
            if index not in boxed
        ]
        if survey.detector:
            found = [(boxes(a), boxes(b)) for a, b in pairs]
            outputs.insert(0, detection_difference(survey.detector, found))
        comparisons.append(Comparison(label, base.label, len(base.outputs), tuple(outputs)))
    return tuple(comparisons)


def _speedup(trial: Trial, other: Trial | None) -> Speedup | None:
    if other is None or other is trial:
        return None
    # Where the library applies XNNPACK on its own, there are no default kernels to compare with.
    backends = other.configuration.backend, trial.configuration.backend
    if backends[0] == DEFAULT != backends[1] and other.delegation.partitions:
        return None
    return speedup(trial.times, other.times)


def _without_xnnpack(delegation: Delegation) -> Delegation:
    """As if the default kernels ran what the user's delegate left to XNNPACK."""
    nodes = tuple(
        node._replace(backends=tuple(DEFAULT if b == XNNPACK_NAME else b for b in node.backends))
        for node in delegation.nodes
    )
    partitions = {node.partition for node in nodes if set(node.backends) - {DEFAULT}}
    return delegation._replace(nodes=nodes, partitions=len(partitions))

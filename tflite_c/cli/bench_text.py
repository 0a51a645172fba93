"""What `bench` prints for people."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from ..benchmarking import Benchmark, Result, Speedup, rounds
from ..benchmarking.configuration import DEFAULT, DELEGATE, EXPORTED, REFERENCE, XNNPACK
from .profile import print_profiles
from .text import console, counted, duration, factor, percent, plain, print_table, say, size

_MOST_LISTED = 8  # inputs or outputs
_BUSY = 0.15


@contextmanager
def progress_bar() -> Iterator[rounds.Progress]:
    """On a terminal only. It is drawn between measurements, never during one."""
    from rich.progress import BarColumn, Progress, TaskProgressColumn

    errors = console(stderr=True)
    columns = BarColumn(), TaskProgressColumn(), "{task.description}"
    bar = Progress(*columns, console=errors, auto_refresh=False, transient=True)
    task = bar.add_task("", total=1)
    with bar if errors.is_interactive else nullcontext():
        yield lambda done, step: bar.update(task, completed=done, description=step, refresh=True)


def print_report(report: Benchmark, *, passed: bool, gap: bool) -> None:
    signature = "" if report.signature is None else f", signature {report.signature}"
    say(f"{report.model} ({size(report.size_bytes)}){signature}", "bold", gap=gap)
    for each in report.inputs[:_MOST_LISTED]:
        source = "random" if each.generated else "given"
        say(f"Input {each.name}: {each.dtype} {list(each.shape)}, {source}", "dim")
    if len(report.inputs) > _MOST_LISTED:
        say(f"and {counted(len(report.inputs) - _MOST_LISTED, 'more input')}", "dim")
    versions = ", ".join({f"{r.engine} {r.library_version}": None for r in report.results})
    say(f"{report.hardware.cpu}, {counted(report.hardware.cores, 'core')}, {versions}", "dim")
    if report.engine != "both":
        say(f"The engine is {report.engine}, because {report.engine_reason}.", "dim")

    best = report.best
    for cells in (_times, _costs):
        rows = [_heading(result) | cells(result, report) for result in report.results]
        print_table(rows, ("backend", "delegated"), marked=report.results.index(best))
    if report.comparisons:
        _print_differences(report)
    if report.profile is not None:
        say(f"Time per operator, with {counted(best.threads, 'thread')}:", gap=True)
        print_profiles({best.label: report.profile})
    say()
    for note in _verdicts(report):
        say(note)
    for note in (*_warnings(report), *report.cautions, *["A check has failed."] * (not passed)):
        say(" ".join(note.split()), "yellow")
    say(f"Best: {best.label} with {counted(best.threads, 'thread')}{_why(report)}.", "bold")
    for line in ("", "import tflite_c as tfl", best.code):
        console().print(plain(line, "cyan"), soft_wrap=True)  # unbroken, to paste


def _heading(result: Result) -> dict[str, str]:
    return {"backend": result.label + "*" * result.implicit_xnnpack, "threads": f"{result.threads}"}


def _times(result: Result, report: Benchmark) -> dict[str, str]:
    cells = {k: duration(getattr(result, f"{k}_us")) for k in ("median", "mean", "p99")}
    ratio, interval = "baseline" if result is report.results[0] else "n/a", ""
    if gain := result.speedup:
        ratio, interval = _ratio(gain.ratio), "too few runs"
        if math.isfinite(gain.high):
            interval = "noise" if gain.within_noise else f"{factor(gain.low)}-{factor(gain.high)}"
    return cells | {"speed-up": ratio, "95% interval": interval}


def _costs(result: Result, _: Benchmark) -> dict[str, str]:
    memory, parts = result.peak_memory_bytes, result.partitions
    return {
        "CPU/run": duration(result.cpu_us),
        "load": duration(result.load_us),
        "first\ncall": duration(result.first_inference_us),
        "peak\nmemory": "" if memory is None else size(memory),
        "delegated": percent(result.delegated_share) + f" ({parts} parts)" * (parts > 1),
    }


def _print_differences(report: Benchmark) -> None:
    _, against, samples, outputs = report.comparisons[0]
    kind = "random" if any(each.generated for each in report.inputs) else "given"
    truth = "" if against == REFERENCE else " (neither is the truth)"
    say(f"Differences from {against}{truth}, on {counted(samples, f'{kind} input')}:", gap=True)
    rows = [
        {"backend": each.backend, "output": output.name}
        | {"max\nabsolute": f"{output.absolute:.2g}", "max\nrelative": f"{output.relative:.2g}"}
        | {"max\nsteps": None if output.steps is None else f"{output.steps:.0f}"}
        | {"same\ntop-1": None if output.top1_agreement is None else percent(output.top1_agreement)}
        for each in report.comparisons
        for output in sorted(each.outputs, key=lambda output: -output.relative)[:_MOST_LISTED]
    ]
    print_table(rows, ("backend", "output"), gap=False)
    if len(outputs) > _MOST_LISTED:
        say(f"and {counted(len(outputs) - _MOST_LISTED, 'more output')}, no further apart", "dim")


def _verdicts(report: Benchmark) -> Iterator[str]:
    if (batch := max(result.calls_per_sample for result in report.results)) > 1:
        yield f"Calls this short are timed up to {batch} at once, which evens out p99."
    if report.delay:
        yield f"Each call came after a pause of {duration(1e6 * report.delay)}."
    for label in dict.fromkeys(result.label for result in report.results):
        own = [result for result in report.results if result.label == label]
        if own[0].backend in (XNNPACK, DELEGATE) and not label.endswith(EXPORTED):
            if not any(result.partitions for result in own):
                yield f"No node of this model runs on {label}."
            elif gains := _gains({r.threads: r.speedup_at_equal_threads for r in own}):
                yield f"Against the default kernels, {label} is {gains}."
        if gains := _gains({r.threads: r.speedup_over_exported for r in own}):
            rules = ", ".join(own[0].rewrites)
            yield f"Against the file as exported, {label} with its rewrites ({rules}) is {gains}."


def _gains(by_threads: dict[int, Speedup | None]) -> str:
    """Such as "3.40x faster on 1 thread, within the noise on 2 threads"."""
    phrases = []
    for threads, gain in by_threads.items():
        if gain and math.isfinite(gain.high):
            ratio, word = max((gain.ratio, "faster"), (1 / gain.ratio, "slower"))
            change = "within the noise" if gain.within_noise else f"{_ratio(ratio)} {word}"
            phrases.append(f"{change} on {counted(threads, 'thread')}")
    return ", ".join(phrases)


def _warnings(report: Benchmark) -> Iterator[str]:
    results = report.results
    for label, error in dict.fromkeys((each.label, each.error) for each in report.failures):
        threads = [str(f.threads) for f in report.failures if (f.label, f.error) == (label, error)]
        yield f"{label} failed (threads: {', '.join(threads)}): {error}"
    yield from dict.fromkeys(warning for result in results for warning in result.warnings)
    if any(result.implicit_xnnpack for result in results):
        yield "* This library applies XNNPACK on its own, so these are not the default kernels."
    # The default kernels keep several thread pools, which wait for each other on an idle machine.
    telling = [r.contention for r in results if r.backend != DEFAULT or r.threads == 1]
    if (contention := max(telling, default=0)) > _BUSY:
        waited = f"Threads waited for a core up to {contention:.0%} of the time."
        yield f"{waited} Stop other programs, and use no more threads than cores."
    # A file stores each dynamic size as 1, which suits a batch and little else.
    if any((1, -1) in zip(i.shape[1:], i.shape_signature[1:], strict=False) for i in report.inputs):
        yield "A dynamic size was left at 1. Give the real one with --shape."
    outputs = [output for comparison in report.comparisons for output in comparison.outputs]
    if not all(output.finite for output in outputs):
        yield "Some outputs are NaN or infinite. Try real inputs, or another --range."
    if any(math.isinf(output.absolute) for output in outputs):
        yield "inf: the sides differ in shape, in text, or in where they are finite."


def _why(report: Benchmark) -> str:
    best, fastest = report.best, min(report.results, key=lambda result: result.median_us)
    if fastest is best or fastest.backend == REFERENCE:
        return ""
    name = f"{fastest.label} with {counted(fastest.threads, 'thread')}"
    if fastest.mean_us > best.mean_us or fastest.p99_us > best.p99_us:
        return f" ({name} has a lower median, but a worse mean or p99)"
    return f" (what {name} gains is within the noise)"


def _ratio(ratio: float) -> str:
    return factor(ratio) + ("x" if console().options.ascii_only else "×")

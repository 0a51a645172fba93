"""The table that `bench --csv` writes."""

from __future__ import annotations

import csv
from collections.abc import Sequence
from typing import Any, TextIO

from ..benchmarking import Benchmark, Result
from .text import printable

_ERRORS = {"absolute_error": max, "relative_error": max, "steps": max, "top1_agreement": min}
_COLUMNS = (
    *("model", *Result._fields[: Result._fields.index("speedup")]),
    *("speedup", "speedup_low", "speedup_high", "within_noise", "speedup_at_equal_threads"),
    *("speedup_over_exported", *_ERRORS, "implicit_xnnpack", "best", "error", "sha256", "cpu"),
)


def write_csv(reports: Sequence[Benchmark], file: TextIO) -> None:
    """One row for each configuration, failed ones too."""
    writer = csv.DictWriter(file, _COLUMNS, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for report in reports:
        shared = {"model": report.model, "sha256": report.sha256, "cpu": report.hardware.cpu}
        rows = [_row(report, result) for result in report.results]
        for row in (*rows, *(failure._asdict() for failure in report.failures)):
            writer.writerow({name: _cell(value) for name, value in (shared | row).items()})


def _row(report: Benchmark, result: Result) -> dict[str, Any]:
    row = {name: getattr(value, "ratio", value) for name, value in result._asdict().items()}
    row.update(best=result is report.best, implicit_xnnpack=result.implicit_xnnpack)
    if gain := result.speedup:
        row.update(speedup_low=gain.low, speedup_high=gain.high, within_noise=gain.within_noise)
    outputs = [o for c in report.comparisons if c.backend == result.label for o in c.outputs]
    for column, worst in _ERRORS.items():
        values = (getattr(output, column.removesuffix("_error")) for output in outputs)
        row[column] = worst((value for value in values if value is not None), default=None)
    return row


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return f"{value:.6g}" if isinstance(value, float) else value
    text = printable(value)
    # A spreadsheet would take these for formulas.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text

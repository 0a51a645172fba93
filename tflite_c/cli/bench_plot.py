"""The picture that `bench --plot` draws."""

from __future__ import annotations

import os
import textwrap
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..benchmarking import Benchmark, Failure, Result
from .text import counted, digits, factor, printable, time_unit

_COLORS = {"xnnpack": "#1f6feb", "delegate": "#d9822b"}
_INK, _FAINT, _GREY = "#1f2328", "#59636e", "#9aa5b1"
_WIDTH, _ROW, _FRAME = 8.0, 0.42, 1.45  # inches


def plot(reports: Sequence[Benchmark]) -> Figure:
    """A panel for each model, with a bar for each configuration."""
    heights = [_FRAME + _ROW * (len(report.results) + len(report.failures)) for report in reports]
    figure = Figure(figsize=(_WIDTH, sum(heights)))
    figure.set_layout_engine("constrained", w_pad=0.12, h_pad=0.08)
    panels = figure.subplots(len(reports), squeeze=False, height_ratios=heights)
    for report, axes in zip(reports, panels[:, 0], strict=True):
        _panel(report, axes)
    caption = printable(f"{reports[0].hardware.cpu}, {counted(reports[0].hardware.cores, 'core')}")
    figure.supxlabel(caption, x=0.99, ha="right", fontsize=8, color=_FAINT, parse_math=False)
    return figure


def _panel(report: Benchmark, axes: Axes) -> None:
    unit, scale = time_unit(max(result.median_us for result in report.results))
    longest = max(result.p90_us for result in report.results) / scale
    for row, result in enumerate(report.results):
        median, p90 = result.median_us / scale, result.p90_us / scale
        color, alpha = _COLORS.get(result.backend, _GREY), 1 if result.optimize else 0.5
        axes.barh(row, median, height=0.64, color=color, alpha=alpha)
        axes.plot([median, p90], [row, row], color=_INK, linewidth=1, marker="|", markevery=[1])
        text, weight = f"{digits(median)} {unit}", "bold" if result is report.best else "normal"
        if result.speedup:
            text += f"   {factor(result.speedup.ratio)}×{' (noise)' * result.speedup.within_noise}"
        text += "   (ran on XNNPACK)" * result.implicit_xnnpack
        axes.text(p90 + longest * 0.02, row, text, va="center", color=_INK, fontweight=weight)
    for row, _ in enumerate(report.failures, len(report.results)):
        axes.text(longest * 0.02, row, "failed", va="center", color=_FAINT)
    rows: list[Result | Failure] = [*report.results, *report.failures]
    labels = [f"{each.label}, {counted(each.threads, 'thread')}" for each in rows]
    name = os.path.basename(report.model or "model")
    title = textwrap.fill(printable(f"{name} (engine: {report.engine})"), 60)
    axes.set_title(title, loc="left", fontweight="bold", color=_INK, parse_math=False)
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.set_xlim(0, longest * 1.45)
    axes.set_xlabel(f"{unit} per inference: median, with a line to p90", color=_FAINT)
    axes.tick_params(axis="y", length=0)
    axes.tick_params(axis="x", colors=_FAINT)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(_FAINT)

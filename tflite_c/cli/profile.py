"""Show where the time goes, on XNNPACK and on the default kernels.

Times are those of a typical inference. Operators inside XNNPACK's partitions
are timed too.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Mapping
from typing import Any

from ..delegation import DEFAULT_KERNELS
from ..errors import ArgumentError
from ..profiling import Profile, write_trace
from ..tools import profile_backends, side_by_side
from ..tools.feeding import Feeder
from ..tools.input_files import by_input
from ..tools.random_inputs import generate_inputs
from . import options
from .text import counted, print_json, print_table, say, time_unit

_TOP = 15


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = options.group(parser)
    add("--runs N", "default: as many as fit in a moment, 5 or more", int)
    add("--top N", f"nodes to list (default: the {_TOP} slowest); 0 for all", int, default=_TOP)
    add("--trace FILE", "write a timeline that ui.perfetto.dev opens")
    options.add_loading_options(parser)
    options.add_input_options(parser, random=True)


def run(arguments: argparse.Namespace) -> int:
    if arguments.top < 0:
        raise ArgumentError(f"--top must be 0 or more, not {arguments.top}.")
    options.check_destination(arguments.trace, [arguments.model, *arguments.input])
    net, runner = options.open_model(arguments)
    with net:
        feeder = Feeder(net.model, runner, **options.media_keywords(arguments))
        given, ranges = next(feeder.feeds(arguments.input)).arrays, by_input(arguments.range)
        inputs = generate_inputs(runner, given, ranges=ranges, seed=arguments.seed)
        # Both backends get these, so that they differ in nothing else.
        chosen: dict[str, Any] = {"engine": net.engine, "threads": net.threads}
    keywords = options.interpreter_keywords(arguments) | chosen
    keywords["shapes"] = {position: array.shape for position, array in enumerate(inputs)}
    profiles = profile_backends(net.model, *inputs, runs=arguments.runs, **keywords)
    if arguments.trace is not None:
        write_trace(profiles, arguments.trace)
    if arguments.json:
        results = [{"backend": name, **profile.as_dict()} for name, profile in profiles.items()]
        print_json({"model": arguments.model, **chosen, "results": results})
        return 0
    say(f"{arguments.model}, {chosen['engine']} engine, {counted(net.threads, 'thread')}", "bold")
    print_profiles(profiles, arguments.top)
    if arguments.trace is not None:
        say(f"Wrote {arguments.trace}. Open it at ui.perfetto.dev.")
    return 0


def print_profiles(profiles: Mapping[str, Profile], top: int = _TOP) -> None:
    """Print profiles of one model side by side, under their keys. `top=0` lists every node."""
    totals = [profile.total_us for profile in profiles.values()]
    unit, scale = time_unit(max(totals) / 10)  # one for all cells, so that the eye can compare
    decimals = 1 if scale == 1 else 3

    def cells(times: Iterable[float | None]) -> dict[str, object]:
        row: dict[str, object] = {}
        for title, time, total in zip(profiles, times, totals, strict=True):
            row[f"{title}\n{unit}"] = "-" if time is None else f"{time / scale:,.{decimals}f}"
            share = None if time is None else f"{100 * time / (total or 1):.1f}"
            row[" " * len(row) + "\n%"] = share  # the spaces keep the headers distinct
        return row

    by_type = [{entry.name: entry for entry in profile.by_type} for profile in profiles.values()]
    rows = [
        {"operator": name, "nodes": max(t[name].nodes for t in by_type if name in t)}
        | cells(t[name].time_us if name in t else None for t in by_type)
        for name in dict.fromkeys(name for entries in by_type for name in entries)
    ]
    print_table([*rows, {"operator": "total", "nodes": "", **cells(totals)}], ["operator"])

    nodes = side_by_side(profiles)
    shown = sorted(nodes, key=lambda row: -(row.times_us[0] or 0))[:top] if top else nodes
    rows = [
        {"node": f"{subgraph}:" * bool(subgraph) + ("?" if node is None else str(node))}
        | {"operator": name, "ran on": backends[0], **cells(times)}
        for subgraph, node, name, times, backends in shown
    ]
    print_table(rows, ("node", "operator", "ran on"))
    say()
    if len(shown) < len(nodes):
        say(f"These are the {len(shown)} slowest of {len(nodes)} nodes.")
    if any(None in row.times_us for row in nodes):
        say("A dash: fused into a neighbour, folded away, or not run.")
    default = profiles.get("default")
    if default and (others := {op.backend for op in default.operators} - {DEFAULT_KERNELS}):
        say(f'"default" is not the default kernels alone: {", ".join(sorted(others))} ran in it.')

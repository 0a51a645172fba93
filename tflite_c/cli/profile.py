"""Show where the time goes, on XNNPACK and on the default kernels.

Times are those of a typical inference. Operators inside XNNPACK's partitions
are timed too.
"""

from __future__ import annotations

import argparse
from collections.abc import Mapping, Sequence

import tflite_c as tfl

from ..delegation import DEFAULT_KERNELS
from ..profiling import Profile, write_trace
from ..tools import profile_backends, side_by_side
from ..tools.backends import NodeTimes
from .common import (
    add_input_options,
    add_interpreter_options,
    add_json_option,
    chosen_inputs,
    interpreter_keywords,
    open_model,
    print_json,
)

_TOP = 15


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a .tflite file")
    add("--runs", type=int, metavar="N", help="default: as many as fit in a moment, 5 or more")
    add(
        "--top",
        type=int,
        default=_TOP,
        metavar="N",
        help=f"nodes to list (default: the {_TOP} slowest); 0 for all, in order",
    )
    add("--trace", metavar="FILE", help="write a timeline that ui.perfetto.dev opens")
    add_json_option(parser)
    add_interpreter_options(parser)
    add_input_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.top < 0:
        raise tfl.ArgumentError(f"--top must be 0 or more, not {arguments.top}.")
    model = tfl.Model(arguments.model)
    net, runner = open_model(model, arguments)
    with net:
        inputs = chosen_inputs(runner, arguments)
        shapes = {position: array.shape for position, array in enumerate(inputs)}
    keywords = interpreter_keywords(arguments)
    keywords["threads"] = net.threads
    profiles = profile_backends(
        model,
        *inputs,
        runs=arguments.runs,
        signature=arguments.signature,
        shapes=shapes,
        **keywords,
    )
    if arguments.trace is not None:
        write_trace(profiles, arguments.trace)
    if arguments.json:
        results = [{"backend": name, **profile.as_dict()} for name, profile in profiles.items()]
        print_json({"model": model.path, "threads": net.threads, "results": results})
        return 0
    from .text import say

    say(f"{model.path}, {net.threads} thread(s)", "bold")
    print_profiles(profiles, arguments.top)
    if arguments.trace is not None:
        say(f"Wrote {arguments.trace}. Open it at ui.perfetto.dev.")
    return 0


def print_profiles(profiles: Mapping[str, Profile], top: int = _TOP) -> None:
    """Print profiles of one model side by side, under their keys. `top=0` lists every node."""
    from .text import say, time_unit

    # One unit for all cells, so that the eye can compare them.
    unit, scale = time_unit(max(profile.total_us for profile in profiles.values()) / 10)
    columns = [text for title in profiles for text in (f"{title}\n{unit}", "\n%")]
    totals = [profile.total_us for profile in profiles.values()]

    def cells(times: Sequence[float | None]) -> list[str]:
        return [
            text
            for time, total in zip(times, totals, strict=True)
            for text in (
                ("-", "")
                if time is None
                else (_number(time / scale, scale), f"{100 * time / (total or 1):.1f}")
            )
        ]

    by_type = [{entry.name: entry for entry in profile.by_type} for profile in profiles.values()]
    types = [
        (
            name,
            max(t[name].nodes for t in by_type if name in t),
            *cells([t[name].time_us if name in t else None for t in by_type]),
        )
        for name in dict.fromkeys(name for entries in by_type for name in entries)
    ]
    _print_table(["\noperator", "\nnodes", *columns], [*types, ("total", "", *cells(totals))], 1)

    nodes = side_by_side(profiles)
    shown = sorted(nodes, key=lambda row: -(row.times_us[0] or 0))[:top] if top else nodes
    rows = [(_node(row), row.name, row.backends[0], *cells(row.times_us)) for row in shown]
    _print_table(["\nnode", "\noperator", "\nran on", *columns], rows, 3)
    say()
    if len(shown) < len(nodes):
        say(f"These are the {len(shown)} slowest of {len(nodes)} nodes.")
    if any(None in row.times_us for row in nodes):
        say("A dash: fused into a neighbour, folded away, or not run.")
    default = profiles.get("default")
    if default and (others := {op.backend for op in default.operators} - {DEFAULT_KERNELS}):
        say(f'"default" is not the default kernels alone: {", ".join(sorted(others))} ran in it.')


def _print_table(headers: list[str], rows: Sequence[Sequence[object]], first_number: int) -> None:
    from .text import console, say, table

    say()
    numbers = range(first_number, len(headers))
    console().print(table(headers, rows, right=numbers, wrap=range(first_number)))


def _number(value: float, scale: float) -> str:
    return f"{value:,.1f}" if scale == 1 else f"{value:,.3f}"


def _node(row: NodeTimes) -> str:
    """A node's index, after that of its subgraph unless that is the first."""
    return (f"{row.subgraph}:" if row.subgraph else "") + (
        "?" if row.node is None else str(row.node)
    )

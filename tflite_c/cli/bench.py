"""Measure XNNPACK against the default kernels, and compare their outputs.

Each backend and thread count runs in a process of its own, in interleaved
rounds. A model takes about ten seconds.

The exit status is 1 if --tolerance or --require-full-delegation is not met,
and 2 if a model could not be measured at all.
"""

from __future__ import annotations

import argparse
import sys
from contextlib import nullcontext
from typing import Any

from ..benchmarking import Benchmark, as_dict, benchmark
from ..benchmarking.configuration import DEFAULT, REFERENCE, XNNPACK
from ..errors import ArgumentError, TFLiteError
from ..tools.input_files import by_input
from . import bench_text, options
from .bench_checks import tolerance, unmet_checks
from .bench_csv import write_csv
from .text import complain, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] MODEL..."
    parser.add_argument("models", nargs="*", metavar="MODEL", help="a .tflite file or .task bundle")
    add = options.group(parser, "what to measure")
    add("--threads --num_threads N,N", "default: 1, 2, 4... up to the cores", options.sizes)
    text = "default or xnnpack: only that one; reference: add the reference kernels"
    add("--backend NAME ...", text, choices=(DEFAULT, XNNPACK, REFERENCE))
    add("--seconds --min_secs S", "for each configuration (default: they share 6)", float)
    add("--runs --num_runs N", "time N calls; with --seconds, N or more", int)
    add("--warmup --warmup_runs N", "untimed calls (default: 0.1 s)", int)
    add("--delay --run_delay S", "sleep before each call, as between frames", float, default=0.0)
    add("--timeout S", "give up on a configuration that hangs (default: 120)", float, default=120)
    add("--profile", "also time each operator of the best configuration")
    options.add_loading_options(parser, compares=True)
    options.add_input_options(parser, random=True)

    add = options.group(parser, "checks, which set the exit status")
    text = "the most that outputs may differ, as in 1e-3 (relative), absolute=0.1 or steps=2"
    add("--tolerance [KIND=]LIMIT ...", text, tolerance)
    add("--require-full-delegation", "every node must be delegated")
    add = options.group(parser, "output")
    add("--csv FILE", "write CSV; without FILE, print it", nargs="?", const="-")
    add("--plot FILE", "draw a .png or .svg")

    add = options.group(parser, "more of benchmark_model's flags")
    switch = {"parse": options.boolean, "nargs": "?", "const": True}
    add("--graph MODEL ...", "a .tflite file")
    add("--use_xnnpack BOOL", "--backend xnnpack, or default", **switch)
    add("--enable_op_profiling BOOL", "--profile", dest="profile", default=False, **switch)
    add("--input_layer NAME,NAME", "the inputs of the next flag", lambda text: text.split(","))
    add("--input_layer_shape SIZES:SIZES", "--shape for each input", _shapes, default=[])


def run(arguments: argparse.Namespace) -> int:
    models = [*arguments.graph, *arguments.models]
    if not models:
        raise ArgumentError("Name a model, as in: tflite-c bench net.tflite")
    keywords, prints_csv = _keywords(arguments), arguments.csv == "-"
    if prints_csv and arguments.json:
        raise ArgumentError("--json and --csv cannot both be printed. Give --csv a file.")
    options.check_destination(arguments.csv, [*models, *arguments.input])
    options.check_destination(arguments.plot, arguments.input, ".png", ".svg")
    if arguments.plot:
        from .bench_plot import plot
    for_people = not (arguments.json or prints_csv)
    reports: list[Benchmark] = []
    checks, unmet = (arguments.tolerance, arguments.require_full_delegation), []
    try:
        for model in models:
            try:
                with bench_text.progress_bar() if for_people else nullcontext() as progress:
                    report = benchmark(model, progress=progress, **keywords)
            except TFLiteError as error:
                complain("error", error, model)
                continue
            reports.append(report)
            reasons = list(unmet_checks(report, *checks))
            unmet += [f"{model}: {reason}" for reason in reasons]
            if for_people:
                bench_text.print_report(report, passed=not reasons, gap=len(reports) > 1)
        if reports and arguments.json:
            print_json(as_dict(*reports))
        if reports and prints_csv:
            write_csv(reports, sys.stdout)
    finally:  # a closed pipe or Ctrl-C must not cost the files what has been measured
        if reports and arguments.csv and not prints_csv:
            with open(arguments.csv, "w", encoding="utf-8", newline="") as file:
                write_csv(reports, file)
        if reports and arguments.plot:
            plot(reports).savefig(arguments.plot, dpi=160)
    sys.stdout.flush()
    for reason in unmet:
        complain("check failed", reason)
    return 2 if len(reports) < len(models) else int(bool(unmet))


def _keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    backends = set(arguments.backend)
    if arguments.use_xnnpack is not None:
        backends.add(XNNPACK if arguments.use_xnnpack else DEFAULT)
    is_alone = backends in ({DEFAULT}, {XNNPACK}) and arguments.engine != "both"
    if arguments.tolerance and is_alone and arguments.delegate is None:
        raise ArgumentError("--tolerance needs two backends to compare. Add --backend reference.")
    shapes = arguments.input_layer_shape
    names = arguments.input_layer or [None] * len(shapes)
    if len(names) != len(shapes):
        raise ArgumentError("Give --input_layer_shape one shape for each name in --input_layer.")
    same = ("member", "seed", "delegate", "seconds", "runs", "timeout", "profile")
    return {
        **{name: getattr(arguments, name) for name in same},
        **options.shared_keywords(arguments),
        **options.media_keywords(arguments),
        "backends": backends or (DEFAULT, XNNPACK),
        "shapes": by_input([*arguments.shape, *zip(names, shapes, strict=True)]),
        "files": arguments.input,
        "ranges": by_input(arguments.range),
        "delegate_options": dict(arguments.delegate_option),
        "warmup_runs": arguments.warmup,
        # For benchmark_model, -1 leaves these two unset.
        "threads": None if arguments.threads == (-1,) else arguments.threads,
        "delay": 0.0 if arguments.delay == -1 else arguments.delay,
    }


def _shapes(text: str) -> list[tuple[int, ...]]:
    return [options.sizes(part) for part in text.split(":")]

"""Run a model on images, sounds, .npy or .npz files, or folders of them.

Files go to the inputs in order, unless written as INPUT=FILE. A model with one
input runs once for each file, and for each window of a sound.

A bad file is reported, and the others finish. The exit status is then 1, or 2
if no file ran.
"""

from __future__ import annotations

import argparse
from itertools import groupby
from pathlib import Path
from typing import Any

from ..tools import RunResult, draw, run_files, save_outputs
from ..tools.input_files import with_folders_listed
from ..tools.predictions import ACTIVATIONS
from . import options
from .run_text import dtype_name, print_results
from .text import complain, print_json, say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_loading_options(parser)
    parser.add_argument("inputs", nargs="*", metavar="[INPUT=]FILE", help="a file or a folder")
    add = options.group(parser)
    add("-o --output FILE", "write the outputs to .npz or .json, or draw boxes and masks in .png")
    add("--top --top-k K", "classes or boxes to list (default: 5)", int)
    add("--threshold SCORE", "list all classes or boxes that score this or more", float)
    add(
        "--activation NAME",
        "sigmoid, softmax or none (default: the metadata's)",
        choices=ACTIVATIONS,
    )
    add("--labels FILE", "text, CSV or JSON (default: those packed in the model)")
    add("--label-offset N", "the class of the first label", int)
    add("--float-io", "quantize real inputs, and dequantize outputs")
    options.add_input_options(parser, random=False)


def run(arguments: argparse.Namespace) -> int:
    files, output = with_folders_listed(arguments.inputs), arguments.output
    sources = [*files, arguments.labels or arguments.model]
    options.check_destination(output, sources, ".npz", ".json", ".png")
    suffix = Path(output or "").suffix.lower()
    net, runner = options.open_model(arguments, float_io=arguments.float_io)
    same = ("signature", "labels", "label_offset", "top", "threshold", "activation")
    keywords = {name: getattr(arguments, name) for name in same} | options.media_keywords(arguments)
    if suffix == ".png" and arguments.top is None and arguments.threshold is None:
        keywords["top"] = 5  # which has a mask looked for, even without labels
    kept: list[RunResult] = []
    failures, count = [], 0

    def report(group: tuple[str, ...], error: Exception) -> None:
        complain("error", error, ", ".join(group))
        failures.append({"files": group, "error": str(error)})

    for _, group in groupby(run_files(net, files, on_error=report, **keywords), _table_of):
        results, count = list(group), count + 1
        if not arguments.json:
            print_results(results, gap=count > 1)
        if arguments.json or suffix in (".npz", ".json"):
            kept += results
        if suffix == ".png":
            path = Path(output)
            if len(files) > len(runner.inputs):
                path = path.with_stem(f"{path.stem}-{count}-{Path(results[0].files[0]).stem}")
            options.check_destination(str(path), files)
            draw(results[0]).save(path)
            if not arguments.json:
                say(f"Wrote {path}.")
    heading = {"model": arguments.model, "engine": net.engine, "failures": failures}
    if kept and suffix == ".npz":
        save_outputs(kept, output)
    elif kept and suffix == ".json":
        with open(output, "w", encoding="utf-8") as file:
            print_json(heading | {"results": [_entry(result, True) for result in kept]}, file)
    if arguments.json and count:
        print_json(heading | {"results": [_entry(result, not output) for result in kept]})
    return int(bool(failures)) if count else 2


def _table_of(result: RunResult) -> object:
    """A sound's windows share one `files`, and a table for every ten minutes of them."""
    return id(result.files), result.window and result.window[0] // 600


def _entry(result: RunResult, with_values: bool) -> dict[str, Any]:
    hidden = ("mask",) if with_values else ("mask", "values")
    outputs = [
        {"dtype": dtype_name(output.values), "shape": output.values.shape}
        | {key: value for key, value in output._asdict().items() if key not in hidden}
        for output in result.outputs
    ]
    return {**result._asdict(), "top": result.top, "outputs": outputs}

"""The options that several commands share, and what they mean to the package."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import tflite_c as tfl

from ..dtypes import Shape
from ..runner import Runner
from ..tools import Normalization
from ..tools.input_files import by_input, split_key
from ..tools.opening import ENGINES, open_runner

_FLAGS = [name for name in tfl.XNNPack._fields if name != "weights_cache"]
_BOOLEANS = {"true": True, "1": True, "on": True, "false": False, "0": False, "off": False}


def group(parser: argparse.ArgumentParser, title: str | None = None) -> Callable[..., None]:
    """A function that adds an option: `add("--seed N", "what it does", int)`.

    Without a word such as N, the option is a switch. With "..." after it, it may be repeated.
    """
    container = parser if title is None else parser.add_argument_group(title)

    def add(usage: str, text: str, parse: Callable[[str], Any] = str, **more: Any) -> None:
        flags = [word for word in usage.split() if word.startswith("-")]
        form, *repeats = usage.split()[len(flags) :] or [""]

        def convert(given: str) -> Any:
            try:
                return parse(given)
            except (ValueError, KeyError):
                raise argparse.ArgumentTypeError(f"{given!r} does not fit {form}: {text}") from None

        kind: Any = {"type": convert, "metavar": form} if form else {"action": "store_true"}
        kind |= {"action": "append", "default": []} if repeats else {}
        container.add_argument(*flags, help=text + " (repeatable)" * len(repeats), **kind | more)

    return add


def add_engine_options(add: Callable[..., None], *more_engines: str) -> None:
    engines = ("auto", *ENGINES, *more_engines)
    add("--engine NAME", f"{', '.join(engines)} (default: auto)", choices=engines, default="auto")
    add("--library PATH", "another libtensorflowlite_c, for the tflite engine")


def add_loading_options(parser: argparse.ArgumentParser, *, compares: bool = False) -> None:
    """A command that `compares` interpreters has its own ways to name models, threads, backends."""
    add = group(parser, "how the model is loaded")
    if not compares:
        parser.add_argument("model", metavar="MODEL", help="a .tflite file, or a .task bundle")
        add("--threads N", "default: chosen from the model's cost", int)
        add("--no-xnnpack", "use the default kernels")
    add("--member NAME", "the model to take from a .task bundle")
    add("--signature NAME", "default: the first subgraph")
    add("--shape [INPUT=]SIZES ...", "an input's shape, such as 1,224,224,3", _keyed(sizes))
    add_engine_options(add, *["both"] * compares)
    add("--xnnpack-flag NAME[=false] ...", f"one of {', '.join(_FLAGS)}", _xnnpack_flag)
    add("--weights-cache", "give XNNPACK a weights cache")
    add("--delegate PATH", "an external delegate's shared library")
    add("--delegate-option KEY=VALUE ...", "an option for that delegate", _key_and_value)
    add("--no-optimize", "run the file as exported, without the rewrites that only add speed")


def add_input_options(parser: argparse.ArgumentParser, *, random: bool) -> None:
    add = group(parser, "inputs (random, unless given)" if random else "images and sound")
    if random:
        add("--input [INPUT=]FILE ...", "an image, a sound, a .npy or a .npz file")
        add("--range [INPUT=]LOW,HIGH ...", "of random values, as in --range=-1,1", _keyed(_range))
        add("--seed N", "of the random values (default: 0)", int, default=0)
    add("--mean M[,M,M]", "images become (pixel - mean) / std", _numbers)
    add("--std S[,S,S]", "likewise; pixels are 0 to 255", _numbers)
    add("--sample-rate HZ", "at which the model takes sound (default: its metadata's)", int)


def interpreter_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """The signature, the shapes, and other keywords for `Interpreter`."""
    keywords = shared_keywords(arguments) | {"threads": arguments.threads}
    if keywords["xnnpack"] and arguments.no_xnnpack:
        raise tfl.ArgumentError("XNNPACK's options have no effect with --no-xnnpack. Drop one.")
    if arguments.delegate is not None:
        options = dict(arguments.delegate_option)
        keywords["delegates"] = [tfl.ExternalDelegate(arguments.delegate, options)]
    elif arguments.delegate_option:
        raise tfl.ArgumentError("--delegate-option needs a delegate. Name one with --delegate.")
    return keywords | {"xnnpack": keywords["xnnpack"] or not arguments.no_xnnpack}


def shared_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those that `benchmark` takes too."""
    flags: dict[str, Any] = dict(arguments.xnnpack_flag)
    if arguments.weights_cache:
        flags["weights_cache"] = tfl.WeightsCache()
    return {name: getattr(arguments, name) for name in ("signature", "engine", "library")} | {
        "shapes": by_input(arguments.shape),
        "xnnpack": tfl.XNNPack(**flags) if flags else None,
        "optimize": not arguments.no_optimize,
    }


def media_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    mean, std = arguments.mean, arguments.std
    normalization = Normalization(mean or (0,), std or (1,)) if mean or std else None
    return {"normalization": normalization, "sample_rate": arguments.sample_rate}


def open_model(arguments: argparse.Namespace, **more: Any) -> tuple[tfl.Interpreter, Runner]:
    """The interpreter that the options ask for, and what to run: itself, or its signature."""
    model = tfl.Model(arguments.model, member=arguments.member)
    return open_runner(model, **interpreter_keywords(arguments), **more)


def check_destination(name: str | None, sources: Iterable[str], *suffixes: str) -> None:
    """Finds a mistake in the name of a file to write before the work, and not after it."""
    if name is None:
        return
    path, sources = Path(name), (os.path.realpath(split_key(each)[1]) for each in sources)
    if suffixes and path.suffix.lower() not in suffixes:
        raise tfl.ArgumentError(f"The name {name} must end in {' or '.join(suffixes)}.")
    if os.path.isdir(path) or not os.path.isdir(path.parent):
        raise tfl.ArgumentError(f"{name} cannot be written. Name a file in a folder that exists.")
    if path.suffix.lower() == ".tflite" or os.path.realpath(path) in sources:
        raise tfl.ArgumentError(f"The results would overwrite {name}. Name another file for them.")


def boolean(text: str) -> bool:
    return _BOOLEANS[text.lower()]


def sizes(text: str) -> Shape:
    """Integers written as 1,2,3 or 1x2x3, in brackets or not."""
    return tuple(int(size) for size in re.split(r"[,xX\s]+", text.strip("[]() ")) if size)


def _keyed(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    return lambda text: (split_key(text)[0], parse(split_key(text)[1]))


def _numbers(text: str) -> tuple[float, ...]:
    return tuple(map(float, text.split(",")))


def _range(text: str) -> tuple[float, float]:
    low, high = _numbers(text)
    return low, high


def _xnnpack_flag(text: str) -> tuple[str, bool]:
    name, _, value = text.partition("=")
    return _FLAGS[_FLAGS.index(name.lower().replace("-", "_"))], boolean(value or "true")


def _key_and_value(text: str) -> tuple[str, str]:
    key, value = text.split("=", 1)
    return key, value

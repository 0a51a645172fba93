"""Picks the command, and turns a user's mistake into one line.

Each command is a module of this package with `add_arguments(parser)` and `run(arguments) -> int`.
Its docstring is its help. All of them take --json.
"""

from __future__ import annotations

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from .. import __version__
from ..errors import TFLiteError
from .text import PROGRAM, complain

COMMANDS = ("bench", "inspect", "run", "profile", "doctor")

_MISTAKE = 2  # 1 is left for a check that ran and failed
_INTERRUPTED, _PIPE_CLOSED = 130, 141  # as a shell reports SIGINT and SIGPIPE
_EXTRAS = {name: name for name in ("rich", "matplotlib", "soundfile", "soxr")} | {"PIL": "Pillow"}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: complain("warning", message)
            status = _dispatch(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # Python flushes stdout once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except (TFLiteError, OSError) as error:
        complain("error", error)
    except MemoryError:
        complain("error", "There is not enough memory. Use smaller shapes or inputs.")
    except ModuleNotFoundError as error:
        package = _EXTRAS.get((error.name or "").partition(".")[0])
        if package is None:
            raise
        complain("error", f'This needs {package}. In your clone, run: pip install ".[cli]"')
    return _MISTAKE


def _dispatch(argv: list[str]) -> int:
    parser = _Parser(PROGRAM, description="Measure, examine and run TensorFlow Lite models.")
    parser.add_argument("--version", action="version", version=f"{PROGRAM} {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name in [name for name in COMMANDS if name in argv[:1]] or COMMANDS:
        module = import_module(f".{name}", __package__)
        description = module.__doc__ or ""  # None under python -OO
        command = commands.add_parser(
            name,
            help=description.partition("\n")[0],
            description=description,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        command.add_argument("--json", action="store_true", help="print JSON instead of text")
        module.add_arguments(command)
        if name in argv[:1]:  # so that options may stand between the files
            return int(module.run(command.parse_intermixed_args(argv[1:])))
    parser.parse_args(argv)
    parser.print_help()
    return _MISTAKE


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        complain("error", f"{message} (see {self.prog} --help)")
        raise SystemExit(_MISTAKE)

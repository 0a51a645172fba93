"""Printing. Every string stays text: none is read as markup, or can steer a terminal.

Only the functions that print for people import rich, so that JSON works without it.
"""

from __future__ import annotations

import json
import math
import os
import sys
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NoReturn, TextIO

from ..tools import plain_data

PROGRAM = "tflite-c"

_PIPE_WIDTH = 80
_ASCII_RULE = "    \n    \n -- \n    \n    \n    \n    \n    \n"
# The package's errors give their cures as Python, by these public names.
_OPTIONS_FOR_NAMES = {
    **{f"{name}=": f"--{name}" for name in ("library", "member", "engine")},
    "shapes=": "--shape",
    "resize()": "--shape",
    "delegates=": "--delegate",
}


def print_json(value: object, file: TextIO | None = None) -> None:
    print(json.dumps(plain_data(value), indent=2), file=file)


def printable(name: object) -> str:
    """Text from a model or a user, with anything that could steer a terminal spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(name))


def one_line(message: object) -> str:
    return printable(" ".join(line.strip() for line in str(message).strip().splitlines()))


def explained(error: object) -> str:
    """An error's message, followed by the options that stand for the Python names in it."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    options = {option: None for name, option in _OPTIONS_FOR_NAMES.items() if name in str(error)}
    return f"{error} (On the command line: {', '.join(options)}.)" if options else str(error)


def complain(kind: str, message: object, about: str = "") -> None:
    """Print one line on stderr. It names the file that it is `about`, if the message does not."""
    text = explained(message)
    text = text if about in text else f"{about}: {text}"
    print(f"{PROGRAM}: {kind}: {one_line(text)}", file=sys.stderr)


def console(*, stderr: bool = False) -> Any:
    """As wide as the terminal. In a pipe it has 80 columns, unless COLUMNS says otherwise."""
    from rich.console import Console

    class Raising(Console):
        def on_broken_pipe(self) -> NoReturn:
            raise BrokenPipeError  # for `main`; rich would exit with the status of a failed check

    is_pipe = not (sys.stderr if stderr else sys.stdout).isatty()
    width = _PIPE_WIDTH if is_pipe and "COLUMNS" not in os.environ else None
    return Raising(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def plain(value: object, style: str = "") -> Any:
    """`value` as rich's text, measured as the terminal's encoding will show it."""
    from rich.text import Text

    encoding = sys.stdout.encoding or "utf-8"
    return Text(printable(value).encode(encoding, "backslashreplace").decode(encoding), style)


def say(value: object = "", style: str = "", *, gap: bool = False) -> None:
    """Print one paragraph, wrapped at the console's width, after an empty line if `gap`."""
    out = console()
    for line in [plain("")] * gap + list(plain(value, style).wrap(out, out.width)):
        line.rstrip()
        out.print(line)


def print_table(
    rows: Iterable[Mapping[str, object]],
    left: Collection[str] = (),
    *,
    gap: bool = True,
    marked: int | None = None,
) -> None:
    """Each row maps headers to cells, and a column of only None and "" is left out.

    The columns in `left` hold text, and fold when room is short. The others hold numbers.
    """
    from rich import box
    from rich.table import Table

    out, rows = console(), list(rows)
    headers = [h for h in (rows[0] if rows else ()) if any(r[h] not in (None, "") for r in rows)]
    rule = box.Box(_ASCII_RULE, ascii=True) if out.options.ascii_only else box.SIMPLE_HEAD
    table = Table(box=rule, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    table.show_header = any(map(str.strip, headers))
    for header in headers:  # an ellipsis would hide a part, and is not ASCII
        side: Any = "left" if header in left else "right"
        table.add_column(header, justify=side, no_wrap=side == "right", overflow="fold")
    for number, row in enumerate(rows):
        cells = (plain("" if row[header] is None else row[header]) for header in headers)
        table.add_row(*cells, style="bold green" if number == marked else None)
    if headers:
        out.line(int(gap))
        out.print(table)


def time_unit(microseconds: float) -> tuple[str, float]:
    """The unit that suits a time, and the microseconds in it."""
    for unit, scale in (("s", 1e6), ("ms", 1e3)):
        if microseconds >= 0.9995 * scale:
            return unit, scale
    return ("us" if console().options.ascii_only else "µs"), 1.0


def duration(microseconds: float) -> str:
    unit, scale = ("ns", 1e-3) if 0 < microseconds < 0.9995 else time_unit(microseconds)
    return f"{digits(microseconds / scale)} {unit}"


def digits(value: float) -> str:
    """Three significant digits, with no exponent."""
    magnitude = math.floor(math.log10(abs(float(f"{value:.3g}")))) if value else 2
    return f"{value:.{max(0, 2 - magnitude)}f}"


def factor(ratio: float) -> str:
    return digits(ratio) if ratio >= 1 else f"{ratio:.{2 if ratio >= 0.1 else 3}f}"


def percent(share: float) -> str:
    """Only all is 100%, and only none is 0%."""
    return f"{min(max(share, 0.01), 0.99) if 0 < share < 1 else share:.0%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def size(count: int) -> str:
    """A number of bytes."""
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale:
            return f"{digits(count / scale)} {unit}"
    return f"{count} B"

"""The names of a model's classes."""

from __future__ import annotations

import csv
import json
import os
import re
from itertools import product
from typing import NamedTuple

from ..errors import ArgumentError

MOST_BYTES = 64 * 2**20

_NUMBER = re.compile(r"(\d{1,9})(?:[.,]0*)?")
_NUMBERED = re.compile(r'"?(\d{1,9})(?:\.0*)?"?(?:\s*([:,;\t])\s*|\s+|$)(.*)')
_NO_CLASS = re.compile(r"[\W_]*(background|dummy|unlabell?ed|labels?|class(es)?|names?)?[\W_]*")
_NAME_HEADERS = ("displayname", "commonname", "name", "classname", "labelname", "label", "class")
_INDEX = "(class|label|category)?(id|idx|index|no|nr|num|number)?"  # the header of the numbers
_TITLE_ROWS = 5  # that may stand above a table's header
_IMAGENET = 1000  # TensorFlow's ImageNet models put a background class before these


class Labels(NamedTuple):
    """The names in a labels file, and their numbers if it has any."""

    rows: tuple[str, ...]  # up to the last that is not empty
    source: str
    numbered: dict[int, str] | None = None

    def by_class(self, classes: int | None, offset: int | None = None) -> dict[int, str]:
        """The name of each class, for a model that has `classes` of them.

        `offset` is the class of the first label. Without it, the number of labels must fit the
        model, since labels that are off by one look like a model that is wrong.
        """
        # Where that makes them fit, an empty row stands for a class without a name.
        rows = self.rows if len(self.rows) == classes else filter(None, self.rows)
        names = self.numbered or dict(enumerate(rows))
        first = min(names)
        shift = (self._offset(names, classes) if offset is None else offset) - first
        return {n + shift: name for n, name in names.items() if name and n + shift >= 0}

    def _offset(self, names: dict[int, str], classes: int | None) -> int:
        first, last = min(names), max(names)
        span, has_gaps = last - first + 1, last - first >= len(names)
        starts_with_no_class = _NO_CLASS.fullmatch(names[first].lower())
        if classes is None or span == classes or (has_gaps and first == 0 and last < classes):
            return 0
        if span == classes + 1 and starts_with_no_class:
            return -1
        if span == classes - 1 and (first == 1 or (span == _IMAGENET and not starts_with_no_class)):
            return 1
        count = f"numbers its labels up to {last}" if has_gaps else f"has {span:,} labels"
        raise ArgumentError(
            f"{self.source} {count}, but the model has {classes:,} classes. Use a file with one "
            "label a line, or give the class of its first label with --label-offset."
        )


def read_labels(path: str | os.PathLike[str]) -> Labels:
    """The labels in a UTF-8 file: one a line, a table with a header, or JSON."""
    with open(path, "rb") as file:
        return parse_labels(file.read(MOST_BYTES + 1), os.fspath(path))


def parse_labels(data: bytes, source: str) -> Labels:
    if len(data) > MOST_BYTES:
        raise ArgumentError(f"{source} is over {MOST_BYTES >> 20} MiB. Is it the labels file?")
    text = data.decode("utf-8-sig", "surrogateescape").rstrip()
    if re.search("[\0\udc80-\udcff]", text):
        raise ArgumentError(f"{source} is not UTF-8 text. Save it as UTF-8, one label a line.")
    lines = re.split(r"\r\n?|\n", text)
    try:
        if source.lower().endswith(".json") or re.match(r'\s*[\[{]\s*"', text):
            rows, numbered = _from_json(json.loads(text))
        else:
            rows, numbered = _from_table(lines) or _from_lines(lines)
    except (ValueError, RecursionError, csv.Error) as error:
        raise ArgumentError(f"The labels in {source} cannot be read: {error}.") from None
    if not any(rows):
        raise ArgumentError(f"{source} holds no labels. Write one a line.")
    return Labels(tuple(rows), source, numbered)


_Parsed = tuple[list[str], dict[int, str] | None]


def _from_json(data: object) -> _Parsed:
    names = list(data.values()) if isinstance(data, dict) else data
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        numbered = _by_number(list(data), names) if isinstance(data, dict) else None
        if numbered or names is data:
            return names, numbered
    raise ValueError('write them as ["cat", "dog"], or as {"0": "cat", "1": "dog"}')


def _from_table(lines: list[str]) -> _Parsed | None:
    """None, unless a header with several columns names that of the names."""
    for (top, line), delimiter in product(enumerate(lines[:_TITLE_ROWS]), ",;\t"):
        header = [re.sub(r"[\W_]", "", cell.lower()) for cell in line.split(delimiter)]
        known = [header.index(title) for title in _NAME_HEADERS if title in header]
        if not known or sum(map(bool, header)) < 2:
            continue
        body = (f"{line}\n" for line in lines[top + 1 :])
        reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True)
        table = [[" ".join(cell.split()) for cell in row] for row in reader if "".join(row).strip()]
        columns = [[row[i] if i < len(row) else "" for row in table] for i in range(len(header))]
        for names in (columns[i] for i in known if not all(map(_NUMBER.fullmatch, columns[i]))):
            numbers = (c for t, c in zip(header, columns, strict=True) if re.fullmatch(_INDEX, t))
            return names, next(filter(None, (_by_number(cells, names) for cells in numbers)), None)
    return None


def _from_lines(lines: list[str]) -> _Parsed:
    """One name a line, or a number and a name, as in "0 person" and "0,person"."""
    rows = [_unquoted(line.strip()) for line in lines]
    matches = [_NUMBERED.fullmatch(row) for line in rows if (row := line.rstrip(",; \t"))]
    if len(matches) > 2 and not matches[0]:
        del matches[0]  # a header
    found = [match for match in matches if match]
    if len(found) < len(matches) or not any(match[3] for match in found):  # names may be numbers
        return rows, None
    names = [_unquoted(match[3]) for match in found]
    numbered = _by_number([match[1] for match in found], names)
    if numbered and all(m[2] and re.search(rf'^[^"]*{m[2]}\S', m[3]) for m in found):
        raise ValueError('it has several columns, so put "name" above the right one, in a header')
    # Such as "1 star", "2 stars" and "3 stars".
    are_amounts = numbered and 0 not in numbered and len(set(names)) < 0.75 * len(names)
    return rows, None if are_amounts else numbered


def _by_number(cells: list[str], names: list[str]) -> dict[int, str] | None:
    """None, unless the cells are distinct numbers from 0 or 1, in any order."""
    numbers = [int(match[1]) for match in map(_NUMBER.fullmatch, cells) if match]
    is_numbering = len(set(numbers)) == len(names) and min(numbers, default=2) <= 1
    return dict(zip(numbers, names, strict=True)) if is_numbering else None


def _unquoted(cell: str) -> str:
    """A spreadsheet quotes the names that hold a comma."""
    return next(csv.reader([cell]))[0] if re.fullmatch(r'"(?:[^"]|"")*"', cell) else cell

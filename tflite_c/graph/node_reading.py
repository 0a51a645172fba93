"""Reading a model's operator codes, nodes and options."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..dtypes import Array
from . import schema
from .flatbuffer import (
    UNKNOWN_FIELDS,
    Reader,
    damaged,
    first_equals,
    indices_within,
    records,
    split,
)
from .operators import CUSTOM, operator_name, operator_spec
from .schema import SECOND_UNION
from .structure import NO_OPTIONS, Node, Options

OperatorCode = tuple[str, int, int]  # name, builtin code, version

_ZEROS = {"?": False, "f": 0.0, "s": "", "[B": b""}


def zero_options(tag: int) -> dict[str, Any]:
    """What the library assumes for a node that lacks its options table."""
    kinds = schema.options_layout(tag).kinds
    return {name: _ZEROS.get(kind, () if "[" in kind else 0) for name, kind in kinds.items()}


class Operands:
    """The inputs, outputs or intermediates of all nodes."""

    def __init__(self, reader: Reader, vectors: Array) -> None:
        # Each node's tensors in turn, as indices into its subgraph, and how many each node has.
        self.indices, self.counts = reader.items(vectors, "i")

    def tuples(self) -> list[tuple[int, ...]]:
        if not self.indices.size:
            return [()] * self.counts.size
        return split(tuple(self.indices.tolist()), self.counts)


def read_operator_codes(reader: Reader, vector: Array) -> tuple[OperatorCode, ...]:
    columns = reader.tables(reader.children(vector)[0], schema.OPERATOR_CODE)
    codes = np.maximum(columns["builtin_code"], columns["deprecated_builtin_code"])
    if (codes < 0).any() or ((codes == CUSTOM) & (columns["custom_code"] == 0)).any():
        raise damaged("an operator has a negative code, or is custom and has no name")
    names, versions = reader.strings(columns["custom_code"]), columns["version"].tolist()
    return tuple(
        (name if code == CUSTOM else operator_name(code), code, version)
        for name, code, version in zip(names, codes.tolist(), versions, strict=True)
    )


class NodeTable:
    """The nodes of all subgraphs, one after another, and the columns that checks work on."""

    def __init__(
        self, reader: Reader, vectors: Array, listed: Sequence[OperatorCode], unsupported: set[str]
    ) -> None:
        self._reader = reader
        self._listed = listed
        self._unsupported = unsupported
        tables, self.counts = reader.children(vectors)  # the counts go by subgraph
        columns = reader.tables(tables, schema.OPERATOR)
        if columns[UNKNOWN_FIELDS].any():
            self._unsupported.add("operator fields from a newer schema")
        entries = columns["opcode_index"]
        if ((entries < 0) | (entries >= len(listed))).any():
            raise damaged(f"a node names an operator outside the {len(listed)} listed")
        names, codes, versions = np.array(listed, object).reshape(-1, 3)[entries].T.tolist()
        self.inputs = Operands(reader, columns["inputs"])
        self.outputs = Operands(reader, columns["outputs"])
        self.intermediates = Operands(reader, columns["intermediates"])
        custom_options, is_behind = self._custom_options(columns)
        distinct, choices = self._options(columns, names)
        indices = indices_within(self.counts)
        nodes = map(
            Node,
            indices,
            names,
            codes,
            versions,
            self.inputs.tuples(),
            self.outputs.tuples(),
            map(distinct.__getitem__, choices.tolist()),
            self.intermediates.tuples(),
            custom_options,
            indices,
            np.where(is_behind, 0, tables).tolist(),
        )
        self.nodes = list(nodes)
        self.codes = np.array([code for _, code, _ in listed], np.int64)[entries]
        self.kinds = choices * len(listed) + entries  # equal for the same operator and options

    def _custom_options(self, columns: dict[str, Array]) -> tuple[list[bytes], Array]:
        """Each node's bytes, and which nodes keep them behind the flatbuffer."""
        reader, inline = self._reader, columns["custom_options"]
        blobs = reader.blobs(inline) if inline.any() else [b""] * inline.size
        is_behind = (columns["large_options_offset"] > 1) & (inline == 0)
        for row in is_behind.nonzero()[0].tolist():
            start = int(columns["large_options_offset"][row])
            size = int(columns["large_options_size"][row]) % 2**64
            reader.require_within(start + size)
            reader.spend(size)
            blobs[row] = reader.data[start : start + size].tobytes()
        return blobs, is_behind

    def _options(
        self, columns: dict[str, Array], names: list[str]
    ) -> tuple[dict[int, Options], Array]:
        """The distinct options by some key, and each node's key. Equal ones are built only once."""
        specs = [operator_spec(code) for _, code, _ in self._listed]
        tag_of_entry = [spec.options_tag if spec else -1 for spec in specs]
        wanted = np.array(tag_of_entry, np.int64)[columns["opcode_index"]]
        in_second = (wanted > SECOND_UNION) | ((wanted < 0) & (columns["options_2_type"] != 0))
        tags = np.where(
            in_second,
            (columns["options_2_type"] & 0xFF) + SECOND_UNION,
            columns["options_type"] & 0xFF,
        )
        positions = np.where(in_second, columns["options_2"], columns["options"])
        # The library disregards a table of the wrong kind. A node without one goes by its tag.
        rows = ((tags == wanted) & (wanted > 0) & (positions != 0)).nonzero()[0]
        keys = -np.maximum(wanted, 0)
        distinct = {0: NO_OPTIONS}
        if rows.size:
            keys[rows] = self._option_tables(positions[rows], tags[rows], distinct, names, rows)
        for tag in set((-keys[keys < 0]).tolist()):
            zeros = zero_options(tag)
            distinct[-tag] = Options(tag, zeros) if zeros else NO_OPTIONS
        for row in ((wanted < 0) & (positions != 0)).nonzero()[0].tolist():
            keys[row] = key = len(positions) + row + 1
            distinct[key] = Options(int(tags[row]), {}, int(positions[row]))  # carried, not read
        return distinct, keys

    def _option_tables(
        self,
        positions: Array,
        tags: Array,
        distinct: dict[int, Options],
        names: list[str],
        rows: Array,
    ) -> Array:
        """Add these tables to `distinct`, and return their keys."""
        used = sorted(set(tags.tolist()))
        layouts = [schema.options_layout(tag) for tag in used]
        values, unknown = self._reader.mixed_tables(positions, layouts, np.searchsorted(used, tags))
        for row in rows[unknown].tolist():
            self._unsupported.add(f"options of {names[row]} from a newer schema")
        firsts: Array = np.array(first_equals(records(tags, *values)))
        is_first = firsts == np.arange(firsts.size)
        for tag, layout in zip(used, layouts, strict=True):
            chosen = (is_first & (tags == tag)).nonzero()[0]
            fields = map(self._values, values.take(chosen, 1), layout.kinds.values())
            for at, table, *row in zip(
                chosen.tolist(), positions[chosen].tolist(), *fields, strict=True
            ):
                options = dict(zip(layout.kinds, row, strict=True))
                distinct[at + 1] = Options(tag, options, table) if options else NO_OPTIONS
        return firsts + 1

    def _values(self, column: Array, kind: str) -> list[Any]:
        if kind == "s":
            return self._reader.strings(column)
        if kind == "[B":
            return self._reader.blobs(column)
        if kind[0] == "[":
            return self._reader.tuples(column, kind[1])
        if kind == "f":
            column = column.astype(np.int32).view(np.float32)
        values: list[Any] = (column != 0 if kind == "?" else column).tolist()
        return values

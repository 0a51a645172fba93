"""Reading a model's operator codes, nodes and options."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..dtypes import Array
from . import schema
from .flatbuffer import UNKNOWN_FIELDS, Reader, damaged
from .operators import CUSTOM, operator_name, operator_spec
from .schema import SECOND_UNION
from .structure import NO_OPTIONS, Node, Options

OperatorCode = tuple[str, int, int]  # name, builtin code, version

_ZEROS = {"?": False, "f": 0.0, "s": "", "[B": b""}


def zero_options(tag: int) -> dict[str, Any]:
    """What the library assumes for a node that lacks its options table."""
    kinds = schema.options_layout(tag).kinds
    return {name: _ZEROS.get(kind, () if "[" in kind else 0) for name, kind in kinds.items()}


class NodeReader:
    """Reads the nodes of all subgraphs at once, noting features that no library here honours."""

    def __init__(self, reader: Reader, code_vector: Array, unsupported: set[str]) -> None:
        self._reader = reader
        self._unsupported = unsupported
        columns = reader.tables(reader.children(code_vector)[0], schema.OPERATOR_CODE)
        codes = np.maximum(columns["builtin_code"], columns["deprecated_builtin_code"])
        if (codes < 0).any() or ((codes == CUSTOM) & (columns["custom_code"] == 0)).any():
            raise damaged("an operator has a negative code, or is custom and has no name")
        self.codes: list[OperatorCode] = [
            (custom_name if code == CUSTOM else operator_name(code), code, version)
            for custom_name, code, version in zip(
                reader.strings(columns["custom_code"]),
                codes.tolist(),
                columns["version"].tolist(),
                strict=True,
            )
        ]

    def read(self, tables: Array, indices: list[int]) -> list[Node]:
        if not indices:
            return []
        reader = self._reader
        columns = reader.tables(tables, schema.OPERATOR)
        if columns[UNKNOWN_FIELDS].any():
            self._unsupported.add("operator fields from a newer schema")
        entries = columns["opcode_index"].tolist()
        if not 0 <= min(entries) <= max(entries) < len(self.codes):
            raise damaged(f"a node names an operator outside the {len(self.codes)} listed")
        names, codes, versions = zip(*[self.codes[entry] for entry in entries], strict=True)
        custom_options, is_behind = self._custom_options(columns)
        return list(
            map(
                Node,
                indices,
                names,
                codes,
                versions,
                reader.tuples(columns["inputs"]),
                reader.tuples(columns["outputs"]),
                self._options(columns, names),
                reader.tuples(columns["intermediates"]),
                custom_options,
                indices,
                np.where(is_behind, 0, tables).tolist(),
            )
        )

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

    def _options(self, columns: dict[str, Array], names: tuple[str, ...]) -> list[Options]:
        specs = [operator_spec(code) for _, code, _ in self.codes]
        wanted = np.array([spec.options_tag if spec else -1 for spec in specs])
        wanted = wanted[columns["opcode_index"]]
        in_second = (wanted > SECOND_UNION) | ((wanted < 0) & (columns["options_2_type"] != 0))
        tags = np.where(
            in_second,
            (columns["options_2_type"] & 0xFF) + SECOND_UNION,
            columns["options_type"] & 0xFF,
        )
        positions = np.where(in_second, columns["options_2"], columns["options"])
        options = [NO_OPTIONS] * tags.size
        for row in ((wanted < 0) & (positions != 0)).nonzero()[0].tolist():
            options[row] = Options(int(tags[row]), {}, int(positions[row]))  # carried, not read
        # The library disregards a table of the wrong kind.
        positions = positions * (tags == wanted)
        for tag in set(wanted.tolist()) - {-1, 0}:
            rows = (wanted == tag).nonzero()[0]
            given = rows[positions[rows] != 0]
            if given.size < rows.size and schema.options_layout(tag).kinds:
                zeros = Options(tag, zero_options(tag))
                for row in rows.tolist():
                    options[row] = zeros
            if given.size:
                tables = self._option_tables(tag, positions[given], names[given[0]])
                for row, table in zip(given.tolist(), tables, strict=True):
                    options[row] = table
        return options

    def _option_tables(self, tag: int, positions: Array, operator: str) -> list[Options]:
        layout = schema.options_layout(tag)
        columns = self._reader.tables(positions, layout)
        if columns[UNKNOWN_FIELDS].any():
            self._unsupported.add(f"options of {operator} from a newer schema")
        if not layout.kinds:
            return [NO_OPTIONS] * positions.size
        fields = [self._values(columns[name], kind) for name, kind in layout.kinds.items()]
        rows = list(zip(*fields, strict=True))
        # Equal options share one object, so each distinct one is built and checked once.
        distinct = {
            row: Options(tag, dict(zip(layout.kinds, row, strict=True)), position)
            for row, position in dict(zip(rows, positions.tolist(), strict=True)).items()
        }
        return [distinct[row] for row in rows]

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

"""The tables of the TFLite schema, described just well enough to read and write them."""

from __future__ import annotations

from functools import cache

import numpy as np

from .schema_tables import OPTIONS, OPTIONS_2, TABLES

IDENTIFIER = b"TFL3"
SCHEMA_VERSION = 3
IN_BLOCKS = 2  # the union tag of blockwise quantization
MAX_FLATBUFFER_BYTES = 2**31 - 2

SECOND_UNION = 256  # added to the tags of an operator's second union of options
OPTIONS_TABLES = dict(enumerate(OPTIONS)) | dict(enumerate(OPTIONS_2, SECOND_UNION))

# Unsigned scalars are read as signed, so that one comparison with 0 rejects absurd ones.
_KINDS = {"int8": "b", "int32": "i", "int64": "q", "uint8": "b", "uint32": "i", "uint64": "q"}
_KINDS |= {"bool": "?", "float32": "f"}
_KINDS |= {f"[{name}]": f"[{kind}" for name, kind in _KINDS.items()}
_KINDS |= {"[uint8]": "[B", "string": "s", "table": "@", "[table]": "@"}
_SCALAR_BITS = {"b": 8, "?": 8, "i": 32, "f": 32, "q": 64}


class Layout:
    """A table's fields in slot order, each given as its type, or as its type and its default.

    In `kinds`, a scalar is a `struct` letter, a vector is `[` and a letter, a string is `s`, and
    `@` is any other reference, which readers and writers handle as a position.
    """

    def __init__(self, /, **fields: str | tuple[str, int]) -> None:
        self.kinds: dict[str, str] = {}
        self.defaults: dict[str, int] = {}
        for name, field in fields.items():
            type_name, self.defaults[name] = (field, 0) if isinstance(field, str) else field
            self.kinds[name] = _KINDS[type_name]
        rows = [
            (4 + 2 * slot, _SCALAR_BITS.get(kind, 32), kind not in _SCALAR_BITS, default)
            for slot, (kind, default) in enumerate(
                zip(self.kinds.values(), self.defaults.values(), strict=True)
            )
        ]
        # For each field, a column of: place in the vtable, width, is it a reference, default.
        self.columns = np.array(rows, np.int64).reshape(-1, 4).T[:, :, None]


def _layout(table: str, by_position: tuple[str, ...] = (), **short_names: str) -> Layout:
    fields = TABLES.get(table, {}) | dict.fromkeys(by_position, "table")
    return Layout(**{short_names.get(name, name): field for name, field in fields.items()})


MODEL = _layout("Model", ("metadata_buffer",))
OPERATOR_CODE = _layout("OperatorCode")
SUBGRAPH = _layout("SubGraph")
TENSOR = _layout("Tensor")
QUANTIZATION = _layout("QuantizationParameters", quantized_dimension="axis")
BLOCKWISE = _layout("BlockwiseQuantization")
SPARSITY = _layout("SparsityParameters")
DIMENSION = _layout("DimensionMetadata")
INDEX_VECTOR = _layout("Int32Vector", ("values",))
OPERATOR = _layout(
    "Operator",
    builtin_options_type="options_type",
    builtin_options="options",
    builtin_options2_type="options_2_type",
    builtin_options2="options_2",
    large_custom_options_offset="large_options_offset",
    large_custom_options_size="large_options_size",
)
BUFFER = _layout("Buffer", ("data",))
METADATA = _layout("Metadata")
TENSOR_MAP = _layout("TensorMap")
SIGNATURE = _layout("SignatureDef", signature_key="key")


@cache
def options_layout(tag: int) -> Layout:
    return _layout(OPTIONS_TABLES.get(tag, ""))

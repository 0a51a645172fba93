"""Write tflite_c/graph/schema_tables.py from the schema of the installed `ai-edge-litert`.

That package has no schema.fbs, only the Python that flatc made of it. Each field's slot, type and
default are therefore found by calling its `<Table>Add<Field>` function on a recording builder.
"""

import re
import textwrap
from importlib.metadata import version
from pathlib import Path

from ai_edge_litert import schema_py_generated as generated

TARGET = Path(__file__).parents[1] / "tflite_c/graph/schema_tables.py"
SOURCE = Path(generated.__file__).read_text()
HEADER = f'''\
"""The TFLite schema of ai-edge-litert {version("ai-edge-litert")}. \
Written by scripts/generate_schema.py: do not edit."""

# fmt: off
'''


class Recorder:
    """Stands in for a FlatBuffers builder, and keeps the last call."""

    def __getattr__(self, method):
        return lambda *arguments: self.__dict__.update(call=(method, *arguments))


def record(function, *arguments):
    recorder = Recorder()
    getattr(generated, function)(recorder, *arguments)
    return recorder.call


def reference_type(table, field):
    """What a field refers to, going by the code that reads it."""
    body = SOURCE.partition(f"\nclass {table}(")[2]
    getter = re.search(rf"def {field}\(self.*?\n\n", body, re.DOTALL)[0]
    if "_tab.String(" in getter:
        return "string"
    item = re.search(r"_tab\.Get\(flatbuffers\.number_types\.(\w+)Flags", getter)
    name = item[1].lower() if item else "table"
    return f"[{name}]" if "(self, j)" in getter else name


def fields(table):
    slots = [(f"deprecated_{slot}", "int32") for slot in range(record(f"{table}Start")[1])]
    for field in re.findall(rf"^def {table}Add(\w+)\(", SOURCE, re.MULTILINE):
        method, slot, _, default = record(f"{table}Add{field}", 0)
        kind = method.removeprefix("Prepend").removesuffix("Slot").lower()
        if kind == "uoffsettrelative":
            kind = reference_type(table, field)
        name = re.sub(r"(?<!^)(?=[A-Z])", "_", field).lower()
        slots[slot] = name, (kind, default) if default else kind
    return dict(slots)


def members(enumeration):
    """An enumeration's names, in the order of their values, which count from 0."""
    names = {v: k for k, v in vars(getattr(generated, enumeration)).items() if k[0] != "_"}
    return [names[value] for value in range(len(names))]


def wrapped(items, indent):
    """Items joined by commas, in lines that break only between them."""
    text = " ".join(f"{item},".replace(" ", "\0") for item in items)
    lines = textwrap.fill(text, 100, initial_indent=indent, subsequent_indent=indent)
    return lines.replace("\0", " ")


def table_lines(table):
    items = [f"{name!r}: {kind!r}" for name, kind in fields(table).items()]
    line = f"    {table!r}: {{{', '.join(items)}}},"
    return line if len(line) <= 100 else f"    {table!r}: {{\n{wrapped(items, ' ' * 8)}\n    }},"


def module_text():
    parts = []
    for name, enumeration, comment in (
        ("OPERATORS", "BuiltinOperator", "By builtin code."),
        ("OPTIONS", "BuiltinOptions", "By tag in an operator's first union of options tables."),
        ("OPTIONS_2", "BuiltinOptions2", "By tag in its second."),
    ):
        names = wrapped(map(repr, members(enumeration)), "    ")
        parts.append(f"# {comment}\n{name} = (\n{names}\n)\n")
    tables = re.findall(r"^def (\w+)Start\(builder\)", SOURCE, re.MULTILINE)
    lines = "\n".join(table_lines(table) for table in tables if fields(table))
    parts.append(
        "# The tables that have fields. In slot order, each field's type, or type and default.\n"
        f"TABLES: dict[str, dict[str, str | tuple[str, int]]] = {{\n{lines}\n}}\n"
    )
    return HEADER + re.sub(r"'(\[?\w+\]?)'", r'"\1"', "\n".join(parts))


if __name__ == "__main__":
    TARGET.write_text(module_text())

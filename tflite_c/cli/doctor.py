"""Show which engines load and which is chosen, and test them.

The exit status is 1 if no model loads or a check fails.
"""

from __future__ import annotations

import argparse
import textwrap

from ..tools import diagnose
from . import options
from .text import explained, one_line, print_json

_MARGIN = 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_engine_options(options.group(parser))


def run(arguments: argparse.Namespace) -> int:
    found = diagnose(arguments.library, engine=arguments.engine)
    if arguments.json:
        print_json(found)
        return int(not found.ok)
    _field("System", f"{found.python}, {found.platform}, {found.cores} core(s)")
    _field("Packages", ", ".join(f"{k} {v or '(missing)'}" for k, v in found.packages.items()))
    for engine in found.engines:
        print()
        _field("Engine", f"{engine.name} {engine.version or 'does not load'}")
        _field("Path", engine.path)
        _field("Because", engine.reason or explained(engine.problem))
        for title, has in (("Features", True), ("Lacks", False)):
            _field(title, ", ".join(k for k, v in (engine.features or {}).items() if v == has))
        for name, status, detail in engine.self_test:
            _field(f"  {status}", f"{name}: {detail}" if detail else name)
    print()
    if found.engine:
        choice = f"A small test model runs on {found.engine}, because {found.engine_reason}."
        _field("Choice", f"{choice} For your own model, see `inspect`.")
    else:
        _field("No engine", explained(found.engine_reason))
    print("\nAll is well." if found.ok else "\nThis installation does not work as it should.")
    return int(not found.ok)


def _field(title: str, text: str | None) -> None:
    """Without rich, since this must work on a broken installation."""
    wrapper = textwrap.TextWrapper(80 - _MARGIN, break_long_words=False, break_on_hyphens=False)
    for line in wrapper.wrap(one_line(text or "")):
        print(title.ljust(_MARGIN) + line)
        title = ""

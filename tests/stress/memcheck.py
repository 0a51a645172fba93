"""Runs the lifetime tests with their child processes under valgrind."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
import xml.etree.ElementTree as ElementTree
from pathlib import Path

_TESTS = Path(__file__).parent.parent
LIFETIME_TESTS = [
    str(_TESTS / name)
    for name in ("core/test_lifetimes.py", "operators/test_operator_lifetimes.py")
] + ["-k", "not ctrl_c"]  # under valgrind, its interrupts come faster than one step can finish
_VALGRIND = (
    "valgrind --undef-value-errors=no --leak-check=no --keep-stacktraces=none "
    "--read-inline-info=no --fair-sched=yes --xml=yes"
)
# The children of the `run_python` fixture start as `sys.executable`, and now need more time.
_PYTEST = """
import subprocess, sys, pytest
sys.executable, run = sys.argv[1], subprocess.run
subprocess.run = lambda *arguments, timeout=None, **more: run(*arguments, timeout=1800, **more)
sys.exit(pytest.main(sys.argv[2:]))
"""
_PLANTED = """
import tflite_c
lib = tflite_c.load_library().lib
array = lib.TfLiteIntArrayCreate(4)
lib.TfLiteIntArrayFree(array)
array.size
"""


def _checked_python(folder):
    """A script that starts Python under valgrind, which writes its findings into `folder`."""
    script, python = folder / "python", shlex.quote(sys.executable)
    command = f"{_VALGRIND} --xml-file={folder}/%p.xml {python}"
    script.write_text(f'#!/bin/sh\nPYTHONMALLOC=malloc exec {command} "$@"\n')
    script.chmod(0o755)
    return script


def _findings(folder):
    """The invalid reads, writes and frees, except in the dynamic loader's own string functions."""
    found = []
    for path in folder.glob("*.xml"):  # a forked child's file is no whole document
        for text in re.findall(r"<error>.*?</error>", path.read_text(), re.DOTALL):
            error = ElementTree.fromstring(text)
            frames = [(f.findtext("fn"), f.findtext("obj", "")) for f in error.find("stack")]
            if error.findtext("kind").startswith("Invalid") and "/ld-linux" not in frames[0][1]:
                places = " < ".join(name or os.path.basename(file) for name, file in frames[:6])
                found.append(f"{error.findtext('what')}: {places}")
    return found


def run(arguments=LIFETIME_TESTS):
    """Whether pytest passed, how many processes were checked, and the findings."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command = [sys.executable, "-c", _PYTEST, _checked_python(folder), "-q", *arguments]
        passed = subprocess.run(command, check=False).returncode == 0
        return passed, len(list(folder.glob("*.xml"))), _findings(folder)


def planted():
    """The findings for a read of freed memory."""
    with tempfile.TemporaryDirectory() as name:
        subprocess.run([_checked_python(Path(name)), "-c", _PLANTED], check=True)
        return _findings(Path(name))

"""Compiles the external delegate of delegate_plugin.c."""

import shutil
import subprocess
from pathlib import Path

HERE = Path(__file__).parent


def compile_plugin(folder):
    """The plugin's path, or None without a C compiler."""
    if (compiler := shutil.which("cc")) is None:
        return None
    headers = ("builtin_ops.h", "c_api_types.h", "common.h")
    text = b"".join((HERE.parents[1] / "include" / name).read_bytes() for name in headers)
    (folder / "declarations.h").write_bytes(text)
    path, source = folder / "plugin.so", HERE / "delegate_plugin.c"
    subprocess.run([compiler, "-shared", "-fPIC", "-I", folder, source, "-o", path], check=True)
    return path

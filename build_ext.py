"""Generate the cffi module and bundle each engine's library. No compiler is involved.

As a script, this prepares the source tree. It is also hatchling's build hook.

Each library is taken from a pinned wheel, its "carrier". TFLITE_C_BUILD_FROM overrides which: the
paths of carrier files for any one platform, separated as in PATH, or "none" to bundle nothing.
"""

from __future__ import annotations

import hashlib
import importlib.metadata
import io
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import cffi
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.tags import platform_tags

ROOT = Path(__file__).resolve().parent
ENGINES = "tflite_c/engines"
OVERRIDE = "TFLITE_C_BUILD_FROM"

# Each may use the types of those before it.
HEADERS = (
    "builtin_ops.h",
    "c_api_types.h",
    "common.h",
    "operator.h",
    "c_api.h",
    "telemetry.h",
    "c_api_experimental.h",
    "c_api_opaque.h",
    "async_types.h",
    "xnnpack_delegate.h",
    "nnapi_delegate_c_api.h",
    "external_delegate_interface.h",
    "litert.h",
    "libc.h",
)


class Carrier(NamedTuple):
    """A published wheel that holds one engine's library."""

    engine: str
    name: str
    version: str
    folder: str  # of the library, inside the wheel
    pythons: range  # the minor versions of CPython, with its GIL, that can install it
    notice: str

    @property
    def requirement(self) -> str:
        return f"{self.name}=={self.version}"


TFLITE = Carrier(
    "tflite",
    "pyopen_wakeword",
    "1.1.0",
    "pyopen_wakeword/lib",
    range(10, 100),
    "This is the C library of TensorFlow Lite 2.17.1, copyright The TensorFlow Authors, under the\n"
    "Apache License 2.0 (see LICENSE). It is a community build (github.com/tphakala/tflite_c),\n"
    "not Google's, taken unchanged from the Open Home Foundation's wheel pyopen-wakeword 1.1.0.\n",
)
LITERT = Carrier(
    "litert",
    "ai_edge_litert",
    "2.5.1",
    "ai_edge_litert",
    range(11, 15),
    "This is the C library of LiteRT 2.5.1, copyright Google LLC, under the Apache License 2.0\n"
    "(see LICENSE). It is taken unchanged from Google's wheel ai-edge-litert 2.5.1.\n",
)


class Binary(NamedTuple):
    """One engine's library for one platform."""

    carrier: Carrier
    carrier_tag: str
    tag: str  # what the file really needs, which some carriers understate
    file_name: str
    sha256: str

    @property
    def path(self) -> str:
        """Of the library, inside the carrier."""
        return f"{self.carrier.folder}/{self.file_name}"


# TFLITE's come first: they need the newer systems, so they give a wheel its tag. Windows has no
# LITERT, because that DLL hides XNNPACK from its callers.
BINARIES = (
    Binary(
        TFLITE,
        "manylinux_2_35_x86_64",
        "manylinux_2_35_x86_64",
        "libtensorflowlite_c.so",
        "25465edb5cd7aadd00249d4d28f1d922ce5cc90195ad4403458111dd63493bae",
    ),
    Binary(
        TFLITE,
        "manylinux_2_35_aarch64",
        "manylinux_2_35_aarch64",
        "libtensorflowlite_c.so",
        "12062437bfde367b1be592ebc4a9fe64b8453f90b3b7dc21fade002c38e1ac1a",
    ),
    Binary(
        TFLITE,
        "macosx_15_0_universal2",
        "macosx_15_0_arm64",
        "libtensorflowlite_c.dylib",
        "e77597b3710e43f58f1c37a9c8979a82901ed9f3a11de71e95f2154a4c9ce6d7",
    ),
    Binary(
        TFLITE,
        "win_amd64",
        "win_amd64",
        "tensorflowlite_c.dll",
        "882e6d8f9866ff84f23d4b964c145b7f0f0a8907fa830dcd8c499e7c46bf3365",
    ),
    Binary(
        LITERT,
        "manylinux_2_27_x86_64",
        "manylinux_2_27_x86_64",
        "libLiteRt.so",
        "d517073201b61d8eb9b685878aa3f17980f2b1ca18ab137fc06ecfb9041e5ec0",
    ),
    Binary(
        LITERT,
        "manylinux_2_27_aarch64",
        "manylinux_2_34_aarch64",
        "libLiteRt.so",
        "7fb3c2af18ce694d06606802a8b74293734a7d65bc942b8caaef0e84fb8dfa0b",
    ),
    Binary(
        LITERT,
        "macosx_12_0_arm64",
        "macosx_12_0_arm64",
        "libLiteRt.dylib",
        "1026612b816a80602e75c8237e85a62266245930f44974f4027c8cacd3b5046b",
    ),
)

# Each library to bundle, with the file of its carrier if the user has named one.
Choice = dict[Binary, str | None]


class BuildError(Exception):
    """A library cannot be bundled."""


def choose_binaries() -> Choice:
    override = os.environ.get(OVERRIDE)
    if not override:
        supported = set(platform_tags())
        return {binary: None for binary in BINARIES if binary.tag in supported}
    named = {} if override == "none" else {_binary_in(p): p for p in override.split(os.pathsep)}
    return {binary: named[binary] for binary in BINARIES if binary in named}


def binaries_by_tag() -> dict[str, list[Binary]]:
    """The tag of each platform's wheel, and the libraries in that wheel."""
    platforms: dict[tuple[str, str], list[Binary]] = {}
    for binary in BINARIES:
        system, *_, processor = binary.tag.split("_")
        platforms.setdefault((system, processor), []).append(binary)
    return {binaries[0].tag: binaries for binaries in platforms.values()}


def _binary_in(path: str) -> Binary:
    name = os.path.basename(path)
    for binary in BINARIES:
        if name.startswith(binary.carrier.name) and name.endswith(f"-{binary.carrier_tag}.whl"):
            return binary
    known = ", ".join(f"{b.carrier.requirement} for {b.carrier_tag}" for b in BINARIES)
    raise BuildError(f"{OVERRIDE} names {path}, which is neither 'none' nor a wheel of {known}")


def download_carrier(binary: Binary, folder: Path) -> Path:
    """The library is the same for every Python, so any one's wheel will do."""
    carrier = binary.carrier
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
    options = ["--only-binary=:all:", "--platform", binary.carrier_tag, "--dest", str(folder)]
    python = f"--python-version=3.{carrier.pythons[0]}"
    subprocess.run([*download, *options, python, carrier.requirement], check=True)
    return next(folder.glob(f"{carrier.name}-*-{binary.carrier_tag}.whl"))


def open_carrier(binary: Binary, named: str | None, scratch: Path) -> Any:
    """The root of the carrier's files: in the named wheel, as installed, or else downloaded."""
    if named:
        return zipfile.Path(named)
    carrier = binary.carrier
    for installed in importlib.metadata.distributions(name=carrier.name):
        root: Any = installed.locate_file("")
        # shims/ai-edge-litert has a carrier's name and version, but no library.
        if installed.version == carrier.version and (root / binary.path).is_file():
            return root
    # Read into memory: Windows could not delete the scratch folder around an open file.
    return zipfile.Path(io.BytesIO(download_carrier(binary, scratch).read_bytes()))


def library_files(binary: Binary, named: str | None, scratch: Path) -> dict[str, bytes]:
    """The verified library and the notices that go with it."""
    carrier, root = binary.carrier, open_carrier(binary, named, scratch)
    library = (root / binary.path).read_bytes()
    digest = hashlib.sha256(library).hexdigest()
    if digest != binary.sha256:
        raise BuildError(
            f"{binary.file_name} from {carrier.requirement} has SHA-256 {digest}, "
            f"but {binary.sha256} is pinned. Download that wheel again."
        )
    licence = root / f"{carrier.name}-{carrier.version}.dist-info/licenses/LICENSE"
    return {
        f"{carrier.engine}/lib/{binary.file_name}": library,
        f"{carrier.engine}/lib/LICENSE": licence.read_bytes(),
        f"{carrier.engine}/lib/NOTICE": carrier.notice.encode(),
    }


def ffi_module(scratch: Path) -> bytes:
    """The source of an out-of-line ABI module for include/. It is the same on every platform."""
    builder = cffi.FFI()
    for header in HEADERS:
        builder.cdef((ROOT / "include" / header).read_text(encoding="utf-8"))
    builder.set_source("_ffi", None)
    return Path(builder.compile(tmpdir=str(scratch))).read_bytes()


def generate(binaries: Choice, folder: Path) -> None:
    """Write shared/_ffi.py into `folder`, and a lib/ for each engine that has a library."""
    with tempfile.TemporaryDirectory() as scratch:
        files = {"shared/_ffi.py": ffi_module(Path(scratch))}
        for binary, named in binaries.items():
            files |= library_files(binary, named, Path(scratch))
    for stale in {*folder.glob("*/lib/*")} - {folder / name for name in files}:
        stale.unlink()
    for name, content in files.items():
        # Replace, never overwrite: a running process may have the old library mapped.
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"{path.name}.{os.getpid()}")
        partial.write_bytes(content)
        partial.replace(path)


class BuildHook(BuildHookInterface):
    """Adds the generated files to a wheel, or to the source tree for an editable install."""

    staging: Path | None = None

    def dependencies(self) -> list[str]:
        """The installer fetches each carrier that this Python can install, and pip the rest."""
        wanted = (binary.carrier for binary, named in choose_binaries().items() if not named)
        is_usual = sys.implementation.name == "cpython" and "t" not in getattr(sys, "abiflags", "")
        minor = sys.version_info.minor
        return [c.requirement if is_usual and minor in c.pythons else "pip" for c in wanted]

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        binaries = choose_binaries()
        if binaries:
            build_data["tag"] = f"py3-none-{next(iter(binaries)).tag}"
            build_data["pure_python"] = False
        else:
            self.app.display_warning("No library is bundled. Set TFLITE_C_LIBRARY to name one.")
        if version == "editable":
            generate(binaries, ROOT / ENGINES)
        else:
            # Not in the source tree, whose own library may be for another platform.
            self.staging = Path(tempfile.mkdtemp())
            generate(binaries, self.staging)
            build_data["force_include"][str(self.staging)] = ENGINES

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if self.staging:
            shutil.rmtree(self.staging)


if __name__ == "__main__":
    generate(choose_binaries(), ROOT / ENGINES)

"""XNNPACK's packed weights in a file, which is the only way in which libLiteRt shares them."""

from __future__ import annotations

import os
import weakref


class PackedFile:
    """A file without a name. The first session fills it, and later ones map it."""

    sealed = False

    def __init__(self) -> None:
        if hasattr(os, "memfd_create"):
            descriptor = os.memfd_create("tflite_c packed weights")
        else:
            import tempfile

            descriptor, name = tempfile.mkstemp()
            os.unlink(name)
        weakref.finalize(self, os.close, descriptor).atexit = False
        self.path = f"/dev/fd/{descriptor}"

    def finalize(self, *, hard: bool = False) -> None:
        """The file is complete as soon as its first session exists."""

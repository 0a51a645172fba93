"""XNNPACK's weights cache in memory, as the TFLite C API has it."""

from __future__ import annotations

from ...errors import DelegateError
from ...xnnpack import packing_lock
from ..shared.handle import Handle
from ..shared.library import Library


class PackedWeights:
    """One native cache. It holds the weights of one model, delegated in one way."""

    def __init__(self, library: Library, size: int | None) -> None:
        library.require("the XNNPACK weights cache", "TfLiteXNNPackDelegateWeightsCacheCreate")
        self._lib = lib = library.lib
        if size is None:
            pointer = lib.TfLiteXNNPackDelegateWeightsCacheCreate()
        else:
            pointer = lib.TfLiteXNNPackDelegateWeightsCacheCreateWithSize(size)
        if not pointer:
            raise DelegateError(f"No weights cache of size {size} could be made. Ask for less.")
        self.handle = Handle(pointer, lib.TfLiteXNNPackDelegateWeightsCacheDelete)
        self.final = False
        self.sealed = False

    def finalize(self, *, hard: bool = False) -> None:
        """Nothing may be allocated or invoked before this, and only the first call counts."""
        with packing_lock:
            if self.final:
                return
            lib, pointer = self._lib, self.handle.pointer
            self.final, self.sealed = True, hard
            if hard:
                done = lib.TfLiteXNNPackDelegateWeightsCacheFinalizeHard(pointer)
            else:
                done = lib.TfLiteXNNPackDelegateWeightsCacheFinalizeSoft(pointer)
            if not done:
                self.final, self.sealed = False, True
                raise DelegateError("XNNPACK could not finalize the weights cache.")

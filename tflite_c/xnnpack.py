"""Settings of the XNNPACK delegate, and its weights cache."""

from __future__ import annotations

import _thread
import os
import weakref
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple, Protocol, TypeVar, cast

from .errors import ArgumentError, ClosedError

FLAGS = {
    "qs8": 0x01,
    "qu8": 0x02,
    "force_fp16": 0x04,
    "dynamic_fully_connected": 0x08,
    "variable_operators": 0x10,
    "transient_indirection_buffer": 0x20,
    "latest_operators": 0x40,
    "subgraph_reshaping": 0x80,
}
_LARGEST_CACHE = 2**40

# Held while weights go into any cache, so that none is finalized, or forked, half filled.
packing_lock = _thread.RLock()  # `threading` is slow to import
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=packing_lock.acquire,
        after_in_parent=packing_lock.release,
        after_in_child=packing_lock.release,
    )


class PackedWeights(Protocol):
    """An engine's packed copy of the weights of one model, delegated in one way."""

    sealed: bool  # whether no more interpreters can join it

    def finalize(self, *, hard: bool = False) -> None: ...


P = TypeVar("P", bound=PackedWeights)


class WeightsCache:
    """Lets interpreters of one `Model` share XNNPACK's packed copy of its weights.

    `size` is the number of bytes to reserve at first; the cache grows as needed. `path` names a
    folder in which the litert engine also keeps them for other processes and later runs.
    """

    def __init__(self, size: int | None = None, path: str | os.PathLike[str] | None = None) -> None:
        if size is not None and not (isinstance(size, int) and 0 < size <= _LARGEST_CACHE):
            raise ArgumentError(f"size must be None or from 1 to 2**40 bytes, not {size!r}.")
        if path is not None and (not isinstance(path, str | os.PathLike) or os.path.isfile(path)):
            raise ArgumentError(f"path must name a folder for the cache, not {path!r}.")
        self.size = size
        self.path = None if path is None else os.path.abspath(os.path.expanduser(path))
        self._closed = False
        self._packed: weakref.WeakValueDictionary[Hashable, PackedWeights]
        self._packed = weakref.WeakValueDictionary()

    def finalize(self, *, hard: bool = False) -> None:
        """Finalize what is cached so far. The first use of an interpreter does so by itself.

        A soft-finalized cache keeps scratch space, so that later interpreters can join it.
        `hard=True` frees that space; later interpreters then share a new copy of the weights.
        """
        with packing_lock:
            for packed in list(self._packed.values()):
                packed.finalize(hard=hard)

    def close(self) -> None:
        """Take no more interpreters. The memory is freed with the last one that uses it."""
        self._closed = True

    def __enter__(self) -> WeightsCache:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return WeightsCache, (self.size, self.path)

    def __repr__(self) -> str:
        return f"WeightsCache(size={self.size}, path={self.path!r})"

    def check_open(self) -> None:
        if self._closed:
            raise ClosedError("This WeightsCache is closed. Make a new one.")

    def packed_for(self, packing: Hashable, make: Callable[[], P]) -> P:
        """The packed weights for `packing`, which stands for all that decides their bytes.

        XNNPACK does not always notice a miss in a finalized cache, and then runs on garbage. So
        interpreters share packed weights only if every lookup will succeed. Hold `packing_lock`.
        """
        packed = self._packed.get(packing)
        if packed is None or packed.sealed:
            packed = self._packed[packing] = make()
        return cast("P", packed)


class XNNPack(NamedTuple):
    """XNNPACK's settings. A flag left at None keeps the library's default."""

    weights_cache: WeightsCache | None = None
    force_fp16: bool | None = None
    qs8: bool | None = None
    qu8: bool | None = None
    dynamic_fully_connected: bool | None = None
    variable_operators: bool | None = None
    transient_indirection_buffer: bool | None = None
    latest_operators: bool | None = None
    subgraph_reshaping: bool | None = None

    @property
    def flags(self) -> dict[str, bool]:
        """The flags that were set, by name."""
        given = zip(self._fields[1:], self[1:], strict=True)
        return {name: bool(value) for name, value in given if value is not None}

    def __repr__(self) -> str:
        given = (f"{name}={value!r}" for name, value in self._asdict().items() if value is not None)
        return f"XNNPack({', '.join(given)})"


def with_flags(bits: int, flags: Mapping[str, bool]) -> int:
    """The delegate's flags, with some set or cleared by name."""
    for name, enabled in flags.items():
        bits = bits | FLAGS[name] if enabled else bits & ~FLAGS[name]
    return bits

"""Create XNNPACK delegates, whichever layout the library's options struct has.

The struct is returned by value, grows with each version, and once had a field inserted. Nothing
exported tells its size, so the layout is confirmed by experiment, once for each library.
"""

from __future__ import annotations

import _thread
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from ...errors import ArgumentError, DelegateError, UnsupportedError
from ...xnnpack import FLAGS, with_flags
from ..shared._ffi import ffi
from ..shared.library import Library
from ..shared.stderr import call_without_banner

SMALL = "TfLiteXNNPackDelegateOptionsSmall"
CLASSIC = "TfLiteXNNPackDelegateOptions"
WITH_RUNTIME_FLAGS = "TfLiteXNNPackDelegateOptionsWithRuntimeFlags"
_STORAGE = "TfLiteXNNPackDelegateOptionsStorage"

# The raw functions whose C type depends on the layout.
VERSIONED_FUNCTIONS = {
    "TfLiteXNNPackDelegateOptionsDefault": "{}(*)(void)",
    "TfLiteXNNPackDelegateGetOptions": "const {}*(*)(TfLiteDelegate*)",
}

# Without GetFlags, nothing past the thread count can be confirmed.
FLAGS_SYMBOLS = ("TfLiteXNNPackDelegateGetFlags",)
WEIGHTS_CACHE_SYMBOLS = ("TfLiteXNNPackDelegateWeightsCacheCreate", *FLAGS_SYMBOLS)
XNNPACK_SYMBOLS = ("TfLiteXNNPackDelegateCreate", "TfLiteXNNPackDelegateDelete")

_FORBID_RESHAPING = 0x400


class Layout(NamedTuple):
    struct: str
    defaults: bytes  # empty if they could not be read, in which case the options start as zeros


def create_xnnpack_delegate(
    library: Library, *, threads: int, flags: Mapping[str, bool], weights_cache: Any = None
) -> Any:
    """A new TfLiteDelegate*, which the caller deletes. Flags not named keep their defaults."""
    library.require("XNNPACK", *XNNPACK_SYMBOLS)
    if unknown := sorted(flags.keys() - FLAGS.keys()):
        raise ArgumentError(f"XNNPACK has no flag {unknown[0]!r}. It has: {', '.join(FLAGS)}.")
    if weights_cache:
        library.require("the XNNPACK weights cache", *WEIGHTS_CACHE_SYMBOLS)

    layout = options_layout(library.lib)
    if layout is None:
        if threads > 1 or flags or weights_cache:
            raise UnsupportedError(
                f"The layout of the XNNPACK options in {library} cannot be confirmed, so XNNPACK "
                "can have no threads, flags or weights cache. Use threads=1 or another library."
            )
        options = ffi.NULL
    else:
        storage, options = _new_options(layout)  # noqa: RUF059 (storage owns the memory)
        options.num_threads = threads
        if (bits := _with_flags(options.flags, flags, layout)) != options.flags:
            library.require("XNNPACK flags", *FLAGS_SYMBOLS)
            options.flags = bits
        if weights_cache:
            options.weights_cache = weights_cache

    delegate = library.lib.TfLiteXNNPackDelegateCreate(options)
    if not delegate:
        raise DelegateError("XNNPACK could not start on this processor. Pass xnnpack=False.")
    return delegate


def with_options_type(lib: Any, name: str, function: Any) -> Any:
    """One of VERSIONED_FUNCTIONS, typed for this library: as opaque storage, if not confirmed."""
    layout = options_layout(lib)
    struct = layout.struct if layout and layout.defaults else _STORAGE
    return ffi.cast(VERSIONED_FUNCTIONS[name].format(struct), function)


def _with_flags(bits: int, flags: Mapping[str, bool], layout: Layout) -> int:
    bits = with_flags(bits, flags)
    if layout.struct == WITH_RUNTIME_FLAGS and not flags.get("subgraph_reshaping", True):
        bits |= _FORBID_RESHAPING  # these libraries came to reshape by default
    return bits


def _new_options(layout: Layout) -> tuple[Any, Any]:
    """Storage that is large enough for any library, and a typed pointer to the defaults in it."""
    storage = ffi.new(f"{_STORAGE}*")
    ffi.memmove(storage, layout.defaults, len(layout.defaults))
    return storage, ffi.cast(f"{layout.struct}*", storage)


_layouts: dict[Any, Layout | None] = {}
_probing = _thread.allocate_lock()


def _renew_lock() -> None:
    global _probing  # noqa: PLW0603
    _probing = _thread.allocate_lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


def options_layout(lib: Any) -> Layout | None:
    """The confirmed layout of the options, or None if no known layout passes."""
    if lib not in _layouts:
        with _probing:
            if lib not in _layouts:
                call_without_banner(lambda: _ask(lib, ffi.NULL, bool))
                _layouts[lib] = _probe(lib)
    return _layouts[lib]


def _ask(lib: Any, options: Any, query: Any) -> Any:
    """What `query` says of a short-lived delegate that has these options."""
    delegate = lib.TfLiteXNNPackDelegateCreate(options)
    if not delegate:
        return None
    try:
        return query(delegate)
    finally:
        lib.TfLiteXNNPackDelegateDelete(delegate)


def _read_defaults(lib: Any, struct: str) -> bytes:
    untyped = lib.find_symbol("TfLiteXNNPackDelegateOptionsDefault")
    defaults = ffi.cast(f"{struct}(*)(void)", untyped)()
    return bytes(ffi.buffer(ffi.addressof(defaults)))


def _probe(lib: Any) -> Layout | None:
    if hasattr(lib, "TfLiteXNNPackDelegateGetFlags"):
        defaults = _read_defaults(lib, _STORAGE)
        # In this order: the second has its flags where the first has a pointer.
        candidates = (Layout(CLASSIC, defaults), Layout(WITH_RUNTIME_FLAGS, defaults))
        return next((layout for layout in candidates if _flags_arrive(lib, layout)), None)
    # With a cache, the struct may or may not fit in registers, so it is not safe to ask for it.
    has_cache = hasattr(lib, "TfLiteXNNPackDelegateWeightsCacheCreate")
    layout = Layout(SMALL, b"" if has_cache else _read_defaults(lib, SMALL))
    return layout if _threads_arrive(lib, layout) else None


def _flags_arrive(lib: Any, layout: Layout) -> bool:
    """Whether the field holds the default flags, and a change to it reaches the delegate."""
    read = lib.TfLiteXNNPackDelegateGetFlags
    storage, options = _new_options(layout)
    if (
        options.num_threads != 0
        or options.weights_cache
        or options.flags != _ask(lib, ffi.NULL, read)
    ):
        return False
    options.flags ^= FLAGS["qs8"]
    return bool(_ask(lib, storage, read) == options.flags)


def _threads_arrive(lib: Any, layout: Layout) -> bool:
    """Whether asking for two threads, and only that, gives the delegate a thread pool."""
    read = getattr(lib, "TfLiteXNNPackDelegateGetThreadPool", None)
    storage, options = _new_options(layout)
    if read is None or options.num_threads != 0 or _ask(lib, storage, read):
        return False
    options.num_threads = 2
    return bool(_ask(lib, storage, read))

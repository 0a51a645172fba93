"""Makes libLiteRt's models and compiled models, with delegates of our choosing."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from ...errors import RunError
from ...graph.writing import Outline
from ..shared._ffi import ffi
from ..shared.handle import Handle
from ..shared.heap import PROCESS

_SILENT = 4  # LiteRtLogSeverity
# What we lend the library is ours to free. Any harmless C function serves to release it.
KEEP: Any = ffi.cast("void (*)(void *)", PROCESS.abs)


def made(function: Any, kind: str, *arguments: Any) -> Any:
    """What a function stores through its last argument."""
    result = ffi.new(f"{kind} *")
    check(function(*arguments, result))
    return result[0]


def check(status: int) -> None:
    """For the calls that fail only when memory runs out."""
    if status:
        raise RunError(f"LiteRT failed with status {status}. The process may be out of memory.")


def new_environment(lib: Any) -> Handle:
    """One that has no accelerator, and logs nothing."""
    values = {
        lib.kLiteRtEnvOptionTagAutoRegisterAccelerators: 0,
        lib.kLiteRtEnvOptionTagMinLoggerSeverity: _SILENT,
    }
    options = [(tag, (lib.kLiteRtAnyTypeInt, value)) for tag, value in values.items()]
    pointer = made(lib.LiteRtCreateEnvironment, "LiteRtEnvironment", len(options), options)
    return Handle(pointer, lib.LiteRtDestroyEnvironment)


_loading_environment = cache(new_environment)


def load_model(lib: Any, outline: Outline) -> Handle:
    """Loading builds a second description of the graph, which is slow and refuses sound models,
    such as those with variables. Compiling goes back to the bytes. So show it the empty root."""
    root, memory = outline.data[:4].view("<u4"), ffi.from_buffer(outline.data)
    real, root[0] = root[0], outline.empty_root
    environment = _loading_environment(lib).pointer
    pointer = made(lib.LiteRtCreateModelFromBuffer, "LiteRtModel", environment, memory, len(memory))
    root[0] = real
    return Handle(pointer, lib.LiteRtDestroyModel, memory)


def new_options(lib: Any, sections: Mapping[str, Mapping[str, object]]) -> Handle:
    """Each section's values must read as TOML."""
    texts: list[Any] = []
    pointer = made(lib.LiteRtCreateOptions, "LiteRtOptions")
    options = Handle(pointer, lib.LiteRtDestroyOptions, texts)
    check(lib.LiteRtSetOptionsHardwareAccelerators(pointer, lib.kLiteRtHwAcceleratorCpu))
    for name, values in sections.items():
        text = "\n".join(f"{key} = {value}" for key, value in values.items())
        texts.append(ffi.new("char[]", text.encode()))
        create = lib.LiteRtCreateOpaqueOptions
        section = made(create, "LiteRtOpaqueOptions", name.encode(), texts[-1], KEEP)
        check(lib.LiteRtAddOpaqueOptions(pointer, section))
    return options


def add_accelerators(lib: Any, environment: Handle, count: int, ask: Callable[..., int]) -> None:
    """Compiling will then call `ask` for a delegate `count` times, and apply each in turn."""
    cpu = lib.LiteRtStaticLinkedAcceleratorXnnpackDef
    for _ in range(count):
        new = made(lib.LiteRtCreateAccelerator, "LiteRtAccelerator")
        check(lib.LiteRtSetAcceleratorGetName(new, cpu.get_name))
        check(lib.LiteRtSetAcceleratorGetVersion(new, cpu.get_version))
        check(lib.LiteRtSetAcceleratorGetHardwareSupport(new, cpu.get_hardware_support))
        check(lib.LiteRtSetDelegateFunction(new, ask))
        check(lib.LiteRtRegisterAccelerator(environment.pointer, new, ffi.NULL, ffi.NULL))

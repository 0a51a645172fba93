"""Answers imports of Google's interpreter modules, and probes for their packages, with ours."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Each package, and the release whose interface we have.
VERSIONS = {"tflite_runtime": "2.14.0", "ai_edge_litert": "2.5.1", "tensorflow": "2.17.1"}
# These have all the names of LiteRT's module.
_INTERPRETER_MODULES = {
    "tflite_runtime": "tflite_runtime.interpreter",
    "ai_edge_litert": "ai_edge_litert.interpreter",
    "tensorflow": "tensorflow.lite.python.interpreter",
}
_TENSORFLOW_PACKAGES = {
    "tensorflow.lite": ("Interpreter",),
    "tensorflow.lite.experimental": ("OpResolverType", "load_delegate"),
    "tensorflow.lite.python": (),
}

_served: set[str] = set()  # the modules that `install` answers for
_stand_ins: set[str] = set()  # the packages that were imported from us, or from a shim


def install(*, tensorflow: bool = False) -> None:
    """Make `tflite_runtime.interpreter` and `ai_edge_litert.interpreter` this package.

    It lasts for this process. If Google's package is installed too, its other modules stay.

    Args:
        tensorflow: Also serve `tf.lite.Interpreter`, unless TensorFlow is installed.
    """
    names = {"tflite_runtime", "ai_edge_litert"}
    if tensorflow and not _is_installed("tensorflow"):
        names.add("tensorflow")
    modules = {_INTERPRETER_MODULES[name] for name in names} - _served
    _served.update(names, modules, _TENSORFLOW_PACKAGES if "tensorflow" in names else ())
    if _Served not in sys.meta_path:
        sys.meta_path.insert(0, _Served)
    for name in modules:
        if sys.modules.pop(name, None) is not None:
            import_module(name)


def stand_in(name: str) -> None:
    """Have a package that is being imported tell its version, and explain what it lacks."""
    package = sys.modules[name]
    vars(package)["__getattr__"] = partial(_attribute, name)
    if name in VERSIONS:
        vars(package)["__version__"] = VERSIONS[name]
    _stand_ins.add(name)
    if _NotServed not in sys.meta_path:
        sys.meta_path.append(_NotServed)


class _Served:
    """A finder and loader of modules, and a finder of distributions."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _served or (name in VERSIONS and _is_installed(name)):
            return None
        loader: Any = cls
        is_package = name not in _INTERPRETER_MODULES.values()
        return ModuleSpec(name, loader, origin=__file__, is_package=is_package)

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        """Python's default module will do."""

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        compat, name = sys.modules[__package__], module.__name__
        if name in _INTERPRETER_MODULES.values():
            members = compat.__all__
        else:
            members = _TENSORFLOW_PACKAGES.get(name, ())
            stand_in(name)
        vars(module).update({key: getattr(compat, key) for key in members}, __file__=__file__)

    @staticmethod
    def find_distributions(context: Any = None) -> Iterator[Any]:
        """Programs that ask `importlib.metadata` would otherwise try to install the package."""
        from importlib.metadata import Distribution

        class Provided(Distribution):
            def read_text(self, filename: str) -> str | None:
                header = f"Metadata-Version: 2.1\nName: {package.replace('_', '-')}\n"
                return f"{header}Version: {VERSIONS[package]}\n" if filename == "METADATA" else None

            def locate_file(self, path: Any) -> Any:
                return path

        # Only by name: a list of all that is installed must stay true.
        package = (getattr(context, "name", None) or "").lower().replace("-", "_").replace(".", "_")
        if package in _served and not _is_installed(package):
            yield Provided()


class _NotServed:
    """The last finder, which sees only the imports that are about to fail."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> None:
        package = name.rpartition(".")[0]
        # A program that only asks importlib.util.find_spec expects None.
        if package in _stand_ins and sys._getframe(2).f_globals["__name__"] != "importlib.util":
            # Under the module's own name, `from package import module` would drop the message.
            raise ModuleNotFoundError(f"No module named {name!r}. {_why(name)}", name=package)


def _attribute(package: str, attribute: str) -> ModuleType:
    name = f"{package}.{attribute}"
    if name in _served or name in _INTERPRETER_MODULES.values():  # as in tf.lite
        return import_module(name)
    raise AttributeError(f"module {package!r} has no attribute {attribute!r}. {_why(name)}")


def _why(name: str) -> str:
    package = name.partition(".")[0]
    served = "tf.lite.Interpreter" if package == "tensorflow" else _INTERPRETER_MODULES[package]
    return (
        f"Here tflite_c stands in for {package}, and provides only {served}. For anything else, "
        f"install Google's {package.replace('_', '-')} in its place."
    )


def _is_installed(package: str) -> bool:
    others = (finder for finder in sys.meta_path if finder not in (_Served, _NotServed))
    specs = (finder.find_spec(package, None) for finder in others if hasattr(finder, "find_spec"))
    return any(spec is not None and spec.origin for spec in specs)  # a bare folder has no origin

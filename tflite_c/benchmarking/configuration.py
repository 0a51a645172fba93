"""What a benchmark compares: the ways to make an interpreter of one model."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

from ..core.threads import thread_count, usable_cores
from ..errors import ArgumentError
from ..interpreter import Interpreter
from ..model import Model
from ..runner import Runner, Shapes
from ..tools.opening import open_runner
from ..xnnpack import XNNPack

DEFAULT, XNNPACK, DELEGATE, REFERENCE = "default", "xnnpack", "delegate", "reference"

EXPORTED = " as exported"  # ends the label of a row without the rewrites

_SWEEP = (1, 2, 4, 8, 16)


class DelegateFile(NamedTuple):
    """Unpickles as an `ExternalDelegate`, so that only a child process loads its library."""

    path: str
    options: Mapping[str, Any]

    def __reduce__(self) -> tuple[Any, ...]:
        from .. import ExternalDelegate

        return ExternalDelegate, tuple(self)

    def __repr__(self) -> str:
        return f"ExternalDelegate({self.path!r}{f', {self.options}' if self.options else ''})"


class Configuration(NamedTuple):
    model: str | bytes
    member: str | None
    signature: str | None
    shapes: Shapes
    keywords: dict[str, Any]  # for `Interpreter`, where they differ from its defaults
    engine: str
    backend: str = DEFAULT
    threads: int | None = None
    label: str = ""

    def having(self, backend: str, **keywords: Any) -> Configuration:
        return self._replace(backend=backend, keywords=self.keywords | keywords)

    def settings(self) -> dict[str, Any]:
        """All keywords for `Interpreter`, but the shapes."""
        settings = {"engine": self.engine, "threads": self.threads, **self.keywords}
        return {k: v for k, v in settings.items() if k != "library" or self.engine != "litert"}

    def open(self) -> tuple[Interpreter, Runner]:
        source = self.model if self.member is None else Model(self.model, member=self.member)
        return open_runner(source, self.signature, self.shapes, **self.settings())

    def code(self) -> str:
        """One line of Python that does what `open` does. Its reader has `model` and `operators`."""
        source = repr(self.model) if isinstance(self.model, str) else "model"
        parts = [source if self.member is None else f"tfl.Model({source}, member={self.member!r})"]
        for name, value in self.settings().items():
            text = "operators" if name == "operators" else repr(value)
            if isinstance(value, XNNPack):
                text = f"tfl.{text}".replace("=Weights", "=tfl.Weights")
            elif name == "delegates":
                ours = type(value[0]).__module__.startswith("tflite_c.")
                text = f"[tfl.{value[0]!r}]" if ours else "[delegate]"
            parts.append(f"{name}={text}")
        if self.shapes and self.signature is None:
            parts.append(f"shapes={self.shapes}")
        line = f"net = tfl.Interpreter({', '.join(parts)})"
        if self.signature is None:
            return line
        line += f".signatures[{self.signature!r}]"
        return f"{line}; net.resize({self.shapes})" if self.shapes else line


def backend_variants(
    base: Configuration, backends: str | Iterable[str], xnnpack: XNNPack | None, delegate: Any
) -> list[Configuration]:
    """One configuration for each backend, in the order of the report."""
    names = {backends} if isinstance(backends, str) else set(backends)
    if names - {DEFAULT, XNNPACK, REFERENCE} or not (names or delegate):
        raise ArgumentError(f'The backends are "default", "xnnpack" and "reference": {backends!r}.')
    if names == {REFERENCE}:
        names |= {DEFAULT, XNNPACK}
    if xnnpack is not None and not (isinstance(xnnpack, XNNPack) and XNNPACK in names):
        raise ArgumentError("XNNPACK's settings must be an XNNPack, and need the xnnpack backend.")
    default = base.having(DEFAULT, xnnpack=False)
    fast = base.having(XNNPACK, **({"xnnpack": xnnpack} if xnnpack else {}))
    variants = [variant for variant in (default, fast) if variant.backend in names]
    if delegate is not None:
        variants.append([default, *variants][-1].having(DELEGATE, delegates=[delegate]))
    if REFERENCE in names:
        variants.append(base.having(REFERENCE, reference_kernels=True)._replace(engine="litert"))
    return variants


def expanded(
    variants: Sequence[Configuration], engines: Sequence[str], counts: Sequence[int] | None
) -> Iterator[Configuration]:
    """Each variant on each engine and thread count, but the reference kernels only once."""
    sweep = thread_sweep(usable_cores())
    for engine, variant in product(engines, variants):
        label = f"{engine} " * (len(engines) > 1) + variant.backend
        if variant.backend != REFERENCE:
            # A device may admit only one process.
            for count in counts or ([1] if variant.backend == DELEGATE else sweep):
                yield variant._replace(engine=engine, threads=count, label=label)
        elif engine == engines[-1]:
            yield variant._replace(threads=1, label=REFERENCE)


def thread_counts(threads: int | Iterable[int]) -> list[int]:
    counts = sorted(set(map(thread_count, threads if isinstance(threads, Iterable) else [threads])))
    if not counts:
        raise ArgumentError("threads is empty. Give at least one count.")
    return counts


def thread_sweep(cores: int) -> list[int]:
    return sorted({min(count, cores) for count in _SWEEP})

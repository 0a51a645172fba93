"""Runs a model."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable
from functools import cached_property, partial
from typing import Any, NoReturn, TypeVar

from .core.executor import Engine
from .core.link import Link
from .core.named import find, positions_by_name
from .core.threads import default_threads, thread_count
from .dtypes import Shape
from .engines.shared.plugins import DelegatePlugin, OperatorPlugin
from .engines.shared.program import Program, Programs
from .engines.shared.session import Settings
from .engines.tflite.library import Library, load_library
from .errors import ArgumentError, ShapeError, UnsupportedError
from .graph import Subgraph, estimate_cost
from .model import ModelSource, as_model
from .runner import Runner, Shapes, named_tensors
from .signature import Signature, Signatures
from .xnnpack import WeightsCache, XNNPack

T = TypeVar("T")


class Interpreter(Runner):
    """Runs a model, for one thread at a time.

    Args:
        model: A `Model`, or anything that `Model` takes.
        threads: For XNNPACK and the default kernels alike. None chooses by the model's cost and
            the cores that this process may use.
        xnnpack: False for the default kernels, or an `XNNPack` for flags and a weights cache.
        delegates: Applied in order, before XNNPACK.
        operators: Custom operators written in Python.
        shapes: Input shapes, by name or position, to start with.
        keep: Intermediate tensors, by name or index, to append to the outputs.
        float_io: Have `run` quantize its inputs and dequantize its outputs.
        optimize: False skips the load-time rewrites that only add speed.
        library: A `Library`, or the path of one.
    """

    def __init__(
        self,
        model: ModelSource,
        threads: int | None = None,
        *,
        xnnpack: bool | XNNPack = True,
        delegates: Iterable[DelegatePlugin] = (),
        operators: Iterable[OperatorPlugin] = (),
        shapes: Shapes | None = None,
        keep: Iterable[int | str] = (),
        float_io: bool = False,
        optimize: bool = True,
        library: Library | str | os.PathLike[str] | None = None,
    ) -> None:
        self.model = as_model(model)
        self.library = load_library(library)
        graph = self.model.graph
        main = graph.subgraphs[0]
        kept = _tensor_indices(main, keep)
        settings = Settings(
            xnnpack=_xnnpack_settings(xnnpack),
            delegates=_all_of(DelegatePlugin, delegates, "delegates"),
        )
        programs = Programs(
            partial(self.model._program, self.library, kept, shared=self.model is model),
            optimize=bool(optimize),
            for_xnnpack=settings.xnnpack is not None
            and not (settings.delegates or settings.xnnpack.force_fp16),
        )
        operators = _with_shipped(programs.first, _all_of(OperatorPlugin, operators, "operators"))
        engine = Engine(programs, settings)
        link = Link(engine)

        on_main = [signature for signature in graph.signatures.values() if signature.subgraph == 0]
        inputs = [(main.tensors[index].name, index) for index in main.inputs]
        outputs = [(main.tensors[index].name, index) for index in (*main.outputs, *kept)]
        input_aliases = [pair for signature in on_main for pair in signature.inputs.items()]
        output_aliases = [pair for signature in on_main for pair in signature.outputs.items()]
        super().__init__(
            link,
            main,
            named_tensors(link, main, "input", inputs, input_aliases),
            named_tensors(link, main, "output", outputs, output_aliases),
            float_io=bool(float_io),
        )

        stage = engine.stages[0]
        changes = {} if shapes is None else self._shapes_by_index(shapes)
        self.threads = self._default_threads(changes) if threads is None else thread_count(threads)
        engine.settings = settings._replace(threads=self.threads, operators=operators)
        stage.set_shapes(changes)
        try:
            engine.prepare(stage)
        except ShapeError:
            # A file stores each dynamic size as 1, which may be invalid. `run` brings real ones.
            if changes or not any(-1 in tensor.shape_signature for tensor in self.inputs):
                raise

    @cached_property
    def signatures(self) -> dict[str, Signature]:
        """The model's named entry points."""
        graph = self.model.graph
        return Signatures(
            (key, Signature(self._link, graph.subgraphs[s.subgraph], s, float_io=self.float_io))
            for key, s in graph.signatures.items()
        )

    @property
    def is_stateful(self) -> bool:
        """Whether one inference can change the result of the next."""
        return self._link.unclaimed().is_stateful

    @property
    def rewrites(self) -> tuple[str, ...]:
        """The names of the load-time rewrites that are in effect."""
        return self._link.unclaimed().program.rewrites

    @property
    def closed(self) -> bool:
        return self._link.closed

    def reset(self) -> None:
        """Return to the state of a new interpreter. Shapes, input values and views stay."""
        self._link.call(Engine.reset)

    def close(self) -> None:
        """Free the native interpreter, as soon as any running call has finished."""
        self._link.close()

    def __enter__(self) -> Interpreter:
        self._link.unclaimed()
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise UnsupportedError("An Interpreter cannot be pickled or copied; a Model or a Pool can.")

    def __repr__(self) -> str:
        return f"<{'closed ' * self.closed}Interpreter of {self.model!r}, {self.threads} thread(s)>"

    def _default_threads(self, shapes: dict[int, Shape]) -> int:
        graph, tensors = self.model.graph, self._subgraph.tensors
        growth = max(
            (math.prod(shape) / (math.prod(tensors[i].shape) or 1) for i, shape in shapes.items()),
            default=1,
        )
        cost = max(estimate_cost(graph, entry) for entry in graph.entries)
        return default_threads(int(cost * growth))


def _tensor_indices(subgraph: Subgraph, keys: Iterable[int | str]) -> tuple[int, ...]:
    listed = list(keys) if isinstance(keys, Iterable) and not isinstance(keys, str) else [keys]
    if not listed:
        return ()
    positions = positions_by_name(tensor.name for tensor in subgraph.tensors)
    return tuple(find(positions, len(subgraph.tensors), key, "tensor") for key in listed)


def _xnnpack_settings(xnnpack: object) -> XNNPack | None:
    if not isinstance(xnnpack, XNNPack):
        if xnnpack not in (True, False):
            raise ArgumentError(f"xnnpack must be True, False or an XNNPack, not {xnnpack!r}.")
        return XNNPack() if xnnpack else None
    cache: object = xnnpack.weights_cache
    if isinstance(cache, WeightsCache):
        cache.check_open()
    elif cache is not None:
        raise ArgumentError(f"weights_cache must be a tflite_c.WeightsCache, not {cache!r}.")
    return xnnpack


def _with_shipped(
    program: Program, operators: tuple[OperatorPlugin, ...]
) -> tuple[OperatorPlugin, ...]:
    """Adds the package's own custom operators, where the model needs them."""
    wanted = program.unknown_custom_names({operator.name for operator in operators})
    if not wanted:
        return operators
    from .operators.shipped import shipped_operators

    return (*operators, *shipped_operators(wanted, program.library))


def _all_of(kind: Any, given: Iterable[T], name: str) -> tuple[T, ...]:
    items = tuple(given) if isinstance(given, Iterable) else (given,)
    for item in items:
        if not isinstance(item, kind):
            raise ArgumentError(f"{name} takes a list of tflite_c {name}, and {item!r} is not one.")
    return items

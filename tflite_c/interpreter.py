"""Runs a model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, NoReturn, TypeVar

from .core.claim import ExecutorRef
from .core.engine import EngineInfo
from .core.executor import Executor
from .core.named import find, positions_by_name
from .core.threads import thread_count
from .engines.choice import LibrarySource, Request, load_engine
from .engines.shared.library import Library
from .engines.shared.plugins import DelegatePlugin, OperatorPlugin, check_identity
from .engines.shared.settings import Settings
from .errors import ArgumentError, ShapeError, UnsupportedError
from .graph import Graph, Subgraph
from .graph.operators import CUSTOM
from .model import ModelSource, as_model
from .runner import Ends, Runner, Shapes
from .signature import Signature, Signatures
from .xnnpack import WeightsCache, XNNPack

T = TypeVar("T")


class Interpreter(Runner):
    """Runs a model, for one thread at a time.

    Args:
        model: A `Model`, or anything that `Model` takes.
        threads: For XNNPACK and the default kernels alike. None chooses by the engine, the model's
            cost and the cores that this process may use.
        xnnpack: False for the default kernels, or an `XNNPack` for flags and a weights cache.
        delegates: Applied in order, before XNNPACK.
        operators: Custom operators written in Python.
        shapes: Input shapes, by name or position, to start with.
        keep: Intermediate tensors, by name or index, to append to the outputs.
        float_io: Have `run` quantize its inputs and dequantize its outputs.
        optimize: False skips the load-time rewrites that only add speed, and "exact" skips those
            that may change an integer result.
        library: A `Library`, or the path of a TFLite C library. It decides the engine.
        engine: "tflite" for the TFLite C API, "litert" for Google's current runtime, or "auto".
        state: Outputs to feed back to inputs, as {output name: input name}. They leave `run`'s
            arguments and results. True pairs those that have the same name in a signature.
        reference_kernels: Run LiteRT's slow, plain kernels, to check others against.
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
        optimize: bool | str = True,
        library: LibrarySource = None,
        engine: str = "auto",
        state: Mapping[str, str] | bool | None = None,
        reference_kernels: bool = False,
    ) -> None:
        self.model = as_model(model)
        graph, ref = self.model.graph, ExecutorRef()
        main = graph.subgraphs[0]
        kept = _tensor_indices(main, keep)
        settings = Settings(
            xnnpack=None if reference_kernels else _xnnpack_settings(xnnpack),
            delegates=_all_of(DelegatePlugin, delegates, "delegates"),
            operators=_with_shipped(graph, _all_of(OperatorPlugin, operators, "operators")),
            keep=kept,
            optimize=_optimization(optimize),
            reference_kernels=bool(reference_kernels),
        )

        on_main = [signature for signature in graph.signatures.values() if signature.subgraph == 0]
        inputs = [(main.tensors[index].name, index) for index in main.inputs]
        outputs = [(main.tensors[index].name, index) for index in (*main.outputs, *kept)]
        input_aliases = [pair for signature in on_main for pair in signature.inputs.items()]
        output_aliases = [pair for signature in on_main for pair in signature.outputs.items()]
        pairs = []
        if state:
            from .core.state_pairs import state_pairs

            pairs = state_pairs(graph, state)
        ends = Ends(inputs, input_aliases), Ends(outputs, output_aliases)
        super().__init__(ref, main, ends, pairs, float_io=bool(float_io))

        changes = {} if shapes is None else self._shapes_by_index(shapes)
        request = Request(
            engine, library, None if threads is None else thread_count(threads), changes
        )
        ref.executor = executor = Executor(*load_engine(self.model, request, settings), pairs)
        buffers = executor.buffers[0]
        buffers.set_shapes(changes)
        if executor.state:
            executor.state.follow(0, changes, at_first=True)
        try:
            executor.prepare(buffers)
        except ShapeError:
            # A file stores each dynamic size as 1, which may be invalid. `run` brings real ones.
            if changes or not any(-1 in main.tensors[i].shape_signature for i in main.inputs):
                raise

    @cached_property
    def signatures(self) -> dict[str, Signature]:
        """The model's named entry points."""
        graph = self.model.graph
        return Signatures(
            (
                key,
                Signature(
                    self._ref, graph.subgraphs[s.subgraph], s, self._pairs, float_io=self.float_io
                ),
            )
            for key, s in graph.signatures.items()
        )

    @property
    def is_stateful(self) -> bool:
        """Whether one inference can change the result of the next."""
        return self._ref.unclaimed().is_stateful

    @property
    def engine(self) -> str:
        """Either "tflite" or "litert". Under "auto", a change of shape may make it "litert"."""
        return self._description.name

    @property
    def engine_reason(self) -> str:
        """Why that engine runs the model, as a clause."""
        return self._description.reason

    @property
    def library(self) -> Library:
        library: Library = self._description.library
        return library

    @property
    def threads(self) -> int:
        return self._description.threads

    @property
    def rewrites(self) -> tuple[str, ...]:
        """The names of the load-time rewrites that are in effect."""
        executor = self._ref.unclaimed()
        return (executor.session or executor.engine).rewrites

    @property
    def closed(self) -> bool:
        return self._ref.closed

    def reset(self) -> None:
        """Return to the state of a new interpreter. Shapes, input values and views stay."""
        self._ref.call(Executor.reset)

    def close(self) -> None:
        """Free the native interpreter, as soon as any running call has finished."""
        self._last_description = self._description
        self._ref.close()

    def __enter__(self) -> Interpreter:
        self._ref.unclaimed()
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise UnsupportedError("An Interpreter cannot be pickled or copied; a Model or a Pool can.")

    def __repr__(self) -> str:
        return f"<{'closed ' * self.closed}Interpreter of {self.model!r}, {self.threads} thread(s)>"

    @property
    def _description(self) -> EngineInfo:
        """It outlasts `close`, as the engine and its rewritten weights must not."""
        executor: Executor | None = getattr(self._ref, "executor", None)
        return self._last_description if executor is None else executor.engine.info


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


def _optimization(optimize: object) -> bool | str:
    if isinstance(optimize, str) and optimize != "exact":
        raise ArgumentError(f'optimize must be True, False or "exact", not {optimize!r}.')
    return optimize if isinstance(optimize, str) else bool(optimize)


def _with_shipped(
    graph: Graph, operators: tuple[OperatorPlugin, ...]
) -> tuple[OperatorPlugin, ...]:
    """Adds the package's own custom operators, where the model needs them."""
    for operator in operators:
        check_identity(operator.name, operator.versions)
    wanted = {name for name, code, _ in graph.operator_codes if code == CUSTOM}
    wanted -= {operator.name for operator in operators}
    if not wanted:
        return operators
    from .operators.shipped import SHIPPED

    return (*operators, *(operator for operator in SHIPPED if operator.name in wanted))


def _all_of(kind: Any, given: Iterable[T], name: str) -> tuple[T, ...]:
    items = tuple(given) if isinstance(given, Iterable) else (given,)
    for item in items:
        if not isinstance(item, kind):
            raise ArgumentError(f"{name} takes a list of tflite_c {name}, and {item!r} is not one.")
    return items

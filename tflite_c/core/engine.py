"""What the core asks of an engine. Only Python and NumPy objects pass through here."""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from ..dtypes import Array, Shape
from ..errors import DelegateError
from ..graph import Graph, Node, Subgraph

DEFAULT_KERNELS = "default"
XNNPACK = "XNNPACK"


class XNNPackError(DelegateError):
    """XNNPACK failed on a graph that the default kernels may still run."""


class LateShapeError(XNNPackError):
    """An inference computed a shape that XNNPACK would mishandle."""


class XNNPackShare(enum.IntEnum):
    """Which nodes a session offers to XNNPACK."""

    NONE = 0
    PLANNED = 1  # those whose shapes are known before an inference
    ALL = 2


class ShapePlan(NamedTuple):
    """Input shapes that a subgraph can take, and what follows from them."""

    subgraph: int
    inputs: Mapping[int, Shape]  # by tensor index
    outputs: Mapping[int, Shape]  # those that are known before an inference
    unplanned: frozenset[tuple[int, int]]  # subgraph and node, where shapes are known only then
    terms: Hashable  # the engine's own notes on how it must run them


class Step(NamedTuple):
    """One entry of an execution plan: a node, or a delegate's partition."""

    backend: str
    partition: int | None
    nodes: tuple[Node, ...]  # of the rewritten model


class Allocation(NamedTuple):
    """The library's account of a tensor's memory, in the lower-case names of common.h."""

    type: str  # "custom" for inputs and outputs, which live in NumPy's memory
    strategy: str
    address_stability: str
    data_stability: str
    data_known_step: str
    shape_known_step: str


class EngineInfo(NamedTuple):
    name: str
    reason: str  # why it was chosen
    library: Any
    threads: int


class Engine(Protocol):
    """One model, loaded for one library with one interpreter's settings."""

    graph: Graph  # as the file has it
    subgraphs: tuple[Subgraph, ...]  # with any kept tensors among the outputs
    info: EngineInfo
    is_stateful: bool  # whether a session can hold state
    resize_clears_state: bool  # as it does where there are only variable tensors
    survives_fork: bool  # whether a session can go on in a forked child

    @property
    def rewrites(self) -> tuple[str, ...]:
        """The names of those that are in effect at the stored shapes."""

    def check(self, subgraph: int, shapes: Mapping[int, Shape]) -> ShapePlan:
        """Raises `ShapeError` if the subgraph cannot take these input shapes."""

    def inner_shapes(self, subgraph: int, shapes: Mapping[int, Shape]) -> Sequence[Shape]:
        """The shape of every tensor. A session cannot tell those inside XNNPACK."""

    def open(self, plans: Sequence[ShapePlan], share: XNNPackShare, profiled: bool) -> Session: ...

    def require_cancellation(self) -> None: ...


class Session(Protocol):
    """One native interpreter."""

    subgraphs: tuple[Subgraph, ...]  # after the rewrites
    rewrites: tuple[str, ...]
    uses_xnnpack: bool

    @property
    def is_waiting(self) -> bool:
        """Whether allocating would finalize a weights cache that others may still join."""

    def accepts(self, plan: ShapePlan) -> bool:
        """Whether this session can go on with these shapes."""

    def allocate(self, plan: ShapePlan, inputs: Mapping[int, Array]) -> AllocatedSubgraph:
        """Resize a subgraph, with its inputs in this memory."""

    def failure(self) -> BaseException:
        """Why the last invoke failed."""

    def cancel(self) -> None: ...

    def steps(self, subgraph: int) -> dict[int, Step]:
        """What an invoke runs, in order, by the library's node index."""

    def profiler(self) -> Profiler:
        """Only a session that was opened as `profiled` has one."""


class Bytes(Protocol):
    def __setitem__(self, where: slice, values: Array, /) -> None:
        """Raises ValueError unless the array is contiguous."""


class AllocatedSubgraph(Protocol):
    """A subgraph that is ready to run. Tensors go by index."""

    invoke: Callable[[], int]  # returns 0 for success

    def fixed_outputs(self, *, has_run: bool) -> Mapping[int, Shape]:
        """The outputs whose shapes no invoke can change, which may therefore be bound."""

    def bind(self, index: int, memory: Array) -> None:
        """Have an input or a fixed output live in NumPy's memory."""

    def bytes_of(self, index: int) -> Bytes:
        """The memory of a bound tensor. It fills in half of NumPy's time for a small array."""

    def shape(self, index: int) -> Shape: ...

    def read(self, index: int) -> Array:
        """The values, in the library's memory. Copy them before the next call."""

    def write(self, index: int, stored: Array) -> None: ...

    def allocation(self, index: int) -> Allocation: ...


BEGIN, END, KERNEL = range(3)
# Events, four fields each: nanoseconds, then one of BEGIN, node, subgraph; END, 0, 0; or KERNEL,
# name, microseconds. It is flat, as a tuple for each would set off the garbage collector.
Recording = list[Any]


class Profiler(Protocol):
    """Records when each node of a session runs, and the times of XNNPACK's kernels."""

    most_events: int  # in one inference; with more, it is cancelled
    overflowed: bool
    resizing_subgraphs: set[int]  # those that prepare nodes anew in each inference

    def take(self) -> Recording:
        """The events since the last call."""

    def event_cost(self, recordings: Sequence[Recording]) -> float:
        """The nanoseconds that recording adds between one event and the next."""

    def without_kernel_times(self) -> AbstractContextManager[None]: ...

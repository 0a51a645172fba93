"""The one form that every quirk has."""

from __future__ import annotations

import enum
import os
from collections.abc import Callable, Mapping, Sequence, Set
from typing import Any, NamedTuple

from ...dtypes import FLOAT32, Array, ElementType, Shape
from ...graph import Node, Subgraph, TensorInfo
from ...graph.rules import Site

Version = tuple[int, ...]
# For each engine that has a fault: the first version with it, and the first without.
Affected = Mapping[str, tuple[Version, Version]]

FIRST, NEVER = (0,), (1000,)
# libLiteRt 2.5.1 has the kernels of TensorFlow 2.22. Versions between that and 2.17.1 are untested,
# so they count as the older one unless a quirk knows better.
_CURRENT = (2, 22)
OLD: Affected = {"tflite": (FIRST, _CURRENT)}
NEW: Affected = {"tflite": (_CURRENT, NEVER), "litert": (FIRST, NEVER)}
BOTH: Affected = {"tflite": (FIRST, NEVER), "litert": (FIRST, NEVER)}
_IS_ARM = os.name == "posix" and os.uname().machine.startswith(("arm", "aarch"))


def on_arm(affected: Affected) -> Affected:
    return affected if _IS_ARM else {}


def tflite_before(*version: int) -> Affected:
    return {"tflite": (FIRST, version)}


class Kernels(enum.Flag):
    """Which kernels have a fault."""

    DEFAULT = enum.auto()
    XNNPACK = enum.auto()
    ALL = DEFAULT | XNNPACK


class Remedy(enum.Enum):
    """What is done about a node that meets a quirk's condition, unless that is to rewrite it.

    The first five are decided from the file. The others see real shapes and values. Whatever
    refuses needs a condition that returns the problem, as a clause that follows the node's name.
    """

    WITHHOLD = enum.auto()  # from XNNPACK
    NEW_SESSION = enum.auto()  # whenever the node's shapes change
    NESTED_SHAPES = enum.auto()  # a new session when some input sizes grow and others shrink
    OWN_MEMORY = enum.auto()  # its output shares none with its input
    OTHER_ENGINE = enum.auto()  # refuse the model on this one
    REFUSE = enum.auto()  # these inputs, once the kernel has prepared for them
    REFUSE_UNPREPARED = enum.auto()  # the same, where preparing already does the harm


class Quirk(NamedTuple):
    name: str
    affects: Affected
    kernels: Kernels
    operators: tuple[str, ...]
    condition: Callable[[Operands], object]
    remedy: Remedy | Callable[[Site], None]
    # What some tensor of the file must be like. It spares other models a look at every node.
    needs_tensor: Callable[[TensorInfo], object] | None = None


class NotKnownYetError(Exception):
    """A condition needs values that only an inference brings, so it is asked again then."""


class Surroundings(NamedTuple):
    """What a condition may know beyond its node."""

    subgraphs: Sequence[Subgraph]
    has_operator: Callable[[int, int], bool]  # by builtin code and version
    notes: dict[Any, Any]  # for what a condition works out once for many nodes
    branches: Set[int] = (
        frozenset()
    )  # subgraphs that are prepared for shapes that they never run on
    flags: Mapping[str, bool] = {}  # those of XNNPACK that the user has set
    is_undisturbed: bool = True  # no delegate, operator or shape keeps other nodes from XNNPACK


class Operands:
    """A node and its tensors, with the shapes and values that the file gives them."""

    def __init__(
        self, around: Surroundings, subgraph: int, tensors: Sequence[TensorInfo], node: Node
    ) -> None:
        self.around = around
        self.subgraph = around.subgraphs[subgraph]
        self.tensors = tensors
        self.node = node

    def input(self, position: int) -> TensorInfo:
        return self.tensors[self.node.inputs[position]]

    def output(self, position: int = 0) -> TensorInfo:
        return self.tensors[self.node.outputs[position]]

    def has_input(self, position: int) -> bool:
        return position < len(self.node.inputs) and self.node.inputs[position] >= 0

    def all_tensors(self) -> list[TensorInfo]:
        return [self.tensors[i] for i in (*self.node.inputs, *self.node.outputs) if i >= 0]

    def producer(self, index: int) -> Node | None:
        """The node that writes a tensor. Like `readers`, it is not for a rewrite's condition."""
        notes = self.around.notes
        if (key := ("producers", self.subgraph.index)) not in notes:
            notes[key] = {i: node for node in self.subgraph.operators for i in node.outputs}
        found: Node | None = notes[key].get(index)
        return found

    def readers(self, index: int) -> Sequence[Node]:
        notes = self.around.notes
        if (key := ("readers", self.subgraph.index)) not in notes:
            notes[key] = {}
            for node in self.subgraph.operators:
                for i in node.inputs:
                    notes[key].setdefault(i, []).append(node)
        found: Sequence[Node] = notes[key].get(index, ())
        return found

    def element(self, position: int) -> ElementType:
        return self.input(position).element

    def is_hybrid(self) -> bool:
        """Whether it applies integer weights to floats, as after dynamic-range quantization."""
        return self.element(0) is FLOAT32 and self.input(1).dtype.kind in "iu"

    def shape(self, position: int) -> Shape:
        return self.input(position).shape

    def result(self) -> Shape | None:
        """The first output's shape, or None if the kernel works it out only as it runs."""
        return self.output().shape

    def is_known(self, position: int) -> bool:
        """Whether an input has its values before the inference."""
        return self.input(position).is_constant

    def values(self, position: int) -> Array:
        """An input's values, flat."""
        if not self.is_known(position):
            raise NotKnownYetError
        return self.input(position).value().reshape(-1)


def always(_: Operands) -> bool:
    return True

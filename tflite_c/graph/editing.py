"""A subgraph that is open to change. Tensors keep their indices, and new ones are appended."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..dtypes import FLOAT32, ElementType, Shape
from ..quantization import Quantization
from . import schema
from .node_reading import zero_options
from .operators import CODES, operator_spec
from .structure import NO_OPTIONS, Node, Options, Subgraph, TensorInfo

# Operators that do more than compute their outputs from their inputs.
_EFFECTS = ("_VARIABLE", "VAR_HANDLE", "HASHTABLE", "RANDOM_", "MULTINOMIAL", "BUILTIN_", "CALL")


def make_node(
    name: str, inputs: Sequence[int], outputs: Sequence[int], /, version: int = 1, **options: Any
) -> Node:
    """A builtin node to give to `SubgraphEditor.replace`. Options default as in the schema."""
    spec = operator_spec(CODES[name])
    values = NO_OPTIONS
    if spec and (zeros := zero_options(spec.options_tag)):
        defaults = schema.options_layout(spec.options_tag).defaults
        values = Options(spec.options_tag, {key: defaults[key] or zeros[key] for key in zeros})
    return Node(
        -1, name, CODES[name], version, tuple(inputs), tuple(outputs), values.replace(**options)
    )


class SubgraphEditor:
    """One subgraph being edited. Read its attributes, and change them through its methods.

    An edit takes time in proportion to its own size. Only reading `operators` after an edit
    walks the whole subgraph.
    """

    def __init__(self, subgraph: Subgraph) -> None:
        self.index = subgraph.index
        self.tensors = list(subgraph.tensors)
        self.inputs = subgraph.inputs
        self.outputs = subgraph.outputs
        self.original = subgraph
        self.is_edited = False
        self._operators = subgraph.operators
        self._replacements: dict[Node, list[Node]] = {}

    @property
    def operators(self) -> tuple[Node, ...]:
        """The nodes in running order. Their `index` is stale until `finish`."""
        if self._replacements:
            self._operators, self._replacements = tuple(self._current(self._operators)), {}
        return self._operators

    def _current(self, nodes: Iterable[Node]) -> Iterator[Node]:
        for node in nodes:
            if node in self._replacements:
                yield from self._current(self._replacements[node])
            else:
                yield node

    def is_replaced(self, node: Node) -> bool:
        """Whether a node has been replaced or removed since `operators` was last read."""
        return node in self._replacements

    @cached_property
    def producers(self) -> dict[int, Node]:
        """The node that writes each computed tensor."""
        return {i: node for node in self._current(self._operators) for i in node.outputs}

    @cached_property
    def _readers(self) -> dict[int, dict[object, None]]:
        """What needs each tensor: nodes, the subgraph itself, and tensors that it scales."""
        readers: dict[int, dict[object, None]] = {}
        for index in (*self.inputs, *self.outputs):
            readers[index] = {self: None}
        for node in self._current(self._operators):
            for index in node.inputs:
                readers.setdefault(index, {})[node] = None
        for tensor in self.tensors:
            for index in tensor.blockwise[:2] if tensor.blockwise else ():
                readers.setdefault(index, {})[tensor.index] = None
        return readers

    def consumers(self, index: int) -> list[Node]:
        return [reader for reader in self._readers.get(index, ()) if isinstance(reader, Node)]

    def is_port(self, index: int) -> bool:
        """Whether a tensor is one of the subgraph's inputs or outputs."""
        return self in self._readers.get(index, ())

    def only_consumer(self, index: int) -> Node | None:
        """The node that reads a tensor, if nothing else needs the tensor."""
        readers = self._readers.get(index, {})
        reader = next(iter(readers)) if len(readers) == 1 else None
        return reader if isinstance(reader, Node) else None

    def replace(self, node: Node, nodes: Iterable[Node]) -> None:
        """Put any number of nodes in the place of one. They take its `origin`."""
        producers, readers = self.producers, self._readers
        self._replacements[node] = [new.replace(origin=node.origin) for new in nodes]
        self.is_edited = True
        for index in node.inputs:
            readers[index].pop(node, None)
        for index in node.outputs:
            if producers.get(index) is node:
                del producers[index]
        for new in self._replacements[node]:
            producers.update(dict.fromkeys(new.outputs, new))
            for index in new.inputs:
                readers.setdefault(index, {})[new] = None

    def prune(self, indices: Iterable[int]) -> None:
        """Drop those of these tensors that nothing needs, and whatever only they needed."""
        readers, pending = self._readers, list(indices)
        while pending:
            index = pending.pop()
            if index < 0 or readers.get(index):
                continue
            tensor, node = self.tensors[index], self.producers.get(index)
            if node and self.is_pure(node) and not any(map(readers.get, node.outputs)):
                self.replace(node, [])
                pending += node.inputs
            elif tensor.is_constant:
                # The library checks the type and quantization even of a tensor that nothing reads.
                self.tensors[index] = TensorInfo(index, tensor.name, tensor.shape, (), FLOAT32)
                self.is_edited = True
                for part in tensor.blockwise[:2] if tensor.blockwise else ():
                    readers.get(part, {}).pop(index, None)
                    pending.append(part)

    def is_pure(self, node: Node) -> bool:
        """Whether a node's only effect is to compute its outputs from its inputs."""
        return not (
            node.is_custom
            or node.called_subgraphs
            or any(effect in node.name for effect in _EFFECTS)
            or any(index >= 0 and self.tensors[index].is_variable for index in node.inputs)
        )

    def add_tensor(
        self,
        name: str,
        shape: Shape,
        element: ElementType,
        quantization: Quantization | None = None,
        shape_signature: Shape = (),
    ) -> int:
        return self.adopt(TensorInfo(-1, name, shape, shape_signature, element, None, quantization))

    def add_constant(
        self, name: str, value: Any, element: ElementType, quantization: Quantization | None = None
    ) -> int:
        array = np.asarray(value, element.dtype)
        data = element.encode(array)
        return self.adopt(TensorInfo(-1, name, array.shape, (), element, data, quantization))

    def adopt(self, tensor: TensorInfo) -> int:
        """Append a copy of a tensor of any subgraph. A constant's bytes are shared."""
        index = len(self.tensors)
        for part in tensor.blockwise[:2] if tensor.blockwise else ():
            self._readers.setdefault(part, {})[index] = None
        self.tensors.append(tensor.replace(index=index))
        return index

    def update_tensor(self, index: int, /, **changes: Any) -> None:
        """Change a tensor in place, as by `TensorInfo.replace`."""
        self.tensors[index] = self.tensors[index].replace(**changes)
        self.is_edited = True

    def add_ports(self, inputs: Sequence[int], outputs: Sequence[int]) -> None:
        """Append tensors to the subgraph's inputs and outputs."""
        self.inputs, self.outputs = (*self.inputs, *inputs), (*self.outputs, *outputs)
        self.is_edited = True
        for index in (*inputs, *outputs):
            self._readers.setdefault(index, {})[self] = None

    def finish(self) -> Subgraph:
        if not self.is_edited and len(self.tensors) == len(self.original.tensors):
            return self.original
        nodes = tuple(
            node if node.index == index else node.replace(index=index)
            for index, node in enumerate(self.operators)
        )
        name = self.original.name
        return Subgraph(self.index, name, tuple(self.tensors), self.inputs, self.outputs, nodes)

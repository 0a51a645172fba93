"""What a rule sees of the graph, and how it builds a replacement."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from ...dtypes import FLOAT32, INT32, Array, ElementType, Shape
from ..editing import SubgraphEditor, make_node
from ..structure import Node, TensorInfo
from .draft import Draft


def is_float(tensor: TensorInfo) -> bool:
    """Whether a tensor is a dense float32 one, and not declared empty."""
    return tensor.element is FLOAT32 and tensor.sparsity is None and tensor.size > 0


def may_reach(tensor: TensorInfo, elements: int) -> bool:
    """Whether one sample of a tensor has so many elements, or has a dynamic size.

    The batch does not count, so that a sample gets the same result in a batch of any size.
    """
    sizes = tensor.shape_signature[1:] or tensor.shape_signature
    return -1 in sizes or math.prod(sizes) >= elements


def permuted(values: Sequence[int], order: Sequence[int]) -> Shape:
    return tuple(values[axis] for axis in order)


class Site:
    """One node under one rule. The nodes that the rule adds take its place once the rule is done.

    Tensors go by their indices. A replacement that adds no node removes the node.
    """

    node: Node
    match: Any  # what the rule's condition returned

    def __init__(
        self, draft: Draft, subgraph: SubgraphEditor, nodes: Sequence[Node], notes: dict[Any, Any]
    ) -> None:
        self.draft = draft
        self.subgraph = subgraph
        self.tensors = subgraph.tensors
        self.nodes = nodes  # all of them, as they were when the rule's pass began
        self.notes = notes  # for the rule's own use, shared by the sites of one pass
        self._added: list[Node] = []
        self._replaced: dict[Node, list[Node]] = {}
        self._updates: list[tuple[int, dict[str, Any]]] = []
        self._assumed: list[tuple[int, Shape]] = []
        self._ports: list[tuple[Sequence[int], Sequence[int]]] = []
        self._entered: list[Site] = []

    # Reading

    def input(self, position: int) -> TensorInfo | None:
        """None for an optional input that is left out."""
        inputs = self.node.inputs
        is_given = position < len(inputs) and inputs[position] >= 0
        return self.tensors[inputs[position]] if is_given else None

    def operand(self, position: int = 0) -> TensorInfo:
        """An input that the operator requires."""
        return self.tensors[self.node.inputs[position]]

    def output(self, position: int = 0) -> TensorInfo:
        return self.tensors[self.node.outputs[position]]

    def producer(self, index: int, *operators: str) -> Node | None:
        """The node that writes a tensor, if it is one of these builtin operators."""
        node = self.subgraph.producers.get(index)
        return node if node and node.name in operators and not node.is_custom else None

    def integers(self, index: int) -> list[int] | None:
        """The elements of a constant of integers, such as axes."""
        tensor = self.tensors[index]
        if index < 0 or not tensor.is_constant or tensor.dtype.kind != "i":
            return None
        values: list[int] = tensor.value().reshape(-1).tolist()
        return values

    # Adding tensors

    def tensor(
        self,
        like: int,
        shape: Shape | None = None,
        signature: Shape = (),
        element: ElementType | None = None,
    ) -> int:
        """A new tensor like another. Given an `element`, it is not quantized."""
        model = self.tensors[like]
        if shape is None:
            shape, signature = model.shape, model.shape_signature
        quantization = None if element else model.quantization
        name = f"{model.name.removesuffix('/rewritten')}/rewritten"
        return self.subgraph.add_tensor(
            name, shape, element or model.element, quantization, signature
        )

    def permuted_tensor(self, like: int, order: Sequence[int]) -> int:
        model = self.tensors[like]
        shape, signature = permuted(model.shape, order), permuted(model.shape_signature, order)
        return self.tensor(like, shape, signature)

    def constant(self, value: Any, element: ElementType | None = None) -> int:
        """A new constant, by default of float32 or int32."""
        element = element or (FLOAT32 if np.asarray(value).dtype.kind == "f" else INT32)
        return self.subgraph.add_constant("constant/rewritten", value, element)

    def shared_bytes(self, source: TensorInfo, key: Hashable, make: Callable[[], Array]) -> Array:
        """The bytes that `make` derives from a constant, made once for all that store the same."""
        key = (id(source.data), source.element, source.shape, source.sparsity is None, key)
        if key not in self.draft.shared:
            self.draft.shared[key] = make(), source.data  # which keeps its id from being reused
        data: Array = self.draft.shared[key][0]
        return data

    def update_tensor(self, index: int, /, **changes: Any) -> None:
        """Change a tensor, as by `TensorInfo.replace`, once the rule is done."""
        self._updates.append((index, changes))

    # Adding nodes

    def add(self, name: str, inputs: Sequence[int], output: int, /, **options: Any) -> int:
        """Add a builtin node, and return its output."""
        self._added.append(make_node(name, inputs, [output], **options))
        return output

    def add_node(self, node: Node) -> None:
        self._added.append(node)

    def add_copy(
        self, node: Node, inputs: Sequence[int], outputs: Sequence[int], /, **options: Any
    ) -> int:
        """Add a node like another, and return its first output."""
        changed = node.options.replace(**options) if options else node.options
        self.add_node(node.replace(inputs=tuple(inputs), outputs=tuple(outputs), options=changed))
        return outputs[0]

    def reshape(self, source: int, shape: Shape, output: int | None = None) -> int:
        if output is None:
            output = self.tensor(source, shape)
        return self.add("RESHAPE", [source, self.constant(shape)], output)

    def transpose(self, source: int, order: Sequence[int], output: int | None = None) -> int:
        if output is None:
            output = self.permuted_tensor(source, order)
        return self.add("TRANSPOSE", [source, self.constant(order)], output)

    def replace(self, node: Node) -> None:
        """For a rule that replaces several nodes: put those added since the last call here."""
        self._replaced[node], self._added = self._added, []

    # Changing a subgraph that the node calls

    def enter(self, subgraph: int) -> Site:
        """A site there, with no node of its own. Its changes are carried out with this one's."""
        editor = self.draft.subgraphs[subgraph]
        self._entered.append(Site(self.draft, editor, editor.operators, {}))
        return self._entered[-1]

    def add_ports(self, inputs: Sequence[int], outputs: Sequence[int]) -> None:
        self._ports.append((inputs, outputs))

    # Relying on shapes. Those in a file are no proof, since the library works out its own.

    def assume(self, index: int, sizes: Shape = ()) -> None:
        """Rely on a tensor's declared rank, and on `sizes` for its last axes."""
        rank = len(self.tensors[index].shape)
        self._assumed.append((index, (-1,) * (rank - len(sizes)) + sizes))

    def assume_declared(self, index: int) -> None:
        """Rely on every size of a tensor that the file does not declare as dynamic."""
        self.assume(index, self.tensors[index].shape_signature)

    def commit(self) -> None:
        """Carry out what the rule asked for, and drop what is no longer needed."""
        if self.node not in self._replaced:
            self.replace(self.node)
        for site in (self, *self._entered):
            site._record_assumptions()
            site._edit()

    def _edit(self) -> None:
        for inputs, outputs in self._ports:
            self.subgraph.add_ports(inputs, outputs)
        for index, changes in self._updates:
            self.subgraph.update_tensor(index, **changes)
        for node, nodes in self._replaced.items():
            self.subgraph.replace(node, nodes)
        self.subgraph.prune(index for node in self._replaced for index in node.inputs)

    def _record_assumptions(self) -> None:
        """Only the user's tensors can be checked, so a new one stands for those it comes from."""
        draft, subgraph, pending = self.draft, self.subgraph, self._assumed
        while pending:
            index, pattern = pending.pop()
            key = (subgraph.index, index)
            if index < 0 or key in draft.traced:
                continue
            if index < len(subgraph.original.tensors):
                if not subgraph.original.tensors[index].is_constant:
                    draft.assume(key, pattern)
            elif node := subgraph.producers.get(index):
                draft.traced.add(key)
                pending += [(i, self.tensors[i].shape_signature) for i in node.inputs]

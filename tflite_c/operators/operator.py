"""The full form of a custom operator."""

from __future__ import annotations

import enum
from abc import abstractmethod
from collections.abc import Collection, Sequence
from functools import cached_property, partial
from numbers import Integral
from typing import Any

from ..engines.shared.kernel import Kernel
from ..engines.shared.plugins import OperatorPlugin
from ..errors import ModelError, ShapeError
from ..graph import TensorInfo


class InPlace(enum.IntFlag):
    """Which inputs the library may overwrite with the outputs, to save memory (TfLiteInPlaceOp)."""

    NONE = 0
    DATA_UNMODIFIED = 1  # the first output has the first input's bytes, as in a reshape
    CORRESPONDING_OUTPUT = 2  # input N may share with output N, rather than with the first
    INPUT_0 = 4
    INPUT_1 = 8
    INPUT_2 = 16


class OperatorNode:
    """One use of an operator in a model.

    Attributes:
        inputs: Each with its present shape. None stands for an optional one that is left out.
        outputs: Each with the shape that the model file declares.
        state: What `init` returned. The operator may replace it.
        version: The operator version that the node asks for.
    """

    def __init__(self, operator: Operator, version: int, options: bytes) -> None:
        self.inputs: tuple[Any, ...] = ()
        self.outputs: tuple[TensorInfo, ...] = ()
        self.state: Any = None
        self.version = version
        self._decode = partial(operator.decode_options, options)

    @cached_property
    def options(self) -> Any:
        """The node's custom options, decoded."""
        return self._decode()


class Operator(OperatorPlugin):
    """A custom operator: subclass this, and pass an instance in `operators=`.

    One instance serves every node of its name, in every interpreter and thread, so whatever belongs
    to one node goes in `node.state`.

    Attributes:
        name: The operator's name in the model. By default, the class's.
        versions: The operator versions that it implements.
        in_place: Flags that let an output share an input's memory.
        stateful: Whether `node.state` carries over from one invoke to the next. By default, true
            of a class that defines `init`.
    """

    versions: Collection[int] = (1,)
    in_place: int = InPlace.NONE

    @cached_property
    def name(self) -> str:  # type: ignore[override]
        return type(self).__name__

    @cached_property
    def stateful(self) -> bool:  # type: ignore[override]
        return type(self).init is not Operator.init

    def __repr__(self) -> str:
        return f"<custom operator {self.name!r}>"

    def decode_options(self, data: bytes) -> Any:
        """A node's options from their bytes, which are a FlexBuffers map unless overridden."""
        if not data:
            return {}
        from flatbuffers import flexbuffers

        try:
            return dict(flexbuffers.GetRoot(data).AsMap.Value)
        except Exception as error:  # the decoder checks nothing, so it may raise anything
            raise ModelError(
                f"The options of {self.name!r} are not a FlexBuffers map. "
                "Read them in Operator.decode_options."
            ) from error

    def init(self, options: Any) -> Any:
        """Called once for each node. Returns its `state`."""

    def prepare(self, node: OperatorNode) -> Any:
        """Called whenever the input shapes change. Returns the output's shape, or a list of them.

        None, for one output or for all, lets each invoke decide.
        """

    @abstractmethod
    def invoke(self, node: OperatorNode, /, *inputs: Any) -> Any:
        """Return the output, or a tuple of them, for one array for each input."""

    def free(self, state: Any) -> None:
        """Called once for each node whose `init` succeeded."""

    def _kernel(self, version: int, options: bytes) -> Kernel:
        return _OperatorKernel(self, version, options)


class _OperatorKernel(Kernel):
    __slots__ = ("_node", "_operator")

    def __init__(self, operator: Operator, version: int, options: bytes) -> None:
        super().__init__(f"operator {operator.name!r}")
        self._operator = operator
        self._node = OperatorNode(operator, version, options)
        # Options that nobody reads may be in any format.
        if type(operator).init is not Operator.init:
            self._node.state = operator.init(self._node.options)

    def shapes(
        self, inputs: tuple[TensorInfo | None, ...], outputs: tuple[TensorInfo, ...]
    ) -> Sequence[Any]:
        self._node.inputs, self._node.outputs = inputs, outputs
        shapes = self._operator.prepare(self._node)
        if shapes is None:
            return [None] * len(outputs)
        if not isinstance(shapes, (tuple, list)) or all(isinstance(n, Integral) for n in shapes):
            shapes = [shapes] if outputs else []
        return self._one_for_each_output(shapes, "shape")

    def compute(self, inputs: list[Any]) -> Sequence[Any]:
        result, count = self._operator.invoke(self._node, *inputs), len(self._outputs)
        if not isinstance(result, tuple):
            if count == 1:
                return (result,)
            result = result if isinstance(result, list) else [] if result is None else [result]
        return self._one_for_each_output(result, "result")

    def free(self) -> None:
        self._operator.free(self._node.state)

    def _one_for_each_output(self, items: Sequence[Any], kind: str) -> Sequence[Any]:
        if len(items) != len(self._outputs):
            raise ShapeError(
                f"The node has {len(self._outputs)} output(s), but {self._owner} gave "
                f"{len(items)} {kind}(s). Return a tuple with one for each output."
            )
        return items

"""The simple form of a custom operator: a function of NumPy arrays."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Collection
from functools import partial, update_wrapper
from typing import Any

import numpy as np

from ..engines.shared.plugins import check_identity
from ..errors import ArgumentError
from .operator import Operator, OperatorNode

Function = Callable[..., Any]


def custom_operator(
    name: str, *, shape: Function | None = None, versions: Collection[int] = (1,)
) -> Callable[[Function], FunctionOperator]:
    """Decorate a function to make it the custom operator `name`.

    The function takes one array for each input, and returns an array or a tuple of them. Those of
    the node's options that it has parameters for come as keywords.

    Args:
        name: The operator's name in the model.
        shape: From one shape for each input, and options likewise, to the output's shape or a list
            of shapes. It lets the library plan memory once. Without it, any shape is allowed.
        versions: The operator versions that the function implements.
    """
    if callable(name):
        raise ArgumentError('Give the name that the model uses: @custom_operator("Name").')
    check_identity(name, versions)
    if shape is not None and not callable(shape):
        raise ArgumentError(f"shape must be a function, such as lambda x: x, not {shape!r}.")
    return partial(FunctionOperator, name, shape, versions)


class FunctionOperator(Operator):
    """What `custom_operator` makes. It can still be called as the function."""

    __qualname__: str

    def __init__(
        self, name: str, shape: Function | None, versions: Collection[int], function: Function
    ) -> None:
        if not callable(function):
            raise ArgumentError(f"custom_operator decorates a function, not {function!r}.")
        update_wrapper(self, function, updated=())
        self.name, self.versions = name, versions
        self._function, self._shape = function, shape

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def __reduce__(self) -> str | tuple[Any, ...]:
        # As a decorator, this has taken the name under which pickle would look for the function.
        path = getattr(self, "__qualname__", "")
        found: object = sys.modules.get(self.__module__)
        for part in path.split("."):
            found = getattr(found, part, None)
        if found is self:
            return path
        return type(self), (self.name, self._shape, self.versions, self._function)

    def prepare(self, node: OperatorNode) -> Any:
        if node.state is None:
            node.state = _with_options(self._function, node), _with_options(self._shape, node)
        shape = node.state[1]
        return shape and shape(*(tensor and tensor.shape for tensor in node.inputs))

    def invoke(self, node: OperatorNode, /, *inputs: Any) -> Any:
        return node.state[0](*inputs)


def _with_options(function: Function | None, node: OperatorNode) -> Function | None:
    """`function`, given the options that it has room for after the node's inputs."""
    if function is None or isinstance(function, np.ufunc):
        return function
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # some functions written in C have none
        return function
    names = [
        p.name
        for position, p in enumerate(parameters)
        if p.kind is p.KEYWORD_ONLY
        or (p.kind is p.POSITIONAL_OR_KEYWORD and position >= len(node.inputs))
    ]
    if any(p.kind is p.VAR_KEYWORD for p in parameters):
        names = list(node.options)
    options = {name: node.options[name] for name in names if name in node.options}
    return partial(function, **options) if options else function

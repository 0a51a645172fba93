"""Loading a model in order to run one of its entry points."""

from __future__ import annotations

from typing import Any

from ..interpreter import Interpreter
from ..model import ModelSource
from ..runner import Runner, Shapes

ENGINES = ("tflite", "litert")


def open_runner(
    model: ModelSource, signature: str | None, shapes: Shapes, **keywords: Any
) -> tuple[Interpreter, Runner]:
    """An interpreter, and what to run at `shapes`: the interpreter, or else its `signature`."""
    if signature is None:
        net = Interpreter(model, shapes=shapes or None, **keywords)
        return net, net
    net = Interpreter(model, **keywords)
    runner = net.signatures[signature]
    if shapes:
        runner.resize(shapes)
    return net, runner

"""Our errors, with the builtin types and the phrases that LiteRT's callers catch and match."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import (
    MissingOperatorsError,
    RunError,
    ShapeError,
    StateError,
    TFLiteError,
)
from ..graph import TensorInfo
from ..model import Model


class ArgumentTypeError(TFLiteError, TypeError):
    """A TypeError that is not also a ValueError, since LiteRT's callers tell the two apart."""


class IntermediateError(StateError, ValueError):
    """An intermediate tensor's value is gone. LiteRT raises a ValueError for this."""


def lost_intermediate(info: TensorInfo, reason: str, *, can_keep: bool = True) -> Exception:
    cure = (
        "Pass experimental_preserve_all_tensors=True, or use "
        f"tflite_c.Interpreter(model, keep=[{info.index}])."
        if can_keep
        else "Export the tensor as an output: keep= reaches only the first subgraph."
    )
    return IntermediateError(
        f"Tensor data is null. Tensor {info.index} ({info.name!r}) is an intermediate, whose "
        f"memory is reused, and the inference cannot be repeated because {reason}. {cure}"
    )


@contextmanager
def as_litert_raises(model: Model) -> Iterator[None]:
    """For the making or resizing of an interpreter."""
    try:
        yield
    except ShapeError as error:
        raise RunError(f"The model failed to prepare. {error}") from None
    except MissingOperatorsError as error:
        raise _missing_operators(model, error) from None


def _missing_operators(model: Model, error: MissingOperatorsError) -> Exception:
    for node in (node for subgraph in model.subgraphs for node in subgraph.operators):
        if node.is_custom and repr(node.name) in str(error):
            phrase = f"Encountered unresolved custom op: {node.name}."
            if node.name.startswith("Flex"):
                phrase = (
                    "Select TensorFlow op(s), included in the given model, is(are) not supported "
                    "by this interpreter."
                )
            message = f"{phrase} Node number {node.index} failed to prepare. {error}"
            return RunError(message)
    return MissingOperatorsError(f"Didn't find op for builtin opcode. {error}")

"""One error for all the operators that a model needs and nothing implements."""

from __future__ import annotations

from collections.abc import Iterable

from ..errors import MissingOperatorsError, with_coral_advice
from .structure import Node


def missing_operators_error(
    missing: Iterable[Node], library: str, has_newer: bool
) -> MissingOperatorsError:
    """`library` names the runtime, and `has_newer` says whether the other engine is newer."""
    cures = {
        "Custom": "Implement each in Python and pass it in operators=[...], or pass a delegate "
        "that runs it in delegates=[...].",
        "Flex (Select TensorFlow)": "These need TensorFlow itself: convert the model again with "
        "TFLITE_BUILTINS only, or run it with tf.lite.Interpreter.",
        "Edge TPU": "The model is compiled for a Coral device: pass "
        'delegates=[ExternalDelegate("libedgetpu.so.1")], or use the uncompiled model.',
        "Too new": f"{library} lacks these: "
        + ('use engine="litert", or ' if has_newer else "")
        + "convert the model with an older converter.",
    }
    custom, flex, edge_tpu, too_new = cures
    found: dict[str, dict[str, None]] = {kind: {} for kind in cures}
    for node in missing:
        if not node.is_custom:
            found[too_new][f"{node.name} version {node.version}"] = None
        elif node.name == "edgetpu-custom-op":
            found[edge_tpu][repr(node.name)] = None
        else:
            found[flex if node.name.startswith("Flex") else custom][repr(node.name)] = None
    lines = [
        f"- {kind}: {', '.join(names)}. {cures[kind]}" for kind, names in found.items() if names
    ]
    message = "\n".join(["The model uses operators that are missing:", *lines])
    return MissingOperatorsError(with_coral_advice(message))

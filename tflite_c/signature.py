"""The named entry points of a model."""

from __future__ import annotations

from .core.claim import ExecutorRef
from .errors import NotFoundError
from .graph import SignatureDef, Subgraph
from .runner import Runner, named_tensors


class Signature(Runner):
    """Runs like an interpreter, and shares its interpreter's state."""

    def __init__(
        self, ref: ExecutorRef, subgraph: Subgraph, definition: SignatureDef, *, float_io: bool
    ) -> None:
        inputs, outputs = definition.inputs, definition.outputs
        aliases = [(subgraph.tensors[i].name, i) for i in (*subgraph.inputs, *subgraph.outputs)]
        super().__init__(
            ref,
            subgraph,
            named_tensors(ref, subgraph, "input", inputs.items(), aliases),
            named_tensors(ref, subgraph, "output", outputs.items(), aliases),
            float_io=float_io,
        )
        self.name = definition.key

    def __repr__(self) -> str:
        return f"<Signature {self.name!r}: {self.inputs.names} -> {self.outputs.names}>"


class Signatures(dict[str, Signature]):
    def __missing__(self, key: str) -> Signature:
        raise NotFoundError(f"No signature is named {key!r}. The model has: {list(self)}.")

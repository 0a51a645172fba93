"""The named entry points of a model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .core.claim import ExecutorRef
from .errors import NotFoundError
from .graph import SignatureDef, Subgraph
from .runner import Ends, Runner

if TYPE_CHECKING:
    from .core.state_pairs import StatePair


class Signature(Runner):
    """Runs like an interpreter, and shares its interpreter's state."""

    def __init__(
        self,
        ref: ExecutorRef,
        subgraph: Subgraph,
        definition: SignatureDef,
        pairs: Sequence[StatePair],
        *,
        float_io: bool,
    ) -> None:
        aliases = [(subgraph.tensors[i].name, i) for i in (*subgraph.inputs, *subgraph.outputs)]
        inputs, outputs = list(definition.inputs.items()), list(definition.outputs.items())
        ends = Ends(inputs, aliases), Ends(outputs, aliases)
        super().__init__(ref, subgraph, ends, pairs, float_io=float_io)
        self.name = definition.key

    def __repr__(self) -> str:
        return f"<Signature {self.name!r}: {self.inputs.names} -> {self.outputs.names}>"


class Signatures(dict[str, Signature]):
    def __missing__(self, key: str) -> Signature:
        raise NotFoundError(f"No signature is named {key!r}. The model has: {list(self)}.")

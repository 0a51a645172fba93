"""Make intermediate tensors outputs, so that their memory is written and never reused."""

from collections.abc import Sequence

from ...errors import ArgumentError, NotFoundError
from ..editing import SubgraphEditor


def keep_tensors(main: SubgraphEditor, keep: Sequence[int]) -> None:
    outputs = set(main.outputs)
    added = [index for index in dict.fromkeys(keep) if index not in outputs]
    written = {*main.inputs, *main.producers}
    for index in added:
        if not 0 <= index < len(main.tensors):
            raise NotFoundError(
                f"Cannot keep tensor {index}: the model's tensors are 0 to {len(main.tensors) - 1}."
            )
        tensor = main.tensors[index]
        if not (index in written or tensor.is_constant or tensor.is_variable):
            raise ArgumentError(
                f"Cannot keep tensor {index} ({tensor.name!r}): nothing in the model writes it. "
                "Choose the output of a node."
            )
        if tensor.sparsity:
            raise ArgumentError(
                f"Cannot keep tensor {index} ({tensor.name!r}): it is a sparse constant. Read it "
                "with value() from the model's list of tensors."
            )
    if added:
        main.add_ports([], added)

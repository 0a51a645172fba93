"""LiteRT's `SignatureRunner`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import ArgumentError
from .details import Details, signature_details
from .entry import unwrapped

if TYPE_CHECKING:
    from .interpreter import Interpreter

_ndarray = np.ndarray


class SignatureRunner:
    """Runs one signature. Get one from `Interpreter.get_signature_runner`."""

    def __init__(
        self, interpreter: Interpreter | None = None, signature_key: str | None = None
    ) -> None:
        if not interpreter:
            raise ArgumentError("None interpreter provided.")
        if not signature_key:
            raise ArgumentError("None signature_key provided.")
        self._backend = interpreter._backend
        signatures = self._backend.model.signatures
        if signature_key not in signatures:
            raise ArgumentError(
                f'Invalid signature_key provided: "{signature_key}". '
                f"The model has {list(signatures)}."
            )
        # Programs read these private names of LiteRT's.
        self._interpreter, self._signature_key = interpreter, signature_key
        self._subgraph_index = signatures[signature_key].subgraph
        self._signature_def = signature_details(signatures[signature_key])
        self._inputs = self._signature_def["inputs"]
        self._outputs = self._signature_def["outputs"].items()
        self._entry = self._backend.entries[self._subgraph_index]

    def __call__(self, /, **kwargs: Any) -> dict[str, Any]:
        """Resize to the inputs, given by name, and run. Returns the outputs by name."""
        inputs = self._inputs
        if len(kwargs) != len(inputs):
            raise ArgumentError(
                "Invalid number of inputs provided for running a SignatureDef, expected "
                f"{len(inputs)} vs provided {len(kwargs)}. The inputs are {list(inputs)}."
            )
        return self._backend.turns.call(self._run, kwargs)

    def get_input_details(self) -> dict[str, Details]:
        return self._details(self._inputs)

    def get_output_details(self) -> dict[str, Details]:
        return self._details(self._signature_def["outputs"])

    def _details(self, tensors: dict[str, int]) -> dict[str, Details]:
        return dict(zip(tensors, self._backend.details(self._entry, tensors.values()), strict=True))

    def _run(self, kwargs: dict[str, Any]) -> dict[str, Any]:
        entry, inputs = self._entry, self._inputs
        entry.inputs_intact = False
        for name, value in kwargs.items():
            slot = entry.slots.get(inputs.get(name, -1))
            if (
                slot is None
                or type(value) is not _ndarray
                or value.dtype is not slot.dtype
                or value.shape != slot.shape
            ):
                self._resize_and_write(kwargs)
                break
            slot[...] = value
        if not entry.allocated:
            self._resize_and_write(kwargs)
        self._backend.invoke(entry)
        results = {}
        for name, index in self._outputs:
            copy = entry.readers.get(index)
            values = copy() if copy else self._backend.read(entry, entry.info(index))
            results[name] = values if values.ndim else unwrapped(values)
        return results

    def _resize_and_write(self, values: dict[str, Any]) -> None:
        for name, value in values.items():
            if name not in self._inputs:
                raise ArgumentError(
                    f"Invalid Input name ({name}) for SignatureDef. "
                    f"The inputs are {list(self._inputs)}."
                )
            self._entry.resize(self._inputs[name], np.shape(value))
        self._backend.allocate(self._entry)
        for name, value in values.items():
            self._entry.write(self._inputs[name], value)

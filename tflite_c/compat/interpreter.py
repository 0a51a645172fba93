"""LiteRT's `Interpreter`."""

from __future__ import annotations

import enum
import os
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import numpy as np

from ..engines.shared.plugins import DelegatePlugin
from ..errors import ArgumentError, BusyError, UnsupportedError
from ..xnnpack import XNNPack
from .arguments import as_integer, as_threads, load_model
from .backend import Backend
from .details import Details, signature_details
from .entry import unwrapped
from .errors import ArgumentTypeError
from .signature_runner import SignatureRunner
from .wrapper import InterpreterWrapper

_ndarray = np.ndarray


class OpResolverType(enum.Enum):
    """Which kernels run the model."""

    AUTO = 0  # XNNPACK, and the default kernels for the rest
    BUILTIN = 1  # the same
    BUILTIN_REF = 2  # the reference kernels, which are slow and plain
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3  # the default kernels alone


class Interpreter:
    """Runs a model by tensor indices, as `tflite_runtime` and `ai_edge_litert` do."""

    def __init__(
        self,
        model_path: str | bytes | os.PathLike[str] | None = None,
        model_content: bytes | bytearray | memoryview | None = None,
        experimental_delegates: Iterable[DelegatePlugin] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        experimental_disable_delegate_clustering: bool = False,
        experimental_default_delegate_latest_features: bool = False,
        experimental_compress_quantization_zero_points: bool = False,
        experimental_disable_delegate_node_fusion: bool = False,
        experimental_force_delegate_node_profiling: bool = False,
    ) -> None:
        for name, value in (
            ("disable_delegate_clustering", experimental_disable_delegate_clustering),
            ("disable_delegate_node_fusion", experimental_disable_delegate_node_fusion),
            ("force_delegate_node_profiling", experimental_force_delegate_node_profiling),
        ):
            if value:
                raise UnsupportedError(
                    f"The C API has no setting for experimental_{name}. Leave it out; to see what "
                    "runs where, use delegation() and profile() of tflite_c.Interpreter."
                )
        settings: dict[str, Any] = {
            "xnnpack": _xnnpack(
                experimental_op_resolver_type, experimental_default_delegate_latest_features
            ),
            "reference_kernels": experimental_op_resolver_type is OpResolverType.BUILTIN_REF,
            "optimize": "exact",  # programs may depend on every bit of an integer result
            "threads": as_threads(num_threads),
            "delegates": tuple(experimental_delegates or ()),
        }
        self._one_zero_point = experimental_compress_quantization_zero_points
        self._backend = Backend(
            load_model(model_path, model_content),
            settings,
            keep_all=experimental_preserve_all_tensors,
            one_zero_point=self._one_zero_point,
        )
        self._main, self._turns = self._backend.main, self._backend.turns
        # Programs read these private names of LiteRT's.
        self._interpreter = InterpreterWrapper(self._backend)
        self._model_content, self._delegates = model_content, list(settings["delegates"])

    @property
    def experimental_compress_quantization_zero_points(self) -> bool:
        """Whether details give a tensor's zero point once, where all its channels share it."""
        return self._one_zero_point

    def allocate_tensors(self) -> None:
        """Prepare the model at the present input shapes. It is free if none has changed."""
        if not self._main.allocated:
            self._turns.call(self._backend.allocate, self._main)

    def resize_tensor_input(self, input_index: int, tensor_size: Any, strict: bool = False) -> None:
        """Give an input a shape, for the next `allocate_tensors`.

        With `strict`, only the dimensions that are -1 in its `shape_signature` may change.
        """
        self._main.resize(input_index, tensor_size, strict=strict)

    def set_tensor(self, tensor_index: int, value: Any) -> None:
        """Copy in an array that has exactly the tensor's dtype and shape."""
        main = self._main
        try:
            slot = main.slots[tensor_index]
            if type(value) is _ndarray and value.dtype is slot.dtype and value.shape == slot.shape:
                main.inputs_intact = False
                slot[...] = value
                return
        except (KeyError, TypeError):
            pass
        self._turns.call(main.write, tensor_index, value)

    def invoke(self) -> None:
        """Run the model. Other threads run meanwhile."""
        main, turns = self._main, self._turns
        if not turns.queue:  # `turns.call`, without the calls that would double a small inference
            try:
                del turns.idle
            except AttributeError:
                pass
            else:
                try:
                    run = main.run
                    if run is None:
                        self._backend.invoke(main)
                    else:
                        run()
                        main.inferences += 1
                        main.inputs_intact = True
                    return
                finally:
                    turns.idle = True
        turns.call(self._invoke_after_waiting, main.inferences)

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> Any:
        """A copy of a tensor's values, an intermediate one's included."""
        readers = self._main.readers
        if type(tensor_index) is not int:
            tensor_index = as_integer(tensor_index)
        if tensor_index in readers and subgraph_index == 0:
            values = readers[tensor_index]()
            return values if values.ndim else values[()]
        entry = self._backend.entry(subgraph_index)
        return unwrapped(self._turns.call(self._backend.read, entry, entry.info(tensor_index)))

    def tensor(self, tensor_index: int) -> Callable[[], Any]:
        """A function that returns the tensor's memory as an array, which is safe to hold."""
        backend, main, index = self._backend, self._main, as_integer(tensor_index)

        def view() -> Any:
            lent = main.lent.get(index) if main.allocated else None
            if lent is not None and lent[0].flags.writeable:
                return unwrapped(lent[1])
            return unwrapped(backend.turns.call(backend.view, main.info(index)))

        return view

    def reset_all_variables(self) -> None:
        """Return variable tensors and resource variables to their first values."""
        self._turns.call(self._backend.reset)

    def get_input_details(self) -> list[Details]:
        return list(map(self._main.details, self._main.subgraph.inputs))  # these need no turn

    def get_output_details(self) -> list[Details]:
        return self._backend.details(self._main, self._main.subgraph.outputs)

    def get_tensor_details(self, subgraph_index: int = 0) -> list[Details]:
        count = self.num_subgraphs()
        if not 0 <= subgraph_index < count:
            raise ArgumentError(
                f"subgraph_index is out of range: {subgraph_index}. The model has {count}."
            )
        entry = self._backend.entry(subgraph_index)
        return self._backend.details(entry, range(len(entry.subgraph.tensors)))

    def num_subgraphs(self) -> int:
        return len(self._backend.entries)

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        """The names of each signature's inputs and outputs."""
        return {
            key: {side: list(tensors) for side, tensors in signature.items()}
            for key, signature in self._get_full_signature_list().items()
        }

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        """A function for one signature. A model that has just one needs no key."""
        if signature_key is None:
            keys = list(self._backend.model.signatures)
            if len(keys) != 1:
                raise ArgumentError(
                    f"SignatureDef signature_key is None and model has {len(keys)} Signatures. "
                    + (f"Name one of {keys}." if keys else "Use set_tensor() and invoke().")
                )
            (signature_key,) = keys
        return SignatureRunner(self, signature_key)

    @property
    def _signature_defs(self) -> dict[str, dict[str, list[str]]]:
        return self.get_signature_list()

    def _get_full_signature_list(self) -> dict[str, dict[str, dict[str, int]]]:
        return {key: signature_details(s) for key, s in self._backend.model.signatures.items()}

    def _get_tensor_details(self, tensor_index: int, subgraph_index: int = 0) -> Details:
        entry = self._backend.entry(int(subgraph_index))
        return self._backend.details(entry, [entry.info(int(tensor_index)).index])[0]

    def _get_ops_details(self) -> list[Details]:
        return list(map(self._backend.operator_details, range(len(self._backend.operators()))))

    def _get_op_details(self, op_index: int) -> Details:
        return self._backend.operator_details(op_index)

    def _invoke_after_waiting(self, inferences: int) -> None:
        if self._main.inferences > inferences:  # which may have replaced this thread's inputs
            raise BusyError(
                "Another call was using this interpreter. "
                "Give each thread an Interpreter of its own, or share a tflite_c.Pool."
            )
        self._backend.invoke(self._main)

    def _native_handle(self) -> NoReturn:
        raise UnsupportedError(
            "The C API does not give out the C++ interpreter that _native_handle() points to. "
            "Use set_tensor() or tensor(), then invoke()."
        )

    def __reduce__(self) -> NoReturn:
        raise ArgumentTypeError("cannot pickle an Interpreter. Make one in each process.")


class InterpreterWithCustomOps(Interpreter):
    """An `Interpreter`, as long as there is no registerer: those are C++ functions."""

    def __init__(self, custom_op_registerers: Iterable[Any] | None = None, **kwargs: Any) -> None:
        if custom_op_registerers:
            raise UnsupportedError(
                "custom_op_registerers need a C++ op resolver, which the C API does not expose. "
                "Write the operators in Python and pass them to tflite_c.Interpreter as operators=."
            )
        super().__init__(**kwargs)


def _xnnpack(resolver: object, latest_features: bool) -> bool | XNNPack:
    if not isinstance(resolver, OpResolverType):
        raise ArgumentError(
            f"Unrecognized passed in op resolver type: {resolver}. Pass an OpResolverType."
        )
    if latest_features:
        return XNNPack(latest_operators=True, subgraph_reshaping=True)
    return resolver is not OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES

"""The parts of a model. None changes once it is made: `replace` gives an altered copy."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from functools import cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..dtypes import Array, ElementType, Shape
from ..errors import ArgumentError
from ..quantization import Quantization
from .operators import CUSTOM
from .schema import options_layout

if TYPE_CHECKING:
    from .sparsity import Sparsity

# Where a tensor's quantization is in the file: its scales, its zero points, their count and axis.
StoredQuantization = tuple[int, int, int, int]
_NO_FILE = np.zeros(0, np.uint8)


class Blockwise(NamedTuple):
    """Quantization with a scale for each run of `block_size` values along the last axis.

    A `block_shape` takes the place of `block_size`, and gives a block's length along each axis.
    """

    scales: int  # a tensor's index
    zero_points: int  # a tensor's index, or -1 for zeros
    block_size: int
    block_shape: Shape | None = None

    def lengths(self, rank: int) -> Shape:
        """A block's length along each axis."""
        return self.block_shape or (*[1] * (rank - 1), self.block_size)

    def counts(self, shape: Shape) -> Shape:
        """The number of blocks along each axis. The last may be cut short."""
        pairs = zip(shape, self.lengths(len(shape)), strict=True)
        return tuple(-(-size // length) for size, length in pairs)


class TensorInfo:
    """A tensor as the model declares it. Its name and quantization are read when asked for."""

    __slots__ = (
        "_file",
        "_name",
        "_quantization",
        "blockwise",
        "buffer",
        "data",
        "element",
        "index",
        "is_variable",
        "shape",
        "shape_signature",
        "sparsity",
        "table",
    )

    def __init__(
        self,
        index: int,
        name: str | int,
        shape: Shape,
        shape_signature: Shape,
        element: ElementType,
        data: Array | None = None,
        quantization: Quantization | StoredQuantization | None = None,
        is_variable: bool = False,
        sparsity: Sparsity | None = None,
        blockwise: Blockwise | None = None,
        buffer: int = 0,
        table: int = 0,
        file: Array = _NO_FILE,
    ) -> None:
        self.index = index
        self._name = name  # or its position in `file`
        self._file = file
        self.shape = shape
        self.shape_signature = shape_signature or shape
        self.element = element
        self.data = data  # a constant's stored bytes, aligned for its type
        self._quantization = quantization
        self.is_variable = is_variable
        self.sparsity = sparsity
        self.blockwise = blockwise
        self.buffer = buffer  # the file's buffer that holds `data`, or 0
        self.table = table  # where the file describes exactly this tensor, or 0

    def __repr__(self) -> str:
        return f"<TensorInfo {self.index} {self.name!r} {self.element}{list(self.shape)}>"

    @property
    def name(self) -> str:
        name = self._name
        if isinstance(name, str):
            return name
        file = self._file.data
        size = name and int.from_bytes(file[name : name + 4], "little")
        return str(file[name + 4 : name + 4 + size], "utf-8", "replace")

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.element.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_constant(self) -> bool:
        return self.data is not None

    @property
    def is_quantized(self) -> bool:
        return self._quantization is not None

    @property
    def channels(self) -> tuple[int, int]:
        """How many quantization scales there are (0 for none), and along which axis."""
        stored = self._quantization
        if stored is None:
            return 0, 0
        return (len(stored.scales), stored.axis) if isinstance(stored, Quantization) else stored[2:]

    @property
    def quantization(self) -> Quantization | None:
        stored = self._quantization
        if stored is None or isinstance(stored, Quantization):
            return stored
        scales, zero_points, count, axis = stored
        self._quantization = Quantization(
            np.frombuffer(self._file, np.float32, count, scales),
            np.frombuffer(self._file, np.int64, count, zero_points),
            axis,
        )
        return self._quantization

    def value(self) -> Array:
        """A constant's elements as they are stored (not dequantized): dense and read-only."""
        if self.data is None:
            raise ArgumentError(
                f"Tensor {self.index} ({self.name!r}) is not a constant, so the file holds no "
                "value for it. Pass it in keep= and run the model."
            )
        if self.sparsity is None:
            value = self.element.decode(self.data, self.shape)
        else:
            value = self.sparsity.densify(self.data, self.element, self.shape)
        value.flags.writeable = False
        return value

    def replace(self, **changes: Any) -> TensorInfo:
        """A copy with other constructor arguments. A new shape is also the new signature."""
        fields = dict(zip(_TENSOR_ARGUMENTS, _tensor_values(self), strict=True))
        if changes.keys() - {"index"}:
            fields["table"] = 0
        if "data" in changes:
            fields.update(buffer=0, sparsity=None)
        if "shape" in changes:
            fields["shape_signature"] = ()
        return TensorInfo(**fields | changes)


_TENSOR_ARGUMENTS = [name.lstrip("_") for name in TensorInfo.__slots__]
_tensor_values = attrgetter(*TensorInfo.__slots__)


class Options(Mapping[str, Any]):
    """A builtin operator's options under the schema's field names, as keys or attributes.

    Enumerations are integers. A node without its options table has zeros, as in the library.
    """

    __slots__ = ("_values", "table", "tag")

    def __init__(self, tag: int, values: dict[str, Any], table: int = 0) -> None:
        self.tag = tag  # which table of the schema
        self._values = values
        self.table = table  # where the file holds exactly these options, or 0

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._values:
            raise AttributeError(f"These options have no field {name!r}.")
        return self._values[name]

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def get(self, name: str, default: Any = None, /) -> Any:  # Mapping's own is slow
        return self._values.get(name, default)

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"Options({self._values})"

    def replace(self, **changes: Any) -> Options:
        if unknown := changes.keys() - self._values.keys():
            raise ArgumentError(f"{self} has no field named {min(unknown)!r}.")
        return Options(self.tag, self._values | changes)


NO_OPTIONS = Options(0, {})


@cache
def _subgraph_fields(tag: int) -> list[str]:
    names = options_layout(tag).kinds
    return [name for name in names if "subgraph" in name or name == "called_computations"]


class Node:
    """One use of an operator. An input of -1 is an optional one that is left out."""

    __slots__ = (
        "code",
        "custom_options",
        "index",
        "inputs",
        "intermediates",
        "name",
        "options",
        "origin",
        "outputs",
        "table",
        "version",
    )

    def __init__(
        self,
        index: int,
        name: str,
        code: int,
        version: int,
        inputs: tuple[int, ...],
        outputs: tuple[int, ...],
        options: Options = NO_OPTIONS,
        intermediates: tuple[int, ...] = (),
        custom_options: bytes = b"",
        origin: int = -1,
        table: int = 0,
    ) -> None:
        self.index = index
        self.name = name
        self.code = code
        self.version = version
        self.inputs = inputs
        self.outputs = outputs
        self.options = options
        self.intermediates = intermediates
        self.custom_options = custom_options
        self.origin = origin  # the index of the user's node that this one stands for
        self.table = table  # where the file describes exactly this node, or 0

    def __repr__(self) -> str:
        return f"<Node {self.index} {self.name!r} {list(self.inputs)} -> {list(self.outputs)}>"

    @property
    def is_custom(self) -> bool:
        return self.code == CUSTOM

    @property
    def called_subgraphs(self) -> tuple[int, ...]:
        """The subgraphs that this node runs, in the order of its options."""
        values = self.options._values
        called: tuple[int, ...] = ()
        for name in _subgraph_fields(self.options.tag) if values else ():
            called += values[name] if isinstance(values[name], tuple) else (values[name],)
        return called

    def replace(self, **changes: Any) -> Node:
        """A copy with other constructor arguments."""
        copy = Node(*_node_arguments(self))
        if not changes.keys() <= {"index", "origin"}:
            copy.table = 0
        for name, value in changes.items():
            setattr(copy, name, value)
        return copy


_node_arguments = attrgetter(
    *("index", "name", "code", "version", "inputs", "outputs", "options", "intermediates"),
    *("custom_options", "origin", "table"),
)


class Subgraph:
    """Tensors, and the nodes that compute them in the order in which they run."""

    __slots__ = ("index", "inputs", "name", "operators", "outputs", "table", "tensors")

    def __init__(
        self,
        index: int,
        name: str,
        tensors: tuple[TensorInfo, ...],
        inputs: tuple[int, ...],
        outputs: tuple[int, ...],
        operators: tuple[Node, ...],
        table: int = 0,
    ) -> None:
        self.index = index
        self.name = name
        self.tensors = tensors
        self.inputs = inputs
        self.outputs = outputs
        self.operators = operators
        self.table = table  # where the file describes exactly this subgraph, or 0

    def __repr__(self) -> str:
        sizes = f"{len(self.tensors)} tensors, {len(self.operators)} operators"
        return f"<Subgraph {self.index} {self.name!r}: {sizes}>"


class SignatureDef(NamedTuple):
    """A named entry point. Its inputs and outputs map names to tensors of its subgraph."""

    key: str
    subgraph: int
    inputs: dict[str, int]
    outputs: dict[str, int]

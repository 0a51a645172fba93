"""`Graph`: everything that a model file says, read and checked without the C library."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from operator import attrgetter

from ..dtypes import RESOURCE, Array
from ..errors import ModelError
from . import schema
from .calls import reachable
from .checks import check_model
from .flatbuffer import Reader, damaged, split
from .node_reading import NodeTable, read_operator_codes
from .source import FileStamp, Source, file_stamp, load, require_flatbuffer_size
from .structure import SignatureDef, Subgraph
from .tensor_reading import EXTERNAL_WEIGHTS, Buffers, TensorTable

# A random operator's state is its generator.
_STATE_CHANGERS = {"ASSIGN_VARIABLE", "RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL"}


def read_graph(source: Source, *, member: str | None = None, mmap: bool = False) -> Graph:
    """Read and check a model, from a file or a bytes-like object. See `Model`."""
    stamp = file_stamp(source)
    data = load(source, member, mmap)
    return Graph(data, (*stamp, member) if stamp and stamp == file_stamp(source) else None)


class Graph:
    """A checked model. It never changes, so any thread may use it."""

    def __init__(self, data: Array, stamp: FileStamp | None = None) -> None:
        self.data = data
        self.stamp = stamp  # of the file that it came from, if that was at rest
        reader = Reader(data)
        root = reader.tables(reader.root(), schema.MODEL)
        if root["version"][0] != schema.SCHEMA_VERSION:
            raise ModelError(
                f"The model has schema version {root['version'][0]}, and TFLite reads only "
                f"version {schema.SCHEMA_VERSION}. It is damaged or very old: convert it again."
            )
        self.root_fields = {name: int(root[name][0]) for name in schema.MODEL.kinds}
        unsupported: set[str] = set()
        self.buffers = Buffers(reader, root["buffers"], unsupported)
        self.operator_codes = read_operator_codes(reader, root["operator_codes"])
        tables = reader.children(root["subgraphs"])[0]
        if not tables.size:
            raise ModelError("The model has no subgraph, so nothing to run. Export it again.")
        columns = reader.tables(tables, schema.SUBGRAPH)
        tensors = TensorTable(reader, columns["tensors"], self.buffers, unsupported)
        nodes = NodeTable(reader, columns["operators"], self.operator_codes, unsupported)
        self.subgraphs = _make_subgraphs(reader, tables, columns, tensors, nodes)
        self.signatures = {
            key: _with_current_outputs(signature, self.subgraphs)
            for key, signature in _read_signatures(reader, root["signature_defs"]).items()
        }
        self._metadata = _read_metadata(reader, root["metadata"], self.buffers)
        self.metadata_buffers = frozenset(self._metadata.values())
        self.description = reader.strings(root["description"])[0]
        # Schema features that every engine would ignore or misread, so that none may run it.
        self.unsupported = tuple(sorted(unsupported))
        self.flatbuffer_end = reader.extent
        require_flatbuffer_size(reader.extent, "The model's flatbuffer has")
        is_external = EXTERNAL_WEIGHTS in unsupported
        kinds = check_model(self.subgraphs, self.signatures, tensors, nodes, is_external)
        # Layers repeat, so these answer many questions without a look at every tensor and node.
        self.sample_tensors = [tensors.tensors[row] for row in tensors.samples]  # one of each kind
        self.node_kinds = split(kinds, nodes.counts)  # by subgraph; equal for nodes that are alike

    def __repr__(self) -> str:
        return f"<Graph of {self.data.size:,} bytes, {len(self.subgraphs)} subgraphs>"

    @cached_property
    def metadata(self) -> dict[str, bytes]:
        return {name: self.buffers.as_bytes(index) for name, index in self._metadata.items()}

    @cached_property
    def min_runtime_version(self) -> str | None:
        stored = self.metadata.get("min_runtime_version", b"")
        return stored.partition(b"\0")[0].decode(errors="replace") or None

    @cached_property
    def files(self) -> dict[str, bytes]:
        """The files packed into the model, such as labels."""
        from .archives import read_packed_files

        return read_packed_files(self.data)

    @property
    def entries(self) -> set[int]:
        """The subgraphs that users can run: the first, and those that signatures name."""
        return {0, *(signature.subgraph for signature in self.signatures.values())}

    @cached_property
    def has_resources(self) -> bool:
        """Whether the model has resource variables or hash tables."""
        return any(tensor.element is RESOURCE for tensor in self.sample_tensors) or self._has_node(
            {"VAR_HANDLE", "ASSIGN_VARIABLE", "HASHTABLE"}, lambda: range(len(self.subgraphs))
        )

    @cached_property
    def is_stateful(self) -> bool:
        """Whether one inference can change the result of the next."""
        return any(tensor.is_variable for tensor in self.sample_tensors) or self._has_node(
            _STATE_CHANGERS, lambda: reachable(self.subgraphs, self.entries, skip="CALL_ONCE")
        )

    def _has_node(self, names: set[str], subgraphs: Callable[[], Iterable[int]]) -> bool:
        return any(name in names for name, _, _ in self.operator_codes) and any(
            node.name in names for index in subgraphs() for node in self.subgraphs[index].operators
        )


def _make_subgraphs(
    reader: Reader, tables: Array, columns: dict[str, Array], tensors: TensorTable, nodes: NodeTable
) -> tuple[Subgraph, ...]:
    subgraphs = tuple(
        map(
            Subgraph,
            range(tables.size),
            reader.strings(columns["name"]),
            split(tuple(tensors.tensors), tensors.counts),
            reader.tuples(columns["inputs"]),
            reader.tuples(columns["outputs"]),
            split(tuple(nodes.nodes), nodes.counts),
            tables.tolist(),
        )
    )
    for subgraph in subgraphs:
        if not all(map(attrgetter("table"), subgraph.tensors + subgraph.operators)):
            subgraph.table = 0  # the file does not describe it as we do
    return subgraphs


def _read_signatures(reader: Reader, vector: Array) -> dict[str, SignatureDef]:
    if not vector[0]:
        return {}
    columns = reader.tables(reader.children(vector)[0], schema.SIGNATURE)

    def tensor_maps(field: str) -> list[dict[str, int]]:
        positions, counts = reader.children(columns[field])
        entries = reader.tables(positions, schema.TENSOR_MAP)
        pairs = zip(reader.strings(entries["name"]), entries["tensor_index"].tolist(), strict=True)
        maps = [dict(run) for run in split(list(pairs), counts)]
        if not entries["name"].all() or sum(map(len, maps)) != positions.size:
            raise damaged(f"a signature's {field} have missing or repeated names")
        return maps

    keys, subgraphs = reader.strings(columns["key"]), columns["subgraph_index"].tolist()
    if len(set(keys)) != len(keys):
        raise damaged("two signatures have the same key")
    signatures = map(SignatureDef, keys, subgraphs, tensor_maps("inputs"), tensor_maps("outputs"))
    return dict(zip(keys, signatures, strict=True))


def _with_current_outputs(signature: SignatureDef, subgraphs: Sequence[Subgraph]) -> SignatureDef:
    """Google's quantizer may convert an output's type, and leave the signature at its source."""
    if not 0 <= signature.subgraph < len(subgraphs):
        return signature  # the checks refuse it
    subgraph = subgraphs[signature.subgraph]
    if not (stale := set(signature.outputs.values()).difference(subgraph.outputs)):
        return signature
    ends = set(subgraph.outputs)
    moved = {
        node.inputs[0]: node.outputs[0]
        for node in subgraph.operators
        if node.name in ("QUANTIZE", "DEQUANTIZE")
        and stale.intersection(node.inputs[:1])
        and ends.intersection(node.outputs[:1])
    }
    return signature._replace(outputs={k: moved.get(i, i) for k, i in signature.outputs.items()})


def _read_metadata(reader: Reader, vector: Array, buffers: Buffers) -> dict[str, int]:
    if not vector[0]:
        return {}
    columns = reader.tables(reader.children(vector)[0], schema.METADATA)
    metadata = {}
    for name, at, index in zip(
        reader.strings(columns["name"]), columns["name"], columns["buffer"].tolist(), strict=True
    ):
        if not at or not 0 <= index < len(buffers.contents):
            raise damaged(f"the metadata entry {name[:80]!r} lacks its name or its buffer")
        metadata[name] = index
        reader.spend(int(buffers.sizes[index]))
    return metadata

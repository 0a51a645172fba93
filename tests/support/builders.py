"""Build small TFLite models for tests, with `flatbuffers` alone.

    model = ModelBuilder()
    x = model.input("x", [1, 4], signature=[-1, 4])                 # float32 unless dtype= is given
    w = model.constant(np.ones((3, 4), np.float32))
    h = model.op("FULLY_CONNECTED", [x, w, -1], [1, 3], fused_activation_function="RELU")
    y = model.op("SOFTMAX", [h], model.tensor("y", [1, 3]), beta=1.0)
    model.output(y)
    model.signature("serving_default", {"x": x}, {"y": y})
    data = model.build()                                            # bytes

Tensors are their indices. The third argument of `op` and `custom` says what the node writes:
nothing for a new tensor like the first input, a list for a new tensor of that shape, a tensor's
index, or a tuple of indices (`()` for none). The call returns the same, as an index or a tuple.
Options go by the schema's field names. Strides and SOFTMAX's beta default to 1.

    q = model.input("q", [1, 4], "int8", scale=0.5, zero_point=-1)  # lists and axis= per channel
    s = model.constant([b"a", b""], "string")                       # also "int4", "bfloat16", ...
    state = model.tensor("state", [1, 4], is_variable=True)
    model.custom("Sinh", [x], options={"alpha": 2})                 # a dict (FlexBuffers) or bytes
    body = model.subgraph("body")                                   # has the same methods
    model.op("WHILE", [x], cond_subgraph_index=cond.index, body_subgraph_index=body.index)
    model.metadata["min_runtime_version"] = b"2.3.0"
    model.build(offset_buffers=True)                                # weights behind the flatbuffer

Nothing is validated, and `tensors`, `nodes` and `signatures` are plain lists of dicts, so that a
test can build a broken model. `extra={slot: 1}` adds a field from a future schema, and a
list there adds a vector.
"""

import flatbuffers
import numpy as np
from flatbuffers import flexbuffers

from tflite_c.dtypes import ELEMENT_TYPES
from tflite_c.graph.operators import CODES, CUSTOM, operator_spec
from tflite_c.graph.schema import SECOND_UNION, options_layout

ELEMENTS = {element.name: element for element in ELEMENT_TYPES}
ENUMS = {"SAME": 0, "VALID": 1, "NONE": 0, "RELU": 1, "RELU_N1_TO_1": 2, "RELU6": 3, "TANH": 4}
ENUMS |= {name.upper(): element.schema_code for name, element in ELEMENTS.items()}
USUAL_OPTIONS = {"stride_w": 1, "stride_h": 1, "stride_d": 1, "depth_multiplier": 1, "beta": 1.0}


def _element(dtype):
    return ELEMENTS[dtype if isinstance(dtype, str) else np.dtype(dtype).name]


class SubgraphBuilder:
    def __init__(self, model, index, name):
        self.model, self.index, self.name = model, index, name
        self.tensors, self.nodes, self.inputs, self.outputs = [], [], [], []

    def tensor(self, name=None, shape=(), dtype="float32", **fields):
        """Fields: signature, data (bytes), scale, zero_point, axis, is_variable, sparsity,
        blockwise (scales, zero_points, block_size), block_shape, and raw overrides: type, buffer,
        extra."""
        name = f"t{len(self.tensors)}" if name is None else name
        self.tensors.append({"name": name, "shape": list(shape), "dtype": dtype, **fields})
        return len(self.tensors) - 1

    def input(self, name=None, shape=(), dtype="float32", **fields):
        self.inputs.append(self.tensor(name, shape, dtype, **fields))
        return self.inputs[-1]

    def constant(self, value, dtype=None, name=None, **fields):
        """Python floats become float32 and Python integers int32."""
        if dtype is None:
            dtype = np.asarray(value).dtype.name
            if not isinstance(value, np.ndarray | np.generic):
                dtype = {"float64": "float32", "int64": "int32"}.get(dtype, dtype)
        element = _element(dtype)
        array = np.asarray(value, element.dtype)
        return self.tensor(name, array.shape, dtype, data=element.encode(array).tobytes(), **fields)

    def sparse_constant(self, value, name=None):
        """A matrix stored by compressed rows."""
        rows, columns = value.nonzero()
        segments = np.searchsorted(rows, np.arange(len(value) + 1))
        sparsity = {"order": [0, 1], "block_map": [], "levels": [len(value), (segments, columns)]}
        data = value[rows, columns].tobytes()
        return self.tensor(name, value.shape, value.dtype, data=data, sparsity=sparsity)

    def output(self, *tensors):
        self.outputs += tensors

    def op(self, name, inputs, outputs=None, /, version=1, extra=None, **options):
        """`name` may also be a builtin code."""
        code = CODES.get(name, name)
        return self._node(inputs, outputs, code=(code, None, version), options=options, extra=extra)

    def custom(self, name, inputs, outputs=None, /, options=b"", version=1):
        options = bytes(flexbuffers.Dumps(options)) if isinstance(options, dict) else options
        return self._node(inputs, outputs, code=(CUSTOM, name, version), custom_options=options)

    def composite(self, decomposition, inputs, outputs=None):
        options = {"name": "test.composite", "composite_attributes": bytes(flexbuffers.Dumps({}))}
        index = decomposition.index
        return self.op(
            "STABLEHLO_COMPOSITE", inputs, outputs, decomposition_subgraph_index=index, **options
        )

    def signature(self, key, inputs, outputs):
        entry = {"key": key, "subgraph": self.index, "inputs": inputs, "outputs": outputs}
        self.model.signatures.append(entry)

    def _node(self, inputs, outputs, **fields):
        if outputs is None or isinstance(outputs, list):
            first = self.tensors[inputs[0]]
            copied = ("scale", "zero_point") + (("signature",) if outputs is None else ())
            like = {key: first[key] for key in copied if key in first}
            shape = first["shape"] if outputs is None else outputs
            outputs = self.tensor(None, shape, first["dtype"], **like)
        written = list(outputs) if isinstance(outputs, tuple) else [outputs]
        self.nodes.append({"inputs": list(inputs), "outputs": written, **fields})
        return outputs


class ModelBuilder(SubgraphBuilder):
    """A model, and also its subgraph 0."""

    def __init__(self, description=""):
        super().__init__(self, 0, "main")
        self.description, self.subgraphs, self.signatures = description, [self], []
        self.metadata = {}

    def subgraph(self, name=""):
        self.subgraphs.append(SubgraphBuilder(self, len(self.subgraphs), name))
        return self.subgraphs[-1]

    def build(self, offset_buffers=False):
        if not offset_buffers:
            return _Serializer(None).model(self)
        # Offsets have a fixed width, so a first pass tells where the flatbuffer will end.
        start = len(_Serializer(2).model(self)) // 16 * 16 + 16
        serializer = _Serializer(start)
        return serializer.model(self).ljust(start, b"\0") + serializer.tail


class _Serializer:
    """Slot numbers are spelled out here, apart from the package's own tables of them."""

    def __init__(self, tail_start):
        self.builder = flatbuffers.Builder(1024)
        self.tail_start, self.tail = tail_start, bytearray()
        self.buffers, self.codes = [self.table({})], {}

    def table(self, fields):
        """`fields` maps a slot to (a struct letter or "@" for a reference, a value or None)."""
        builder = self.builder
        builder.StartObject(max(fields, default=-1) + 1)
        names = {"@": "UOffsetTRelative", "b": "Int8", "B": "Uint8", "?": "Bool", "i": "Int32"}
        names |= {"q": "Int64", "f": "Float32"}
        for slot, (kind, value) in fields.items():
            if value is not None:
                getattr(builder, f"Prepend{names[kind]}Slot")(slot, value, None)
        return builder.EndObject()

    def vector(self, values, kind="i"):
        if values is None:
            return "@", None
        return "@", self.builder.CreateNumpyVector(np.asarray(values, kind).reshape(-1))

    def blob(self, data):
        self.builder.Prep(16, len(data))
        return "@", self.builder.CreateByteVector(data)

    def text(self, text):
        return "@", self.builder.CreateString(text) if text else None

    def extra(self, part):
        return {
            slot: self.vector(value) if isinstance(value, list) else ("i", value)
            for slot, value in (part.get("extra") or {}).items()
        }

    def tables(self, tables):
        self.builder.StartVector(4, len(tables), 4)
        for table in reversed(tables):
            self.builder.PrependUOffsetTRelative(table)
        return "@", self.builder.EndVector()

    def behind(self, data, offset_slot):
        offset = self.tail_start + len(self.tail)
        self.tail += data + bytes(-len(data) % 16)
        return {offset_slot: ("q", offset), offset_slot + 1: ("q", len(data))}

    def buffer(self, data):
        fields = self.behind(data, 1) if self.tail_start else {0: self.blob(data)}
        self.buffers.append(self.table(fields))
        return len(self.buffers) - 1

    def quantization(self, tensor):
        if "blockwise" in tensor:
            fields = dict(enumerate(("i", value) for value in tensor["blockwise"]))
            details = self.table(fields | {3: self.vector(tensor.get("block_shape"))})
            return self.table({4: ("B", tensor.get("details_type", 2)), 5: ("@", details)})
        if "scale" not in tensor:
            return None
        zero_points = tensor.get("zero_point", np.zeros(np.size(tensor["scale"])))
        scales, axis = self.vector(tensor["scale"], "f"), ("i", tensor.get("axis"))
        return self.table({2: scales, 3: self.vector(zero_points, "q"), 6: axis})

    def sparsity(self, order, block_map, levels):
        def level(entry):
            if isinstance(entry, int):
                return self.table({1: ("i", entry)})
            segments, indices = (("@", self.table({0: self.vector(part)})) for part in entry)
            return self.table({0: ("b", 1), 2: ("B", 1), 3: segments, 4: ("B", 1), 5: indices})

        levels = self.tables([level(entry) for entry in levels])
        return self.table({0: self.vector(order), 1: self.vector(block_map), 2: levels})

    def tensor(self, tensor):
        buffer = self.buffer(tensor["data"]) if "data" in tensor else 0
        fields = {
            0: self.vector(tensor["shape"]),
            1: ("b", tensor.get("type", _element(tensor["dtype"]).schema_code)),
            2: ("i", tensor.get("buffer", buffer)),
            3: self.text(tensor["name"]),
            4: ("@", self.quantization(tensor)),
            5: ("?", tensor.get("is_variable")),
            6: ("@", self.sparsity(**tensor["sparsity"]) if "sparsity" in tensor else None),
            7: self.vector(tensor.get("signature")),
        }
        return self.table(fields | self.extra(tensor))

    def options(self, node):
        spec = operator_spec(node["code"][0])
        if node.get("options") is None or not (spec and spec.options_tag):
            return {}
        kinds = options_layout(spec.options_tag).kinds
        values = {key: value for key, value in USUAL_OPTIONS.items() if key in kinds}
        fields = self.extra(node)
        for name, value in (values | node["options"]).items():
            kind = kinds[name]
            if kind == "s":
                field = self.text(value)
            elif kind[0] == "[":
                field = self.blob(value) if kind == "[B" else self.vector(value, kind[1])
            else:
                field = (kind, ENUMS[value] if isinstance(value, str) else value)
            fields[list(kinds).index(name)] = field
        second, tag = divmod(spec.options_tag, SECOND_UNION)
        slot = 11 if second else 3
        return {slot: ("B", tag), slot + 1: ("@", self.table(fields))}

    def node(self, node):
        code = self.codes.setdefault(node["code"], len(self.codes))
        fields = {
            0: ("i", node.get("opcode_index", code)),
            1: self.vector(node["inputs"]),
            2: self.vector(node["outputs"]),
            8: self.vector(node.get("intermediates")),
        }
        if options := node.get("custom_options"):
            fields |= self.behind(options, 9) if self.tail_start else {5: self.blob(options)}
        return self.table(fields | self.options(node))

    def subgraph(self, subgraph):
        tensors = self.tables([self.tensor(tensor) for tensor in subgraph.tensors])
        nodes = self.tables([self.node(node) for node in subgraph.nodes])
        inputs, outputs = self.vector(subgraph.inputs), self.vector(subgraph.outputs)
        return self.table(
            {0: tensors, 1: inputs, 2: outputs, 3: nodes, 4: self.text(subgraph.name)}
        )

    def named(self, pairs):
        return self.tables([self.table({0: self.text(key), 1: ("i", at)}) for key, at in pairs])

    def signature(self, key, subgraph, inputs, outputs):
        inputs, outputs = self.named(inputs.items()), self.named(outputs.items())
        return self.table({0: inputs, 1: outputs, 2: self.text(key), 4: ("i", subgraph)})

    def model(self, model):
        subgraphs = self.tables([self.subgraph(subgraph) for subgraph in model.subgraphs])
        metadata = self.named([(key, self.buffer(data)) for key, data in model.metadata.items()])
        codes = [
            self.table(
                {0: ("b", min(code, 127)), 1: self.text(name), 2: ("i", version), 3: ("i", code)}
            )
            for code, name, version in self.codes
        ]
        fields = {
            0: ("i", 3),
            1: self.tables(codes),
            2: subgraphs,
            3: self.text(model.description),
            4: self.tables(self.buffers),
            6: metadata,
            7: self.tables([self.signature(**entry) for entry in model.signatures]),
        }
        self.builder.Finish(self.table(fields), b"TFL3")
        return bytes(self.builder.Output())

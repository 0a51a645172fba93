"""Ways to damage a model. Each takes a seeded `random.Random`, and says what it did."""

import numpy as np

from support.builders import ELEMENTS
from tflite_c.graph.operators import CODES, NAMES, operator_spec
from tflite_c.graph.schema import options_layout

_INTEGERS = (-(2**31), -2, -1, 0, 0, 1, 1, 2, 3, 4, 5, 7, 64, 255, 65_537, 2**24, 2**31 - 1)
_FLOATS = (0.0, -1.0, 1e-38, 1e-12, 1e-4, 1.0, 300.0, 1e12, 3e38, np.inf, np.nan)
_TYPES = "float32 float16 int8 uint8 int16 int32 int64 bool string resource int4 complex64"
_KERNELS = [name for name in NAMES if name != "CUSTOM" and not name.startswith("STABLEHLO")]


def damage_bytes(data, rng):
    """Flipped bits, random bytes, and whole words set to values that often matter."""
    data, changes = bytearray(data), []
    for _ in range(rng.choice([1, 1, 1, 2, 4, 8])):
        at, way = rng.randrange(len(data) - 3), rng.randrange(3)
        if way == 0:
            new = bytes([data[at] ^ 1 << rng.randrange(8)])
        elif way == 1:
            new = rng.randbytes(1)
        else:
            at, new = at & ~3, rng.choice(_INTEGERS).to_bytes(4, "little", signed=True)
        data[at : at + len(new)] = new
        changes.append(f"{new.hex()} at {at}")
    return bytes(data), ", ".join(changes)


def damage_structure(model, rng):
    """A well-formed file that says something wrong, which gets much further than bad bytes."""
    changes = []
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        (graph,) = rng.choices(model.subgraphs, [len(g.nodes) for g in model.subgraphs])
        changes.append(f"subgraph {graph.index} {rng.choice(_WAYS)(graph, rng)}")
    return model.build(), ", ".join(changes)


def _shape(graph, rng):
    tensor = rng.choice(graph.tensors)
    shape, way = list(tensor["shape"]), rng.randrange(6)
    if way == 0 or not shape:
        shape.insert(rng.randint(0, len(shape)), rng.choice([1, 1, 2]))
    elif way == 1:
        shape.pop(rng.randrange(len(shape)))
    elif way == 2:
        rng.shuffle(shape)
    else:
        shape[rng.randrange(len(shape))] = rng.choice(_INTEGERS)
    tensor.update(shape=shape, signature=None)
    if "data" in tensor and 0 <= np.prod(shape, dtype=float) < 10_000 and rng.random() < 0.7:
        _refit(tensor)
    return f"tensor {tensor['name']}: shape {shape}"


def _type(graph, rng):
    tensor = rng.choice(graph.tensors)
    tensor["dtype"] = rng.choice(_TYPES.split())
    if "data" in tensor and 0 <= np.prod(tensor["shape"], dtype=float) < 10_000:
        _refit(tensor)
    return f"tensor {tensor['name']}: type {tensor['dtype']}"


def _refit(tensor):
    """Give a constant as many bytes as it now needs."""
    size = ELEMENTS[str(tensor["dtype"])].byte_size(int(np.prod(tensor["shape"])))
    if size is not None:
        tensor["data"] = np.resize(np.frombuffer(tensor["data"], np.uint8), size).tobytes()


def _quantization(graph, rng):
    tensor = rng.choice([t for t in graph.tensors if "scale" in t] or graph.tensors)
    count, way = np.size(tensor.get("scale", 1)), rng.randrange(5)
    if way == 0:
        tensor.pop("scale", None)
    elif way == 1:
        tensor["zero_point"] = [rng.choice(_INTEGERS)] * count
    else:
        tensor["scale"] = [rng.choice(_FLOATS)] * count
    scale, zero_point = (np.ravel(tensor.get(key, []))[:1] for key in ("scale", "zero_point"))
    return f"tensor {tensor['name']}: scale {scale}, zero point {zero_point}"


def _value(graph, rng):
    """Sizes, axes and indices are int32 constants."""
    found = [t for t in graph.tensors if t["dtype"] == "int32" and len(t.get("data", b"")) >= 4]
    if not found:
        return _option(graph, rng)
    tensor = rng.choice(found)
    values = np.frombuffer(tensor["data"], np.int32).copy()
    values[rng.randrange(len(values))] = rng.choice(_INTEGERS)
    tensor["data"] = values.tobytes()
    return f"tensor {tensor['name']}: values {values.tolist()[:8]}"


def _option(graph, rng):
    fields = [(n, *field) for n in graph.nodes for field in _option_kinds(n).items()]
    if not fields:
        return _operand(graph, rng)
    node, name, kind = rng.choice(fields)
    choices = {"i": _INTEGERS, "f": _FLOATS, "?": (False, True), "b": range(-1, 10)}
    node["options"][name] = rng.choice(choices.get(kind, [[], [1, 2]] if "[" in kind else ["a"]))
    return f"{_label(graph, node)}: {name} = {node['options'][name]}"


def _option_kinds(node):
    kinds = options_layout(operator_spec(node["code"][0]).options_tag).kinds
    return {name: kind for name, kind in kinds.items() if kind not in ("q", "[B")}


def _operand(graph, rng):
    node = rng.choice(graph.nodes)
    side = rng.choice(["inputs"] * 4 + ["outputs"])
    indices, index = node[side], rng.randrange(-1, len(graph.tensors))
    if indices and rng.random() < 0.85:
        indices[rng.randrange(len(indices))] = index
    else:
        node[side] = rng.choice([indices[:-1], [*indices, index]])
    return f"{_label(graph, node)}: {side} {node[side]}"


def _operator(graph, rng):
    """Another operator that takes as many operands, with those options that carry over."""
    node = rng.choice(graph.nodes)
    before = _label(graph, node)
    fitting = [
        name
        for name in _KERNELS
        for spec in [operator_spec(CODES[name])]
        if len(node["inputs"]) in spec.input_counts and len(node["outputs"]) in spec.output_counts
    ]
    node["code"] = (CODES[rng.choice(fitting)], None, 1)
    kinds = _option_kinds(node)
    node["options"] = {name: value for name, value in node["options"].items() if name in kinds}
    return f"{before}: becomes {NAMES[node['code'][0]]}"


def _ends(graph, rng):
    side = rng.choice(["inputs", "outputs"])
    indices = getattr(graph, side)
    at = rng.randint(0, len(indices))
    indices[at : at + 1] = [rng.randrange(len(graph.tensors))][: rng.choice([0, 1, 1, 1])]
    return f"{side} {indices}"


def _role(graph, rng):
    tensor = rng.choice(graph.tensors)
    was_constant = tensor.pop("data", None) is not None
    if was_constant and rng.random() < 0.7:
        graph.inputs.append(graph.tensors.index(tensor))
        return f"tensor {tensor['name']}: becomes an input"
    tensor["is_variable"] = not tensor.get("is_variable")
    return f"tensor {tensor['name']}: is_variable = {tensor['is_variable']}"


def _label(graph, node):
    return f"node {graph.nodes.index(node)} ({NAMES[node['code'][0]]})"


_WAYS = [_shape, _type, _quantization, _value, _option, _operand] * 2 + [_operator, _ends, _role]

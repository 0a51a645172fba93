"""Files that are not models, damaged models, and features that the library would ignore."""

import gzip
import io
import os
import random
import zipfile

import numpy as np
import pytest

from stress.kernels import KERNEL_SAMPLES
from stress.samples import control_flow
from support.builders import ModelBuilder
from support.programs import for_old_library
from tflite_c import errors
from tflite_c.graph import estimate_cost, read_graph
from tflite_c.graph.writing import write_outline


def zipped(name):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, "{}")
    return file.getvalue()


def convolution():
    model = ModelBuilder()
    x = model.input("x", [1, 4, 4, 1])
    weights = model.constant(np.ones((2, 1, 1, 1), np.float32))
    y = model.op("CONV_2D", [x, weights, model.constant([0.0, 1.0])], [1, 4, 4, 2])
    model.output(model.op("RELU", [y]))
    model.signature("main", {"x": x}, {"y": model.outputs[0]})
    return model


def medley():
    model = convolution()
    body = model.subgraph()
    body.output(body.op("TANH", [body.input("x", [1, 4, 4, 1])]))
    model.composite(body, [0])
    model.op("DEQUANTIZE", [model.constant([1, 2], "float16")], model.tensor(None, [2]))
    model.output(model.op("DENSIFY", [model.sparse_constant(np.eye(3, dtype=np.float32))]))
    model.custom("Echo", [model.constant([b"a", b"bc"], "string")], options={"times": 2})
    blocks = (model.constant([1], "float16"), -1, 4)
    weights = model.constant([[1, 2, 3, 4]], "int4", blockwise=blocks)
    model.op("FULLY_CONNECTED", [0, weights], [4, 1])
    model.constant([1, 2], "int8", scale=[0.5, 2], axis=3)
    model.metadata["min_runtime_version"] = b"2.3.0"
    return model


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b"\x1c\0\0", "cut short"),
        (convolution().build()[:300], "cut short"),
        (convolution().build(offset_buffers=True)[:-12], "cut short"),
        (b"version https://git-lfs.github.com/spec/v1\r\noid sha256:00\r\n", "Git LFS"),
        (b"\xef\xbb\xbf\r\n\r\n<!DOCTYPE HTML><html>", "web page"),
        (zipped("model.tflite"), "zip archive"),
        (b"\0\0" + zipped("detector.tflite"), r"\.task"),
        (gzip.compress(b"model"), "gzip"),
        (b"\x08\x08\x12\x07pytorch", "ONNX"),
        (b"\x89HDF\r\n\x1a\n" + bytes(9), "Keras"),
        (zipped("config.json"), "Keras"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_named(tmp_path, content, words):
    (tmp_path / "m").write_bytes(content)
    for source in (tmp_path / "m", content):
        with pytest.raises(errors.ModelError, match=f"(model: it|seems to be) .*{words}"):
            read_graph(source)


def test_other_sources(tmp_path):
    with pytest.raises(errors.ModelError, match="is a directory"):
        read_graph(tmp_path)
    with pytest.raises(errors.ModelNotFoundError):
        read_graph(tmp_path / "absent")
    with pytest.raises(errors.DTypeError):
        read_graph(3)


@pytest.mark.parametrize(
    ("part", "index", "change", "words"),
    [
        ("tensors", 0, {"shape": [-1, 4]}, "negative shape"),
        ("tensors", 0, {"shape": [2**20, 2**20]}, "past the limit"),
        ("tensors", 0, {"shape": [1] * 33}, "dimensions"),
        ("tensors", 1, {"buffer": 99}, "buffer outside"),
        ("tensors", 1, {"shape": [3, 1, 1, 1]}, "stores 8 bytes"),
        ("tensors", 1, {"shape": [2]}, "not of 4 dimensions"),
        ("tensors", 1, {"is_variable": True}, "has stored data"),
        ("tensors", 1, {"scale": [1, 1, 1]}, "3 quantization scales"),
        ("tensors", 1, {"dtype": "int32", "scale": np.nan}, "not finite"),
        ("tensors", 1, {"scale": [1, 1], "zero_point": 0}, "unequal numbers"),
        ("tensors", 1, {"blockwise": (99, -1, 1)}, "does not exist"),
        ("tensors", 2, {"dtype": "string"}, "2 strings"),
        ("tensors", 2, {"shape": [1], "data": bytes(4)}, "bias of 1"),
        (
            "tensors",
            2,
            {"sparsity": {"order": [0], "block_map": [], "levels": [([0, 2], [0, 2])]}},
            "indices do not fit",
        ),
        ("nodes", 0, {"opcode_index": 7}, "operator outside"),
        ("nodes", 0, {"inputs": [0]}, "cannot have 1 inputs"),
        ("nodes", 0, {"inputs": [0, -1, 2]}, "lacks its input 1"),
        ("nodes", 0, {"inputs": [0, 50, 2]}, "does not exist"),
        ("nodes", 0, {"inputs": [4, 1, 2]}, "before anything writes"),
        ("nodes", 0, {"options": None}, "lacks its options"),
        ("nodes", 0, {"options": {"dilation_h_factor": 0}}, "dilation_h_factor = 0"),
        ("nodes", 1, {"outputs": [1]}, "already has a value"),
        ("nodes", 1, {"outputs": [3]}, "already has a value"),
        ("signatures", 0, {"subgraph": 1}, "does not exist"),
        ("signatures", 0, {"inputs": {"x": 9}}, "not an input"),
    ],
)
def test_damage_is_found(part, index, change, words):
    model = convolution()
    getattr(model, part)[index].update(change)
    with pytest.raises(errors.ModelError, match=words):
        read_graph(model.build())


@pytest.mark.parametrize(("callee", "words"), [(0, "itself"), (5, "not exist"), (1, "differ")])
def test_bad_calls(callee, words):
    model = convolution()
    model.subgraph().input()
    model.op("CALL_ONCE", [], (), init_subgraph_index=callee)
    with pytest.raises(errors.ModelError, match=words):
        read_graph(model.build())


@pytest.mark.parametrize(
    ("part", "change", "words"),
    [
        ("tensors", {"extra": {10: 1}, "buffer": 0}, "external files"),
        ("tensors", {"extra": {11: 1}}, "tensor fields"),
        ("tensors", {"extra": {11: [0]}}, "tensor fields"),
        ("tensors", {"extra": {11: [], 12: 4}}, "tensor fields"),
        ("tensors", {"type": 99}, "type_99"),
        ("tensors", {"blockwise": (2, -1, 1), "details_type": 3}, "multi-axis"),
        ("nodes", {"extra": {7: 1}}, "options of CONV_2D"),
    ],
)
def test_newer_features_are_described_but_not_run(part, change, words):
    model = convolution()
    getattr(model, part)[1 if part == "tensors" else 0].update(change)
    graph = read_graph(model.build())
    with pytest.raises(errors.ModelError, match=words):
        for_old_library(graph)


def test_a_vector_shared_by_many_tables_is_refused():
    model = ModelBuilder()
    model.constant(np.zeros(10**5, np.uint8))
    for _ in range(100):
        model.tensor("x")
    graph = read_graph(model.build())
    data = bytearray(graph.data)
    shared = int(graph.buffers.starts[1]) - 4
    for tensor in graph.subgraphs[0].tensors[1:]:
        vtable = tensor.table - int(np.frombuffer(data, np.int32, 1, tensor.table)[0])
        name_field = tensor.table + data[vtable + 10]
        data[name_field : name_field + 4] = (shared - name_field).to_bytes(4, "little")
    with pytest.raises(errors.ModelError, match="overlap"):
        read_graph(data)


@pytest.mark.filterwarnings("error")
def test_mutated_models_raise_only_our_errors():
    seeds = [medley().build(), medley().build(offset_buffers=True), convolution().build()]
    rng = random.Random(os.environ.get("TFLITE_C_FUZZ_SEED", "0"))
    outcomes = set()
    for _ in range(int(os.environ.get("TFLITE_C_FUZZ_INPUTS", "1500"))):
        data = bytearray(rng.choice(seeds))
        for _ in range(rng.choice([1, 1, 2, 8])):
            at = rng.randrange(len(data) // 4) * 4
            word = rng.choice([0, 1, 2, 64, 2**31 - 1, 2**31, 2**32 - 1]).to_bytes(4, "little")
            if rng.random() < 0.3:
                data[at : at + 4] = word
            else:
                data[at + rng.randrange(4)] ^= 1 << rng.randrange(8)
        try:
            graph = read_graph(data[: rng.randrange(len(data))] if rng.random() < 0.05 else data)
            _ = graph.files, graph.min_runtime_version, graph.is_stateful, estimate_cost(graph)
            write_outline(graph, for_old_library(graph).subgraphs)
            outcomes.add("accepted")
        except errors.ModelError:
            outcomes.add("refused")
    assert outcomes == {"accepted", "refused"}


@pytest.mark.parametrize(
    ("sample", "tensor", "change", "words"),
    [
        ("SUM float32", -1, {"dtype": "string"}, "cannot turn float32 into string"),
        ("MUL int16", -1, {"dtype": "uint8"}, "cannot turn int16 into uint8"),
        ("SOFTMAX int16", -1, {"dtype": "int8"}, "cannot turn int16 into int8"),
        ("FULLY_CONNECTED float32", 1, {"dtype": "int4", "data": bytes(8)}, "without quant"),
        ("DEQUANTIZE int8", -1, {"dtype": "int8"}, "cannot give int8"),
        ("TILE float32", 1, {"data": np.int32([1, 1, 1, 2**24]).tobytes()}, "file says"),
        ("CONV_2D float32", 0, {"dtype": "resource"}, "cannot compute with resource"),
        ("LESS float32", -1, {"dtype": "float32"}, "cannot give float32"),
        ("TILE float32", 1, {"dtype": "float32"}, "cannot take float32"),
        ("MUL int8", 0, {"scale": -1}, "negative quantization scale"),
        ("CONV_2D int8", 1, {"scale": [1, 1, -1, 1]}, "negative quantization scale"),
        ("QUANTIZE uint8", 0, {"zero_point": -3}, "out of range"),
    ],
)
def test_operands_that_a_kernel_would_crash_on(sample, tensor, change, words):
    model = KERNEL_SAMPLES[sample]()
    read_graph(model.build())
    model.tensors[tensor].update(change)
    with pytest.raises(errors.ModelError, match=words):
        read_graph(model.build())


@pytest.mark.parametrize("layer", range(3))
@pytest.mark.parametrize(
    ("place", "change", "words"),
    [
        (0, {"data": np.int32([0, 0]).tobytes()}, "not a permutation"),
        (0, {"data": bytes(4)}, "stores 4 bytes"),
        (1, {"shape": [-2, 2]}, "negative shape"),
        (2, {"zero_point": 128}, "zero point 128"),
        (2, {"scale": 0}, "scale 0"),
        (2, {"dtype": "bool"}, "into bool"),
    ],
)
def test_damage_is_found_in_any_of_equal_layers(layer, place, change, words):
    model = ModelBuilder()
    x = model.input("x", [2, 2], "int8", scale=0.5)
    for _ in range(3):
        x = model.op("MUL", [model.op("TRANSPOSE", [x, model.constant([1, 0])]), 0])
    read_graph(model.build())
    model.tensors[1 + 3 * layer + place].update(change)
    with pytest.raises(errors.ModelError, match=words):
        read_graph(model.build())


@pytest.mark.parametrize(
    ("sample", "plain"),
    [("ADD int8", [-1]), ("SUB uint8", [0, 1, 2]), ("ADD int16", [-1]), ("LESS int8", [0])],
)
def test_small_integers_that_lack_a_scale(sample, plain):
    model = KERNEL_SAMPLES[sample]()
    for index in plain:
        del model.tensors[index]["scale"]
    with pytest.raises(errors.ModelError, match="have no"):
        read_graph(model.build())


def test_a_loop_body_cannot_be_an_entry_point():
    model = control_flow()
    model.subgraphs[2].signature("body", {}, {})
    with pytest.raises(errors.ModelError, match="also an entry point"):
        read_graph(model.build())


def test_a_variable_keeps_its_type():
    model = ModelBuilder()
    setup = model.subgraph()
    model.op("CALL_ONCE", [], (), init_subgraph_index=setup.index)
    first, second = (
        part.op("VAR_HANDLE", [], part.tensor("v", [], "resource"), shared_name="v")
        for part in (model, setup)
    )
    model.output(model.op("READ_VARIABLE", [first], model.tensor("y", [1])))
    setup.op("ASSIGN_VARIABLE", [second, setup.constant([True])], ())
    with pytest.raises(errors.ModelError, match="variable of float32 for bool"):
        read_graph(model.build())

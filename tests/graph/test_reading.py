"""What `read_graph` reports about sound models."""

import io
import runpy
import zipfile
from pathlib import Path

import numpy as np
import pytest

from support.builders import ModelBuilder
from tflite_c import errors
from tflite_c.graph import estimate_cost, missing_operators_error, read_graph, schema_tables
from tflite_c.graph.operators import NAMES, operator_spec
from tflite_c.graph.schema import options_layout

FULLY_CONNECTED = 9


def dense():
    model = ModelBuilder("a layer")
    x = model.input("größe", [1, 4], "int8", signature=[-1, 4], scale=0.5, zero_point=-3)
    weights = model.constant(np.arange(12, dtype=np.int8).reshape(3, 4), scale=[1, 2, 4], axis=0)
    y = model.op("FULLY_CONNECTED", [x, weights, -1], [1, 3], version=4, keep_num_dims=True)
    model.output(y)
    model.signature("layer", {"x": x}, {"y": y})
    model.metadata["min_runtime_version"] = b"2.3.0\0\0\0"
    return model


def test_structure():
    graph = read_graph(dense().build())
    (main,) = graph.subgraphs
    x, weights, _ = main.tensors
    (node,) = main.operators
    assert (main.name, main.inputs, main.outputs) == ("main", (0,), (2,))
    assert (x.name, x.shape, x.shape_signature, x.dtype) == ("größe", (1, 4), (-1, 4), np.int8)
    assert (x.quantization.scale, x.quantization.zero_point) == (0.5, -3)
    assert weights.quantization.scales.tolist() == [1, 2, 4]
    assert (node.name, node.version, node.inputs) == ("FULLY_CONNECTED", 4, (0, 1, -1))
    assert node.options.keep_num_dims is True
    assert graph.signatures == {"layer": ("layer", 0, {"x": 0}, {"y": 2})}
    assert (graph.description, graph.min_runtime_version, graph.files) == ("a layer", "2.3.0", {})
    assert estimate_cost(graph) == 12


def test_the_copy_is_private_and_aligned_and_not_copied_again(tmp_path):
    path, data = tmp_path / "modèle.tflite", dense().build()
    path.write_bytes(data)
    given = bytearray(data)
    graphs = [read_graph(path), read_graph(str(path)), read_graph(given)]
    path.write_bytes(b"")
    given.clear()
    for graph in graphs:
        assert graph.data.tobytes() == data
        assert graph.data.ctypes.data % 64 == 0


@pytest.mark.parametrize("offset_buffers", [False, True])
@pytest.mark.parametrize(
    ("dtype", "value"),
    [("float16", [0.5, 2]), ("int4", [-8, 7, 1]), ("string", [b"", b"a\0b"]), ("int64", 2**40)],
)
def test_constant_values(dtype, value, offset_buffers):
    model = ModelBuilder()
    model.constant(value, dtype)
    read = read_graph(model.build(offset_buffers)).subgraphs[0].tensors[0].value()
    assert read.tolist() == value
    assert not read.flags.writeable


def test_block_sparse_value():
    model = ModelBuilder()
    levels = [2, ([0, 1, 2], [1, 0]), 2]
    sparsity = {"order": [0, 1, 2], "block_map": [1], "levels": levels}
    model.tensor("w", [2, 4], data=np.float32([1, 2, 3, 4]).tobytes(), sparsity=sparsity)
    value = read_graph(model.build()).subgraphs[0].tensors[0].value()
    assert value.tolist() == [[0, 0, 1, 2], [3, 4, 0, 0]]


def test_packed_files():
    file = io.BytesIO(dense().build())
    with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
    data = bytearray(file.getvalue())
    assert read_graph(data).files == {"labels.txt": b"cat\ndog\n"}
    size_field = data.rindex(b"PK\x01\x02") + 24
    data[size_field : size_field + 4] = (2**31).to_bytes(4, "little")
    with pytest.raises(errors.ModelError, match="would unpack"):
        _ = read_graph(data).files


@pytest.mark.parametrize("assigned_in_main", [False, True])
def test_only_assignments_after_initialization_make_state(assigned_in_main):
    model = ModelBuilder()
    setup = model.subgraph()
    model.op("CALL_ONCE", [], (), init_subgraph_index=setup.index)
    for subgraph in (setup, model) if assigned_in_main else (setup,):
        handle = subgraph.op("VAR_HANDLE", [], subgraph.tensor("v", [], "resource"))
        subgraph.op("ASSIGN_VARIABLE", [handle, subgraph.constant(1.0)], ())
    graph = read_graph(model.build())
    assert (graph.has_resources, graph.is_stateful) == (True, assigned_in_main)


def test_missing_operators_are_listed_together():
    model = ModelBuilder()
    x = model.input()
    for name in ("Sinh", "Sinh", "FlexErf", "edgetpu-custom-op"):
        model.custom(name, [x])
    model.op("ABS", [x], version=99)
    model.op(300, [x])
    nodes = read_graph(model.build()).subgraphs[0].operators
    _, custom, flex, edge_tpu, new = str(
        missing_operators_error(nodes, "TensorFlow Lite 2.17.1", has_newer=True)
    ).splitlines()
    assert "Custom: 'Sinh'. " in custom
    assert "'FlexErf'" in flex
    assert "ExternalDelegate" in edge_tpu
    assert "ABS version 99, BUILTIN_300 version 1. TensorFlow Lite 2.17.1" in new


def assert_read_as_generated(data):
    """Compare all that we read with what upstream's own generated reader gives."""
    generated = pytest.importorskip("ai_edge_litert.schema_py_generated")
    expected = generated.ModelT.InitFromPackedBuf(data, 0)
    for ours, theirs in zip(read_graph(data).subgraphs, expected.subgraphs, strict=True):
        for tensor, other in zip(ours.tensors, theirs.tensors or [], strict=True):
            assert tensor.name == (other.name or b"").decode()
            assert tensor.shape == tuple(() if other.shape is None else other.shape)
        for node, other in zip(ours.operators, theirs.operators or [], strict=True):
            assert node.inputs == tuple(() if other.inputs is None else other.inputs)
            if table := other.builtinOptions or other.builtinOptions2:
                assert_same_options(node.options, vars(table))


def assert_same_options(options, stored):
    read = {name.replace("_", ""): value for name, value in options.items()}
    read = {name: value for name, value in read.items() if not name.startswith("deprecated")}
    assert read.keys() == {name.lower() for name in stored}
    for name, expected in stored.items():
        value = read[name.lower()]
        value = value.encode() if isinstance(value, str) else value
        if isinstance(value, bytes | tuple):
            assert list(value) == list(() if expected is None else expected), name
        else:
            assert value == expected, name


def test_public_models_read_as_in_the_generated_schema(data_dir):
    paths = [*data_dir.glob("models/*/*.tflite"), *data_dir.glob("models/*/*.bin")]
    assert paths
    for path in (path for path in paths if path.name != "0_subgraphs.bin"):
        assert_read_as_generated(path.read_bytes())


@pytest.mark.parametrize("filled", [False, True])
def test_every_options_table_reads_as_in_the_generated_schema(monkeypatch, filled):
    monkeypatch.setattr("tflite_c.graph.reading.check_model", lambda *_: [])
    model = ModelBuilder()
    for code in filter(operator_spec, range(len(NAMES))):
        kinds = options_layout(operator_spec(code).options_tag).kinds
        values = {
            name: {"?": slot % 2, "s": name, "[B": name.encode(), "[?": [1, 0]}.get(
                kind, [slot, 7] if kind[0] == "[" else slot + 2
            )
            for slot, (name, kind) in enumerate(kinds.items() if filled else ())
        }
        model.op(code, [], ())
        model.nodes[-1]["options"] = values
    assert_read_as_generated(model.build())


def test_the_schema_tables_are_what_their_script_writes():
    pytest.importorskip("ai_edge_litert")
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts/generate_schema.py"))
    committed = Path(schema_tables.__file__).read_text()
    if not committed.startswith(script["HEADER"]):
        pytest.skip("another version of ai-edge-litert is installed")
    assert script["module_text"]() == committed


def test_every_shared_model_is_read(data_dir):
    paths = sorted(data_dir.rglob("*.tflite"))
    assert paths
    assert [path for path in paths if read_graph(path, mmap=True).unsupported] == []

import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tflite_c as tfl
from support.builders import ModelBuilder
from support.tool_helpers import loop_model, mixed_model
from tflite_c.engines.shared.session import NativeSession

pytestmark = pytest.mark.usefixtures("engine")


@pytest.fixture(params=["bundled", "old"])
def library(request):
    if request.param == "old" and not os.environ.get("TFLITE_C_TEST_OLD_LIBRARY"):
        pytest.skip("TFLITE_C_TEST_OLD_LIBRARY is not set")
    return os.environ["TFLITE_C_TEST_OLD_LIBRARY"] if request.param == "old" else None


def test_nodes_and_partitions(library):
    delegation = tfl.Interpreter(mixed_model().build(), library=library).delegation()
    assert [(n.index, n.name, n.delegate, n.partition) for n in delegation.nodes] == [
        (0, "ADD", "XNNPACK", 0),
        (1, "ABS", "XNNPACK", 0),
        (2, "CUMSUM", None, None),
        (3, "MUL", "XNNPACK", 1),
    ]
    assert (delegation.partitions, delegation.share) == (2, 0.75)
    assert not delegation.fully_delegated
    assert [node.name for node in delegation.left] == ["CUMSUM"]


def test_all_or_nothing(digits_path, library):
    on, off = (
        tfl.Interpreter(digits_path, xnnpack=x, library=library).delegation() for x in (True, False)
    )
    assert (on.share, on.partitions, on.fully_delegated) == (1, 1, True)
    assert (off.share, off.partitions, off.fully_delegated) == (0, 0, False)


@given(st.lists(st.booleans(), min_size=1, max_size=12))
def test_any_chain(taken):
    model = ModelBuilder()
    x = model.input("x", [1, 4])
    for is_taken in taken:
        x = model.op("ADD", [x, x]) if is_taken else model.op("CUMSUM", [x, model.constant(1)])
    model.output(x)
    delegation = tfl.Interpreter(model.build()).delegation()
    assert [node.delegate == "XNNPACK" for node in delegation.nodes] == taken
    assert delegation.partitions == np.count_nonzero(np.diff([0, *taken]) == 1)


def test_float16_weights_keep_the_numbers_of_the_file(library):
    model = ModelBuilder()
    x, halves = model.input("x", [1, 4]), model.constant(np.ones((4, 4), np.float16))
    weights = model.op("DEQUANTIZE", [halves], model.tensor("weights", [4, 4]), version=3)
    model.output(model.op("FULLY_CONNECTED", [x, weights, model.constant(np.zeros(4, "f"))]))
    shared = tfl.Model(model.build())
    delegation = tfl.Interpreter(shared, library=library).delegation()
    assert [(node.index, node.where) for node in delegation.nodes] == [
        (0, "XNNPACK"),
        (1, "XNNPACK"),
    ]
    assert delegation.fully_delegated and delegation.share == 1


def test_a_node_split_between_backends():
    model = ModelBuilder()
    body = model.subgraph()
    inner = body.input("inner", [1, 4])
    body.output(body.op("CUMSUM", [body.op("ADD", [inner, inner]), body.constant(1)]))
    model.output(model.composite(body, [model.input("x", [1, 4])]))
    delegation = tfl.Interpreter(model.build(), engine="tflite").delegation()
    (node,) = delegation.nodes
    assert (node.name, node.delegate, node.where) == (
        "STABLEHLO_COMPOSITE",
        None,
        "XNNPACK+default",
    )
    assert delegation.share == 0.5 and not delegation.fully_delegated


def test_the_body_of_a_loop():
    delegation = tfl.Interpreter(loop_model().build()).delegation()
    assert [node.where for node in delegation.nodes] == ["default"]
    assert [called.subgraph for called in delegation.called] == [1, 2]
    assert delegation.called[1].nodes[1].delegate == "XNNPACK"


def test_a_signature_reports_its_own_subgraph():
    model = mixed_model()
    other = model.subgraph()
    x = other.input("x", [4])
    other.output(other.op("ADD", [x, x]))
    other.signature("double", {"x": x}, {"y": other.outputs[0]})
    delegation = tfl.Interpreter(model.build()).signatures["double"].delegation()
    assert (delegation.subgraph, len(delegation.nodes), delegation.share) == (1, 1, 1)


def test_a_delegate_that_nobody_asked_for(digits_path, monkeypatch):
    allocate = NativeSession.allocate

    def apply_unasked(session, *arguments):
        session.settings = session.settings._replace(xnnpack=tfl.XNNPack())
        assert not session._apply_xnnpack(session.handle.pointer)
        return allocate(session, *arguments)

    monkeypatch.setattr(NativeSession, "allocate", apply_unasked)
    delegation = tfl.Interpreter(digits_path, xnnpack=False, engine="tflite").delegation()
    assert {node.delegate for node in delegation.nodes} == {"XNNPACK"}


def test_results_survive_the_question(digits_path):
    net = tfl.Interpreter(digits_path)
    (before,) = net.run(np.ones((1, 8, 8, 1), np.float32))
    net.delegation()
    np.testing.assert_array_equal(net.outputs[0].numpy(), before)
    net.close()
    with pytest.raises(tfl.ClosedError):
        net.delegation()

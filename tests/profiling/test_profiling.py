import json
import os
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tflite_c as tfl
from support.builders import ModelBuilder
from support.tool_helpers import loop_model, mixed_model
from tflite_c.core.engine import BEGIN, END, KERNEL
from tflite_c.engines.shared.profiler import NativeProfiler
from tflite_c.graph.editing import make_node
from tflite_c.profiling.timeline import TimelineReader
from tflite_c.profiling.xnnpack_kernels import match_kernels

pytestmark = pytest.mark.usefixtures("engine")


@pytest.mark.parametrize("xnnpack", [True, False])
def test_every_node_is_timed(xnnpack):
    profile = tfl.Interpreter(mixed_model().build(), xnnpack=xnnpack).profile(runs=3)
    fast = "XNNPACK" if xnnpack else "default"
    assert [(op.node, op.name, op.backend, op.calls) for op in profile.operators] == [
        (0, "ADD", fast, 1),
        (1, "ABS", fast, 1),
        (2, "CUMSUM", "default", 1),
        (3, "MUL", fast, 1),
    ]
    assert profile.runs == 3
    assert sum(entry.time_us for entry in profile.by_type) == pytest.approx(profile.total_us)


def test_types_add_up_their_nodes(digits_path):
    profile = tfl.Interpreter(digits_path).profile(np.zeros((2, 8, 8, 1), np.float32))
    convolutions = [op.time_us for op in profile.operators if op.name == "CONV_2D"]
    by_name = {entry.name: entry for entry in profile.by_type}
    assert by_name["CONV_2D"] == ("CONV_2D", 3, sum(convolutions))
    assert profile.runs >= 5


def test_recorded_events_become_times():
    """Nanoseconds, with 100 for each callback. The library numbers the partitions 4 and 5."""
    net = tfl.Interpreter(mixed_model().build())
    session, profiler = net._ref.executor.session, NativeProfiler()
    profiler.watch(session)
    events = [
        (0, BEGIN, 4, 0),
        (10_100, KERNEL, b"Add (ND, F32)", 6),
        (19_000, KERNEL, b"Abs (NC, F32)", 3),
        (20_000, END, 0, 0),
        (21_000, BEGIN, 2, 0),
        (23_100, END, 0, 0),
    ]
    stretches = TimelineReader(net.model.graph, session, profiler).read(sum(events, ()), 100)
    assert [stretch[1:] for stretch in stretches] == [
        (0, 10, None),
        (0, 6.5, 6.5),
        (6.5, 10, 3.5),
        (10, 12, 2),
    ]


def test_a_loop_leaves_out_the_time_of_its_body():
    profile = tfl.Interpreter(loop_model().build()).profile(np.int32([0]), np.ones(4, "f"), runs=1)
    calls = {(op.subgraph, op.name): op.calls for op in profile.operators}
    assert calls == {(0, "WHILE"): 1, (1, "LESS"): 4, (2, "ADD"): 3, (2, "MUL"): 3}
    assert profile.timeline[0].operator.name == "WHILE"
    assert profile.timeline[0].duration_us == pytest.approx(profile.total_us)


def test_it_runs_on_what_the_inputs_hold():
    net = tfl.Interpreter(loop_model().build())
    net.inputs["i"].set([-2])
    assert {op.calls for op in net.profile(runs=1).operators if op.subgraph == 2} == {5}


def test_an_endless_loop_is_refused(monkeypatch):
    monkeypatch.setattr(NativeProfiler, "most_events", 1000)
    net = tfl.Interpreter(loop_model().build())
    with pytest.raises(tfl.UnsupportedError, match="too many to profile"):
        net.profile(np.int32([-(2**31)]), np.ones(4, "f"))


def test_the_interpreter_is_left_alone():
    model = ModelBuilder()
    x, state = model.input("x", [1, 1]), model.tensor("state", [1, 1], is_variable=True)
    weight = model.constant([[1.0]])
    model.output(model.op("RNN", [x, weight, weight, model.constant([0.0]), state]))
    net = tfl.Interpreter(model.build())
    assert net.run([[1.0]])[0] == 1
    session = net._ref.executor.session
    net.profile([[5.0]], runs=4)
    assert net._ref.executor.session is session and not session.contexts[0].pointer.profiler
    net.invoke()
    assert net.outputs[0].numpy() == 2


def test_slices_of_a_trace_nest(tmp_path):
    net = tfl.Interpreter(loop_model().build())
    net.profile(np.int32([-50]), np.ones(4, "f"), runs=3).save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    slices = [(e["ts"], e["ts"] + e["dur"]) for e in events if e["ph"] == "X"]
    assert {"WHILE", "MUL", "XNNPACK partition"} <= {event["name"] for event in events}
    for (start, end), (next_start, next_end) in pairwise(slices):
        assert start <= next_start and (next_end <= end or end <= next_start)


@pytest.mark.parametrize("runs", [0, -1, 1.5, "3"])
def test_bad_runs(digits_path, runs):
    with pytest.raises(tfl.ArgumentError, match="runs"):
        tfl.Interpreter(digits_path).profile(runs=runs)


def test_a_library_without_a_profiler(digits_path):
    if not os.environ.get("TFLITE_C_TEST_OLD_LIBRARY"):
        pytest.skip("TFLITE_C_TEST_OLD_LIBRARY is not set")
    net = tfl.Interpreter(digits_path, library=os.environ["TFLITE_C_TEST_OLD_LIBRARY"])
    with pytest.raises(tfl.UnsupportedError, match="profiling"):
        net.profile()
    net.invoke()


KERNELS = {"CONV_2D": "Convolution", "PAD": "Constant Pad", "RELU": "Clamp", "RESHAPE": "Copy"}


@given(st.lists(st.tuples(st.sampled_from(list(KERNELS)), st.booleans())))
def test_a_kernel_is_never_given_to_the_wrong_node(chain):
    nodes = [make_node(name, [], []) for name, _ in chain]
    ran = [node for node, (_, fused) in zip(nodes, chain, strict=True) if not fused]
    matched = match_kernels([f"{KERNELS[node.name]} (NC, F32)" for node in ran], nodes)
    assert all(found in (None, node) for found, node in zip(matched, ran, strict=True))
    assert len(ran) < len(nodes) or matched == nodes


def test_kernels_that_xnnpack_adds():
    node = make_node("FULLY_CONNECTED", [], [])
    kernels = ["Convert (NC, F32, F16)", "Convert (NC, F16, QD8)", "Fully Connected (NC)", "New"]
    assert match_kernels(kernels, [node]) == [None, node, node, None]


def test_a_real_model_with_fused_and_folded_nodes(data_dir):
    net = tfl.Interpreter(data_dir / "models/mediapipe/face_detection_short_range.tflite", 1)
    timed = {op.node for op in net.profile(runs=1).operators}
    assert None not in timed
    assert {n.index for n in net.model.subgraphs[0].operators if "CONV" in n.name} <= timed


def test_another_delegates_partition_is_one_entry():
    class Accumulator(tfl.Delegate):
        def supports(self, node, context):
            return node.name == "CUMSUM"

        def invoke(self, partition, values):
            (node,) = partition.nodes
            return {node.outputs[0]: values[node.inputs[0]].cumsum(1)}

    net = tfl.Interpreter(mixed_model().build(), delegates=[Accumulator()])
    assert [n.delegate for n in net.delegation().nodes][1:] == ["XNNPACK", "Accumulator", "XNNPACK"]
    timed = [(op.node, op.name) for op in net.profile(runs=1).operators]
    assert timed == [(0, "ADD"), (1, "ABS"), (None, "Accumulator partition"), (3, "MUL")]

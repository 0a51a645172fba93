"""Each known fault: the right answer with its quirk, and the fault itself without."""

import sys
from pathlib import Path

import numpy as np
import pytest

import tflite_c as tfl
from support.builders import ModelBuilder
from support.faults import FAULTS
from tflite_c.engines.litert.library import is_bundled


@pytest.mark.parametrize("xnnpack", [True, False])
@pytest.mark.parametrize("name", FAULTS)
def test_the_answer_is_right(name, engine, xnnpack):
    FAULTS[name].check(xnnpack=xnnpack)


def has_avx2_kernels():
    flags = Path("/proc/cpuinfo").read_text().split() if sys.platform == "linux" else []
    return "avx2" in flags and "avx512f" not in flags


@pytest.mark.skipif(not has_avx2_kernels(), reason="the faults were seen with the AVX2 kernels")
def test_each_quirk_is_still_needed(engine, run_python):
    """After an upgrade, the names that this prints are those of faults that are gone."""
    code = """
        from support.fault_checks import shows_without_its_quirk
        from support.faults import FAULTS
        engine = sys.argv[1]
        for name, case in FAULTS.items():
            if engine in case.shown_by and not shows_without_its_quirk(case, engine):
                print(name)
        """
    assert run_python(code, engine).stdout.split() == []


@pytest.mark.skipif(not is_bundled(), reason="this platform has no libLiteRt")
@pytest.mark.parametrize(
    ("name", "dtype", "shape", "operand", "expected"),
    [
        ("MEAN", "float16", (2, 4), [1], np.ones(2)),
        ("PAD", "float32", (1,) * 6, [[0, 1]] * 6, np.pad(np.ones((1,) * 6), (0, 1))),
        ("BATCH_MATMUL", "float32", (2,) * 6, np.ones((2,) * 6, "f"), np.full((2,) * 6, 2)),
    ],
)
def test_a_node_that_only_xnnpack_has_is_left_to_it(name, dtype, shape, operand, expected):
    model = ModelBuilder()
    operands = [model.input("x", shape, dtype), model.constant(operand)]
    model.output(model.op(name, operands, list(expected.shape)))
    (found,) = tfl.Interpreter(model.build(), engine="litert").run(np.ones(shape, dtype))
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("name", "dtype", "operands"),
    [("MEAN", "float16", [[0]]), ("STRIDED_SLICE", "float32", [[0] * 6, [1] * 6, [1] * 6])],
)
def test_what_the_tflite_library_lacks_is_refused_with_the_cure(name, dtype, operands):
    model = ModelBuilder()
    model.output(model.op(name, [model.input("x", [1] * 6, dtype), *map(model.constant, operands)]))
    with pytest.raises(tfl.ModelError, match='Use engine="litert"'):
        tfl.Interpreter(model.build(), engine="tflite")


def test_a_window_with_damaged_padding_is_refused(engine, run_python):
    code = """
        from support.builders import ModelBuilder
        for before in (1, 158 << 32 | 1):
            m = ModelBuilder()
            body = m.subgraph()
            body.output(body.op("ADD", [body.input("a"), body.input("b")]))
            ones = dict.fromkeys(["window_strides", "base_dilations", "window_dilations"], [1, 1])
            window = {"window_dimensions": [1, 2], "padding": [0, 0, before, 0], **ones}
            operands = [m.input("x", [1, 3]), m.constant(0.0)]
            m.output(m.op("STABLEHLO_REDUCE_WINDOW", operands, body_subgraph_index=1, **window))
            try:
                print(tfl.Interpreter(m.build()).run([[1, 2, 3]])[0].tolist())
            except tfl.ShapeError as error:
                print(error)
        """
    sound, damaged = run_python(code).stdout.splitlines()
    assert sound == "[[1.0, 3.0, 5.0]]"
    assert "more values than a tensor can hold" in damaged


def test_a_repair_towards_a_zero_point_out_of_range_does_not_crash(run_python):
    code = """
        from support.builders import ModelBuilder
        m = ModelBuilder()
        operands = [m.input("x", [2], "int8", scale=0.5), m.constant([[0, 1]])]
        m.output(m.op("PAD", operands, m.tensor("y", [3], "int8", scale=0.5, zero_point=-200)))
        print(*tfl.Interpreter(m.build(), engine="tflite").run(np.int8([100, 110]))[0])
        """
    assert run_python(code).stdout.split() == ["-100", "-90", "-128"]

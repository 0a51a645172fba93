"""`tfl.benchmark`, with real child processes."""

import hashlib
import json
import os
import time

import numpy as np
import pytest

import tflite_c as tfl
from support.builders import ModelBuilder
from support.plugin_builder import compile_plugin
from support.tool_helpers import detector, rewritten_model

QUICK = {"threads": 1, "runs": 5, "warmup_runs": 0}


class Unpickles:
    """Stands in for a delegate that does something bad as the child loads it."""

    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


def test_a_report_has_every_configuration_in_interleaved_rounds(digits_path):
    steps = []
    report = tfl.benchmark(
        digits_path, threads=[2, 1], runs=12, warmup_runs=1, progress=lambda *s: steps.append(s)
    )
    assert [(r.backend, r.threads, r.delegated_share) for r in report.results] == [
        ("default", 1, 0),
        ("default", 2, 0),
        ("xnnpack", 1, 1),
        ("xnnpack", 2, 1),
    ]
    baseline = report.results[0]
    for result in report.results:
        assert 0 < result.median_us <= result.p90_us <= result.p99_us
        assert result.calls == 12 and result.load_us > 0 and not result.implicit_xnnpack
    for result in report.results[1:]:
        assert result.speedup.ratio == pytest.approx(baseline.median_us / result.median_us)
        assert result.speedup.low < result.speedup.ratio < result.speedup.high
    ratio = report.results[1].median_us / report.results[3].median_us
    assert report.results[3].speedup_at_equal_threads.ratio == pytest.approx(ratio)
    ((output,),) = [comparison.outputs for comparison in report.comparisons]
    assert output.relative < 1e-4 and output.top1_agreement == 1
    assert report.sha256 == hashlib.sha256(digits_path.read_bytes()).hexdigest()
    assert report.best in report.results and not report.failures
    assert json.loads(json.dumps(report.as_dict()))["results"][2]["backend"] == "xnnpack"

    done, names = zip(*steps, strict=True)
    assert list(done) == sorted(done) and done[-1] == 1
    assert names.count("round 1 of 10") == names.count("round 10 of 10") == 4


def test_the_differences_are_those_of_the_two_backends(digits_path):
    x = np.random.default_rng(0).random((3, 8, 8, 1), np.float32)
    report = tfl.benchmark(digits_path, inputs=x, **QUICK)
    a, b = (tfl.Interpreter(digits_path, 1, xnnpack=on).run(x)[0] for on in (True, False))
    assert report.comparisons[0].outputs[0].absolute == np.abs(a.astype(float) - b).max()
    assert report.inputs == (("image", "float32", x.shape, (-1, 8, 8, 1), False),)


def test_the_line_of_python_makes_that_interpreter(digits_path):
    report = tfl.benchmark(
        digits_path,
        backends="xnnpack",
        xnnpack=tfl.XNNPack(tfl.WeightsCache(), qs8=False),
        signature="serving_default",
        shapes={"image": (2, 8, 8, 1)},
        **QUICK,
    )
    names = {"tfl": tfl}
    exec(report.best.code, names)
    assert names["net"].inputs[0].shape == (2, 8, 8, 1) and "qs8=False" in report.best.code
    assert not report.comparisons


def test_a_stateful_model_is_compared_from_a_fresh_state():
    model = ModelBuilder()
    state = model.tensor("state", [1, 1], is_variable=True)
    one = model.constant(np.ones((1, 1), np.float32))
    inputs = [model.input("x", [1, 1]), one, one, model.constant([1.0]), state]
    model.output(model.op("RNN", inputs, [1, 1]))  # a running sum
    report = tfl.benchmark(model.build(), threads=1, seconds=0.02)
    assert report.comparisons[0].outputs[0].absolute == 0 and report.model is None


@pytest.mark.skipif(os.name == "nt", reason="Windows has no peak memory here")
def test_peak_memory_is_that_of_the_model_and_not_of_the_caller():
    model = ModelBuilder()
    model.output(model.op("NEG", [model.input("x", [2_500_000])]))
    ballast = np.ones(200_000_000, np.uint8)
    (result,) = tfl.benchmark(model.build(), backends="default", **QUICK).results
    assert 15e6 < result.peak_memory_bytes < ballast.size / 3


@pytest.mark.parametrize(
    ("delegate", "words"),
    [
        (Unpickles(os.abort), "Its process"),
        (Unpickles(time.sleep, 60), "no answer"),
        (Unpickles(int, "x"), "ValueError"),
    ],
)
def test_the_others_finish_when_one_crashes_hangs_or_fails(digits_path, delegate, words):
    report = tfl.benchmark(digits_path, backends="xnnpack", delegate=delegate, timeout=2, **QUICK)
    assert [result.backend for result in report.results] == ["xnnpack"]
    ((backend, threads, error, *_),) = report.failures
    assert (backend, threads) == ("delegate", 1) and words in error


def test_the_error_is_raised_when_all_fail():
    model = ModelBuilder()
    model.output(model.op("GATHER", [model.constant([1.0]), model.input("i", [1], "int32")]))
    with pytest.raises(tfl.RunError, match="inference failed"):
        tfl.benchmark(model.build(), backends="default", ranges={"i": (5, 9)}, **QUICK)


@pytest.mark.parametrize(
    "keywords",
    [
        {"threads": []},
        {"threads": "2"},
        {"backends": "gpu"},
        {"engine": "onnx"},
        {"engine": "litert", "library": "other.so"},
        {"backends": ()},
        {"backends": "default", "xnnpack": tfl.XNNPack(qs8=True)},
        {"seconds": float("inf")},
        {"runs": 0},
        {"runs": 1.5},
        {"delay": -1},
        {"shapes": (1, 8, 8, 1)},
        {"delegate_options": {"a": 1}},
        {"operators": [lambda: None]},
        {"shapes": {0: (2, 8, 8, 1)}, "inputs": np.zeros((1, 8, 8, 1), np.float32)},
    ],
)
def test_bad_arguments(digits_path, keywords):
    with pytest.raises(tfl.ArgumentError):
        tfl.benchmark(digits_path, **keywords)


def test_a_script_needs_no_main_guard(digits_path, tmp_path, run_python):
    script = tmp_path / "script.py"
    call = f"tflite_c.benchmark({str(digits_path)!r}, backends='default', **{QUICK})"
    script.write_text(f"import tflite_c\nprint('started')\nprint(len({call}.results))")
    process = run_python("import runpy; runpy.run_path(sys.argv[1], run_name='__main__')", script)
    assert (process.stdout.split(), process.stderr) == (["started", "1"], "")


def test_an_operator_of_the_main_script_is_refused_with_the_cure(run_python, digits_path):
    run_python(
        f"""
        import pytest
        class Mine(tfl.Operator):
            def invoke(self, node, x):
                return x
        with pytest.raises(tfl.ArgumentError, match="a module that the script imports"):
            tfl.benchmark({str(digits_path)!r}, operators=Mine())
        """
    )


def test_ranges_go_by_input(digits_path):
    with pytest.raises(tfl.ArgumentError, match=r"\{0: \(0, 1\)\}"):
        tfl.benchmark(digits_path, ranges=(0, 1))


def test_auto_is_resolved_once_for_all_thread_counts(digits_path):
    report = tfl.benchmark(digits_path, backends="xnnpack", **QUICK | {"threads": [1, 2]})
    net = tfl.Interpreter(digits_path, threads=2)
    assert [result.engine for result in report.results] == [net.engine] * 2
    assert (report.engine, report.engine_reason) == (net.engine, net.engine_reason)


def test_both_engines_are_measured_from_the_reference_kernels(digits_path):
    x = np.random.default_rng(0).random((1, 8, 8, 1), np.float32)
    backends = ["xnnpack", "reference"]
    report = tfl.benchmark(digits_path, engine="both", backends=backends, inputs=x, **QUICK)
    rows = [(row["engine"], row["backend"]) for row in report.as_dict()["results"]]
    assert rows == [("tflite", "xnnpack"), ("litert", "xnnpack"), ("litert", "reference")]
    outputs = {}
    for result in report.results:
        names = {"tfl": tfl}
        exec(result.code, names)
        assert names["net"].library.version == result.library_version
        outputs[result.label] = names["net"].run(x)[0].astype(float)
    assert len(report.comparisons) == 2 and report.best.backend == "xnnpack"
    for label, against, _, (output,) in report.comparisons:
        assert output.absolute == np.abs(outputs[label] - outputs["reference"]).max()
        assert against == "reference"


def test_a_detector_has_one_difference_for_its_four_outputs():
    (comparison,) = tfl.benchmark(detector().build(), **QUICK).comparisons
    assert comparison.outputs == (("detections", 0, 0, None, 1, True),)


def test_a_rewritten_model_is_also_measured_as_exported():
    model, keywords = rewritten_model().build(), {"backends": "xnnpack", "engine": "litert"}
    report = tfl.benchmark(model, **keywords, **QUICK | {"threads": [1, 2]})
    one, two, exported = report.results
    assert "narrow_axis" in one.rewrites and two.speedup_over_exported is None
    assert (exported.threads, exported.optimize, exported.rewrites) == (1, False, ())
    assert one.speedup_over_exported.ratio == pytest.approx(exported.median_us / one.median_us)
    assert "optimize=False" in exported.code
    assert [each[:2] for each in report.comparisons] == [("xnnpack as exported", "xnnpack")]
    assert len(tfl.benchmark(model, optimize=False, **keywords, **QUICK).results) == 1


@pytest.mark.skipif(os.name != "posix", reason="needs cc")
def test_a_delegate_with_wrong_answers_is_not_recommended_in_silence(tmp_path):
    if (plugin := compile_plugin(tmp_path)) is None:
        pytest.skip("there is no C compiler")
    model = ModelBuilder()
    model.output(model.op("ADD", [model.input(name, [4]) for name in "ab"]))
    delegate = {"delegate": plugin, "delegate_options": {"bias": 0.5}}
    report = tfl.benchmark(model.build(), backends="default", **delegate, **QUICK)
    assert report.results[1].fully_delegated and "tfl.ExternalDelegate(" in report.results[1].code
    assert report.comparisons[0].outputs[0].absolute == pytest.approx(0.5, abs=1e-6)
    assert "delegate and default disagree" in report.cautions[0]

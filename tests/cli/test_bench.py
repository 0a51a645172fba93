"""`tflite-c bench` and the frame of the command, as a user runs them."""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import tflite_c as tfl
from support.builders import ModelBuilder
from support.tool_helpers import bundle, colour_classifier, command_json, mixed_model
from tflite_c.cli import main

pytest.importorskip("rich")

QUICK = ["--threads", "1", "--runs", "5", "--warmup", "0"]
COMMAND = [sys.executable, "-m", "tflite_c", "bench"]
AWKWARD = "[red]\x1b[2J$\\x$ 模型"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and file names")


def bench(*arguments, cwd=None, **variables):
    environment = {k: v for k, v in os.environ.items() if k not in ("COLUMNS", "FORCE_COLOR")}
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        cwd=cwd,
        env={**environment, "PYTHONIOENCODING": "utf-8", **variables},
        capture_output=True,
        encoding="utf-8",
        timeout=120,
        check=False,
    )


def test_the_tables_fit_a_pipe_and_end_with_python_that_runs(digits_path):
    process = bench(digits_path, *QUICK, "--tolerance", "1e-3", "--require-full-delegation")
    assert (process.returncode, process.stderr) == (0, "")
    *lines, first, second = process.stdout.splitlines()
    assert max(map(len, lines)) <= 80 and "\x1b" not in process.stdout
    for word in ("median", "p99", "CPU/run", "95% interval", "memory", "top-1", "mean", "Best"):
        assert word in process.stdout
    names = {}
    exec(f"{first}\n{second}", names)
    assert names["net"].threads == 1


@posix_only
def test_names_stay_text_everywhere(tmp_path):
    pytest.importorskip("matplotlib")
    model = ModelBuilder()
    x = model.input(AWKWARD, [1, 4])
    model.output(model.op("ADD", [x, x], model.tensor(AWKWARD * 9, [1, 4])))
    (tmp_path / f"={AWKWARD}").write_bytes(model.build())
    files = ["--csv", "out.csv", "--plot", "out.SVG"]
    process = bench(f"={AWKWARD}", *QUICK, *files, cwd=tmp_path, PYTHONIOENCODING="ascii")
    assert process.returncode == 0, process.stderr
    assert process.stdout.isascii() and "\x1b" not in process.stdout + process.stderr
    assert r"Input [red]\x1b[2J$\x$ \u6a21\u578b" in process.stdout
    assert max(map(len, process.stdout.splitlines()[:-1])) <= 80
    with open(tmp_path / "out.csv", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["backend"] for row in rows] == ["default", "xnnpack"]
    assert rows[0]["model"] == r"'=[red]\x1b[2J$\x$ 模型" and float(rows[1]["speedup"]) > 0
    assert ElementTree.parse(tmp_path / "out.SVG").getroot().tag.endswith("svg")


def test_benchmark_models_flags_and_json_without_rich(digits_path, run_python):
    process = run_python(
        "sys.modules['rich'] = None; from tflite_c.cli import main; sys.exit(main(sys.argv[1:]))",
        *("bench", f"--graph={digits_path}", "--num_threads=1", "--use_xnnpack=false"),
        *("--num_runs=3", "--warmup_runs=1", "--min_secs=0", "--run_delay=0.001", "--json"),
        *("--input_layer=image", "--input_layer_shape=2,8,8,1", "--enable_op_profiling=true"),
    )
    document = json.loads(process.stdout, parse_constant=pytest.fail)
    (result,), (model,) = document["results"], document["models"]
    assert (result["backend"], result["threads"], result["calls"]) == ("default", 1, 3)
    assert result["median_us"] > 0 and len(model["sha256"]) == 64
    assert model["inputs"][0]["shape"] == [2, 8, 8, 1] and model["delay"] == 0.001
    assert "CONV_2D" in json.dumps(model["profile"])
    assert document["library"]["version"] == result["library_version"] and result["engine"]
    assert document["hardware"]["cores"] >= 1


def test_a_missing_extra_is_named(digits_path, run_python):
    code = "sys.modules['rich'] = None; from tflite_c.cli import main; print(main(sys.argv[1:]))"
    process = run_python(code, "bench", digits_path)
    assert process.stdout == "2\n" and 'pip install ".[cli]"' in process.stderr


def test_failed_checks_exit_with_1_and_a_bad_model_does_not_stop_the_rest(tmp_path):
    model = ModelBuilder()
    weights = model.constant(np.random.default_rng(0).random((9, 999), np.float32))
    sums = model.op("FULLY_CONNECTED", [model.input("x", [1, 999]), weights, -1], [1, 9])
    model.output(model.op("SIN", [sums]))
    (tmp_path / "m").write_bytes(model.build())
    checks = ["--engine", "tflite", "--tolerance", "absolute=0", "--require-full-delegation"]
    process = bench("m", *QUICK, *checks, cwd=tmp_path)
    differs, undelegated = process.stderr.splitlines()
    assert process.returncode == 1 and "differs by" in differs and "runs 50%" in undelegated

    process = bench("absent", "m", *QUICK, "--backend", "default", "--csv", cwd=tmp_path)
    assert process.returncode == 2 and process.stderr.count("\n") == 1
    assert [row["model"] for row in csv.DictReader(process.stdout.splitlines())] == ["m"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--threads", "two"], "does not fit N,N"),
        (["--threads", "0"], "from 1 to"),
        (["--shape", "1,x,y"], "such as 1,224,224,3"),
        (["--shape", "8,8"], "--shape"),
        (["--signature", "other"], "serving_default"),
        (["--range", "1"], "LOW,HIGH"),
        (["--input", "absent.npy"], "absent.npy"),
        (["--input", "bytes.npy"], "expects float32"),
        (["--xnnpack-flag", "fast"], "force_fp16"),
        (["--library", "./absent.so"], "absent.so"),
        (["--tolerance", "-1"], "steps=2"),
        (["--tolerance", "1", "--use_xnnpack=true"], "two backends"),
        (["--engine", "onnx"], "both"),
        (["--member", "a.tflite"], "not a bundle"),
        (["--plot", "a.pdf"], ".png or .svg"),
        (["--csv", "absent/a.csv"], "folder"),
        (["--csv", "other.tflite"], "overwrite"),
        (["--csv", "--json"], "both"),
        (["--no-such-option"], "unrecognized"),
    ],
)
def test_a_mistake_gets_one_line(digits_path, tmp_path, monkeypatch, capsys, arguments, words):
    monkeypatch.chdir(tmp_path)
    np.save("bytes.npy", np.zeros((1, 8, 8, 1), np.uint8))
    with pytest.raises(SystemExit, match=r"^2$"):
        sys.exit(main(["bench", str(digits_path), *arguments]))
    out, error = capsys.readouterr()
    assert out == "" and error.count("\n") == 1 and words in error


@posix_only
def test_a_closed_pipe_ends_quietly_and_the_files_are_still_written(digits_path, tmp_path):
    command = [*COMMAND, digits_path, *QUICK, "--backend", "default", "--csv", tmp_path / "a.csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
    assert "median_us" in (tmp_path / "a.csv").read_text()


@posix_only
def test_a_terminal_gets_a_progress_bar_and_ctrl_c_leaves_no_process(digits_path):
    screen, terminal = os.openpty()
    with subprocess.Popen(
        [*COMMAND, digits_path, "--threads", "1", "--seconds", "30"],
        stdout=terminal,
        stderr=terminal,
        env={"TERM": "xterm", **{k: v for k, v in os.environ.items() if k != "TERM"}},
        start_new_session=True,
        # A shell starts its background jobs with SIGINT ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
    ) as process:
        os.close(terminal)
        shown = b""
        while b"round 1 of" not in shown:
            shown += os.read(screen, 4096)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait() == 130
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)
    assert b"Traceback" not in os.read(screen, 65536)
    os.close(screen)


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs cc on Linux")
def test_a_library_that_applies_xnnpack_itself_gets_no_false_speedup(digits_path, tmp_path):
    (tmp_path / "eager.c").write_text("""
        #include <dlfcn.h>
        void *TfLiteXNNPackDelegateCreate(void *);
        int TfLiteInterpreterModifyGraphWithDelegate(void *, void *);
        int TfLiteInterpreterAllocateTensors(void *net) {
          TfLiteInterpreterModifyGraphWithDelegate(net, TfLiteXNNPackDelegateCreate(0));
          return ((int (*)(void *))dlsym(dlopen(REAL, RTLD_NOW), __func__))(net);
        }
    """)
    real = tfl.load_library().path
    linking = ["-shared", "-fPIC", real, f"-Wl,-rpath,{os.path.dirname(real)}"]
    command = ["cc", "eager.c", f'-DREAL="{real}"', "-o", "eager.so", *linking]
    subprocess.run(command, cwd=tmp_path, check=True)
    process = bench(digits_path, *QUICK, "--library", "eager.so", "--tolerance", "1", cwd=tmp_path)
    assert "default*" in process.stdout and "applies XNNPACK on its own" in process.stdout
    assert "n/a" in process.stdout and "×" not in process.stdout
    assert process.returncode == 1 and "no default kernels" in process.stderr


def test_a_member_of_a_bundle_on_an_image_and_against_the_reference(tmp_path):
    pytest.importorskip("PIL.Image").new("RGB", (9, 9), "red").save(tmp_path / "red.png")
    path = bundle(tmp_path, other=mixed_model(), colours=colour_classifier())
    options = ["--member", "colours.tflite", "--input", tmp_path / "red.png"]
    found = command_json("bench", path, *options, "--backend", "reference", *QUICK)
    assert [row["backend"] for row in found["results"]] == ["default", "xnnpack", "reference"]
    (model,) = found["models"]
    assert not model["inputs"][0]["generated"] and "is assumed" in model["cautions"][0]
    assert [each["against"] for each in model["comparisons"]] == ["reference"] * 2
    names = {"tfl": tfl}
    exec(model["best"]["code"], names)
    assert names["net"].outputs.names == ("logits",)

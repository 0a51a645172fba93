"""The time and memory that loading takes, beside LiteRT; and how they grow with the model.

    python benchmarks/startup.py [PART ...] [--models FOLDER]

The parts are loading, start_up, memory and scaling. The large models are the .tflite files under
FOLDER, or else four that are built here. TFLITE_C_ENGINE chooses the engine. Linux only.
"""

import argparse
import compileall
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import finish, litert, models_dir, report

import tflite_c as tfl

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.builders import ModelBuilder

PUBLIC_MODELS = [
    "tflite_testdata/add.bin",
    "mlperf_tiny/vww_96_int8.tflite",
    "litert/torchaudio_conformer.tflite",
    "mediapipe/hand_landmark_lite.tflite",
    "mediapipe/selfie_segmentation.tflite",
    "coral/movenet_single_pose_lightning_ptq.tflite",
    "coral/tf2_mobilenet_v2_1.0_224_ptq.tflite",
]
PEAK = 'int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])'  # KiB
OURS = """
import tflite_c as tfl
net = tfl.Interpreter({model})
net.run(*[np.ones(t.shape, t.dtype) for t in net.inputs])
"""
PROGRAMS = {
    "": OURS.format(model="sys.argv[1]"),
    " with mmap": OURS.format(model="tfl.Model(sys.argv[1], mmap=True)"),
    "litert": """
from ai_edge_litert.interpreter import Interpreter
net = Interpreter(sys.argv[1])
net.allocate_tensors()
inputs = {d["index"]: np.ones(d["shape"], d["dtype"]) for d in net.get_input_details()}
for index, value in inputs.items():
    net.set_tensor(index, value)
net.invoke()
[net.get_tensor(d["index"]) for d in net.get_output_details()]
""",
}
LOAD = f"""
import time, tflite_c as tfl
tfl.Interpreter(sys.argv[2])
before, start = {PEAK}, time.perf_counter()
net = tfl.Interpreter(sys.argv[1])
print(time.perf_counter() - start, {PEAK} - before)
"""


def chain(layers, width, dtype="float32", offset_buffers=False):
    """A stack of dense layers, with weights of this type."""
    model, rng = ModelBuilder(), np.random.default_rng(0)
    x, shape = model.input("x", (1, width)), (width, width)
    for _ in range(layers):
        if dtype == "int4":
            stored = rng.integers(-7, 8, shape, np.int8)
            weights = model.constant(stored, dtype, scale=np.full(width, 1 / width))
        else:
            weights = model.constant(rng.random(shape, np.float32) / width, dtype)
        if dtype == "float16":
            weights = model.op("DEQUANTIZE", [weights], model.tensor(None, shape))
        x = model.op("FULLY_CONNECTED", [x, weights, -1])
    model.output(x)
    return model.build(offset_buffers)


def build_large_models(folder):
    for name, arguments in {
        "float": (24, 1024),
        "float16": (48, 1024, "float16"),
        "int4": (48, 2048, "int4"),
        "offset_buffers": (24, 1024, "float32", True),
    }.items():
        Path(folder, f"{name}_100_MB.tflite").write_bytes(chain(*arguments))


def in_new_process(program, *paths):
    """What the program prints, and the seconds from the start of its process to the end."""
    command = [sys.executable, "-c", f"import sys\nimport numpy as np\n{program}", *paths]
    start = time.perf_counter()
    printed = subprocess.run(command, capture_output=True, check=True).stdout
    return printed, time.perf_counter() - start


def compare(path, measure, contenders, rounds, unit, at_most):
    """Report each of ours over LiteRT, as the median of rounds in which they take turns."""
    results = np.transpose([[measure(c) for c in contenders.values()] for _ in range(rounds)])
    *ours, theirs = results
    for name, mine in zip(contenders, ours, strict=False):
        label = f"{path.name}{name}, {np.median(mine):.1f} {unit} over {np.median(theirs):.1f}"
        report(label, np.median(mine / theirs), at_most=at_most)


def loading(large):
    """Making an interpreter in a process that has made one before."""

    def milliseconds(load):
        start = time.perf_counter()
        _net = load()  # freed only after the clock is read
        return (time.perf_counter() - start) * 1e3

    for path in (path for path in large if path.stat().st_size > 5e6):
        contenders = {
            "": lambda path=path: tfl.Interpreter(path),
            " with mmap": lambda path=path: tfl.Interpreter(tfl.Model(path, mmap=True)),
            "litert": lambda path=path: litert(path),
        }
        compare(path, milliseconds, contenders, 7, "ms", at_most=1.5)


def start_up(large):
    """A whole process: import, load and one inference."""
    programs = {name: PROGRAMS[name] for name in ("", "litert")}
    for path in [*(models_dir() / name for name in PUBLIC_MODELS), *large]:

        def milliseconds(program, path=path):
            return in_new_process(program, path)[1] * 1e3

        compare(path, milliseconds, programs, 5 if path in large else 15, "ms", at_most=1.15)


def memory(large):
    """The peak resident memory of that process."""
    for path in (path for path in large if 85e6 < path.stat().st_size < 550e6):

        def megabytes(program, path=path):
            return int(in_new_process(f"{program}print({PEAK})", path)[0]) * 1024 / 1e6

        compare(path, megabytes, PROGRAMS, 1, "MB", at_most=1.1)


def cost_of_loading(paths, warm_up, rounds=7):
    """For each path, the median seconds and peak KiB, each time in a new process."""
    runs = [
        [in_new_process(LOAD, path, warm_up)[0].split() for path in paths] for _ in range(rounds)
    ]
    return np.median(np.array(runs, float), axis=0)


def scaling():
    """Ten times the input may cost up to 15 times as much: caches favour the small one."""
    for label, *models in [
        ("5 to 50 MB", chain(5, 512), chain(50, 512)),
        ("5 to 50 MB of float16", chain(10, 512, "float16"), chain(100, 512, "float16")),
        ("500 to 5,000 nodes", chain(500, 8), chain(5000, 8)),
    ]:
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, name) for name in ("small", "large", "warm_up")]
            for path, data in zip(paths, [*models, chain(1, 8)], strict=True):
                path.write_bytes(data)
            small, large = cost_of_loading(paths[:2], paths[2])
        label += f" ({small[0] * 1e3:.0f} to {large[0] * 1e3:.0f} ms)"
        report(f"{label}, load time grows", large[0] / small[0], at_most=15)
        report(f"  and peak memory, to {large[1] / 1e3:.0f} MB", large[1] / small[1], at_most=15)


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--models", type=Path)
    arguments = parser.parse_args()
    names = arguments.parts or ["loading", "start_up", "memory", "scaling"]
    compileall.compile_dir(Path(tfl.__file__).parent, quiet=1)  # as pip does on installing
    with tempfile.TemporaryDirectory() as folder:
        if not arguments.models and names != ["scaling"]:
            build_large_models(folder)
        large = sorted(Path(arguments.models or folder).rglob("*.tflite"))
        parts = {"loading": loading, "start_up": start_up, "memory": memory}
        if unknown := set(names) - {*parts, "scaling"}:
            parser.error(f"there is no part named {min(unknown)}")
        for name in names:
            print(name)
            if name == "scaling":
                scaling()
            else:
                parts[name](large)
    finish()


if __name__ == "__main__":
    main()

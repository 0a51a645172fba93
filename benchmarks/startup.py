"""Import, load and first inference in a new process, beside LiteRT; and how loading scales."""

import compileall
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import finish, models_dir, report

import tflite_c as tfl

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.builders import ModelBuilder

MODELS = [
    "tflite_testdata/add.bin",
    "mlperf_tiny/vww_96_int8.tflite",
    "litert/torchaudio_conformer.tflite",
    "mediapipe/hand_landmark_lite.tflite",
    "mediapipe/selfie_segmentation.tflite",
    "coral/movenet_single_pose_lightning_ptq.tflite",
    "coral/tf2_mobilenet_v2_1.0_224_ptq.tflite",
]
PROGRAMS = {
    "ours": """
import tflite_c as tfl
net = tfl.Interpreter(sys.argv[1])
net.run(*[np.ones(t.shape, t.dtype) for t in net.inputs])
""",
    "litert": """
from ai_edge_litert.interpreter import Interpreter
net = Interpreter(sys.argv[1])
net.allocate_tensors()
for d in net.get_input_details():
    net.set_tensor(d["index"], np.ones(d["shape"], d["dtype"]))
net.invoke()
[net.get_tensor(d["index"]) for d in net.get_output_details()]
""",
}


def chain(layers, width, dtype=np.float32):
    """A stack of dense layers. With float16 weights, loading has to rewrite it."""
    model, rng = ModelBuilder(), np.random.default_rng(0)
    x = model.input("x", (1, width))
    for _ in range(layers):
        weights = model.constant((rng.random((width, width), np.float32) / width).astype(dtype))
        if dtype == np.float16:
            weights = model.op("DEQUANTIZE", [weights], model.tensor(None, (width, width)))
        x = model.op("FULLY_CONNECTED", [x, weights, -1])
    model.output(x)
    return model.build()


LOAD = """
import time, tflite_c as tfl
peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
tfl.Interpreter(sys.argv[2])
before, start = peak(), time.perf_counter()
net = tfl.Interpreter(sys.argv[1])
print(time.perf_counter() - start, peak() - before)
"""


def in_new_process(program, *paths):
    """What the program prints, and the seconds from the start of its process to the end."""
    command = [sys.executable, "-c", f"import sys\nimport numpy as np\n{program}", *paths]
    start = time.perf_counter()
    printed = subprocess.run(command, capture_output=True, check=True).stdout
    return printed, time.perf_counter() - start


def start_up(rounds=15):
    with tempfile.TemporaryDirectory() as folder:
        large = Path(folder, "dense_50_MB.tflite")
        large.write_bytes(chain(50, 512))
        for path in [*(models_dir() / name for name in MODELS), large]:
            ours, theirs = np.transpose(
                [[in_new_process(p, path)[1] for p in PROGRAMS.values()] for _ in range(rounds)]
            )
            label = f"{path.name} ({np.median(ours) * 1e3:.0f} ms) over LiteRT"
            report(label, np.median(ours / theirs), at_most=1.15)


def cost_of_loading(paths, warm_up, rounds=7):
    """For each path, the median seconds and peak KiB, each time in a new process. Linux only."""
    runs = [
        [in_new_process(LOAD, path, warm_up)[0].split() for path in paths] for _ in range(rounds)
    ]
    return np.median(np.array(runs, float), axis=0)


def scaling():
    """Ten times the input may cost up to 15 times as much: caches favour the small one."""
    for label, *models in [
        ("5 to 50 MB", chain(5, 512), chain(50, 512)),
        ("5 to 50 MB of float16", chain(10, 512, np.float16), chain(100, 512, np.float16)),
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


if __name__ == "__main__":
    compileall.compile_dir(Path(tfl.__file__).parent, quiet=1)  # as pip does on installing
    for part in (start_up, scaling):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
    finish()

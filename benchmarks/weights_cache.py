"""Loading and one inference with a warm `WeightsCache(path=)` and `mmap=True`, beside LiteRT.

    python benchmarks/weights_cache.py [MODEL ...]

The default is four models of 100 MB that are built here. Each figure comes from new processes that
have run a tiny model first. Linux only.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import finish, litert, memory_bytes, report, three_calls
from startup import build_large_models

import tflite_c as tfl

DIGITS = Path(__file__).parents[1] / "examples" / "digits.tflite"


def start(side, path, folder):
    if side == "litert":
        net = litert(path)
        three_calls(net)(*[np.ones(d["shape"], d["dtype"]) for d in net.get_input_details()])
    else:
        xnnpack = tfl.XNNPack(tfl.WeightsCache(path=folder))
        net = tfl.Interpreter(tfl.Model(path, mmap=True), xnnpack=xnnpack)
        net.run(*[np.ones(tensor.shape, tensor.dtype) for tensor in net.inputs])
    return net


def child(side, path, folder):
    held = [start(side, DIGITS, folder)]
    before, clock = memory_bytes(), time.perf_counter()
    held.append(start(side, path, folder))
    print(time.perf_counter() - clock, memory_bytes() - before, flush=True)
    sys.stdin.read()


def measure(side, path, folder, count=1):
    """The last process's seconds and private bytes, and the memory of all, with their files."""
    command = [sys.executable, __file__, "--child", side, path, folder]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    children = [subprocess.Popen(command, **pipes) for _ in range(count)]
    figures = [process.stdout.readline().split() for process in children][-1]
    total = sum(memory_bytes(["Pss"], process.pid) for process in children)
    for process in children:
        process.communicate()
    return *map(float, figures), total


def compare(path, folder):
    measure("ours", path, folder)
    rounds = [[measure(side, path, folder) for side in ("ours", "litert")] for _ in range(5)]
    ours, theirs = np.median(rounds, axis=0)
    label = f"{path.name}, {ours[0] * 1e3:.0f} ms over {theirs[0] * 1e3:.0f}"
    report(label, ours[0] / theirs[0], at_most=0.33)
    label = f"  private memory, {ours[1] / 1e6:.0f} MB over {theirs[1] / 1e6:.0f}"
    report(label, ours[1] / theirs[1], at_most=0.25)
    eight, bare = (measure("ours", model, folder, 8)[2] for model in (path, DIGITS))
    copies = (eight - bare - 8 * ours[1]) / path.stat().st_size
    print(f"       beyond that, 8 processes hold {copies:.1f} times the file's size in all")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        child(*sys.argv[2:])
    else:
        with tempfile.TemporaryDirectory() as folder:
            if not sys.argv[1:]:
                build_large_models(folder)
            for path in list(map(Path, sys.argv[1:])) or sorted(Path(folder).glob("*.tflite")):
                compare(path, folder)
        finish()

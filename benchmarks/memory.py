"""Private memory of 8 workers that have all run, beside 8 LiteRT interpreters. Linux only.

Name large models to measure those instead of the public CNNs. Each figure is a fresh process's
growth in anonymous and shared memory, after a tiny model has warmed it up. LiteRT maps the model's
file, which this does not count; a Pool's copy of it counts in full.
"""

import subprocess
import sys
from functools import partial
from pathlib import Path

import harness
import numpy as np

import tflite_c as tfl

WORKERS = 8
LEAST_BYTES = 2_000_000
DIGITS = Path(__file__).parents[1] / "examples" / "digits.tflite"


def litert_workers(path):
    interpreters = [harness.litert(path, 1) for _ in range(WORKERS)]
    for interpreter in interpreters:
        inputs = [np.ones(d["shape"], d["dtype"]) for d in interpreter.get_input_details()]
        harness.three_calls(interpreter)(*inputs)
    return interpreters


def pool_workers(path, **flags):
    pool = tfl.Pool(path, WORKERS, xnnpack=tfl.XNNPack(**flags))
    # No public call can promise to reach every worker.
    for worker in pool._workers.all:
        worker.net.run(*[np.ones(tensor.shape, tensor.dtype) for tensor in worker.net.inputs])
    return pool


SIDES = {
    "LiteRT": litert_workers,
    "Pool": pool_workers,
    "transient": partial(pool_workers, transient_indirection_buffer=True),
}


def growth(side, path):
    build = SIDES[side]
    held = [build(DIGITS)]
    before = harness.memory_bytes()
    held.append(build(path))
    return harness.memory_bytes() - before


def in_new_process(side, path):
    command = [sys.executable, __file__, "--child", side, str(path)]
    return int(subprocess.run(command, capture_output=True, check=True).stdout)


def main():
    rows = []
    print(f"{'MB':48}", *(f"{side:>10}" for side in SIDES))
    for path in map(Path, sys.argv[1:] or sorted(harness.models_dir().glob("*/*.tflite"))):
        if path.stat().st_size >= LEAST_BYTES:
            rows.append({side: in_new_process(side, path) / 1e6 for side in SIDES})
            print(f"{path.stem:48}", *(f"{size:10.1f}" for size in rows[-1].values()))

    def ratio(side):
        return harness.geometric_mean([row[side] / row["LiteRT"] for row in rows])

    harness.report("8 workers over 8 of LiteRT's, geometric mean", ratio("Pool"), at_most=0.5)
    print(f"     with transient_indirection_buffer=True, which is slower: {ratio('transient'):.2f}")
    harness.finish()


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        print(growth(*sys.argv[2:]))
    else:
        main()

"""Interleaved timing, and reporting against targets. Every benchmark uses this."""

import os
import statistics
import sys
import time
from itertools import repeat
from pathlib import Path

import numpy as np

_missed = []


def models_dir():
    """The folder of public models, from TFLITE_C_TEST_DATA."""
    if "TFLITE_C_TEST_DATA" not in os.environ:
        sys.exit(
            "Set TFLITE_C_TEST_DATA to the folder that holds models/; see docs/performance.md."
        )
    return Path(os.environ["TFLITE_C_TEST_DATA"], "models")


def interleave(contenders, seconds=1.0, turn=0.02, rest=0.0):
    """Median seconds per call of each of `contenders` (name -> function).

    They take turns of about `turn` seconds, so that noise hits all alike. `rest` is a pause
    before each turn, for when the last contender's threads may still be spinning.
    """
    counts = {}
    for name, call in contenders.items():
        call()
        count = 1
        while (elapsed := _time(call, count)) < turn / 4:
            count *= 4
        counts[name] = max(1, round(count * turn / elapsed))
    samples = {name: [] for name in contenders}
    order = list(contenders)
    end = time.perf_counter() + seconds
    while time.perf_counter() < end or len(samples[order[0]]) < 5:
        for name in order:
            time.sleep(rest)
            samples[name].append(_time(contenders[name], counts[name]) / counts[name])
        order.reverse()
    return {name: statistics.median(times) for name, times in samples.items()}


def _time(call, count):
    start = time.perf_counter()
    for _ in repeat(None, count):
        call()
    return time.perf_counter() - start


def memory_bytes(kinds=("Pss_Anon", "Pss_Shmem"), process="self"):
    """A process's share of the memory that no file on a disk backs. Linux only."""
    rows = (line.split() for line in Path(f"/proc/{process}/smaps_rollup").read_text().splitlines())
    return 1024 * sum(int(row[1]) for row in rows if row[0][:-1] in kinds)


def geometric_mean(ratios):
    return statistics.geometric_mean(ratios)


def report(label, ratio, *, at_least=None, at_most=None):
    """Print a ratio beside its target, and remember a miss for `finish`."""
    met = ratio >= at_least if at_most is None else ratio <= at_most
    target = f">= {at_least}" if at_most is None else f"<= {at_most}"
    print(f"{'ok  ' if met else 'MISS'} {label}: {ratio:.2f} (target {target})")
    if not met:
        _missed.append(label)


def finish():
    """Exit with a failure if any target was missed."""
    sys.exit(f"{len(_missed)} target(s) missed." if _missed else 0)


def random_inputs(tensors, seed=0):
    """An array for each of a tflite_c interpreter's `inputs`."""
    rng = np.random.default_rng(seed)
    arrays = []
    for tensor in tensors:
        if tensor.dtype.kind == "f":
            values = rng.random(tensor.shape)
        elif tensor.dtype.itemsize == 1 and tensor.dtype.kind != "b":
            values = rng.integers(0, 256, tensor.shape)
        else:  # perhaps an index
            values = np.ones(tensor.shape)
        arrays.append(np.asarray(values).astype(tensor.dtype))
    return arrays


def litert(path, threads=None):
    """An allocated LiteRT interpreter."""
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(path), num_threads=threads)
    interpreter.allocate_tensors()
    return interpreter


def three_calls(interpreter):
    """The set_tensor, invoke, get_tensor sequence that LiteRT's users write, as a function."""
    inputs = [detail["index"] for detail in interpreter.get_input_details()]
    outputs = [detail["index"] for detail in interpreter.get_output_details()]
    if len(inputs) == len(outputs) == 1:
        (first,), (last,) = inputs, outputs

        def run_one(array):
            interpreter.set_tensor(first, array)
            interpreter.invoke()
            return interpreter.get_tensor(last)

        return run_one

    def run(*arrays):
        for position, index in enumerate(inputs):
            interpreter.set_tensor(index, arrays[position])
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    return run

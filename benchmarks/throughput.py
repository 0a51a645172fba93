"""Pool's throughput beside LiteRT's. Usage: python benchmarks/throughput.py [PART ...]

The parts are batch, workers and linearity; the default is all of them.
"""

import statistics
import sys
import time
import tracemalloc
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import harness
import numpy as np

import tflite_c as tfl
from tflite_c.core.threads import usable_cores

DENSE = ["mlperf_tiny/ad01_fp32.tflite", "tflite_micro/hello_world_float.tflite"]
OVER_1_MS = [
    "coral/tf2_mobilenet_v2_1.0_224_ptq.tflite",
    "mediapipe/hand_landmark_lite.tflite",
    "mediapipe/face_detection_short_range.tflite",
    "tflite_support/yamnet_audio_classifier_with_metadata.tflite",
]
SECONDS_PER_BATCH = 0.03


def samples_for(pool, count):
    (sample,) = harness.random_inputs(pool.inputs)
    return np.stack([np.roll(sample, shift) for shift in range(64)])[np.arange(count) % 64]


def loop_over(run, samples):
    return [run(sample) for sample in samples]


def on_threads(executor, runs, samples):
    """The strongest that LiteRT's users can do: an interpreter and an equal share per thread."""
    return list(executor.map(loop_over, runs, np.array_split(samples, len(runs))))


def compare_batch(path, executor):
    """Seconds per sample, by contender."""
    cores = usable_cores()
    loops = {"default": harness.three_calls(harness.litert(path))}
    loops |= {n: harness.three_calls(harness.litert(path, n)) for n in range(2, cores + 1)}
    by_hand = [harness.three_calls(harness.litert(path, 1)) for _ in range(cores)]
    with tfl.Pool(path) as pool:
        once = harness.interleave({0: partial(loops["default"], samples_for(pool, 1)[0])}, 0, 0.002)
        samples = samples_for(pool, max(int(SECONDS_PER_BATCH / once[0]), 64))
        expected = loop_over(loops["default"], samples[:64])
        np.testing.assert_allclose(pool.run_batch(samples)[0][:64], expected, 1e-2, 1e-2)
        contenders = {name: partial(loop_over, run, samples) for name, run in loops.items()}
        contenders["by hand"] = partial(on_threads, executor, by_hand, samples)
        contenders["run_batch"] = partial(pool.run_batch, samples)
        contenders["map"] = lambda: deque(pool.map(samples), 0)
        times = harness.interleave(contenders, seconds=1.5, rest=0.005)
    times["best"] = min(times[name] for name in loops)
    return {name: seconds / len(samples) for name, seconds in times.items()}


def batch():
    models = harness.models_dir()
    tiny = sorted(models.glob("mlperf_tiny/*.tflite"))
    columns = ["default", "best", "by hand", "run_batch", "map"]
    print(f"{'µs per sample (first three: LiteRT)':36}", *(f"{name:>10}" for name in columns))
    rows = {}
    with ThreadPoolExecutor(usable_cores()) as executor:
        for path in dict.fromkeys([*tiny, *(models / name for name in DENSE)]):
            rows[path] = compare_batch(path, executor)
            print(f"{path.stem:36}", *(f"{rows[path][name] * 1e6:10.3f}" for name in columns))

    def gain(paths, over):
        return harness.geometric_mean([rows[p][over] / rows[p]["run_batch"] for p in paths])

    harness.report("MLPerf Tiny, over LiteRT's default", gain(tiny, "default"), at_least=2.2)
    harness.report("MLPerf Tiny, over LiteRT's best threads", gain(tiny, "best"), at_least=1.5)
    print(f"     MLPerf Tiny, over LiteRT on hand-written threads: {gain(tiny, 'by hand'):.2f}")
    for name in DENSE:
        harness.report(f"{name}, over LiteRT's best", gain([models / name], "best"), at_least=5)


def workers():
    for name in OVER_1_MS:
        model = tfl.Model(harness.models_dir() / name)
        with tfl.Pool(model, 1) as one, tfl.Pool(model, 2) as two:
            samples = samples_for(one, 24)
            contenders = {pool: partial(pool.run_batch, samples) for pool in (one, two)}
            times = harness.interleave(contenders, seconds=1.5)
        label = f"2 workers over 1, {name} ({times[one] / len(samples) * 1e3:.1f} ms)"
        harness.report(label, times[one] / times[two], at_least=1.8)


def cost_of(call):
    """Seconds, and the most bytes that Python and NumPy held at once."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return statistics.median(times), peak


def linearity():
    with tfl.Pool(harness.models_dir() / "mlperf_tiny/ad01_int8.tflite") as pool:
        samples = samples_for(pool, 100_000)
        pool.run_batch(samples[:10_000])
        calls = {"run_batch": pool.run_batch, "map": lambda items: deque(pool.map(items), 0)}
        for name, call in calls.items():
            few, many = (cost_of(partial(call, samples[:count])) for count in (10_000, 100_000))
            label = f"{name}, 100,000 samples over 10,000"
            harness.report(f"{label}, time", many[0] / few[0], at_most=12)
            most = 11 if name == "run_batch" else 2  # map holds no results
            harness.report(f"{label}, memory", many[1] / few[1], at_most=most)


if __name__ == "__main__":
    parts = {"batch": batch, "workers": workers, "linearity": linearity}
    for part in sys.argv[1:] or parts:
        parts[part]()
    harness.finish()

"""Pool's throughput beside LiteRT's. Usage: python benchmarks/throughput.py [PART ...]

The parts are batch, lengths, workers and linearity; the default is all of them.
"""

import statistics
import sys
import tempfile
import time
import tracemalloc
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import harness
import numpy as np

import tflite_c as tfl
from tflite_c.core.threads import usable_cores

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.builders import ModelBuilder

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


def text_encoder(layers=6, width=384, heads=12, words=30_522):
    """A sentence encoder of MiniLM's size, with random weights, for any number of tokens."""
    m, rng = ModelBuilder(), np.random.default_rng(0)

    def op(name, *inputs, shape=(1, -1, width), **options):
        """Lists and floats among `inputs` become constants."""
        inputs = [x if isinstance(x, int) else m.constant(x) for x in inputs]
        return m.op(name, inputs, m.tensor(None, np.abs(shape), signature=shape), **options)

    def dense(x, size_in=width, size=width):
        weights = rng.standard_normal((size, size_in), np.float32) / size_in**0.5
        bias = np.zeros(size, np.float32)
        shape = 1, -1, size
        return op("FULLY_CONNECTED", x, weights, bias, shape=shape, keep_num_dims=True, version=5)

    def normalized(x):
        mean = partial(op, "MEAN", shape=(1, -1, 1), keep_dims=True)
        centred = op("SUB", x, mean(x, [2]))
        variance = op("ADD", mean(op("SQUARE", centred), [2]), [1e-6], shape=(1, -1, 1))
        return op("MUL", centred, op("RSQRT", variance, shape=(1, -1, 1)))

    by_token, by_head = (1, -1, heads, width // heads), (1, heads, -1, width // heads)
    tokens = m.input("tokens", [1, 1], "int32", signature=[1, -1])
    x = op("GATHER", rng.standard_normal((words, width), np.float32), tokens)
    for _ in range(layers):
        parts = [op("RESHAPE", dense(x), list(by_token), shape=by_token) for _ in range(3)]
        query, key, value = (op("TRANSPOSE", part, [0, 2, 1, 3], shape=by_head) for part in parts)
        scores = op("BATCH_MATMUL", query, key, shape=(1, heads, -1, -1), adj_y=True)
        scores = op("MUL", scores, [(width / heads) ** -0.5], shape=(1, heads, -1, -1))
        attention = op("SOFTMAX", scores, shape=(1, heads, -1, -1))
        mixed = op("BATCH_MATMUL", attention, value, shape=by_head)
        mixed = op("RESHAPE", op("TRANSPOSE", mixed, [0, 2, 1, 3], shape=by_token), [1, -1, width])
        x = normalized(op("ADD", x, dense(mixed)))
        hidden = op("GELU", dense(x, size=4 * width), shape=(1, -1, 4 * width))
        x = normalized(op("ADD", x, dense(hidden, size_in=4 * width)))
    m.output(op("MEAN", x, [1], shape=(1, width)))
    return m.build()


def compare_lengths(path, sequences, at_least=None):
    interpreter = harness.litert(path)
    index, run = interpreter.get_input_details()[0]["index"], harness.three_calls(interpreter)

    def resize_and_run(sequence):
        interpreter.resize_tensor_input(index, sequence.shape)
        interpreter.allocate_tensors()
        return run(sequence)

    with tfl.Pool(path) as pool:
        for sequence, (result,) in zip(sequences, pool.map(sequences[:8]), strict=False):
            np.testing.assert_allclose(result, resize_and_run(sequence), 1e-2, 1e-2)
        contenders = {
            "LiteRT": partial(loop_over, resize_and_run, sequences),
            "map": lambda: list(pool.map(sequences)),
        }
        times = harness.interleave(contenders, rest=0.005)
    label = f"{len(sequences)} lengths on {path.stem} ({times['map']:.2f} s), over LiteRT's default"
    if at_least:
        harness.report(label, times["LiteRT"] / times["map"], at_least=at_least)
    else:
        print(f"     {label}: {times['LiteRT'] / times['map']:.2f} (no target)")


def lengths():
    """`map` on sequences of 8 to 128 tokens. The target is for two cores."""
    rng = np.random.default_rng(0)
    sizes = rng.integers(8, 129, 500)
    exported = harness.models_dir().parent / "exports" / "attention_any_length_dr8.tflite"
    compare_lengths(exported, [rng.random((1, size, 128), np.float32) for size in sizes])
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder, "minilm_sized.tflite")
        built.write_bytes(text_encoder())
        compare_lengths(
            built, [rng.integers(0, 30_000, (1, size), np.int32) for size in sizes], 1.8
        )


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
    parts = {"batch": batch, "lengths": lengths, "workers": workers, "linearity": linearity}
    for part in sys.argv[1:] or parts:
        parts[part]()
    harness.finish()

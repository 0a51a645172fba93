"""One inference at a time, beside LiteRT: the cost of a call, kernels, threads and new lengths.

Name any of the parts calls, kernels, defaults, shared, paced and lengths. The default is all.
"""

import multiprocessing
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
from harness import (
    finish,
    geometric_mean,
    interleave,
    litert,
    models_dir,
    random_inputs,
    report,
    three_calls,
)

import tflite_c as tfl

CNNS = [
    "coral/mobilenet_v1_0.25_128_quant.tflite",
    "coral/movenet_single_pose_lightning_ptq.tflite",
    "coral/tf2_mobilenet_v2_1.0_224_ptq.tflite",
    "mediapipe/face_detection_short_range.tflite",
    "mediapipe/hand_landmark_lite.tflite",
    "mlperf_tiny/kws_ref_model.tflite",
    "mlperf_tiny/pretrainedResnet.tflite",
    "mlperf_tiny/pretrainedResnet_quant.tflite",
    "mlperf_tiny/vww_96_float.tflite",
    "mlperf_tiny/vww_96_int8.tflite",
    "tflite_support/coco_ssd_mobilenet_v1_1.0_quant_2018_06_29.tflite",
    "tflite_support/deeplabv3.tflite",
    "tflite_support/mobilenet_v1_0.25_224_1_metadata_1.tflite",
    "tflite_support/mobilenet_v1_0.25_224_quant.tflite",
    "tflite_support/mobilenet_v2_1.0_224_quant.tflite",
]
STREAMED = ["mediapipe/hand_landmark_lite.tflite", "coral/tf2_mobilenet_v2_1.0_224_ptq.tflite"]


def bare_invoke(net):
    """The native invoke of `net`'s own native interpreter, with nothing around it."""
    return net._ref.executor.buffers[0].native.invoke


def kernels():
    """At equal threads."""
    speeds, overheads = {1: [], 2: []}, []
    for name in CNNS:
        path, row = models_dir() / name, []
        for threads, ratios in speeds.items():
            net = tfl.Interpreter(path, threads=threads)
            arrays = random_inputs(net.inputs)
            contenders = {
                "ours": partial(net.run, *arrays),
                "litert": partial(three_calls(litert(path, threads)), *arrays),
            }
            if threads == 1:
                contenders["bare"] = bare_invoke(net)
            times = interleave(
                contenders, 0.9, turn=0.03 * (threads - 0.9), rest=0.02 * (threads - 1)
            )
            ratios.append(times["litert"] / times["ours"])
            row.append(f"{times['ours'] * 1e6:8.0f} us {ratios[-1]:.2f}x")
            if times.get("bare", 0) > 1e-3:
                overheads.append(times["ours"] / times["bare"])
                row.append(f"({overheads[-1]:.3f} of bare)")
        print(f"{path.name[:44]:44}", *row)
    for threads, ratios in speeds.items():
        report(f"CNNs, {threads} thread(s), least speed over LiteRT", min(ratios), at_least=0.95)
    report("run() over a bare invoke, mean above 1 ms", geometric_mean(overheads), at_most=1.02)


def defaults():
    speeds = []
    for name in CNNS:
        path = models_dir() / name
        net = tfl.Interpreter(path)
        arrays = random_inputs(net.inputs)
        theirs = partial(three_calls(litert(path)), *arrays)
        times = interleave({"ours": partial(net.run, *arrays), "litert": theirs}, 1, 0.05, 0.02)
        speed = times["litert"] / times["ours"]
        print(
            f"{path.name[:44]:44} threads={net.threads} {times['ours'] * 1e6:8.0f} us {speed:.2f}x"
        )
        if times["litert"] > 1e-3:
            speeds.append(speed)
    report("defaults, CNNs above 1 ms, speed over LiteRT", geometric_mean(speeds), at_least=1.6)


def calls():
    path = models_dir() / "tflite_testdata/add.bin"
    net, viewed = tfl.Interpreter(path), tfl.Interpreter(path)
    (array,) = random_inputs(net.inputs)
    viewed.inputs[0].view()[...] = array
    viewed.outputs[0].view()
    runner = litert(path).get_signature_runner()
    times = interleave(
        {
            "run": partial(net.run, array),
            "invoke": viewed.invoke,
            "three calls": partial(three_calls(litert(path)), array),
            "signature runner": partial(runner, **dict.fromkeys(runner.get_input_details(), array)),
        },
        seconds=3,
        turn=0.005,
    )
    print(", ".join(f"{name} {seconds * 1e6:.2f} us" for name, seconds in times.items()))
    report("run() over LiteRT's three calls", times["run"] / times["three calls"], at_most=1)
    report("run() over its signature runner", times["run"] / times["signature runner"], at_most=0.5)
    report("invoke() over its three calls", times["invoke"] / times["three calls"], at_most=0.5)


def frame_of(side, path):
    """One inference with default settings, as a function."""
    net = tfl.Interpreter(path)
    call = net.run if side == "ours" else three_calls(litert(path))
    return partial(call, *random_inputs(net.inputs))


def count_frames(side, path, start, seconds=1.5):
    frame, count = frame_of(side, path), 0
    frame()
    start.wait()
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        frame()
        count += 1
    return count


def shared():
    """Several interpreters at once, on the same cores."""
    context = multiprocessing.get_context("spawn")
    processes = partial(ProcessPoolExecutor, mp_context=context)
    cases = [(2, "processes", processes), (4, "processes", processes)]
    with context.Manager() as manager:
        for count, kind, executor in [*cases, (2, "threads", ThreadPoolExecutor)]:
            with executor(count) as workers:

                def frames(side, path, count=count, workers=workers):
                    job = count_frames, side, path, manager.Barrier(count)
                    return sum(f.result() for f in [workers.submit(*job) for _ in range(count)])

                for path in (models_dir() / name for name in STREAMED):
                    ratios = [frames("ours", path) / frames("litert", path) for _ in range(3)]
                    label = f"{count} {kind}, {path.name}, frames over LiteRT's"
                    report(label, statistics.median(ratios), at_least=0.75)


def paced():
    """A camera's pace, at which idle threads must not spin."""

    def cpu_seconds(frame):
        time.sleep(0.1)
        before, start = time.process_time(), time.perf_counter()
        for index in range(1, 31):
            frame()
            time.sleep(max(0, start + index / 30 - time.perf_counter()))
        return time.process_time() - before

    for path in (models_dir() / name for name in STREAMED):
        ours, theirs = frame_of("ours", path), frame_of("litert", path)
        ratio = statistics.median(cpu_seconds(ours) / cpu_seconds(theirs) for _ in range(5))
        report(f"30 frames a second, {path.name}, CPU time over LiteRT's", ratio, at_most=1.3)


def lengths():
    """A length that is new on every call, on one thread."""
    path, ratios = models_dir().parent / "exports/attention_any_length_dr8.tflite", []
    for seed in range(7):
        net, peer = tfl.Interpreter(path, threads=1), litert(path)
        run, index, times = three_calls(peer), peer.get_input_details()[0]["index"], np.zeros(2)
        for length in np.random.default_rng(seed).permutation(np.arange(8, 257)).tolist():
            x = np.ones((1, length, 128), np.float32)
            start = time.perf_counter()
            peer.resize_tensor_input(index, x.shape)
            peer.allocate_tensors()
            run(x)
            middle = time.perf_counter()
            net.run(x)
            times += middle - start, time.perf_counter() - middle
        ratios.append(times[0] / times[1])
    report("new lengths from 8 to 256, speed over LiteRT", statistics.median(ratios), at_least=0.85)


if __name__ == "__main__":
    for part in (calls, kernels, defaults, shared, paced, lengths):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
    finish()

"""tflite_c.compat beside LiteRT, on the calls that programs make for every frame."""

from functools import partial

import numpy as np
from ai_edge_litert import interpreter as litert
from harness import finish, interleave, models_dir, report, three_calls

from tflite_c import compat

MODELS = models_dir()
ADD = "tflite_testdata/add.bin"
SECONDS = 0.7


def allocated(runtime, name, shape=None):
    interpreter = runtime.Interpreter(str(MODELS / name))
    if shape:
        interpreter.resize_tensor_input(interpreter.get_input_details()[0]["index"], shape)
    interpreter.allocate_tensors()
    return interpreter


def ones(details):
    return np.ones(details["shape"], details["dtype"])


def frame(interpreter):
    run, x = three_calls(interpreter), ones(interpreter.get_input_details()[0])
    return lambda: run(x)


def signature(interpreter):
    runner = interpreter.get_signature_runner(next(iter(interpreter.get_signature_list())))
    inputs = {name: ones(details) for name, details in runner.get_input_details().items()}
    return lambda: runner(**inputs)


def input_details(interpreter):
    return interpreter.get_input_details


def tensor_details(interpreter):
    return interpreter.get_tensor_details


def unchanged_resize(interpreter):
    details = interpreter.get_input_details()[0]
    index, shape = details["index"], details["shape"].tolist()

    def resize():
        interpreter.resize_tensor_input(index, shape)
        interpreter.allocate_tensors()

    return resize


def changing_shape(interpreter):
    """Two frames of different lengths, as openwakeword sends them."""
    run, sounds = three_calls(interpreter), [np.ones((1, n), np.float32) for n in (1760, 1280)]

    def two_frames():
        for sound in sounds:
            interpreter.resize_tensor_input(0, list(sound.shape), strict=True)
            interpreter.allocate_tensors()
            run(sound)

    return two_frames


def views(interpreter):
    (first,), (last,) = interpreter.get_input_details(), interpreter.get_output_details()
    source, result = interpreter.tensor(first["index"]), interpreter.tensor(last["index"])
    x = ones(first)

    def run():
        source()[...] = x
        interpreter.invoke()
        return result().copy()

    return run


def compare(label, at_most, contenders):
    times = interleave(contenders, SECONDS)
    ours, theirs = times.values()
    label += f" ({ours * 1e6:.2f} / {theirs * 1e6:.2f} us)"
    if at_most is None:
        print(f"     {label}: {ours / theirs:.2f} (no target)")
    else:
        report(label, ours / theirs, at_most=at_most)


def beside_litert(task, name, at_most, shape=None):
    contenders = {runtime: task(allocated(runtime, name, shape)) for runtime in (compat, litert)}
    compare(f"{task.__name__} on {name} {shape or ''}, to LiteRT", at_most, contenders)


def embeddings(name):
    """Reading the layer before the output must not cost a second inference on each frame."""
    reading, plain = allocated(compat, name), allocated(compat, name)
    layer = reading._get_ops_details()[-2]["inputs"][0]  # the last one is the delegate's
    run = frame(reading)
    contenders = {"reading": lambda: (run(), reading.get_tensor(layer)), "plain": frame(plain)}
    compare(f"frame and an intermediate on {name}, to a frame", 1.1, contenders)


if __name__ == "__main__":
    beside_litert(frame, ADD, 1.25)
    beside_litert(frame, ADD, 1.25, (1, 512, 512, 3))
    for model in (
        "tflite_micro/hello_world_float.tflite",
        "mlperf_tiny/ad01_fp32.tflite",
        "mlperf_tiny/vww_96_float.tflite",
    ):
        beside_litert(frame, model, 1.25)
    beside_litert(frame, "wakeword/okay_nabu_streaming.tflite", None)  # bound by the kernels
    beside_litert(views, ADD, None)
    beside_litert(views, "mlperf_tiny/vww_96_float.tflite", 1.25)
    beside_litert(signature, ADD, 1.0)
    beside_litert(signature, "quantizer/two_signatures.tflite", 1.0)
    beside_litert(input_details, ADD, 1.0)
    beside_litert(tensor_details, "mlperf_tiny/vww_96_int8.tflite", 1.0)
    beside_litert(unchanged_resize, "mlperf_tiny/vww_96_float.tflite", 1.0)
    beside_litert(changing_shape, "wakeword/melspectrogram.tflite", None, (1, 1280))
    for model, shape in (
        ("tflite_support/mobilenet_v2_1.0_224_quant.tflite", None),
        ("wakeword/melspectrogram.tflite", (1, 1280)),
    ):
        loaders = {
            runtime: partial(allocated, runtime, model, shape) for runtime in (compat, litert)
        }
        compare(f"load and allocate {model}, to LiteRT", None, loaders)
    embeddings("mlperf_tiny/vww_96_float.tflite")
    finish()

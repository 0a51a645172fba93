"""One thread beside LiteRT, on every model that both run, and what the speedups add to that.

Arguments name the parts to run: blocks, others, built. The default is all three.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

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

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.builders import ModelBuilder

DYNAMIC = "tflite_testdata/dynamic_shapes.bin"
BLOCKS = [
    "litert/ff.tflite",
    "litert/norm.tflite",
    "litert/rope.tflite",
    "quantizer/toy_model_with_kv_cache_multi_signature.tflite",
    DYNAMIC,
]
SHORTEST = 20e-6


def compare(path, seconds, length=None, *, peer="LiteRT"):
    """Seconds per inference. `length` is for the model that takes its length as an input."""
    net = tfl.Interpreter(path, threads=1)
    inputs = random_inputs(net.inputs)
    if length:
        inputs[-1][...] = length
    net.run(*inputs)
    if peer == "LiteRT":
        run = three_calls(litert(path, 1))
    else:
        run = tfl.Interpreter(path, threads=1, optimize=False).run
    contenders = {peer: partial(run, *inputs), "ours": partial(net.run, *inputs)}
    return interleave(contenders, seconds, turn=seconds / 50)


def described(name, times):
    return f"{name} ({', '.join(f'{who} {time * 1e6:,.0f}' for who, time in times.items())} us)"


def blocks():
    ratios = []
    for name in BLOCKS:
        times = compare(models_dir() / name, 1.5, length=1 if name == DYNAMIC else None)
        ratios.append(times["LiteRT"] / times["ours"])
        report(described(name, times), ratios[-1], at_least=0.8)
    report("geometric mean", geometric_mean(ratios), at_least=1.0)
    for length in (10, 40, 90):
        times = compare(models_dir() / DYNAMIC, 0.7, length)
        label = described(f"{DYNAMIC} at length {length}", times)
        report(label, times["LiteRT"] / times["ours"], at_least=0.8)


def others():
    ratios = []
    for path in sorted(models_dir().rglob("*")):
        name = path.relative_to(models_dir()).as_posix()
        if path.suffix not in (".tflite", ".bin") or name in BLOCKS:
            continue
        try:
            times = compare(path, 0.01)
        except (tfl.TFLiteError, RuntimeError, ValueError) as error:
            print(f"     {name} is left out: {type(error).__name__}")
            continue
        if times["LiteRT"] > SHORTEST:
            times = compare(path, 0.3)
            ratios.append(times["LiteRT"] / times["ours"])
            report(described(name, times), ratios[-1], at_least=0.9)
    print(f"     geometric mean of {len(ratios)} models: {geometric_mean(ratios):.2f}")


class Sketch(ModelBuilder):
    """Builds float models, with NumPy working out the shapes."""

    def zeros(self, tensor):
        return np.zeros(self.tensors[tensor]["shape"], np.float32)

    def weights(self, *shape):
        return self.constant(np.random.default_rng(0).normal(0, 0.05, shape), "float32")

    def move(self, name, x, argument):
        move = {"RESHAPE": np.reshape, "TRANSPOSE": np.transpose, "BROADCAST_TO": np.broadcast_to}
        shape = list(move[name](self.zeros(x), argument).shape)
        version = 2 if name == "BROADCAST_TO" else 1
        return self.op(name, [x, self.constant(argument)], shape, version=version)

    def matmul(self, a, b):
        return self.op("BATCH_MATMUL", [a, b], list((self.zeros(a) @ self.zeros(b)).shape))

    def attend(self, q, k, v):
        scores = self.matmul(q, self.move("TRANSPOSE", k, [0, 2, 1]))
        return self.matmul(self.op("SOFTMAX", [scores]), v)


def encoder_layer(model, length, width, heads):
    x = model.input("x", [length, width])

    def project():
        y = model.matmul(x, model.weights(width, width))
        y = model.move("RESHAPE", y, [length, heads, width // heads])
        return model.move("TRANSPOSE", y, [1, 0, 2])

    y = model.move("TRANSPOSE", model.attend(project(), project(), project()), [1, 0, 2])
    y = model.op("ADD", [model.move("RESHAPE", y, [length, width]), x])
    y = model.op("GELU", [model.matmul(y, model.weights(width, 4 * width))])
    return model.matmul(y, model.weights(4 * width, width))


def decoding_attention(model, context, groups, repeats, depth):
    def cache(name):
        y = model.input(name, [groups, 1, context, depth])
        if repeats > 1:
            y = model.move("BROADCAST_TO", y, [groups, repeats, context, depth])
        return model.move("RESHAPE", y, [groups * repeats, context, depth])

    return model.attend(model.input("q", [groups * repeats, 1, depth]), cache("k"), cache("v"))


def rms_norm(model, rows, width):
    x = model.input("x", [rows, width])
    sums = model.op(
        "SUM", [model.op("SQUARE", [x]), model.constant([1])], [rows, 1], keep_dims=True
    )
    return model.op("MUL", [x, model.op("RSQRT", [sums])])


def box_decoding(model, count):
    x = model.input("x", [1, count, 4])
    centres, sizes = (
        model.op("SLICE", [x, *map(model.constant, ([0, 0, at], [1, count, 2]))], [1, count, 2])
        for at in (0, 2)
    )
    centres = model.op("ADD", [centres, model.weights(count, 2)])
    sizes = model.op("MUL", [sizes, model.weights(2)])
    corners = [model.op(name, [centres, sizes]) for name in ("SUB", "ADD")]
    return model.op("CONCATENATION", corners, [1, count, 4], axis=2)


BUILT = [
    (encoder_layer, 16, 64, 4),
    (encoder_layer, 197, 384, 6),
    (decoding_attention, 128, 8, 1, 32),
    (decoding_attention, 1024, 4, 8, 64),
    (rms_norm, 32, 256),
    (rms_norm, 197, 768),
    (box_decoding, 1917),
    (box_decoding, 25200),
]


def built():
    """Models of other shapes than the public ones: a speedup has to win on these too."""
    with tempfile.TemporaryDirectory() as folder:
        for number, (build, *sizes) in enumerate(BUILT):
            model, path = Sketch(), Path(folder, f"{number}.tflite")
            model.output(build(model, *sizes))
            path.write_bytes(model.build())
            times = compare(path, 0.6, peer="optimize=False")
            label = described(f"{build.__name__}{tuple(sizes)}", times)
            report(label, times["optimize=False"] / times["ours"], at_least=1.0)


if __name__ == "__main__":
    parts = {"blocks": blocks, "others": others, "built": built}
    for part in sys.argv[1:] or parts:
        parts[part]()
    finish()

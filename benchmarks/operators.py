"""What a Python kernel costs for each call, and MediaPipe's operators in NumPy beside XNNPACK."""

import struct
import sys
from functools import partial
from pathlib import Path

import numpy as np

import tflite_c as tfl

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from harness import interleave, random_inputs

from support.builders import ModelBuilder

NODES = 8


class Negates(tfl.Delegate):
    def supports(self, node, context):
        return node.is_custom

    def invoke(self, partition, values):
        for node in partition.nodes:
            values[node.outputs[0]] = np.negative(values.pop(node.inputs[0]))
        return values


def runner(model, **settings):
    net = tfl.Interpreter(model.build(), threads=1, **settings)
    return partial(net.run, *random_inputs(net.inputs))


def overhead(size):
    """A chain of custom nodes, less the same calls of NumPy."""
    model = ModelBuilder()
    x = model.input("x", [size])
    for _ in range(NODES):
        x = model.custom("Neg", [x])
    model.output(x)
    static = tfl.custom_operator("Neg", shape=lambda x: x)(np.negative)
    contenders = {
        "with shape=": runner(model, operators=[static]),
        "any shape": runner(model, operators=[tfl.custom_operator("Neg")(np.negative)]),
        "one partition": runner(model, delegates=[Negates()]),
    }
    times = interleave(contenders | {"numpy": partial(np.negative, np.ones(size, np.float32))})
    for name in contenders:
        cost = (times[name] / NODES - times["numpy"]) * 1e6
        print(f"{size} floats, {name}: {cost:.1f} us a node on top of {times['numpy'] * 1e6:.1f}")


def convolution(size, depth, channels, kernel):
    model = ModelBuilder()
    weights = np.ones((channels, kernel, kernel, depth), np.float32)
    inputs = [model.input("x", [1, size, size, depth]), model.constant(weights)]
    inputs.append(model.constant(np.ones(channels, np.float32)))
    shape, options = [1, 2 * size, 2 * size, channels], struct.pack("<3i", 1, 2, 2)
    model.output(model.custom("Convolution2DTransposeBias", inputs, shape, options=options))
    return model


def pooling(size, depth):
    model, options = ModelBuilder(), struct.pack("<6i", 1, 2, 2, 2, 2, 0)
    shape = [1, size, size, depth]
    halves = tuple(model.tensor(None, [1, size // 2, size // 2, depth]) for _ in range(2))
    model.custom("MaxPoolingWithArgmax2D", [model.input("x", shape)], halves, options=options)
    model.output(model.custom("MaxUnpooling2D", halves, shape, options=options))
    return model


def main():
    for size in (1, 100_000):
        overhead(size)
    for label, model in {
        "transposed 2x2 convolution, 128x128x16 to 1": convolution(128, 16, 1, 2),
        "transposed 2x2 convolution, 64x64x32 to 16": convolution(64, 32, 16, 2),
        "transposed 3x3 convolution, 32x32x64 to 32": convolution(32, 64, 32, 3),
        "pooling and unpooling, 128x128x32": pooling(128, 32),
        "pooling and unpooling, 256x256x4": pooling(256, 4),
    }.items():
        times = interleave({on: runner(model, xnnpack=on) for on in (False, True)}, seconds=0.6)
        print(f"{label}: {times[False] * 1e6:.0f} us, {times[False] / times[True]:.1f}x XNNPACK's")


if __name__ == "__main__":
    main()

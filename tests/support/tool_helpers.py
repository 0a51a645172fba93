"""What the tests of inspect, profile, run and doctor share."""

import io
import json
import os
import subprocess
import sys
import zipfile

import flatbuffers
import numpy as np

from support.builders import ModelBuilder

HOSTILE = "[red]a\x1b[2J\n:smile:"
ESCAPED = r"[red]a\x1b[2J\n:smile:"


def command(*arguments, status=0, **environment):
    process = subprocess.run(
        [sys.executable, "-m", "tflite_c", *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        env={**os.environ, "PYTHONIOENCODING": "utf-8", "COLUMNS": "80", **environment},
        timeout=120,
        check=False,
    )
    assert process.returncode == status, process.stdout + process.stderr
    assert "Traceback" not in process.stderr
    return process


def command_json(*arguments, **keywords):
    return json.loads(command(*arguments, "--json", **keywords).stdout)


def mistake(*arguments):
    """The one line that a user's mistake gets."""
    (line,) = command(*arguments, status=2).stderr.splitlines()
    return line


def saved(folder, model, name="model.tflite"):
    path = folder / name
    path.write_bytes(model if isinstance(model, bytes) else model.build())
    return path


def mixed_model(name="x", size=8):
    """XNNPACK takes nodes 0, 1 and 3, and has no CUMSUM."""
    model = ModelBuilder()
    x = model.input(name, [1, size])
    summed = model.op("CUMSUM", [model.op("ABS", [model.op("ADD", [x, x])]), model.constant(1)])
    model.output(model.op("MUL", [summed, x]))
    return model


def loop_model():
    """Doubles x until the counter reaches 3. Subgraph 1 tests, and subgraph 2 is the body."""
    model = ModelBuilder()
    cond, body = model.subgraph("cond"), model.subgraph("body")
    (i, x), (cond_i, _), (body_i, body_x) = (
        (part.input("i", [1], "int32"), part.input("x", [4])) for part in (model, cond, body)
    )
    cond.output(cond.op("LESS", [cond_i, cond.constant([3])], cond.tensor("go", [1], "bool")))
    body.output(body.op("ADD", [body_i, body.constant([1])]), body.op("MUL", [body_x, body_x]))
    outputs = (model.tensor("last", [1], "int32"), model.tensor("y", [4]))
    model.output(*model.op("WHILE", [i, x], outputs, cond_subgraph_index=1, body_subgraph_index=2))
    return model


def passthrough(shape, dtype="float32", **fields):
    """A model that returns its input."""
    model = ModelBuilder()
    model.output(model.input("image", shape, dtype, **fields))
    return model


def colour_classifier(mean=None, std=None, labels=None):
    """Its three logits are an image's mean red, green and blue."""
    model = ModelBuilder()
    image = model.input("image", [1, 4, 4, 3])
    model.output(model.op("MEAN", [image, model.constant([1, 2])], model.tensor("logits", [1, 3])))
    if mean is None:
        return model.build()
    model.metadata["TFLITE_METADATA"] = metadata(mean, std)
    file = io.BytesIO(model.build())
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("readme.txt", "not\nthe\nlabels")
        archive.writestr("colours.txt", labels)
    return file.getvalue()


def metadata(mean, std, *, sample_rate=None, activation=None):
    """For one input and one output, whose labels are in colours.txt."""
    builder = flatbuffers.Builder()

    def table(references, kinds=(), numbers=()):
        builder.StartObject(10)
        for slot, value in enumerate(numbers):
            builder.PrependUint32Slot(slot, value, 0)
        for slot, value in references.items():
            builder.PrependUOffsetTRelativeSlot(slot, value, 0)
        for slot, value in dict(kinds).items():
            builder.PrependInt8Slot(slot, value, 0)
        return builder.EndObject()

    def vector(*tables):
        builder.StartVector(4, len(tables), 4)
        for item in reversed(tables):
            builder.PrependUOffsetTRelative(item)
        return builder.EndVector()

    text = builder.CreateString
    numbers = dict(enumerate(builder.CreateNumpyVector(np.float32(v)) for v in (mean, std)))
    fields = {0: text("photo"), 4: vector(table({1: table(numbers)}, {0: 1}))}
    if sample_rate:
        fields = {0: text("clip"), 3: table({1: table({}, numbers=[sample_rate, 1])}, {0: 4})}
    image, custom = table(fields), {}
    if activation:
        options = flatbuffers.Builder()
        options.StartObject(1)
        options.PrependInt8Slot(0, ["none", "sigmoid", "softmax"].index(activation), 0)
        options.Finish(options.EndObject(), b"V001")
        data = builder.CreateByteVector(bytes(options.Output()))
        custom = {9: vector(table({0: text("SEGMENTER_METADATA"), 1: data}))}
    files = vector(table({0: text("readme.txt")}, {2: 1}), table({0: text("colours.txt")}, {2: 2}))
    subgraph = table({2: vector(image), 3: vector(table({6: files})), **custom})
    builder.Finish(table({0: text("Colours"), 3: vector(subgraph), 4: text("Ada")}), b"M001")
    return bytes(builder.Output())


def detector():
    """Takes offsets [1, 2, 4] from two anchors, and scores [1, 2, 3] that start with background."""
    model = ModelBuilder()
    inputs = [model.input("deltas", [1, 2, 4]), model.input("scores", [1, 2, 3])]
    anchors = model.constant([[0.5, 0.25, 0.2, 0.5], [0.2, 0.8, 0.2, 0.2]])
    options = {"max_detections": 2, "max_classes_per_detection": 1, "num_classes": 2}
    options |= {"nms_score_threshold": 0.1, "nms_iou_threshold": 0.5}
    options |= {f"{axis}_scale": 1.0 for axis in "yxhw"}
    outputs = tuple(model.tensor() for _ in range(4))
    model.custom("TFLite_Detection_PostProcess", [*inputs, anchors], outputs, options=options)
    model.output(*(outputs[i] for i in (2, 0, 3, 1)))  # converters shuffle them
    return model


def bundle(folder, **models):
    with zipfile.ZipFile(folder / "both.task", "w") as archive:
        for name, model in models.items():
            archive.writestr(f"{name}.tflite", model if isinstance(model, bytes) else model.build())
    return folder / "both.task"


def rewritten_model():
    """Takes many pairs apart, which the rule narrow_axis speeds up."""
    model = ModelBuilder()
    x, size = model.input("x", [200, 50, 2]), model.constant([200, 50, 1])
    a, b = (model.op("SLICE", [x, model.constant([0, 0, i]), size], [200, 50, 1]) for i in (0, 1))
    halves = [model.op("ADD", [a, b]), model.op("SUB", [a, b])]
    model.output(model.op("CONCATENATION", halves, [200, 50, 2], axis=-1))
    return model

"""nms beside OpenCV's NMSBoxes, and detection_postprocessing beside the library's C++ operator."""

import sys
import tracemalloc
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from harness import finish, interleave, models_dir, report

import tflite_c as tfl
from tflite_c.detection import detection_postprocessing, nms

sys.path.extend(str(Path(__file__).parents[1] / name) for name in ("tests", "tests/detection"))
from test_library import (
    PHOTOS,
    SSD_SETTINGS,
    SSD_TENSORS,
    library_model,
    run_ssd,
)

IOU = 0.5
TIMING = {"seconds": 0.4, "turn": 0.01}


def crowded(rng, count, objects, jitter):
    """Many guesses at each of a few objects, as a detector gives."""
    which = rng.integers(objects, size=count)
    sizes = rng.uniform(60, 200, (objects, 2))[which]
    centres = rng.uniform(100, 900, (objects, 2))[which] + rng.normal(0, jitter, (count, 2)) * sizes
    return centres, sizes * np.exp(rng.normal(0, jitter, (count, 2)))


def uniform(rng, count, extent):
    return rng.uniform(0, extent, (count, 2)), rng.uniform(10, 100, (count, 2))


LAYOUTS = {
    "crowded on 5 objects": partial(crowded, objects=5, jitter=0.05),
    "crowded on 20 objects": partial(crowded, objects=20, jitter=0.08),
    "crowded loosely on 20 objects": partial(crowded, objects=20, jitter=0.15),
    "crowded in a 200 px square": partial(uniform, extent=200),
    "scattered over 1000 px": partial(uniform, extent=1000),
}


def make(layout, count):
    rng = np.random.default_rng(2027)
    centres, sizes = layout(rng, count)
    boxes = np.hstack([centres - sizes / 2, centres + sizes / 2]).astype(np.float32)
    return boxes, rng.uniform(0.01, 1, count).astype(np.float32)


def against_opencv(name, count, target):
    boxes, scores = make(LAYOUTS[name], count)
    # OpenCV reads float64 rows faster than float32 ones, and lists faster still.
    rectangles = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).astype(np.float64)
    contenders = {
        "ours": partial(nms, boxes, scores, IOU),
        "arrays": partial(cv2.dnn.NMSBoxes, rectangles, scores, 0, IOU),
        "lists": partial(cv2.dnn.NMSBoxes, rectangles.tolist(), scores.tolist(), 0, IOU),
    }
    kept = contenders["ours"]()
    np.testing.assert_array_equal(kept, contenders["arrays"]())
    times = interleave(contenders, **TIMING)
    label = f"nms, {count} boxes {name}, speed over OpenCV"
    if target is None:
        print(f"     {label}: {times['arrays'] / times['ours']:.2f} (no target)")
    else:
        report(label, times["arrays"] / times["ours"], at_least=target)
    print(
        f"     {len(kept)} kept in {times['ours'] * 1e6:.0f} us; "
        f"{times['lists'] / times['ours']:.2f} if OpenCV is handed ready-made lists"
    )


def peak_memory(layout, count):
    boxes, scores = make(layout, count)
    tracemalloc.start()
    nms(boxes, scores, IOU)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def memory_growth(name):
    small, large = (peak_memory(LAYOUTS[name], count) for count in (6000, 60_000))
    label = f"nms, {name}, memory at 60,000 boxes ({large / 1e6:.1f} MB) over 6,000"
    report(label, large / small, at_most=10)


def against_library(photo):
    with run_ssd(models_dir(), photo) as net:
        tensors = [net.tensor(name) for name in SSD_TENSORS]
        forms = {
            "uint8": [
                (t.numpy(), t.quantization.scale, t.quantization.zero_point) for t in tensors
            ],
            "float32": [t.dequantize(t.numpy()) for t in tensors],
        }
    for form, mode in [("uint8", "fast"), ("float32", "fast"), ("uint8", "regular")]:
        settings = SSD_SETTINGS | {"use_regular_nms": mode == "regular"}
        ours = partial(detection_postprocessing, *forms[form], **settings)
        with tfl.Interpreter(library_model(forms[form], settings), 1, xnnpack=False) as net:
            np.testing.assert_array_equal(ours().scores, net.run()[2])
            times = interleave({"ours": ours, "library": net.invoke}, **TIMING)
        label = f"detection_postprocessing, {photo}, {form}, {mode} ({times['ours'] * 1e6:.0f} us)"
        report(f"{label}, speed over C++", times["library"] / times["ours"], at_least=2)


def main():
    for count, target in [(300, None), (6000, 2)]:
        for name in LAYOUTS:
            against_opencv(name, count, target)
    for name in ("crowded on 20 objects", "scattered over 1000 px"):
        memory_growth(name)
    for photo in PHOTOS:
        against_library(photo)
    finish()


if __name__ == "__main__":
    main()

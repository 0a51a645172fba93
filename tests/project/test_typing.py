"""A user's script passes strict mypy against the installed package, and mistakes are caught."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import tflite_c as tfl

SCRIPT = """
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import tflite_c as tfl
from tflite_c import compat
from tflite_c.detection import nms


@tfl.custom_operator("Negate")
def negate(x: NDArray[np.float32]) -> NDArray[np.float32]:
    return -x


def classify(path: Path, image: NDArray[np.float32]) -> int:
    settings = tfl.XNNPack(weights_cache=tfl.WeightsCache(), force_fp16=False)
    with tfl.Interpreter(tfl.Model(path), 2, xnnpack=settings, operators=[negate]) as net:
        net.resize({"image": image.shape})
        net.inputs["image"].set(image)
        net.invoke()
        shape: tuple[int, ...] = net.outputs[0].shape
        print(shape, net.delegation().share + 1, net.profile(image), net.library.version.upper())
        print(net.signatures["serving_default"].run({"image": image})["probabilities"].sum())
        return int(net.run(image, timeout=1.5)[0].argmax())


async def serve(model: bytes, images: NDArray[np.float32]) -> float:
    try:
        with tfl.Pool(model, workers=2, xnnpack=False) as pool:
            total = sum(float(result[0].max()) for result in pool.map([images]))
            total += float(pool.run_batch(images)[0].sum())
            return total + float((await pool.run_async(images))[0].sum())
    except tfl.TFLiteError:
        return 0.0


def as_before(image: NDArray[np.float32]) -> int:
    net = compat.Interpreter(model_path="digits.tflite", num_threads=2)
    net.allocate_tensors()
    net.set_tensor(net.get_input_details()[0]["index"], image)
    net.invoke()
    return int(net.get_tensor(net.get_output_details()[0]["index"]).argmax())


print(nms(np.zeros((1, 4)), np.ones(1), iou_threshold=0.5).tolist())
"""

MISTAKES = [
    'tfl.Interpreter("a.tflite", threads="2")',
    'tfl.Interpreter("a.tflite").inputs[0].shpe',
    'name: int = tfl.Interpreter("a.tflite").outputs["y"].name',
    'tfl.Pool("a.tflite").run_batsch',
    "tfl.Interpeter",
]


def test_the_package_is_marked_as_typed():
    assert (Path(tfl.__file__).parent / "py.typed").is_file()


def test_strict_mypy_passes_a_script_and_finds_each_mistake(tmp_path):
    pytest.importorskip("mypy")
    everything = "".join(f"print(tfl.{name})\n" for name in tfl.__all__)
    (tmp_path / "good.py").write_text(SCRIPT + everything)
    (tmp_path / "bad.py").write_text("\n".join(["import tflite_c as tfl", *MISTAKES]))
    command = [sys.executable, "-m", "mypy", "--strict", "good.py", "bad.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    found = set(re.findall(r"^(.*?):(\d+): error", result.stdout, re.MULTILINE))
    expected = {("bad.py", str(line)) for line, _ in enumerate(MISTAKES, 2)}
    assert found == expected, result.stdout + result.stderr

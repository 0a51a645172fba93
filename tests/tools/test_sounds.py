import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tflite_c as tfl
from support.builders import ModelBuilder
from support.tool_helpers import command, command_json, metadata, mistake, passthrough, saved
from tflite_c.tools import run_files, sound_windows

soundfile = pytest.importorskip("soundfile")
pytest.importorskip("soxr")


def tone(seconds, rate, hertz=500):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3"])
def test_any_format_becomes_mono_at_the_rate(tmp_path, suffix, capfd):
    left = tone(3, 44100) + tone(3, 44100, 7000) / 2  # 8 kHz cannot hold the second tone
    soundfile.write(tmp_path / f"é.{suffix}", np.stack([left, 0 * left], axis=1), 44100)
    ((start, end, samples),) = sound_windows(tmp_path / f"é.{suffix}", 8000)
    assert (start, end) == (0, 3) and capfd.readouterr().err == ""
    np.testing.assert_allclose(samples[400:-400], tone(3, 8000)[400:-400] / 2, atol=0.02)


@given(count=st.integers(1, 200_000), length=st.integers(500, 150_000))
def test_windows_hold_each_sample_once(tmp_path, count, length):
    samples = np.linspace(-1, 1, count, dtype=np.float32)
    soundfile.write(tmp_path / "ramp.wav", samples, 1000, "FLOAT")
    starts, ends, windows = zip(*sound_windows(tmp_path / "ramp.wav", 1000, length), strict=True)
    assert np.array_equal(np.concatenate(windows), np.pad(samples, (0, -count % length)))
    assert (*starts, count / 1000) == (0, *ends)


@pytest.fixture
def steps(tmp_path):
    """A second at 0.5, and half a second at -0.25."""
    soundfile.write(tmp_path / "steps.WAV", np.repeat([0.5, 0.5, -0.25], 4000), 8000)
    return tmp_path / "steps.WAV"


@pytest.mark.parametrize(
    ("fields", "shape", "first"),
    [
        ({"shape": [8000]}, (8000,), 0.5),
        ({"shape": [1, 8000, 1], "dtype": "int16"}, (1, 8000, 1), 16384),
        ({"shape": [1, 8000], "dtype": "int8", "scale": 0.01}, (1, 8000), 50),
        ({"shape": [1, 1], "signature": [-1, -1]}, (1, 12000), 0.5),
    ],
)
def test_inputs_that_take_sound(steps, fields, shape, first):
    net = tfl.Interpreter(passthrough(**fields).build())
    values = next(run_files(net, steps, sample_rate=8000)).outputs[0].values
    assert (values.shape, values.flat[0]) == (shape, first)


def level_meter(**stated):
    """Class 0 scores a window's mean, and class 1 the opposite."""
    model = ModelBuilder()
    weights = model.constant(np.float32([[1] * 4000, [-1] * 4000]) / 4000)
    model.output(model.op("FULLY_CONNECTED", [model.input("x", [1, 4000]), weights, -1], [1, 2]))
    if stated:
        model.metadata["TFLITE_METADATA"] = metadata([], [], **stated)
    return model


def test_classes_are_listed_with_their_times(tmp_path, steps):
    pytest.importorskip("rich")
    model = saved(tmp_path, level_meter(sample_rate=4000))
    rows = [line.split() for line in command("run", model, steps, "--top", 1).stdout.splitlines()]
    assert rows[-2:] == [["0.00-1.00", "0", "0.500"], ["1.00-1.50", "1", "0.125"]]
    results = command_json("run", model, steps, "--sample-rate", 8000)["results"]
    assert [result["window"] for result in results] == [[0, 0.5], [0.5, 1], [1, 1.5]]


def test_bench_and_profile_take_sound(tmp_path, steps):
    options = [saved(tmp_path, level_meter()), "--input", steps, "--sample-rate", 8000, "--runs", 1]
    assert command_json("profile", *options)["results"][0]["total_us"] > 0
    (model,) = command_json("bench", *options, "--threads", 1)["models"]
    assert model["comparisons"][0]["samples"] == 3


def test_mistakes(tmp_path, steps, digits_path):
    model = saved(tmp_path, level_meter())
    assert "--sample-rate" in mistake("run", model, steps, steps)
    assert "lies from 1" in mistake("run", model, steps, "--sample-rate", 0)
    assert "not a mono waveform" in mistake("run", digits_path, steps, "--sample-rate", 8000)
    soundfile.write(steps, [], 8000)
    assert "holds no sound" in mistake("run", model, steps, "--sample-rate", 8000)
    steps.write_text("no sound")
    assert "cannot be read" in mistake("run", model, steps, "--sample-rate", 8000)


def test_yamnet_hears_a_tone_and_then_silence(data_dir, tmp_path):
    soundfile.write(tmp_path / "a.flac", np.append(tone(0.95, 44100), np.zeros(44100)), 44100)
    path = data_dir / "models/tflite_support/yamnet_audio_classifier_with_metadata.tflite"
    first, second = run_files(tfl.Interpreter(path), tmp_path / "a.flac")
    assert "Sine wave" in [best.label for best in first.top] and second.top[0].label == "Silence"
    assert first.window == (0, 0.975)

"""Registers the faults of faults.py, and runs one with its quirk or without."""

import os
import signal
import warnings
from typing import NamedTuple

import numpy as np

import tflite_c as tfl
from support.builders import ModelBuilder
from tflite_c.engines import quirks

OLD, NEW, BOTH = ("tflite",), ("litert",), ("tflite", "litert")
FAULTS = {}


class Fault(NamedTuple):
    quirk: str
    shown_by: tuple  # the engines that have it
    xnnpack: bool  # with which setting
    build: object  # takes a ModelBuilder; returns the tolerance, then (inputs, output) for each run

    def check(self, **settings):
        model = ModelBuilder()
        tolerance, *runs = self.build(model)
        if not model.outputs:
            model.output(model.nodes[-1]["outputs"][0])
        with warnings.catch_warnings():
            warnings.simplefilter("error", tfl.FallbackWarning)
            net = tfl.Interpreter(model.build(), **settings)
            for inputs, expected in runs:
                found = net.run(*inputs)[0]
                assert found.shape == np.shape(expected)
                np.testing.assert_allclose(found, expected, 1e-5, tolerance)


def fault(quirk, shown_by, xnnpack=True):
    def register(build):
        FAULTS[build.__name__] = Fault(quirk, shown_by, xnnpack, build)

    return register


def remove_quirk(name):
    """For good, so only a child process may do it."""
    assert any(quirk.name == name for quirk in quirks.QUIRKS), name
    quirks.QUIRKS[:] = [quirk for quirk in quirks.QUIRKS if quirk.name != name]
    quirks.quirks_of.cache_clear()


def shows_without_its_quirk(case, engine):
    """Whether the bare library then gives a wrong answer, an error, a warning or a crash."""
    if (child := os.fork()) == 0:
        try:
            signal.alarm(60)
            remove_quirk(case.quirk)
            case.check(engine=engine, xnnpack=case.xnnpack, optimize=False)
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] != 0

"""What an engine makes of a graph, without running it."""

import tflite_c as tfl
from tflite_c.engines.quirks import Kernels
from tflite_c.engines.shared.program import Program, Variant


def for_old_library(graph, keep=()):
    """The program for the bundled TFLite library, as if it lacked every newer operator."""
    return Program(graph, tfl.load_library(), lambda *_: False, Variant(keep, Kernels.ALL))

"""Measuring XNNPACK against the default kernels, each configuration in a process of its own."""

from ..tools.input_files import read_inputs
from ..tools.random_inputs import generate_inputs
from .differences import Comparison, OutputDifference
from .machine import Hardware
from .measuring import benchmark
from .results import Benchmark, Failure, InputInfo, Result, as_dict
from .speedup import Speedup

__all__ = [
    "Benchmark",
    "Comparison",
    "Failure",
    "Hardware",
    "InputInfo",
    "OutputDifference",
    "Result",
    "Speedup",
    "as_dict",
    "benchmark",
    "generate_inputs",
    "read_inputs",
]

"""Holds the package against NumPy on random graphs, each in a forked child."""

import collections
import functools
import warnings

import numpy as np

import tflite_c as tfl
from stress.corrupted import outcome_in_child
from stress.graphs import Graph

_FOLD = 4


def _resized(graph, **settings):
    """One interpreter takes every shape in turn."""
    with tfl.Interpreter(graph.model, **settings) as net:
        return [net.run(x) for x in graph.inputs], set(net.rewrites)


def _batched(graph):
    with tfl.Pool(graph.model, 1, fold=_FOLD) as pool:
        stacked = pool.run_batch(np.stack(graph.inputs))
        return list(zip(*stacked, strict=True)), {"folded"} if pool.folding().size > 1 else set()


_WAYS = {
    "defaults": _resized,
    "optimize=False": functools.partial(_resized, optimize=False),
    "xnnpack=False": functools.partial(_resized, xnnpack=False),
    "run_batch": _batched,
}


def examine(seed):
    """Raises if anything is wrong. Returns the rewrites that were met, and "folded"."""
    met = set()
    for way, run in _WAYS.items():
        graph = Graph(seed, resized=way != "run_batch")
        with warnings.catch_warnings():
            warnings.simplefilter("error", tfl.FallbackWarning)
            results, notes = run(graph)
        for turn, outputs in enumerate(results):
            problem = graph.problem(turn, outputs)
            assert not problem, f"seed {seed} ({graph.kind}), {way}, run {turn}: {problem}"
        met |= notes
    return met


def run(seeds):
    """Prints each fault, and returns how often each outcome came."""
    counts = collections.Counter()
    for seed in seeds:
        outcome = outcome_in_child(lambda seed=seed: examine(seed) is not None)
        counts[outcome] += 1
        if outcome != "ran":
            print(f"seed {seed}: {outcome}", flush=True)
    return counts

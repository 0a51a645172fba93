"""Notes what a runtime with LiteRT's interface says about models. Runs in any environment.

usage: compat_observer.py MODULE RESULTS_FOLDER MODEL...

Each model gets a process, since some kill Google's runtimes, and a pickle unless it does.
"""

import importlib
import multiprocessing
import os
import pickle
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np

from support.oracle import SHAPES, result_file, seeded_input


def observe(runtime, path, notes):
    net = runtime.Interpreter(model_path=str(path))
    notes["signatures"] = net.get_signature_list(), net._get_full_signature_list()
    notes["stored inputs"] = net.get_input_details()
    notes["stored outputs"] = net.get_output_details()
    notes["stored tensors"] = net.get_tensor_details()
    notes["operators"] = net._get_ops_details()
    if path.name in SHAPES:
        net.resize_tensor_input(0, SHAPES[path.name])
    net.allocate_tensors()
    notes["inputs"] = net.get_input_details()
    for run in range(2):
        for d in net.get_input_details():
            net.set_tensor(d["index"], seeded_input(d["name"], d["shape"], d["dtype"], run))
        net.invoke()
        notes[f"values {run}"] = [net.get_tensor(d["index"]) for d in net.get_output_details()]
    notes["outputs"] = net.get_output_details()
    for key in net.get_signature_list():
        runner = net.get_signature_runner(key)
        notes[f"inputs of {key}"] = details = runner.get_input_details()
        inputs = {n: seeded_input(n, d["shape"], d["dtype"], 0) for n, d in details.items()}
        notes[f"values of {key}"] = runner(**inputs)
        notes[f"outputs of {key}"] = runner.get_output_details()


def builtin_type(error):
    return next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")


def save(module, folder, path):
    warnings.simplefilter("ignore")
    notes = {}
    try:
        observe(importlib.import_module(module), path, notes)
    except Exception as error:
        notes["error"] = builtin_type(error), str(error)
    result_file(folder, path).write_bytes(pickle.dumps(notes))


def collect(python, module, folder, paths):
    """Each path's notes, or None where it killed the process."""
    command = [python, __file__, module, folder, *paths]
    search = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(search)}
    subprocess.run(command, capture_output=True, timeout=600, check=True, env=variables)
    files = {path: result_file(folder, path) for path in paths}
    return {p: pickle.loads(f.read_bytes()) if f.exists() else None for p, f in files.items()}


def assert_same(ours, theirs, where="", *, tolerance=0.0, newer_keys=()):
    """Equal key for key and type for type. Floats: within `tolerance` of the greatest."""
    assert type(ours) is type(theirs), where
    options = {"tolerance": tolerance, "newer_keys": newer_keys}
    if isinstance(ours, dict):
        assert [key for key in ours if key not in newer_keys] == list(theirs), where
        for key, value in theirs.items():
            assert_same(ours[key], value, f"{where}/{key}", **options)
    elif isinstance(ours, list | tuple):
        assert len(ours) == len(theirs), where
        for position, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_same(*pair, f"{where}/{position}", **options)
    elif isinstance(ours, np.ndarray | np.generic):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), where
        if tolerance and ours.dtype.kind == "f" and ours.size:
            margin = tolerance * np.abs(np.nan_to_num(theirs)).max()
            np.testing.assert_allclose(ours, theirs, 0, margin, err_msg=where)
        else:
            np.testing.assert_array_equal(ours, theirs, where)
    else:
        assert ours == theirs, where


if __name__ == "__main__":
    importlib.import_module(sys.argv[1])  # once, for the children that are forked
    for model in map(Path, sys.argv[3:]):
        child = multiprocessing.Process(target=save, args=(sys.argv[1], Path(sys.argv[2]), model))
        child.start()
        child.join()

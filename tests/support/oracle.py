"""Runs a model on seeded inputs through one runtime, in a process of its own.

usage: oracle.py ours|litert RESULTS_FOLDER MODEL...

Each model gets a pickle: {signature key or None: [outputs of each of two runs]}, or an error's
text. A model that kills the process gets none, and the caller goes on with the rest.
"""

import pickle
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np

# Invalid at their stored shapes.
SHAPES = {"melspectrogram.tflite": (1, 1280)}


def seeded_input(name, shape, dtype, run):
    rng = np.random.default_rng([run, *name.encode()])
    dtype = np.dtype(dtype)
    if dtype.kind in "SO":
        return np.array([b"w%d" % i for i in rng.integers(0, 9, shape).flat], object).reshape(shape)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind in "fc":
        return np.asarray(rng.random(shape) + 1).astype(dtype)
    if dtype.itemsize <= 2:
        limits = np.iinfo(dtype)
        return np.asarray(rng.integers(limits.min, limits.max, shape, dtype))
    return np.ones(shape, dtype)  # perhaps an index or a size


def ours(path):
    import tflite_c as tfl

    shape = SHAPES.get(path.name)
    net = tfl.Interpreter(path, shapes=shape and {0: shape}, optimize="exact")
    results = {}
    for key, runner in {None: net, **net.signatures}.items():
        for run in range(2):
            out = runner.run(*(seeded_input(t.name, t.shape, t.dtype, run) for t in runner.inputs))
            ordered = out if key is None else [out[name] for name in sorted(out.names)]
            results.setdefault(key, []).extend(ordered)
    return results


def litert(path):
    from ai_edge_litert.interpreter import Interpreter

    net = Interpreter(str(path))
    if path.name in SHAPES:
        net.resize_tensor_input(0, SHAPES[path.name])
    net.allocate_tensors()
    results = {None: []}
    for run in range(2):
        for d in net.get_input_details():
            net.set_tensor(d["index"], seeded_input(d["name"], d["shape"], d["dtype"], run))
        net.invoke()
        results[None] += [net.get_tensor(d["index"]) for d in net.get_output_details()]
    for key in net.get_signature_list():
        runner = net.get_signature_runner(key)
        details = runner.get_input_details().items()
        for run in range(2):
            out = runner(**{n: seeded_input(n, d["shape"], d["dtype"], run) for n, d in details})
            results.setdefault(key, []).extend(out[name] for name in sorted(out))
    return results


def result_file(folder, path):
    return folder / f"{path.parent.name}-{path.name}.pickle"


def collect(runtime, folder, paths):
    """Each path's results or error text, or None where it killed the process."""
    folder.mkdir()
    pending, results = list(paths), {}
    while pending:
        command = [sys.executable, __file__, runtime, folder, *pending]
        subprocess.run(command, capture_output=True, timeout=600, check=False)
        while pending and result_file(folder, pending[0]).exists():
            path = pending.pop(0)
            results[path] = pickle.loads(result_file(folder, path).read_bytes())
        if pending:
            results[pending.pop(0)] = None
    return results


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for model in map(Path, sys.argv[3:]):
        try:
            result = {"ours": ours, "litert": litert}[sys.argv[1]](model)
        except Exception as error:
            result = f"{[kind.__name__ for kind in type(error).__mro__]}: {error}"
        result_file(Path(sys.argv[2]), model).write_bytes(pickle.dumps(result))

"""One life of each kind of object. Each function sets up, and returns the cycle to repeat."""

import asyncio
import itertools
import pickle

import numpy as np

import tflite_c as tfl
from support import models
from support.builders import ModelBuilder
from support.plugin_builder import compile_plugin
from tflite_c import compat

_X = np.ones((1, 32), np.float32)
_THREADS = itertools.cycle([2] + [1] * 9)  # idle workers spin, which makes a cycle slow
_ROWS = [np.ones((rows, 32), np.float32) for rows in (1, 2, 3)]


def _fails(error, work, *arguments, **keywords):
    try:
        work(*arguments, **keywords)
    except error:
        return
    raise AssertionError(f"{work} did not raise {error}.")


def _running(source, *inputs, **keywords):
    """Makes an interpreter with `keywords`, runs it once and closes it."""
    model = tfl.Model(source)

    def cycle():
        with tfl.Interpreter(model, next(_THREADS), **keywords) as net:
            net.run(*inputs)

    return cycle


def _custom_model():
    model = ModelBuilder()
    model.output(model.custom("Twice", [model.input("x", (1, 32))], options={"times": 2}))
    return model.build()


class Twice(tfl.Operator):
    def init(self, options):
        return bytearray(1000)

    def invoke(self, node, x):
        return 2 * x


class Broken(Twice):
    name = "Twice"

    def prepare(self, node):
        raise ZeroDivisionError


class Adder(tfl.Delegate):
    def supports(self, node, context):
        return node.name == "ADD"

    def invoke(self, partition, values):
        return {node.outputs[0]: sum(values[i] for i in node.inputs) for node in partition.nodes}


class Refusing(Adder):
    def init(self, partition):
        raise ZeroDivisionError


def model(folder):
    path = folder / "dense.tflite"
    path.write_bytes(models.dense())
    return lambda: tfl.Interpreter(pickle.loads(pickle.dumps(tfl.Model(path)))).close()


def interpreter(_):
    return _running(models.dense(), _X)


def default_kernels(_):
    return _running(models.dense(), _X, xnnpack=False, keep=["hidden"])


def collected(_):
    """Never closed, and part of a reference cycle."""
    source = tfl.Model(models.dense())

    def cycle():
        net = tfl.Interpreter(source, next(_THREADS))
        net.itself = net, net.run(_X)

    return cycle


def signature(_):
    source = tfl.Model(models.accumulator())

    def cycle():
        with tfl.Interpreter(source) as net:
            net.signatures["add"].run([1, 2])
            net.reset()
            net.signatures["read"].run([1, 2])

    return cycle


def view(_):
    source = tfl.Model(models.dense())

    def cycle():
        with tfl.Interpreter(source) as net:
            views = net.inputs[0].view(), net.outputs[0].view()
            net.run(_ROWS[1])
        assert not views[1].any()

    return cycle


def weights_cache(_):
    source = tfl.Model(models.dense())

    def cycle():
        with tfl.WeightsCache() as cache:
            for net in [tfl.Interpreter(source, xnnpack=tfl.XNNPack(cache)) for _ in range(2)]:
                net.run(_X)
                net.close()

    return cycle


def pool(_):
    source, loop = tfl.Model(models.dense()), asyncio.new_event_loop()
    uses = itertools.cycle(
        [
            lambda workers: workers.run(_X),
            lambda workers: workers.run_batch(_ROWS[2]),
            lambda workers: next(workers.map(itertools.repeat(_X), read_ahead=4)),
            lambda workers: loop.run_until_complete(workers.run_async(_X)),
        ]
    )

    def cycle():
        with tfl.Pool(source, 2) as workers:
            next(uses)(workers)

    return cycle


def compat_interpreter(_):
    content = models.dense()

    def cycle():
        net = compat.Interpreter(model_content=content, num_threads=next(_THREADS))
        net.allocate_tensors()
        net.set_tensor(0, _X)
        net.invoke()
        net.tensor(net.get_output_details()[0]["index"])()

    return cycle


def python_operator(_):
    source = tfl.Model(_custom_model())
    return lambda: tfl.Interpreter(source, operators=[Twice()]).run(_X)


def python_delegate(_):
    source = tfl.Model(models.doubler((1, 32), (-1, 32)))
    return lambda: tfl.Interpreter(source, delegates=[Adder()]).run(_X)


def external_delegate(folder):
    source, path = tfl.Model(models.doubler((1, 32), (-1, 32))), compile_plugin(folder)

    def cycle():
        tfl.Interpreter(source, delegates=[tfl.ExternalDelegate(path, {"bias": 1})]).run(_X)
        for options in ({"refuse": "no"}, {"fail_prepare": 1}):
            _fails(
                tfl.DelegateError,
                lambda o=options: tfl.Interpreter(
                    source, delegates=[tfl.ExternalDelegate(path, o)]
                ),
            )

    return path and cycle


def profile(_):
    net = tfl.Interpreter(models.dense())
    return lambda: (net.profile(_X, runs=1), net.delegation())


def failing_model(folder):
    cut_short = models.dense()[:-40]

    def cycle():
        _fails(tfl.ModelError, tfl.Model, cut_short)
        _fails(tfl.ModelError, tfl.Model, folder / "absent")
        _fails(ValueError, compat.Interpreter, model_content=b"not a model")
        _fails(tfl.ArgumentError, tfl.WeightsCache, -1)
        _fails(tfl.TFLiteError, tfl.ExternalDelegate, folder / "absent.so")
        _fails(tfl.LibraryError, tfl.load_library, folder / "absent.so")

    return cycle


def failing_interpreter(_):
    dense, custom = tfl.Model(models.dense()), tfl.Model(_custom_model())

    def cycle():
        _fails(tfl.ShapeError, tfl.Interpreter, dense, 2, shapes={0: (1, 5)})
        _fails(tfl.MissingOperatorsError, tfl.Interpreter, custom, 2)
        _fails(tfl.ShapeError, tfl.Pool, dense, 2, shapes={0: (1, 5)})

    return cycle


def failing_plugin(_):
    custom, doubler = tfl.Model(_custom_model()), tfl.Model(models.doubler())

    def cycle():
        _fails(ZeroDivisionError, tfl.Interpreter, custom, operators=[Broken()])
        _fails(ZeroDivisionError, tfl.Interpreter, doubler, next(_THREADS), delegates=[Refusing()])

    return cycle


def failing_run(_):
    net = tfl.Interpreter(models.counting_loop())
    return lambda: _fails(tfl.RunTimeoutError, net.run, np.inf, timeout=0)


def inference(_):
    """Every way to run, on interpreters that last. Each call is one inference."""
    plain, viewed, resized = (tfl.Interpreter(models.dense()) for _ in range(3))
    default = tfl.Interpreter(models.dense(), xnnpack=False)
    added = tfl.Interpreter(models.accumulator()).signatures["add"]
    text = tfl.Interpreter(models.identity((1,), "string"))
    found, workers = tfl.Interpreter(models.nonzero()), tfl.Pool(models.dense(), 2)
    out, sizes = viewed.outputs[0].view().copy(), itertools.cycle(_ROWS)
    common = [
        lambda: plain.run(_X),
        lambda: default.run({"x": _X}),
        lambda: viewed.run(_X, out=out),
        lambda: workers.run(_X),
        viewed.invoke,
    ]
    rare = [
        lambda: resized.run(next(sizes)),
        lambda: plain.run(_X, timeout=60),
        lambda: added.run([1, 2]),
        lambda: text.run([b"word"]),
        lambda: found.run([True, False, True, True]),
    ]
    ways = itertools.cycle(common * 9 + rare)
    return lambda: next(ways)()  # noqa: PLW0108 (each call takes the next way)


KINDS = {
    make.__name__: make
    for make in (
        *(model, interpreter, default_kernels, collected, signature, view, weights_cache, pool),
        *(compat_interpreter, python_operator, python_delegate, external_delegate, profile),
        *(failing_model, failing_interpreter, failing_plugin, failing_run, inference),
    )
}

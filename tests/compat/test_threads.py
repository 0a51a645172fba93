"""One drop-in interpreter, used by several threads as LiteRT's may be."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support import compat_models as models
from support.builders import ModelBuilder
from tflite_c.compat import Interpreter

pytestmark = pytest.mark.usefixtures("engine")

X = np.ones((20_000, 2), np.float32)


def ready(content):
    net = Interpreter(model_content=content)
    net.resize_tensor_input(0, X.shape)
    net.allocate_tensors()
    net.set_tensor(0, X)
    return net


def data_dependent():
    model = ModelBuilder()
    x = model.input("x", [1, 2], signature=[-1, 2])
    model.output(model.op("WHERE", [x], model.tensor("at", [1, 2], "int64")))
    return model.build()


@pytest.mark.parametrize(
    ("content", "index", "expected"),
    [
        (models.chain(), 0, X),
        (models.chain(), 2, X * 4),
        (models.chain(), 3, X * 8),
        (data_dependent(), 1, np.argwhere(X)),
    ],
    ids=["input", "intermediate", "output", "output whose shape depends on the data"],
)
def test_reading_during_inferences_raises_in_neither_thread(content, index, expected):
    net, finished = ready(content), threading.Event()
    net.invoke()

    def infer():
        while not finished.is_set():
            net.invoke()

    with ThreadPoolExecutor(1) as other:
        inferring = other.submit(infer)
        try:
            for _ in range(40):
                assert net.get_tensor(index).shape == expected.shape
                assert tuple(net.get_tensor_details()[index]["shape"]) == expected.shape
                assert net._get_ops_details()
        finally:
            finished.set()
        inferring.result()
    np.testing.assert_array_equal(net.get_tensor(index), expected)


def test_a_second_invoke_is_refused_since_the_two_would_share_their_inputs():
    net = ready(models.chain())

    def inference_beside_another():
        second = other.submit(net.invoke)
        while len(net._turns.queue) < 2:
            time.sleep(0.001)
        net._backend.invoke(net._main)
        return second

    with ThreadPoolExecutor(1) as other:
        second = net._turns.call(inference_beside_another)
        with pytest.raises(RuntimeError, match="Another call"):
            second.result()
    net.invoke()
    np.testing.assert_array_equal(net.get_tensor(3), X * 8)


def test_threads_that_share_a_signature_runner_get_their_own_results():
    runner = Interpreter(model_content=models.chain()).get_signature_runner()
    with ThreadPoolExecutor(3) as threads:
        results = list(threads.map(lambda n: runner(x=X[: 500 + n % 2] * n)["y"], range(60)))
    for n, y in enumerate(results):
        np.testing.assert_array_equal(y, X[: 500 + n % 2] * n * 8)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_that_is_forked_during_an_inference_can_run(run_python):
    run_python("""
        import itertools, os, signal, threading, time
        from compat.test_threads import X, models, ready
        net = ready(models.chain())
        loop = lambda: [net.invoke() for _ in itertools.count()]
        threading.Thread(target=loop, daemon=True).start()
        time.sleep(0.05)
        if not (child := os.fork()):
            signal.alarm(30)
            net.invoke()
            os._exit(not np.array_equal(net.get_tensor(3), X * 8))
        os._exit(os.waitpid(child, 0)[1] != 0)
    """)

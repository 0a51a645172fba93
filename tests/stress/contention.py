"""Threads that run, resize, cancel, close and collect the same few objects."""

import collections
import faulthandler
import gc
import os
import random
import sys
import threading
import time
import traceback

import numpy as np

import tflite_c as tfl
from support import models

THREADS = 16
HANG_SECONDS = 60  # for one action
_EXPECTED = (tfl.BusyError, tfl.ClosedError, tfl.CancelledError)


class Arena:
    """Any thread may use, close or replace any of these objects at any time."""

    def __init__(self):
        dense, doubler = tfl.Model(models.dense()), tfl.Model(models.doubler((1, 32), (-1, 32)))
        loop, cache = tfl.Model(models.counting_loop()), tfl.XNNPack(tfl.WeightsCache())
        self._makers = {
            "dense": lambda: tfl.Interpreter(dense),
            "dense, cached": lambda: tfl.Interpreter(dense, xnnpack=cache),
            "dense, default kernels": lambda: tfl.Interpreter(dense, 2, xnnpack=False),
            "dense, pool": lambda: tfl.Pool(dense, 2, xnnpack=cache),
            "doubler": lambda: tfl.Interpreter(doubler, 2),
            "loop": lambda: tfl.Interpreter(loop),
        }
        self.objects = {name: make() for name, make in self._makers.items()}
        self._weights = models.dense_weights()

    def run(self, name, rng):
        """No two callers have the same input, so another's answer would show."""
        target, timeout = self.objects[name], rng.choice([None, None, None, 0.001, 30])
        if name == "loop":
            limit = rng.choice([rng.randrange(1, 2000), np.inf])
            runner = rng.choice([target, target.signatures["again"]])
            count = runner.run(limit, timeout=0.002 if limit == np.inf else timeout)[0]
            assert count == limit, f"counted to {count}, not to {limit}"
            return
        rows = 8192 if rng.random() < 0.01 else rng.choice([1, 1, 1, 2, 40])  # 8192: not copied
        x = np.random.default_rng(rng.getrandbits(64)).random((rows, 32), np.float32)
        way = rng.randrange(4)
        if way == 0 and isinstance(target, tfl.Pool):
            y = target.run_batch(x)[0]
        elif way == 1 and isinstance(target, tfl.Pool):
            y = np.concatenate([out[0] for out in target.map(np.array_split(x, min(rows, 4)))])
        else:
            y = target.run(x, out=np.empty_like(x) if way == 2 else None, timeout=timeout)[0]
        time.sleep(0)  # the answer must also survive the next caller
        first, second = self._weights
        expected = 2 * x if name == "doubler" else np.maximum(x @ first.T, 0) @ second.T
        assert y.shape == x.shape and np.abs(y - expected).max() < 1e-4, f"{name} answered wrongly"

    def resize(self, name, rng):
        if name != "loop" and isinstance(target := self.objects[name], tfl.Interpreter):
            view = target.inputs[0].view()
            target.resize({0: (rng.randrange(1, 50), 32)})
            view.sum()

    def cancel(self, name, _):
        if isinstance(target := self.objects[name], tfl.Interpreter):
            target.cancel()

    def reset(self, name, _):
        self.objects[name].reset()

    def close(self, name, _):
        self.objects[name].close()
        self.objects[name] = self._makers[name]()

    def drop(self, name, _):
        """Leave it to the collector, on whichever thread that runs."""
        old, self.objects[name] = self.objects[name], self._makers[name]()
        old.itself = old

    def collect(self, *_):
        gc.collect()


_WEIGHTS = {"run": 70, "resize": 12, "cancel": 12, "reset": 2, "close": 1, "drop": 1, "collect": 1}


def run(seconds, seed=0):
    """Returns how often each action had each outcome. Ends the process at a fault or a hang."""
    arena, end = Arena(), time.monotonic() + seconds
    counts = [collections.Counter() for _ in range(THREADS)]
    last_seen = [time.monotonic()] * THREADS
    gc.freeze()  # so that a collection takes no longer than the other actions
    sys.setswitchinterval(1e-4)

    def work(number):
        rng = random.Random(f"{seed} {number}")
        while time.monotonic() < end:
            last_seen[number] = time.monotonic()
            (action,) = rng.choices(list(_WEIGHTS), _WEIGHTS.values())
            try:
                getattr(arena, action)(rng.choice(list(arena.objects)), rng)
                counts[number][action] += 1
            except _EXPECTED as error:
                counts[number][type(error).__name__] += 1
                time.sleep(0.001)
            except BaseException:
                traceback.print_exc()
                os._exit(1)

    threads = [threading.Thread(target=work, args=[n], daemon=True) for n in range(THREADS)]
    for thread in threads:
        thread.start()
    while times := [seen for t, seen in zip(threads, last_seen, strict=True) if t.is_alive()]:
        # This timer needs no GIL, so it also ends a hang that holds it.
        waited = time.monotonic() - min(times)
        faulthandler.dump_traceback_later(max(HANG_SECONDS - waited, 0.001), exit=True)
        time.sleep(0.2)
    faulthandler.cancel_dump_traceback_later()
    return sum(counts, collections.Counter())

"""Fork, Ctrl-C, closing, collection and exit must leave no thread and no hang."""

import os
import textwrap

import pytest

PRELUDE = """
import asyncio, gc, itertools, os, signal, threading, time
X = np.random.default_rng(0).random((400, 8, 8, 1), np.float32)
ENDLESS = np.broadcast_to(X[:1], (5_000_000, 8, 8, 1))

def use(pool):
    results = [
        pool.run_batch(X)[0],
        np.concatenate([y for (y,) in pool.map(X[:, None])]),
        asyncio.run(pool.run_async(X))[0],
    ]
    np.testing.assert_allclose(results, [pool.run(X)[0]] * 3, atol=1e-5)

def assert_no_threads():
    for thread in threading.enumerate():
        if thread is not threading.main_thread():
            thread.join(20)
    assert threading.active_count() == 1, threading.enumerate()
"""
posix = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and signals")


@pytest.fixture
def run(run_python, digits_path, engine):
    return lambda code: run_python(PRELUDE + textwrap.dedent(code), digits_path, timeout=60)


@posix
@pytest.mark.parametrize("threads", [1, 2])
def test_a_busy_pool_works_in_a_forked_child(run, threads):
    run(f"""
        X = X[:12]  # on a crowded machine, XNNPACK's spinning threads make each inference slow
        pool = tfl.Pool(sys.argv[1], {2 // threads}, threads={threads})
        use(pool)
        threading.Thread(target=pool.run_batch, args=(ENDLESS,), daemon=True).start()
        for _ in range(2):
            time.sleep(0.02)
            if not (child := os.fork()):
                signal.alarm(30)
                use(pool)
                sys.exit()
            assert os.waitpid(child, 0)[1] == 0
        use(pool)
    """)


@posix
def test_ctrl_c_loses_no_worker(run):
    run("""
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        # Python drops a Ctrl-C that lands in a finalizer, so press it again.
        sys.unraisablehook = lambda _: signal.setitimer(signal.ITIMER_REAL, 0.001)
        with tfl.Pool(sys.argv[1], 2) as pool:
            use(pool)
            calls = [
                lambda: pool.run_batch(ENDLESS),
                lambda: all(pool.map(ENDLESS[:, None])),
                lambda: all(map(pool.run, ENDLESS[:, None])),
            ]
            for turn in range(90):
                try:
                    signal.setitimer(signal.ITIMER_REAL, 0.0001 * (turn + 1))
                    calls[turn % 3]()
                except KeyboardInterrupt:
                    pass
                except RuntimeError as error:  # what Python's Thread.start can turn it into
                    assert isinstance(error.__context__, KeyboardInterrupt)
            use(pool)
        assert_no_threads()
        assert all(worker.idle for worker in pool._workers.all)
    """)


def test_close_ends_work_in_other_threads(run):
    run("""
        from concurrent.futures import ThreadPoolExecutor
        pool = tfl.Pool(sys.argv[1], 2)
        with ThreadPoolExecutor() as threads:
            calls = [
                threads.submit(pool.run_batch, ENDLESS),
                threads.submit(all, pool.map(ENDLESS[:, None])),
                threads.submit(all, map(pool.run, ENDLESS[:, None])),
            ]
            time.sleep(0.1)
            pool.close()
            errors = [call.exception() for call in calls]
        assert all(isinstance(error, tfl.ClosedError) for error in errors), errors
        assert_no_threads()
    """)


def test_a_dropped_pool_and_an_abandoned_map_leave_no_thread(run):
    run("""
        pool = tfl.Pool(sys.argv[1], 2)
        use(pool)
        results = pool.map(ENDLESS[:, None])
        next(results)
        assert threading.active_count() > 1
        del pool, results
        gc.collect()
        assert_no_threads()
    """)


def test_exit_with_work_under_way_and_a_blocked_source(run):
    process = run("""
        pool = tfl.Pool(sys.argv[1], 2)
        busy = pool.map(ENDLESS[:, None])
        blocked = pool.map(itertools.chain([X[:1]], iter(threading.Event().wait, None)))
        next(blocked), next(busy)
    """)
    assert "Traceback" not in process.stderr


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="needs /proc")
def test_the_threads_of_an_idle_pool_never_wake(run):
    run("""
        def states():
            tasks = [t.native_id for t in threading.enumerate() if t.name == "tflite_c pool"]
            lines = [line for task in tasks for line in open(f"/proc/self/task/{task}/status")]
            return [line for line in lines if "ctxt_switches" in line or line.startswith("State")]

        pool = tfl.Pool(sys.argv[1], 2)
        use(pool)
        time.sleep(0.3)
        before = states()
        time.sleep(0.3)
        assert before and states() == before and "running" not in "".join(before)
    """)

"""No use of the API crashes the process or reads freed memory. Each test runs in a child."""

import os

import pytest

pytestmark = pytest.mark.usefixtures("engine")


@pytest.fixture(autouse=True)
def spoil_freed_memory(monkeypatch):
    monkeypatch.setenv("MALLOC_PERTURB_", "165")


@pytest.mark.parametrize("ending", ["net.resize({0: (999, 4)})", "net.close()", "del net"])
def test_a_view_outlives_its_memory_plan(run_python, ending):
    run_python(
        f"""
        import gc
        from support import models
        net = tfl.Interpreter(models.doubler(), shapes={{0: (50_000, 4)}})
        x, y = net.inputs[0].view(), net.outputs[0].view()
        x[...] = 3
        net.invoke()
        part = x[10:]
        {ending}
        gc.collect()
        tfl.Interpreter(models.doubler()).run(np.zeros((50_000, 4)))
        assert (x == 3).all() and (y == 6).all()
        part[...] = 1
        """
    )


def test_everything_refuses_after_close(run_python):
    run_python(
        """
        from support import models
        import pytest
        net = tfl.Interpreter(models.doubler())
        x, tensor = np.ones((1, 4), np.float32), net.inputs[0]
        net.run(x), net.run(x)
        net.close(), net.close()
        calls = [net.invoke, net.reset, net.delegation, net.__enter__, tensor.numpy, tensor.view]
        calls += [lambda: net.run(x), lambda: net.resize({0: (2, 4)}), lambda: tensor.set(x)]
        calls += [lambda: tensor.shape, lambda: tensor.allocation]
        for call in calls:
            with pytest.raises(tfl.ClosedError):
                call()
        assert net.closed and "closed" in repr(net)
        """
    )


def test_close_during_an_invoke_lets_it_finish(run_python):
    run_python(
        """
        import concurrent.futures, gc, time
        from support import models
        net = tfl.Interpreter(models.counting_loop())
        with concurrent.futures.ThreadPoolExecutor() as threads:
            future = threads.submit(net.run, 1_000_000)
            # That this thread sees the other one busy also shows that run() releases the GIL.
            while hasattr(net._ref.executor, "idle"):
                time.sleep(0.001)
            net.close()
            gc.collect()
            assert future.result()[0] == 1_000_000
        """
    )


def test_two_threads_never_get_each_others_results(run_python):
    run_python(
        """
        import concurrent.futures
        from support import models
        net = tfl.Interpreter(models.doubler())
        sys.setswitchinterval(1e-5)
        def work(value):
            x, answered = np.full((500 + value % 2, 4), value, np.float32), 0
            while answered < 100:
                try:
                    np.testing.assert_array_equal(net.run(x)[0], 2 * x)
                    answered += 1
                except tfl.BusyError as error:
                    assert "Pool" in str(error)
        with concurrent.futures.ThreadPoolExecutor() as threads:
            list(threads.map(work, range(3)))
        """
    )


@pytest.mark.skipif(os.name != "posix", reason="needs an interval timer")
def test_ctrl_c_anywhere_leaves_it_usable(run_python):
    run_python(
        """
        import itertools, random, signal
        from support import models
        def interrupt(*_):
            raise KeyboardInterrupt
        signal.signal(signal.SIGALRM, interrupt)
        sys.unraisablehook = lambda _: None  # Python drops an interrupt inside a finalizer
        random.seed(0)
        net = tfl.Interpreter(models.dense())
        inputs = [np.ones((rows, 32), np.float32) for rows in (1, 1, 1, 2, 2, 2, 3)]
        for x in itertools.islice(itertools.cycle(inputs), 1500):
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-6, 4e-4))
                for other in itertools.islice(itertools.cycle(inputs), 100):
                    net.run(other)
                signal.setitimer(signal.ITIMER_REAL, 0)
            except KeyboardInterrupt:
                pass
            np.testing.assert_allclose(net.run(x)[0], models.dense_reference(x), atol=1e-5)
        """
    )


def test_memory_goes_with_the_last_reference_or_the_cycle(run_python):
    run_python(
        """
        import gc, weakref
        from support import models
        gc.disable()
        for cycle in (False, True):
            cache = tfl.WeightsCache()
            net = tfl.Interpreter(models.dense(), threads=2, xnnpack=tfl.XNNPack(cache))
            net.run(np.ones((1, 32)))
            native = weakref.ref(net._ref.executor.session.handle)
            if cycle:
                net.cycle = [net, cache, net.inputs[0], net.signatures]
            del net, cache
            assert (native() is not None) == cycle
            gc.collect()
            assert native() is None
        """
    )


def test_exit_with_live_objects_and_running_threads(run_python):
    process = run_python(
        """
        from support import models
        import threading, time
        idle = tfl.Interpreter(models.dense(), threads=2, xnnpack=tfl.XNNPack(tfl.WeightsCache()))
        view = idle.outputs[0].view()
        looping = tfl.Interpreter(models.counting_loop())
        threading.Thread(target=looping.run, args=[np.inf], daemon=True).start()
        def serve():
            net, x = tfl.Interpreter(models.dense(512), xnnpack=False), np.ones((64, 512))
            while True:
                net.run(x)
        threading.Thread(target=serve, daemon=True).start()
        time.sleep(0.3)
        """
    )
    assert process.stderr == ""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("xnnpack", [True, False])
def test_an_interpreter_works_after_fork(run_python, digits_path, xnnpack):
    run_python(
        f"""
        import gc, os, pytest
        from support import models
        x = np.random.default_rng(0).random((32, 8, 8, 1), np.float32)
        net, dropped = (tfl.Interpreter(sys.argv[1], 2, xnnpack={xnnpack}) for _ in range(2))
        expected = net.run(x)[0]
        dropped.run(x)
        view = net.outputs[0].view()
        single, threaded = (tfl.Interpreter(models.accumulator(), count) for count in (1, 2))
        single.run([1, 1]), threaded.run([1, 1])
        if (child := os.fork()) == 0:
            del dropped
            gc.collect()
            view[...] = 0
            net.invoke()
            np.testing.assert_array_equal(view, expected)
            assert single.run([1, 1])[0].tolist() == [2, 2]
            with pytest.raises(tfl.StateError, match="reset"):
                threaded.run([1, 1])
            threaded.reset()
            assert threaded.run([1, 1])[0].tolist() == [1, 1]
            sys.exit(0)
        assert os.waitpid(child, 0)[1] == 0
        np.testing.assert_array_equal(net.run(x)[0], expected)
        """,
        digits_path,
    )

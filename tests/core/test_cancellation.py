import pytest

import tflite_c as tfl
from support import models

pytestmark = pytest.mark.usefixtures("engine")


@pytest.mark.parametrize("key", ["main", "again"])
def test_a_timeout_stops_an_endless_loop(run_python, key):
    run_python(
        f"""
        from support import models
        import pytest, threading
        runner = tfl.Interpreter(models.counting_loop()).signatures[{key!r}]
        for timeout in (0.05, 0):
            with pytest.raises(TimeoutError, match="took over") as caught:
                runner.run(np.inf, timeout=timeout)
            assert isinstance(caught.value, tfl.TFLiteError)
            with pytest.raises(tfl.RunTimeoutError):
                runner.invoke(timeout=timeout)
            assert runner.run(5, timeout=60)[0] == runner.run(5)[0] == 5
        assert threading.active_count() == 1
        """
    )


@pytest.mark.parametrize("key", ["main", "again"])
def test_cancel_stops_an_endless_loop(run_python, key):
    run_python(
        f"""
        import concurrent.futures, time
        from support import models
        net = tfl.Interpreter(models.counting_loop())
        runner = net.signatures[{key!r}]
        with concurrent.futures.ThreadPoolExecutor() as threads:
            for _ in range(2):
                future = threads.submit(runner.run, np.array(np.inf, np.float32))
                while not future.done():
                    time.sleep(0.01)
                    net.cancel()
                assert type(future.exception()) is tfl.CancelledError, future.exception()
                assert runner.run(3)[0] == 3
        """
    )


def test_cancel_does_nothing_to_an_idle_or_closed_interpreter():
    net = tfl.Interpreter(models.counting_loop())
    net.cancel()
    assert net.run(4)[0] == 4
    net.close()
    net.cancel()


@pytest.mark.parametrize("timeout", [-1, float("nan"), "1"])
def test_a_bad_timeout_is_refused(timeout):
    with pytest.raises(tfl.ArgumentError, match="timeout"):
        tfl.Interpreter(models.doubler()).invoke(timeout=timeout)

"""Pool's calls: results, shapes, errors and scheduling."""

import asyncio
import itertools
import os
import pickle
import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tflite_c as tfl
from support.builders import ModelBuilder

pytestmark = pytest.mark.usefixtures("engine")

IMAGES = np.random.default_rng(0).random((200, 8, 8, 1), np.float32)


@pytest.fixture(scope="module")
def expected(digits_path):
    net = tfl.Interpreter(digits_path)
    return np.concatenate([net.run(image[None])[0] for image in IMAGES])


@pytest.fixture
def pool(digits_path, engine):
    with tfl.Pool(digits_path, 2) as pool:
        yield pool


def assert_close(got, wanted):
    assert np.shape(got) == wanted.shape
    np.testing.assert_allclose(got, wanted, atol=1e-5)


def adder(shape, **fields):
    m = ModelBuilder()
    m.output(m.op("ADD", [m.input("a", shape, **fields), m.input("b", shape, **fields)]))
    return m.build()


def lookup(table, dtype="float32"):
    m = ModelBuilder()
    operands = [m.constant(table, dtype), m.input("i", [1], "int32")]
    m.output(m.op("GATHER", operands, [1]))
    return m.build()


def calling(function, workers):
    """A pool whose every inference calls `function` on its input."""
    m = ModelBuilder()
    m.output(m.custom("Call", [m.input("x", [1])]))
    operator = tfl.custom_operator("Call", shape=lambda x: x)(function)
    return tfl.Pool(m.build(), workers, operators=iter([operator]))


def endless_unless_zero():
    m = ModelBuilder()
    cond, body = m.subgraph("cond"), m.subgraph("body")
    operands = [cond.input("x", [1]), cond.constant([0.0])]
    cond.output(cond.op("GREATER", operands, cond.tensor("go", [1], "bool")))
    body.output(body.op("ABS", [body.input("x", [1])]))
    options = {"cond_subgraph_index": cond.index, "body_subgraph_index": body.index}
    m.output(m.op("WHILE", [m.input("x", [1])], **options))
    return m.build()


def test_all_calls_at_once_from_many_threads(pool, expected):
    async def gather():
        return await asyncio.gather(*(pool.run_async(image[None]) for image in IMAGES))

    calls = [
        lambda: [pool.run({"image": image[None]})[0][0] for image in IMAGES],
        lambda: pool.run_batch(IMAGES)["probabilities"],
        lambda: [outputs["probabilities"][0] for outputs in pool.map(IMAGES[:, None])],
        lambda: [outputs[0][0] for outputs in asyncio.run(gather())],
    ]
    with ThreadPoolExecutor(12) as threads:
        for got in threads.map(lambda call: call(), calls * 3):
            assert_close(got, expected)


@pytest.mark.parametrize("count", [0, 1, 2, 67])
def test_outputs_follow_the_form_of_the_samples(pool, expected, count):
    images, wanted = IMAGES[:count], expected[:count]
    for samples in (images, list(images), images.tolist(), np.asfortranarray(images, np.float64)):
        assert_close(pool.run_batch(samples)[0], wanted)
    assert_close(pool.run_batch({"image": images[:, None]})[0], wanted[:, None])


@pytest.mark.parametrize("shape", [[], [3], [2, 300]])
def test_several_inputs_with_no_batch_axis(shape):
    a = np.random.default_rng(0).random((3000, *shape), np.float32)
    with tfl.Pool(adder(shape)) as pool:
        np.testing.assert_array_equal(pool.run_batch({"b": a, "a": a})[0], a + a)
        np.testing.assert_array_equal([y for (y,) in pool.map(zip(a, a, strict=True))], a + a)
        with pytest.raises(tfl.ShapeError, match="same number"):
            pool.run_batch(a, a[1:])


def test_dynamic_shapes():
    ragged = [np.ones((1, size), np.float32) for size in (2, 2, 5)]
    with tfl.Pool(adder([1, 1], signature=[1, -1]), 1, fold=4) as pool:
        for size in range(1, 9):
            a = np.arange(9.0 * size).reshape(9, size)
            np.testing.assert_array_equal(pool.run_batch(a, a)[0], a + a)
        assert [y.size for (y,) in pool.map({"a": x, "b": x} for x in ragged)] == [2, 2, 5]
        with pytest.raises(tfl.ShapeError, match=r"Sample 2: .*Use map"):
            pool.run_batch(ragged, ragged)


def test_mixed_lengths_on_workers_that_may_each_change_engine(engine):
    m, rng = ModelBuilder(), np.random.default_rng(0)
    weights, x = rng.random(4, np.float32), m.input("x", [1, 4], signature=[-1, 4])
    m.output(m.op("MUL", [x, m.constant(weights)]))
    samples = [rng.random((length, 4), np.float32) for length in rng.integers(1, 4, 300)]
    with pytest.MonkeyPatch.context() as patch:
        if engine == "tflite":  # where "auto" starts such a model
            patch.delenv("TFLITE_C_ENGINE")
        with tfl.Pool(m.build(), 3) as pool, ThreadPoolExecutor(3) as threads:
            for results in (threads.map(pool.run, samples), pool.map(samples)):
                for sample, (result,) in zip(samples, results, strict=True):
                    assert_close(result, sample * weights)


@pytest.mark.parametrize("lacks", ["inputs", "outputs"])
def test_map_gives_a_result_for_each_item_of_a_model_that_lacks(lacks):
    m = ModelBuilder()
    if lacks == "inputs":
        m.output(m.op("ABS", [m.constant([-1.0])]))
    else:
        m.op("ABS", [m.input("x", [1, 8, 8, 1])])
    with tfl.Pool(m.build(), 2, fold=4) as pool:
        assert len(list(pool.map([()] * 200 if lacks == "inputs" else IMAGES[:, None]))) == 200


def test_strings():
    with tfl.Pool(lookup([b"a", b"b\0"], "string")) as pool:
        assert pool.run_batch([1, 0, 1])[0].tolist() == [b"b\0", b"a", b"b\0"]


def test_kept_tensors(digits_path):
    keep = [tfl.Model(digits_path).subgraphs[0].operators[0].outputs[0]]
    net = tfl.Interpreter(digits_path, keep=keep)
    with tfl.Pool(digits_path, keep=keep, fold=4) as pool:
        assert pool.folding().size == 4
        assert_close(pool.run_batch(IMAGES[:9])[1], net.run(IMAGES[:9])[1])


@pytest.mark.parametrize("fold", [False, True, 8])
def test_the_first_bad_sample_is_named_and_the_pool_lives_on(fold):
    indices = np.zeros((5000, 1), np.int32)
    indices[[3001, 3002, 4000]] = 7
    with tfl.Pool(lookup([1.0, 2.0]), 2, fold=fold) as pool:
        with pytest.raises(tfl.RunError, match="Sample 3001: ") as caught:
            pool.run_batch(indices)
        assert caught.value.position == 3001
        results = []
        with pytest.raises(tfl.RunError, match="Sample 3001: "):
            results += pool.map(indices)
        assert len(results) == 3001
        assert pool.run_batch(indices[:3001])[0].tolist() == [[1.0]] * 3001


def test_a_sample_of_the_wrong_type_is_not_promoted(pool):
    samples = list(IMAGES[:, None])
    samples[150] = samples[150].astype(np.uint8)
    for call in (pool.run_batch, lambda items: list(pool.map(items))):
        with pytest.raises(tfl.DTypeError, match="Sample 150: "):
            call(samples)
    with pytest.raises(tfl.ShapeError, match=r"\(N, 8, 8, 1\)"):
        pool.run_batch(IMAGES[0])


def test_samples_run_side_by_side():
    both = threading.Barrier(2, timeout=30)

    def meet(x):
        if x[0]:
            both.wait()
        return x

    with calling(meet, 2) as pool, ThreadPoolExecutor(2) as threads:
        assert len(list(threads.map(pool.run, [[1.0], [1.0]]))) == 2
        assert len(list(pool.map([[1.0], [1.0]]))) == 2
        assert pool.run_batch([1.0, 1.0])[0].tolist() == [1, 1]


def test_map_is_lazy_and_bounded(pool):
    reads = itertools.count()
    results = pool.map(IMAGES[:1] for _ in reads)
    assert next(reads) == 0
    next(results)
    assert next(reads) < 10
    for _ in range(3000):
        next(results)
    results.close()
    assert next(reads) < 3000 + 1300


def test_map_serves_a_source_that_waits_for_results(pool, expected):
    requests = queue.Queue()
    results = pool.map(iter(lambda: requests.get(timeout=30), None))
    for burst in (1, 100, 1, 3):
        for image in IMAGES[:burst]:
            requests.put({"image": image[None]})
        assert_close([next(results)[0][0] for _ in range(burst)], expected[:burst])
    requests.put(None)
    assert list(results) == []


@pytest.mark.parametrize("read_ahead", [None, 0, 1])
def test_map_with_a_source_that_reuses_its_buffer_and_then_fails(pool, expected, read_ahead):
    def source():
        buffer = np.empty_like(IMAGES[:1])
        for buffer[0] in IMAGES:
            yield buffer
        raise OSError("unplugged")

    results = []
    with pytest.raises(OSError, match="^unplugged$"):
        results += pool.map(source(), read_ahead=read_ahead)
    assert_close([y[0] for (y,) in results], expected)


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: {"image": x}, list, memoryview])
def test_run_async_copies_its_input_when_it_is_called(pool, expected, wrap):
    buffer = np.empty_like(IMAGES[:1])
    calls = []
    for buffer[0] in IMAGES[:50]:
        calls.append(pool.run_async(wrap(buffer)))

    async def gather():
        return await asyncio.gather(*calls)

    assert_close([y[0] for (y,) in asyncio.run(gather())], expected[:50])


def test_run_async_outlives_the_last_reference_to_its_pool(digits_path, expected):
    assert_close(asyncio.run(tfl.Pool(digits_path).run_async(IMAGES[:1]))[0], expected[:1])


def test_cancelling_run_async_frees_the_worker():
    async def scenario(pool):
        for delay in (0, 0.001, 0.05):
            calls = [asyncio.ensure_future(pool.run_async([1.0])) for _ in range(3)]
            await asyncio.sleep(delay)
            for call in calls:
                call.cancel()
            assert (await asyncio.wait_for(pool.run_async([0.0]), 30))[0] == 0
        with pytest.raises(tfl.ShapeError):
            await pool.run_async([0.0, 0.0])

    with tfl.Pool(endless_unless_zero(), 1) as pool:
        asyncio.run(scenario(pool))
        with pytest.raises(tfl.RunTimeoutError):
            pool.run([1.0], timeout=0.01)


def test_waiting_ends_with_a_timeout_or_a_close():
    started, finish = threading.Event(), threading.Event()

    def hold(x):
        started.set()
        finish.wait(30)
        return x

    with calling(hold, 1) as pool, ThreadPoolExecutor(3) as threads:
        running = threads.submit(pool.run, [5.0])
        started.wait(30)
        waiting = [threads.submit(call, [1.0]) for call in (pool.run, pool.run_batch)]
        with pytest.raises(tfl.RunTimeoutError, match="No worker"):
            pool.run([1.0], timeout=0.02)
        pool.close()
        assert all(isinstance(call.exception(30), tfl.ClosedError) for call in waiting)
        finish.set()
        assert running.result()[0] == 5


def test_a_stateful_model_gets_one_worker_and_its_samples_in_order():
    m = ModelBuilder()
    one, state = m.constant([[1.0]]), m.tensor("state", [1, 1], is_variable=True)
    m.output(m.op("RNN", [m.input("x", [1, 1]), one, one, m.constant([0.0]), state]))
    with pytest.raises(tfl.ArgumentError, match="stateful"):
        tfl.Pool(m.build(), 2)
    with tfl.Pool(m.build()) as pool:
        assert (pool.workers, pool.folding()) == (1, (1, "the model is stateful"))
        assert pool.run_batch(np.ones((500, 1)))[0][:, 0].tolist() == list(range(1, 501))
        pool.reset()
        assert next(pool.map(np.ones((9, 1, 1))))[0] == 1
        assert pool.run([[1.0]])[0] == 2


def test_pickle_carries_content_and_settings(tmp_path):
    path = tmp_path / "model.tflite"
    path.write_bytes(adder([1]))
    with tfl.Pool(path, 3, shapes={"a": [2], "b": [2]}, fold=False) as pool:
        data = pickle.dumps(pool)
    path.unlink()
    with pickle.loads(data) as copy:
        assert (copy.workers, copy.folding().size, copy.outputs[0].shape) == (3, 1, (2,))
        assert copy.run([1, 2], [3, 4])[0].tolist() == [4, 6]


def test_workers_share_one_copy_of_the_packed_weights(pool):
    (packed,) = {w.net._ref.executor.session.packed_weights for w in pool._workers.all}
    assert packed is not None


def test_an_old_library(digits_path, expected):
    library = os.environ.get("TFLITE_C_TEST_OLD_LIBRARY")
    if not library:
        pytest.skip("TFLITE_C_TEST_OLD_LIBRARY names no library")
    with tfl.Pool(digits_path, 2, library=library, fold=4) as pool:
        assert pool.folding() == (4, "")
        assert_close(pool.run_batch(IMAGES)[0], expected)
        assert_close(asyncio.run(pool.run_async(IMAGES[:1]))[0], expected[:1])

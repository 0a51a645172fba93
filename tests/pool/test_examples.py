"""The embedding examples, each in a process of its own. Servers listen on loopback only."""

import pytest


def test_streaming(run_python, digits_path):
    code = """
        sys.path.insert(0, sys.argv[1])
        from streaming import MODEL, camera, classify
        net = tfl.Interpreter(MODEL)
        scores = [net.run(frame.reshape(1, 8, 8, 1) / 255)[0] for frame in camera()]
        assert list(classify(camera())) == [(s.argmax(), s.max()) for s in scores]
        assert len({s.max() for s in scores}) > 1
    """
    run_python(code, digits_path.parent)


def test_dask_on_two_processes(run_python, digits_path):
    pytest.importorskip("distributed")
    code = """
        sys.path.insert(0, sys.argv[1])
        import dask.array as da
        from dask_scoring import MODEL, Client, local_cluster, score
        images = np.random.default_rng(0).random((500, 8, 8, 1), np.float32)
        with local_cluster() as cluster, Client(cluster) as client:
            got = score(client, da.from_array(images, chunks=(64, 4, 8, 1))).compute()
            sizes = client.run(lambda dask_worker: dask_worker.plugins["tflite-pool"].pool.workers)
        assert list(sizes.values()) == [1, 1]
        net = tfl.Interpreter(MODEL)
        np.testing.assert_allclose(got, [net.run(x[None])[0][0] for x in images], atol=1e-5)
    """
    run_python(code, digits_path.parent)


def test_fastapi_under_concurrent_requests(run_python, digits_path):
    pytest.importorskip("fastapi")
    pytest.importorskip("uvicorn")
    code = """
        sys.path.insert(0, sys.argv[1])
        import http.client, json, socket, threading, uvicorn
        from concurrent.futures import ThreadPoolExecutor
        from fastapi_service import MODEL, app
        listener = socket.create_server(("127.0.0.1", 0))
        server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
        serving = threading.Thread(target=server.run, args=([listener],), daemon=True)
        serving.start()

        def post(pixels):
            connection = http.client.HTTPConnection(*listener.getsockname(), timeout=60)
            body = json.dumps({"pixels": pixels.tolist()})
            connection.request("POST", "/classify", body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            return response.status, json.load(response)

        images = np.random.default_rng(0).random((64, 8, 8), np.float32)
        with ThreadPoolExecutor(16) as clients:
            bad, *answers = clients.map(post, [images[0, :3], *images])
        server.should_exit = True
        serving.join()
        assert bad[0] == 422
        net = tfl.Interpreter(MODEL)
        for image, (status, answer) in zip(images, answers, strict=True):
            assert status == 200
            assert answer["probabilities"] == net.run(image.reshape(1, 8, 8, 1))[0][0].tolist()
    """
    run_python(code, digits_path.parent)

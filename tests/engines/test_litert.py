import pytest

from tflite_c.engines.litert.library import is_bundled

pytestmark = pytest.mark.skipif(not is_bundled(), reason="this platform has no libLiteRt")


def test_nothing_is_printed_and_the_other_library_is_not_loaded(run_python):
    process = run_python(
        """
        from support import models
        tfl.Interpreter(models.dense(), engine="litert").run(np.ones((1, 32), np.float32))
        assert "tflite_c.engines.tflite.session" not in sys.modules
        assert "ai_edge_litert" not in sys.modules
        """
    )
    assert process.stdout + process.stderr == ""


def test_misaligned_constants_load_quietly(run_python):
    process = run_python(
        """
        from support.builders import ModelBuilder
        model = ModelBuilder()
        y = model.input("x", (3,), "int64")
        for step in range(4):
            y = model.op("ADD", [y, model.constant(np.int64([1, 2, 2**40 + step]))])
        model.output(y)
        data = model.build()
        shifted = (int.from_bytes(data[:4], "little") + 4).to_bytes(4, "little")
        for file in (data, shifted + data[4:8] + bytes(4) + data[8:], model.build(True)):
            (output,) = tfl.Interpreter(file, engine="litert").run(np.int64([0, 0, 0]))
            assert output.tolist() == [4, 8, 2**42 + 6]
        """
    )
    assert process.stderr == ""


@pytest.mark.parametrize("ours_first", [True, False])
def test_beside_googles_wheel(run_python, ours_first):
    pytest.importorskip("ai_edge_litert")
    run_python(
        f"""
        from support import models
        x = np.ones((1, 32), np.float32)
        def ours():
            return tfl.Interpreter(models.dense(), engine="litert").run(x)[0]
        def theirs():
            from ai_edge_litert.interpreter import Interpreter
            net = Interpreter(model_content=models.dense())
            net.allocate_tensors()
            net.set_tensor(0, x)
            net.invoke()
            return net.get_tensor(net.get_output_details()[0]["index"])
        for run in [theirs, ours, theirs, ours][{ours_first}:]:
            np.testing.assert_allclose(run(), models.dense_reference(x), atol=1e-5)
        """
    )

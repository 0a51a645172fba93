import pickle

import numpy as np
import pytest

import tflite_c as tfl
from support import models
from tflite_c.engines.tflite import xnnpack_abi

pytestmark = pytest.mark.usefixtures("engine")


def test_every_flag_has_a_name():
    assert set(tfl.XNNPack._fields) - {"weights_cache"} == set(xnnpack_abi.FLAGS)


def test_flags_reach_the_delegate():
    data = models.single("ADD", (8,), "int8", arity=2, scale=0.5, zero_point=0)
    assert tfl.Interpreter(data).delegation().share == 1
    assert tfl.Interpreter(data, xnnpack=tfl.XNNPack(qs8=False, qu8=False)).delegation().share == 0


@pytest.mark.filterwarnings("ignore::tflite_c.FallbackWarning")
def test_force_fp16_is_close_but_coarser():
    x = np.random.default_rng(0).random((1, 32), np.float32)
    net = tfl.Interpreter(models.dense(), xnnpack=tfl.XNNPack(force_fp16=True))
    error = np.abs(net.run(x)[0] - models.dense_reference(x)).max()
    if not net.delegation().share:
        pytest.skip("this processor has no half-precision arithmetic")
    assert 1e-5 < error < 2e-2


def test_no_combination_of_flags_crashes_on_variables(run_python):
    run_python(
        """
        import itertools, warnings
        from support import models
        warnings.simplefilter("ignore")
        model, names = tfl.Model(models.accumulator()), tfl.XNNPack._fields[1:]
        for values in itertools.product([False, True], repeat=len(names)):
            net = tfl.Interpreter(model, xnnpack=tfl.XNNPack(**dict(zip(names, values))))
            assert [net.run([1, 2])[0].tolist() for _ in range(2)] == [[1, 2], [2, 4]], values
        """
    )


def test_variable_operators_on_public_models(run_python, data_dir):
    names = ["call_once_mul.bin", "resource_vars_calibrated.bin"]
    paths = [data_dir / "models/tflite_testdata" / name for name in names]
    run_python(
        """
        flags = tfl.XNNPack(
            dynamic_fully_connected=True, variable_operators=True, latest_operators=True
        )
        for path in sys.argv[1:]:
            net, plain = tfl.Interpreter(path, xnnpack=flags), tfl.Interpreter(path)
            for _ in range(3):
                inputs = [np.ones(t.shape, t.dtype) for t in net.inputs]
                np.testing.assert_allclose(net.run(*inputs)[0], plain.run(*inputs)[0], atol=1e-5)
        """,
        *paths,
        data_dir / "models/wakeword/okay_nabu_streaming.tflite",
    )


def test_interpreters_of_one_model_share_packed_weights():
    model, settings = tfl.Model(models.dense()), tfl.XNNPack(tfl.WeightsCache(size=1 << 16))
    nets = [tfl.Interpreter(source, xnnpack=settings) for source in (model, model, models.dense())]
    packed = [net._ref.executor.session.packed_weights for net in nets]
    assert packed[0] is packed[1] is not packed[2]


def test_no_order_of_cache_calls_crashes_or_mixes_weights(run_python):
    run_python(
        """
        from support import models
        import random
        random.seed(0)
        variants = [(width, seed) for width in (8, 96) for seed in (0, 1)]
        loaded = {variant: tfl.Model(models.dense(*variant)) for variant in variants}
        for _ in range(60):
            cache, nets, closed = tfl.WeightsCache(random.choice([None, 1, 1 << 20])), [], False
            for step in random.choices(["new", "run", "soft", "hard", "drop", "close"],
                                       [6, 8, 1, 1, 1, 0.3], k=20):
                if step == "new":
                    variant = random.choice(variants)
                    try:
                        net = tfl.Interpreter(loaded[variant], xnnpack=tfl.XNNPack(cache))
                    except tfl.ClosedError:
                        assert closed
                    else:
                        nets.append((net, variant))
                elif step in ("soft", "hard"):
                    cache.finalize(hard=step == "hard")
                elif step == "close":
                    closed = True
                    cache.close()
                elif nets and step == "drop":
                    nets.pop(random.randrange(len(nets)))[0].close()
                elif nets:
                    net, variant = random.choice(nets)
                    x = np.ones((random.randint(1, 3), variant[0]), np.float32)
                    expected = models.dense_reference(x, *variant)
                    np.testing.assert_allclose(net.run(x)[0], expected, atol=1e-4)
                    assert net.delegation().fully_delegated
        """
    )


def test_a_cache_changes_no_public_models_answer(run_python, data_dir):
    run_python(
        """
        from support import oracle
        import pathlib, warnings
        warnings.simplefilter("ignore")
        compared, cache = 0, tfl.WeightsCache()
        for path in sorted(pathlib.Path(sys.argv[1]).glob("*/*.tflite")):
            try:
                model = tfl.Model(path)
                net = tfl.Interpreter(model, 1)
                inputs = [oracle.seeded_input(t.name, t.shape, t.dtype, 0) for t in net.inputs]
                expected = net.run(*inputs)
            except tfl.TFLiteError:
                continue
            sharing = []
            for _ in range(2):
                sharing.append(tfl.Interpreter(model, 1, xnnpack=tfl.XNNPack(cache)))
                for ours, theirs in zip(sharing[-1].run(*inputs), expected):
                    np.testing.assert_array_equal(ours, theirs, err_msg=path.name)
                assert sharing[-1].delegation().share == net.delegation().share, path.name
            compared += 1
        assert compared > 55
        """,
        data_dir / "models",
    )


@pytest.mark.parametrize("size", [0, -1, 1.5, 2**60])
def test_a_bad_cache_size_is_refused(size):
    with pytest.raises(tfl.ArgumentError, match="size"):
        tfl.WeightsCache(size)


def test_settings_pickle():
    settings = tfl.XNNPack(tfl.WeightsCache(64), force_fp16=True)
    assert repr(pickle.loads(pickle.dumps(settings))) == repr(settings)
    assert (
        repr(settings) == "XNNPack(weights_cache=WeightsCache(size=64, path=None), force_fp16=True)"
    )


def test_resized_operators_agree_with_the_default_kernels(run_python):
    run_python(
        """
        from support import resizing
        import warnings
        warnings.simplefilter("ignore")
        found = [case for name in resizing.CASES for case in resizing.disagreements(name, 40)]
        assert not found, found
        """
    )

"""TensorFlow Lite 2.9.0, alone and beside the bundled library."""

import gc
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tflite_c as tfl
from support import everyday, models
from support.builders import ModelBuilder
from support.raw import DIGITS, IMAGE, old_library
from tflite_c.engines.tflite.library import BUNDLED, TFLiteLibrary, ffi

# Its XNNPACK refuses any model whose shapes depend on the data.
pytestmark = pytest.mark.filterwarnings("ignore::tflite_c.FallbackWarning")

X = np.random.default_rng(0).normal(size=(1, 32)).astype(np.float32)


@pytest.fixture
def old():
    return old_library()


class TakesNothing(tfl.Delegate):
    def supports(self, node, context):
        return False

    def invoke(self, partition, values):
        return values


@pytest.mark.parametrize("task", everyday.ON_EVERY_VERSION)
def test_everyday_tasks(task, old):
    task(old)


def test_the_variable_selects_it_and_nothing_is_printed(old, run_python, monkeypatch):
    monkeypatch.setenv("TFLITE_C_LIBRARY", old.path)
    code = """
        from support import models
        net = tfl.Interpreter(models.doubler())
        print(net.library.version, net.run(np.ones((1, 4), np.float32))[0].sum())
    """
    process = run_python(code)
    assert (process.stdout, process.stderr) == ("2.9.0 8.0\n", "")


def test_what_it_lacks_but_the_package_supplies(old):
    net = tfl.Interpreter(models.difference(), library=old)
    ones = np.ones((2, 3), np.float32)
    assert net.signatures["both"].run({"left": ones * 3, "right": ones})["sum"].sum() == 24
    kept = tfl.Interpreter(models.dense(), keep=["hidden"], library=old)
    first = models.dense_weights()[0]
    np.testing.assert_allclose(kept.run(X)["hidden"], np.maximum(X @ first.T, 0), atol=1e-5)
    np.testing.assert_array_equal(kept.tensor("w").numpy(), first)


def test_a_pool_shares_no_weights_but_works(old):
    samples = X.repeat(9, axis=0)
    with tfl.Pool(models.dense(), workers=2, library=old) as pool:
        expected = models.dense_reference(samples)
        np.testing.assert_allclose(pool.run_batch(samples)[0], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("feature", "use"),
    [
        ("cancellation", lambda net: net.cancel()),
        ("cancellation", lambda net: net.run(np.float32([1, 2]), timeout=5)),
        ("signatures", lambda net: net.signatures["read"].run(np.float32([1, 2]))),
        ("profiling", lambda net: net.profile(np.float32([1, 2]))),
        ("allocation queries", lambda net: net.inputs[0].allocation),
    ],
)
def test_a_missing_feature_is_named_and_the_interpreter_stays_usable(feature, use, old):
    net = tfl.Interpreter(models.accumulator(), library=old)
    with pytest.raises(tfl.UnsupportedError, match=rf"2\.9\.0.*{feature}.*library="):
        use(net)
    assert net.run(np.float32([1, 2]))[0].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("feature", "options"),
    [
        ("weights cache", {"xnnpack": tfl.XNNPack(weights_cache=tfl.WeightsCache())}),
        ("XNNPACK flags", {"xnnpack": tfl.XNNPack(force_fp16=True)}),
        ("Python delegates", {"delegates": [TakesNothing()]}),
    ],
)
def test_a_missing_option_is_named(feature, options, old):
    with pytest.raises(tfl.UnsupportedError, match=rf"2\.9\.0.*{feature}.*library="):
        tfl.Interpreter(DIGITS, library=old, **options)


def test_a_missing_operator_is_named(old):
    with pytest.raises(tfl.MissingOperatorsError, match=r"(?s)(?=.*SIGN)(?=.*2\.9\.0)"):
        tfl.Interpreter(models.single("SIGN"), library=old)


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_channel_scales_that_it_would_ignore_are_refused(dtype, old):
    model = ModelBuilder()
    scaling = {"scale": 1.0, "zero_point": 0} if dtype == "int8" else {}
    x = model.input("x", (1, 4), dtype, **scaling)
    weights = model.constant(np.ones((2, 4), np.int8), scale=[1.0, 2.0], zero_point=[0, 0], axis=0)
    model.output(model.op("FULLY_CONNECTED", [x, weights, -1], [1, 2]))
    with pytest.raises(tfl.ModelError, match="scale for each channel.*engine="):
        tfl.Interpreter(model.build(), library=old)
    result = tfl.Interpreter(model.build(), library=BUNDLED).run(np.ones((1, 4), dtype))[0]
    np.testing.assert_allclose(result, [[4, 8]], rtol=0.01)


def test_a_result_that_nothing_reads_does_not_crash_it(old, run_python):
    code = """
        from support.builders import ModelBuilder
        model = ModelBuilder()
        x = model.input("x", (4,))
        model.op("ABS", [x])
        model.output(model.op("NEG", [x]))
        net = tfl.Interpreter(model.build(), library=sys.argv[1])
        print(net.run(np.ones(4, np.float32))[0].sum(), net.delegation().nodes[1].where)
    """
    assert run_python(code, old.path).stdout == "-4.0 XNNPACK\n"


def test_both_run_one_model_at_once(old):
    model = tfl.Model(DIGITS)

    def work(library):
        with tfl.Interpreter(model, threads=2, library=library) as net:
            return net.library.version, [net.run(IMAGE)[0] for _ in range(20)]

    with ThreadPoolExecutor(4) as threads:
        versions, results = zip(*threads.map(work, [old, BUNDLED] * 4), strict=True)
    assert versions == ("2.9.0", "2.17.1") * 4
    assert np.ptp(np.reshape(results, (-1, 10)), axis=0).max() < 1e-5


def test_a_model_pickles_with_no_library_attached(old):
    model = tfl.Model(models.dense())
    tfl.Interpreter(model, library=old).run(X)
    result = tfl.Interpreter(pickle.loads(pickle.dumps(model)), library=BUNDLED).run(X)[0]
    np.testing.assert_allclose(result, models.dense_reference(X), atol=1e-5)


OWNED = ("Model", "Interpreter", "InterpreterOptions", "Operator", "SignatureRunner", "Delegate")
OWNED_TYPES = {ffi.typeof(f"TfLite{name} *") for name in (*OWNED, "XNNPackDelegateWeightsCache")}


class Watched:
    """A library's handle, which notes who made each native object and who is given it."""

    def __init__(self, library, makers, uses):
        self._library, self._makers, self._uses = library, makers, uses

    def __getattr__(self, name):
        function = getattr(self._library.lib._handle, name)
        if not callable(function) or name.endswith(("OptionsDefault", "GetOptions")):
            return function

        def call(*arguments):
            for argument in filter(self._is_owned, arguments):
                if argument in self._makers:
                    self._uses.append((name, self._makers[argument], self._library))
                    if name.endswith("Delete"):
                        del self._makers[argument]
            result = function(*arguments)
            if self._is_owned(result):
                self._makers[result] = self._library
            return result

        return call

    @staticmethod
    def _is_owned(value):
        return isinstance(value, ffi.CData) and bool(value) and ffi.typeof(value) in OWNED_TYPES


@pytest.fixture
def watched():
    """Returns a function that wraps a library, and the list of uses of native objects."""
    makers, uses = {}, []
    return lambda real: TFLiteLibrary(Watched(real, makers, uses), real.path, "argument"), uses


def crossings(uses):
    return [name for name, maker, user in uses if maker is not user]


def test_the_watch_notices_a_crossing(watched, twin):
    watch, uses = watched
    options = watch(tfl.load_library(BUNDLED)).lib.TfLiteInterpreterOptionsCreate()
    watch(twin).lib.TfLiteInterpreterOptionsDelete(options)
    assert crossings(uses) == ["TfLiteInterpreterOptionsDelete"]


@pytest.fixture
def twin(tmp_path):
    """The bundled library, loaded a second time. Unlike 2.9.0, it has caches and delegates."""
    return tfl.load_library(shutil.copy(BUNDLED, tmp_path))


@pytest.mark.parametrize("second", ["old", "twin"])
def test_no_native_object_crosses_between_libraries(second, watched, request):
    watch, uses = watched
    real = [tfl.load_library(BUNDLED), request.getfixturevalue(second)]
    libraries = [watch(library) for library in real]
    builder = ModelBuilder()
    x = builder.input("x", (1, 32))
    weights = builder.constant(models.dense_weights()[0])
    builder.output(builder.custom("Negate", [builder.op("FULLY_CONNECTED", [x, weights, -1])]))
    model = tfl.Model(builder.build())
    negate = tfl.custom_operator("Negate")(lambda x: -x)
    settings = [{}]
    if second == "twin":
        cache = tfl.XNNPack(weights_cache=tfl.WeightsCache())
        settings += [{"xnnpack": cache}, {"delegates": [TakesNothing()]}]

    nets = [
        tfl.Interpreter(model, operators=[negate], library=library, **options)
        for options in settings
        for library in libraries * 2
    ]
    for net in nets:
        np.testing.assert_allclose(net.run(X)[0], -X @ models.dense_weights()[0].T, atol=1e-5)
    del nets, net, model
    gc.collect()

    assert crossings(uses) == []
    for library in real:
        used = {name for name, _, user in uses if user is library}
        assert {"TfLiteInterpreterCreate", "TfLiteModelDelete"} <= used
        assert second == "old" or "TfLiteXNNPackDelegateWeightsCacheDelete" in used

"""A real plugin, compiled from delegate_plugin.c, through ExternalDelegate and load_delegate."""

import ctypes
import gc
import os
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import tflite_c as tfl
from support import compat_models as models
from support.plugin_builder import compile_plugin
from tflite_c import compat

pytestmark = pytest.mark.usefixtures("engine")

X = np.array([[1, 2]], np.float32)


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    if sys.platform == "win32" or not (path := compile_plugin(tmp_path_factory.mktemp("plugin"))):
        pytest.skip("there is no C compiler")
    return path


@pytest.fixture
def plugin(compiled, tmp_path):
    """A copy, so that its counters start at zero."""
    return Path(shutil.copy(compiled, tmp_path / "délégué.so"))


def counters(plugin, *names):
    library = ctypes.CDLL(str(plugin))
    return tuple(ctypes.c_int.in_dll(library, name).value for name in names)


def test_it_runs_with_its_options_and_xnnpack_takes_the_rest(plugin):
    delegate = tfl.ExternalDelegate(plugin, {"bias": 0.5, 7: "é"})
    net = tfl.Interpreter(models.chain(), delegates=[delegate])
    assert net.run(X)[0].tolist() == [[10, 18]]
    assert net.run(X.repeat(3, 0))[0].tolist() == [[10, 18]] * 3
    assert [node.where for node in net.delegation().nodes] == ["TestPlugin", "XNNPACK", "XNNPACK"]
    given = (ctypes.c_char * 256).in_dll(ctypes.CDLL(str(plugin)), "last_options")
    assert given.value.decode() == "bias=0.5;7=é;"


def test_it_can_supply_a_custom_operator_as_the_edge_tpu_does(plugin):
    content = models.one_node("edgetpu-custom-op", custom=True)
    # Without kTfLiteDelegateFlagsAllowDynamicTensors, the library would prepare the node first.
    delegate = compat.load_delegate(plugin, {"bias": 1, "flags": 1})
    net = compat.Interpreter(None, content, [delegate])
    net.allocate_tensors()
    net.set_tensor(0, X[0])
    net.invoke()
    assert net.get_tensor(1).tolist() == [3, 5]
    assert [op["op_name"] for op in net._get_ops_details()] == ["edgetpu-custom-op", "DELEGATE"]


def test_each_interpreter_has_its_own_which_goes_after_it(plugin):
    delegate = tfl.ExternalDelegate(plugin)
    first, second = (tfl.Interpreter(models.chain(), delegates=[delegate]) for _ in range(2))
    del delegate
    assert counters(plugin, "created", "destroyed") == (2, 0)
    first.close()
    assert counters(plugin, "destroyed") == (1,)
    cycle = [second]
    cycle.append(cycle)
    del second, cycle
    gc.collect()
    assert counters(plugin, "destroyed", "destroyed_in_use") == (2, 0)


def test_load_delegate_makes_one_which_goes_after_its_last_interpreter(plugin):
    delegate = compat.load_delegate(str(plugin))
    first, second = (compat.Interpreter(None, models.chain(), [delegate]) for _ in range(2))
    assert counters(plugin, "created", "applied") == (1, 2)
    runner = second.get_signature_runner()
    del delegate, first, second
    assert runner(x=X)["y"].tolist() == [[8, 16]]
    assert counters(plugin, "invoked", "destroyed") == (1, 0)
    del runner
    assert counters(plugin, "created", "destroyed", "destroyed_in_use") == (1, 1, 0)


def test_an_unused_delegate_is_destroyed(plugin):
    tfl.ExternalDelegate(plugin)
    compat.load_delegate(plugin)
    assert counters(plugin, "created", "destroyed") == (2, 2)


def test_a_refusal_carries_the_plugins_words(plugin):
    options = {"refuse": "no device at 100%s"}
    with pytest.raises(tfl.DelegateError, match="says: no device at 100%s"):
        tfl.ExternalDelegate(plugin, options)
    with pytest.raises(ValueError, match=r"(?s)Failed to load delegate from .*says: no device"):
        compat.load_delegate(plugin, options)
    failing = [compat.load_delegate(plugin, {"fail_prepare": 1})]
    with pytest.raises(RuntimeError, match="the device went away"):
        compat.Interpreter(None, models.chain(), failing)


@pytest.mark.parametrize("load", [tfl.ExternalDelegate, compat.load_delegate])
def test_bad_libraries_and_options(plugin, tmp_path, load):
    (tmp_path / "text.so").write_text("not a library")
    for path in ("libabsent.so.1", "", tmp_path, tmp_path / "absent.so", tmp_path / "text.so"):
        with pytest.raises(tfl.LibraryError, match="Could not load"):
            load(path)
    with pytest.raises(AttributeError, match="tflite_plugin_create_delegate"):
        load(tfl.load_library().path)
    for arguments in ((None,), (plugin, ["bias"]), (plugin, {"bias": "1\0"})):
        with pytest.raises(tfl.ArgumentError):
            load(*arguments)


def test_a_pickled_delegate_keeps_its_options(plugin):
    delegate = pickle.loads(pickle.dumps(tfl.ExternalDelegate(plugin, {"bias": 1})))
    assert tfl.Interpreter(models.chain(), delegates=[delegate]).run(X)[0].tolist() == [[12, 20]]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_makes_its_own_and_both_exit_cleanly(plugin, run_python):
    run_python(
        """
        import ctypes, os
        from support import compat_models
        from tflite_c import compat

        delegate = compat.load_delegate(sys.argv[1], {"bias": 1})
        runner = compat.Interpreter(None, compat_models.chain(), [delegate]).get_signature_runner()
        runner(x=np.ones((1, 2), np.float32))
        child = os.fork()
        assert runner(x=np.ones((1, 2), np.float32))["y"].tolist() == [[12, 12]]
        assert ctypes.c_int.in_dll(ctypes.CDLL(sys.argv[1]), "created").value == (1 if child else 2)
        assert not child or os.waitpid(child, 0)[1] == 0
        """,
        plugin,
    )


def test_a_shared_one_serves_one_library(plugin, tmp_path):
    other = shutil.copy(tfl.load_library().path, tmp_path)
    own, shared = tfl.ExternalDelegate(plugin), tfl.ExternalDelegate(plugin, shared=True)
    expected = tfl.Interpreter(models.chain(), delegates=[shared]).run(X)[0].tolist()
    with pytest.raises(tfl.ArgumentError, match="one for each library"):
        tfl.Interpreter(models.chain(), delegates=[shared], library=other)
    for delegate, library in (shared, None), (own, None), (own, other):
        net = tfl.Interpreter(models.chain(), delegates=[delegate], library=library)
        assert net.run(X)[0].tolist() == expected

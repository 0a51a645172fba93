"""XNNPACK's options reach real and simulated libraries, and its first line stays off stderr."""

import struct
import sys
import textwrap
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.raw import classify, interpreter, old_library
from tflite_c.engines.tflite.library import BUNDLED, TFLiteLibrary, ffi, load_library
from tflite_c.engines.tflite.xnnpack_abi import FLAGS, create_xnnpack_delegate
from tflite_c.errors import ArgumentError, UnsupportedError

bundled = load_library(BUNDLED)


def create(library, threads=1, weights_cache=None, **flags):
    delegate = create_xnnpack_delegate(
        library, threads=threads, flags=flags, weights_cache=weights_cache
    )
    return ffi.gc(delegate, library.lib.TfLiteXNNPackDelegateDelete)


def check_inference(library):
    lib, delegate = library.lib, create(library, threads=2)
    assert lib.TfLiteXNNPackDelegateGetThreadPool(delegate)
    with (
        interpreter(lib) as plain,
        interpreter(lib, lambda o: lib.TfLiteInterpreterOptionsAddDelegate(o, delegate)) as fast,
    ):
        np.testing.assert_allclose(classify(lib, fast), classify(lib, plain), atol=1e-5)


def test_inference():
    check_inference(bundled)


@given(st.dictionaries(st.sampled_from(list(FLAGS)), st.booleans()))
def test_named_flags_change_and_the_rest_keep_their_defaults(flags):
    bits = bundled.lib.TfLiteXNNPackDelegateGetFlags(create(bundled, **flags))
    expected = {"qs8": True, "qu8": True} | flags
    assert bits == sum(FLAGS[name] for name, enabled in expected.items() if enabled)


def test_flags_agree_with_the_header():
    for name, bit in FLAGS.items():
        (constant,) = (n for n in dir(bundled.lib) if n.endswith(name.upper()) and "DIS" not in n)
        assert getattr(bundled.lib, constant) == bit


def test_unknown_flag():
    with pytest.raises(ArgumentError, match=r"'fp8'.*force_fp16"):
        create(bundled, fp8=True)


def test_raw_options():
    lib = bundled.lib
    defaults = lib.TfLiteXNNPackDelegateOptionsDefault()
    assert (ffi.sizeof(defaults), defaults.flags) == (32, 3)
    options = ffi.new("TfLiteXNNPackDelegateOptions*", defaults)
    options.flags = FLAGS["qu8"]
    delegate = ffi.gc(lib.TfLiteXNNPackDelegateCreate(options), lib.TfLiteXNNPackDelegateDelete)
    assert lib.TfLiteXNNPackDelegateGetOptions(delegate).flags == FLAGS["qu8"]


def test_weights_cache_arrives():
    lib = bundled.lib
    cache = lib.TfLiteXNNPackDelegateWeightsCacheCreate()
    delegate = create(bundled, weights_cache=cache)
    assert lib.TfLiteXNNPackDelegateGetOptions(delegate).weights_cache == cache
    ffi.release(delegate)
    lib.TfLiteXNNPackDelegateWeightsCacheDelete(cache)


def test_old_library():
    old = old_library()
    check_inference(old)
    assert ffi.sizeof(old.lib.TfLiteXNNPackDelegateOptionsDefault()) == 8
    assert create(old, force_fp16=False)  # asks for no change
    with pytest.raises(UnsupportedError, match=r"2\.9\.0.*XNNPACK flags"):
        create(old, force_fp16=True)
    with pytest.raises(UnsupportedError, match=r"2\.9\.0.*weights cache"):
        create(old, weights_cache=ffi.cast("void*", 8))


def test_library_without_xnnpack():
    with pytest.raises(UnsupportedError, match="lacks support for XNNPACK:"):
        create(TFLiteLibrary(SimpleNamespace(), "bare", "argument"))


def simulated(fields, defaults, flags_at):
    """A library whose options are `fields`, and a list of the options that it has been given."""
    given = []

    @ffi.callback("TfLiteXNNPackDelegateOptionsStorage(void)")
    def default_options():
        packed = struct.pack(fields, *defaults).ljust(512, b"\xaa")
        return [struct.unpack("64Q", packed)]

    def create_delegate(options):
        size = struct.calcsize(fields)
        given.append(struct.unpack(fields, ffi.buffer(options, size)) if options else defaults)
        return ffi.cast("TfLiteDelegate*", 1)

    handle = SimpleNamespace(
        TfLiteXNNPackDelegateOptionsDefault=default_options,
        TfLiteXNNPackDelegateCreate=create_delegate,
        TfLiteXNNPackDelegateDelete=lambda delegate: None,
        TfLiteXNNPackDelegateGetFlags=lambda delegate: given[-1][flags_at],
        TfLiteXNNPackDelegateGetThreadPool=lambda delegate: given[-1][0] > 1,
        TfLiteXNNPackDelegateWeightsCacheCreate=lambda: None,
    )
    if flags_at is None:
        del handle.TfLiteXNNPackDelegateGetFlags
    return TFLiteLibrary(handle, "simulated", "argument"), given


CACHE = ffi.cast("TfLiteXNNPackDelegateWeightsCache*", 4096)


@pytest.mark.parametrize("default", [0, 3])
def test_layout_of_2_14(default):
    library, given = simulated("iIP?", (0, default, 0, False), flags_at=1)
    create(library, threads=4, weights_cache=CACHE, force_fp16=True)
    assert given[-1] == (4, default | 4, 4096, False)


@pytest.mark.parametrize("default", [0, 3])
def test_layout_with_runtime_flags(default):
    library, given = simulated("iIIP?PiP?", (0, 0, default, 0, False, 0, -1, 0, False), flags_at=2)
    create(library, threads=4, weights_cache=CACHE, force_fp16=True, subgraph_reshaping=False)
    assert given[-1] == (4, 0, default | 0x404, 4096, False, 0, -1, 0, False)
    assert library.lib.TfLiteXNNPackDelegateOptionsDefault().flags == default


def test_library_that_cannot_show_its_flags_gets_only_threads():
    library, given = simulated("iIP", (0, 0, 0), flags_at=None)
    create(library, threads=4)
    assert given[-1] == (4, 0, 0)
    for request in {"qs8": True}, {"weights_cache": CACHE}:
        with pytest.raises(UnsupportedError, match="GetFlags"):
            create(library, **request)


def test_unknown_layout_is_never_written_to():
    defaults = (0, 0, 0, 3)
    library, given = simulated("iPPI", defaults, flags_at=3)
    assert create(library)
    for request in {"threads": 2}, {"force_fp16": True}, {"weights_cache": CACHE}:
        with pytest.raises(UnsupportedError, match="cannot be confirmed"):
            create(library, **request)
    assert set(given) == {defaults}


@pytest.fixture
def stderr_of(run_python):
    prelude = """
        import os, subprocess, sys, threading
        from tflite_c.engines.tflite import xnnpack_abi
        from tflite_c.engines.tflite.library import ffi, load_library
        from tflite_c.engines.shared.stderr import _BANNER, call_without_banner
        library = load_library()
        def create():
            assert xnnpack_abi.create_xnnpack_delegate(library, threads=1, flags={})
    """
    return lambda code: run_python(textwrap.dedent(prelude) + textwrap.dedent(code)).stderr


def test_only_the_raw_call_prints(stderr_of):
    assert "INFO: Created" in stderr_of("library.lib.TfLiteXNNPackDelegateCreate(ffi.NULL)")
    assert stderr_of("create(); create(); os.write(2, b'after')") == "after"


@pytest.mark.skipif(sys.platform == "win32", reason="its C runtime may write the line in scraps")
def test_other_threads_lose_nothing(stderr_of):
    printed = stderr_of("""
        def chatter():
            for _ in range(20_000):
                os.write(2, b"line\\n")
        threads = [threading.Thread(target=job) for job in (chatter, create, create, chatter)]
        for thread in threads:
            thread.start()
    """)
    # A full pipe may interleave two writers anywhere, so the order is not ours to promise.
    assert sorted(printed) == sorted("line\n" * 40_000)


def test_lines_between_the_librarys_three_writes_stay_whole(stderr_of):
    printed = stderr_of("""
        pieces = [b"INFO: ", b"one\\n", _BANNER, b"two\\n", b"\\n", b"three\\n"]
        call_without_banner(lambda: [os.write(2, piece) for piece in pieces])
    """)
    assert printed == "one\ntwo\nthree\n"


def test_large_writes_and_children_lose_nothing(stderr_of):
    printed = stderr_of("""
        def call():
            global child
            code = "import os; os.read(0, 1); os.write(2, b' child')"
            child = subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE)
            for text in b"x" * 200_000, b"INFO: ", b"one ", _BANNER, b"two", b"\\n":
                os.write(2, text)
        call_without_banner(call)
        child.communicate()
        import time; time.sleep(0.3)
    """)
    assert printed == "x" * 200_000 + "one two child"


@pytest.mark.skipif(sys.platform == "win32", reason="its C runtime dies on a closed descriptor")
def test_closed_stderr(stderr_of):
    assert stderr_of("os.close(2); create(); assert os.dup(1) == 2") == ""

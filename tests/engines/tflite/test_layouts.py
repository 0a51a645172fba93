"""Our structs and enums agree with the real library: a field equals what its accessor returns."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.raw import classify, interpreter, old_library, values
from tflite_c.engines.tflite.library import BUNDLED, ffi, load_library

lib = load_library(BUNDLED).lib
int32s = st.integers(-(2**31), 2**31 - 1)


def needs(symbol):
    return pytest.mark.skipif(not hasattr(lib, symbol), reason="the library does not export it")


def int_array(items):
    array = lib.TfLiteIntArrayCreate(len(items))
    array.data[0 : len(items)] = items
    return array


def check_tensor(lib, tensor):
    assert tensor.type == lib.TfLiteTensorType(tensor)
    assert tensor.data.data == lib.TfLiteTensorData(tensor)
    assert tensor.bytes == lib.TfLiteTensorByteSize(tensor)
    assert tensor.name == lib.TfLiteTensorName(tensor)
    rank = lib.TfLiteTensorNumDims(tensor)
    assert values(tensor.dims) == [lib.TfLiteTensorDim(tensor, axis) for axis in range(rank)]
    params = lib.TfLiteTensorQuantizationParams(tensor)
    assert (tensor.params.scale, tensor.params.zero_point) == (params.scale, params.zero_point)


def in_prepare(inspect, **keywords):
    """Call `inspect(context, delegate)` as a delegate's Prepare, and return what it returns."""
    results, errors = [], []

    def prepare(context, delegate):
        results.append(inspect(context, delegate))
        return lib.kTfLiteOk

    delegate = ffi.new("TfLiteDelegate*")
    delegate.Prepare = callback = ffi.callback(  # noqa: F841 (keeps it alive)
        ffi.typeof(delegate.Prepare), prepare, onerror=lambda _, error, __: errors.append(error)
    )

    def configure(options):
        lib.TfLiteInterpreterOptionsSetNumThreads(options, 3)
        lib.TfLiteInterpreterOptionsAddDelegate(options, delegate)

    with interpreter(lib, configure, **keywords):
        if errors:
            raise errors[0]
        return results[0]


@needs("TfLiteIntArrayEqualsArray")
@given(st.lists(int32s, max_size=9))
def test_arrays(items):
    ours = ffi.new("TfLiteIntArray*", [len(items), items])
    assert lib.TfLiteIntArrayEqualsArray(ours, len(items), items)
    assert lib.TfLiteIntArrayGetSizeInBytes(len(items)) == ffi.sizeof(ours[0])
    floats = ffi.new("TfLiteFloatArray*", [len(items), items])
    copy = ffi.gc(lib.TfLiteFloatArrayCopy(floats), lib.TfLiteFloatArrayFree)
    assert values(copy) == np.array(items, np.float32).tolist()


@needs("TfLiteTensorReset")
@given(st.integers(1, 19), st.lists(int32s, max_size=5), int32s, st.booleans())
def test_tensor_that_the_library_filled_in(code, shape, zero_point, variable):
    tensor = ffi.gc(ffi.new("TfLiteTensor*"), lib.TfLiteTensorFree)
    name, data, allocation = (ffi.new("char[8]") for _ in range(3))
    arguments = [0.25, zero_point], data, 8, lib.kTfLiteCustom, allocation, variable
    lib.TfLiteTensorReset(code, name, int_array(shape), *arguments, tensor)
    check_tensor(lib, tensor)
    assert (tensor.type, tensor.name, values(tensor.dims)) == (code, name, shape)
    assert (tensor.params.scale, tensor.params.zero_point) == (0.25, zero_point)
    assert (tensor.allocation_type, tensor.allocation) == (lib.kTfLiteCustom, allocation)
    assert (tensor.is_variable, tensor.data_is_stale) == (variable, False)


def test_tensors_of_a_model():
    with interpreter(lib) as net:
        image = lib.TfLiteInterpreterGetInputTensor(net, 0)
        check_tensor(lib, image)
        assert values(image.dims_signature) == [-1, 8, 8, 1]
        assert image.buffer_handle == lib.kTfLiteNullBufferHandle
        assert (image.delegate, image.sparsity) == (ffi.NULL, ffi.NULL)
        delegate = ffi.new("TfLiteDelegate*")
        assert lib.TfLiteInterpreterSetBufferHandle(net, image, 5, delegate) == lib.kTfLiteOk
        assert (image.buffer_handle, image.delegate) == (5, delegate)


def test_tensors_of_an_old_library():
    old = old_library().lib
    with interpreter(old) as net:
        image = old.TfLiteInterpreterGetInputTensor(net, 0)
        check_tensor(old, image)
        assert values(image.dims_signature) == [-1, 8, 8, 1]


def test_quantization_field():
    params = ffi.new("TfLiteAffineQuantization*")
    tensor = ffi.new("TfLiteTensor*", {"quantization": [lib.kTfLiteAffineQuantization, params]})
    seen = lib.TfLiteOpaqueTensorGetQuantization(ffi.cast("TfLiteOpaqueTensor*", tensor))
    assert (seen.type, seen.params) == (lib.kTfLiteAffineQuantization, params)


def test_per_channel_quantization_of_a_model(data_dir):
    def inspect(context, delegate):
        channels = []
        for tensor in context.tensors[0 : context.tensors_size]:
            if tensor.quantization.type == lib.kTfLiteAffineQuantization:
                affine = ffi.cast("TfLiteAffineQuantization*", tensor.quantization.params)
                if affine.scale.size == 1:
                    assert values(affine.scale) == [tensor.params.scale]
                    assert values(affine.zero_point) == [tensor.params.zero_point]
                else:
                    assert affine.scale.size == tensor.dims.data[affine.quantized_dimension]
                    channels.append(affine.quantized_dimension)
        return channels

    model = next(data_dir.rglob("kws_ref_model.tflite")).read_bytes()
    assert set(in_prepare(inspect, model_bytes=model)) == {0, 3}


def test_sparsity_of_a_model(data_dir):
    def inspect(context, delegate):
        sparse = [t for t in context.tensors[0 : context.tensors_size] if t.sparsity]
        for tensor in sparse:
            layout = tensor.sparsity
            assert sorted(values(layout.traversal_order)) == list(range(layout.dim_metadata_size))
            for level in layout.dim_metadata[0 : layout.dim_metadata_size]:
                if level.format == lib.kTfLiteDimSparseCSR:
                    assert values(level.array_segments)[-1] == level.array_indices.size
                else:
                    assert level.format == lib.kTfLiteDimDense and level.dense_size > 0
        return len(sparse)

    model = next(data_dir.rglob("face_detection_full_range_sparse.tflite")).read_bytes()
    assert in_prepare(inspect, model_bytes=model) > 0


@needs("TfLiteTypeGetName")
def test_type_codes():
    for code, name in ffi.typeof("TfLiteType").elements.items():
        assert ffi.string(lib.TfLiteTypeGetName(code)).decode() == name[len("kTfLite") :].upper()


def test_builtin_codes():
    schema = pytest.importorskip("ai_edge_litert.schema_py_generated")
    names = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
    for code, name in ffi.typeof("TfLiteBuiltinOperator").elements.items():
        assert name.upper() == "KTFLITEBUILTIN" + names[code].replace("_", "")


@needs("TfLiteTensorGetDataStability")
@pytest.mark.parametrize(
    ("allocation", "strategy", "address", "data", "shape"),
    [
        ("MemNone", "None", "AcrossRuns", "Init", "Init"),
        ("MmapRo", "MMap", "AcrossRuns", "Init", "Init"),
        ("ArenaRw", "Arena", "Unstable", "Eval", "Prepare"),
        ("ArenaRwPersistent", "Arena", "Unstable", "Eval", "Prepare"),
        ("Dynamic", "Malloc", "SingleRun", "Eval", "Eval"),
        ("PersistentRo", "Unknown", "SingleRun", "Prepare", "Prepare"),
        ("Custom", "Unknown", "Unknown", "Unknown", "Unknown"),
        ("VariantObject", "New", "AcrossRuns", "Eval", "Eval"),
    ],
)
def test_lifetime_enums(allocation, strategy, address, data, shape):
    tensor = ffi.new("TfLiteTensor*", {"allocation_type": getattr(lib, f"kTfLite{allocation}")})
    for query, expected in [
        (lib.TfLiteTensorGetAllocationStrategy, f"kTfLiteAllocationStrategy{strategy}"),
        (lib.TfLiteTensorGetBufferAddressStability, f"kTfLiteRunStability{address}"),
        (lib.TfLiteTensorGetDataKnownStep, f"kTfLiteRunStep{data}"),
        (lib.TfLiteTensorGetShapeKnownStep, f"kTfLiteRunStep{shape}"),
    ]:
        assert query(tensor) == getattr(lib, expected)


def test_context():
    def inspect(context, delegate):
        opaque = ffi.cast("TfLiteOpaqueContext*", context)
        assert context.tensors_size == lib.TfLiteOpaqueContextGetNumTensors(opaque)
        last = context.tensors_size - 1  # so that the size of a tensor counts
        assert context.tensors + last == lib.TfLiteOpaqueContextGetOpaqueTensor(opaque, last)
        assert context.recommended_num_threads == 3
        external = context.GetExternalContext(context, lib.kTfLiteCpuBackendContext)
        assert external.type == lib.kTfLiteCpuBackendContext

        partitions, count = ffi.new("TfLiteDelegateParams**"), ffi.new("int*")
        nodes = ffi.new("TfLiteIntArray*", [2, [0, 2]])
        assert context.PreviewDelegatePartitioning(context, nodes, partitions, count) == 0
        assert [values(p.nodes_to_replace) for p in partitions[0][0 : count[0]]] == [[0], [2]]

        # The struct's last members.
        acquired = ffi.new("TfLiteContext**")
        assert context.AcquireSubgraphContext(context, 0, acquired) == lib.kTfLiteOk
        assert acquired[0] == context
        return context.ReleaseSubgraphContext(context, 0)

    assert in_prepare(inspect) == lib.kTfLiteOk


def test_nodes_and_registrations():
    def inspect(context, delegate):
        plan, node = ffi.new("TfLiteIntArray**"), ffi.new("TfLiteNode**")
        registration = ffi.new("TfLiteRegistration**")
        indices, count = ffi.new("int**"), ffi.new("int*")
        assert context.GetExecutionPlan(context, plan) == lib.kTfLiteOk
        kinds = []
        for index in values(plan[0]):
            assert context.GetNodeAndRegistration(context, index, node, registration) == 0
            opaque = ffi.cast("TfLiteOpaqueNode*", node[0])
            for field in "inputs", "outputs", "temporaries":
                getattr(lib, f"TfLiteOpaqueNode{field.title()}")(opaque, indices, count)
                assert values(getattr(node[0], field)) == list(indices[0][0 : count[0]])
            assert node[0].user_data == lib.TfLiteOpaqueNodeGetUserData(opaque)
            assert node[0].builtin_data == lib.TfLiteOpaqueNodeGetBuiltinData(opaque)
            assert registration[0].version == 1
            kinds.append((registration[0].builtin_code, registration[0].inplace_operator))
        return kinds

    kinds = in_prepare(inspect)
    assert kinds[0] == (lib.kTfLiteBuiltinConv2d, lib.kTfLiteInplaceOpNone)
    shares = lib.kTfLiteInplaceOpInput0Shared | lib.kTfLiteInplaceOpDataUnmodified
    assert kinds[4] == (lib.kTfLiteBuiltinReshape, shares)


def test_registration_passed_by_value():
    seen = []

    @ffi.callback("TfLiteKernelInit")
    def init(context, buffer, length):
        params = ffi.cast("TfLiteDelegateParams*", buffer)
        seen.append((params.delegate, values(params.nodes_to_replace)))
        return ffi.NULL

    def inspect(context, delegate):
        name = ffi.new("char[]", b"mine")
        kernel = ffi.new("TfLiteRegistration*", {"init": init, "custom_name": name})
        nodes = ffi.new("TfLiteIntArray*", [1, [6]])
        context.ReplaceNodeSubsetsWithDelegateKernels(context, kernel[0], nodes, delegate)
        node, stored = ffi.new("TfLiteNode**"), ffi.new("TfLiteRegistration**")
        context.GetNodeAndRegistration(context, 7, node, stored)
        assert (node[0].delegate, stored[0].custom_name) == (delegate, name)
        return delegate, name

    delegate, _ = in_prepare(inspect)
    assert seen == [(delegate, [6])]


@needs("TfLiteOpaqueDelegateCreate")
def test_opaque_delegate_builder():
    data = ffi.new("int*")
    builder = ffi.new("TfLiteOpaqueDelegateBuilder*", {"data": data, "flags": 5})
    delegate = ffi.gc(lib.TfLiteOpaqueDelegateCreate(builder), lib.TfLiteOpaqueDelegateDelete)
    assert (
        lib.TfLiteOpaqueDelegateGetData(delegate) == delegate.opaque_delegate_builder.data == data
    )
    assert delegate.opaque_delegate_builder.flags == 5


def test_telemetry_profiler():
    events = []
    profiler = ffi.new("TfLiteTelemetryProfilerStruct*")
    callbacks = []
    for name, field in ffi.typeof(profiler[0]).fields[1:]:

        def record(_, *arguments, name=name):
            if name == "ReportBeginOpInvokeEvent":
                events.append((ffi.string(arguments[0]), arguments[1]))
                return 100 + arguments[1]
            if name == "ReportEndOpInvokeEvent":
                events.append(arguments[0])
            return None

        callbacks.append(ffi.callback(field.type, record))
        setattr(profiler, name, callbacks[-1])

    def configure(options):
        lib.TfLiteInterpreterOptionsSetTelemetryProfiler(options, profiler)

    with interpreter(lib, configure) as net:
        classify(lib, net)
    assert events[-2:] == [(b"SOFTMAX", 6), 106]


@needs("TfLiteNnapiDelegateCreate")
def test_nnapi_options():
    options = lib.TfLiteNnapiDelegateOptionsDefault()
    assert options.execution_preference == lib.kUndefined
    assert (options.disallow_nnapi_cpu, options.max_number_delegated_partitions) == (1, 3)


@needs("TfLiteDelegateCreate")
def test_delegate_returned_by_value():
    delegate = ffi.new("TfLiteDelegate*", lib.TfLiteDelegateCreate())
    assert not any(ffi.buffer(delegate)[:])

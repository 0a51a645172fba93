"""tflite_c.compat beside LiteRT: the same surface, and the same answers to the same calls."""

import inspect

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import tflite_c as tfl
from support import compat_models as models
from support.builders import ModelBuilder
from support.compat_observer import assert_same, builtin_type
from tflite_c import compat

litert = pytest.importorskip("ai_edge_litert.interpreter")
pytestmark = pytest.mark.usefixtures("engine")

PRIVATE = {"_get_ops_details", "_get_op_details", "_get_full_signature_list", "_native_handle"}
ONES = np.ones((1, 2), np.float32)


def parameters(function):
    return [
        (p.name, getattr(p.default, "name", p.default), p.kind)
        for p in inspect.signature(function).parameters.values()
        if p.name != "self"
    ]


@pytest.mark.parametrize(
    "name", ["Interpreter", "InterpreterWithCustomOps", "SignatureRunner", "Delegate"]
)
def test_classes_have_litert_methods_with_litert_parameters(name):
    ours, theirs = getattr(compat, name), getattr(litert, name)
    wanted = {member for member in dir(theirs) if not member.startswith("_") or member in PRIVATE}
    for member in wanted | {"__init__"} | {"__call__"} & set(dir(theirs)):
        if isinstance(getattr(theirs, member), property):
            assert isinstance(getattr(ours, member), property)
        else:
            assert parameters(getattr(ours, member)) == parameters(getattr(theirs, member)), member


def test_the_module_has_litert_names():
    own = {n for n, v in vars(litert).items() if getattr(v, "__module__", "") == litert.__name__}
    assert {name for name in own if not name.startswith("_")} == set(compat.__all__) - {"install"}
    assert parameters(compat.load_delegate) == parameters(litert.load_delegate)
    assert [(t.name, t.value) for t in compat.OpResolverType] == [
        (t.name, t.value) for t in litert.OpResolverType
    ]


def fresh(runtime, content=None, **keywords):
    return runtime.Interpreter(model_content=content or models.two_signatures(), **keywords)


def ready(runtime, content=None, **keywords):
    net = fresh(runtime, content, **keywords)
    net.allocate_tensors()
    return net


MISTAKES = {
    "`model_path` or `model_content` must be specified.": lambda r: r.Interpreter(),
    "Can't both provide": lambda r: r.Interpreter("a", b"b"),
    "Could not open 'absent.tflite'": lambda r: r.Interpreter("absent.tflite"),
    "not a valid Flatbuffer buffer": lambda r: fresh(r, b"<html>Not found</html>"),
    "type of num_threads should be int": lambda r: fresh(r, num_threads=2.0),
    "num_threads should >= 1": lambda r: fresh(r, num_threads=-1),
    "Unrecognized passed in op resolver type": lambda r: fresh(r, experimental_op_resolver_type=0),
    "Didn't find op for builtin opcode": lambda r: fresh(r, models.one_node("ABS", version=99)),
    "Encountered unresolved custom op: edgetpu-custom-op.": lambda r: ready(
        r, models.one_node("edgetpu-custom-op", custom=True)
    ),
    "Select TensorFlow op(s), included in the given model": lambda r: ready(
        r, models.one_node("FlexErf", custom=True)
    ),
    "failed to prepare": lambda r: ready(r, models.invalid_as_stored()),
    "Invoke called on model that is not ready.": lambda r: fresh(r).invoke(),
    "Tensor is unallocated. Try calling allocate_tensors() first": lambda r: fresh(r).set_tensor(
        0, ONES
    ),
    "Tensor data is null. Run allocate_tensors() first": lambda r: fresh(r).get_tensor(3),
    "Cannot set tensor: Got value of type FLOAT64 but expected type FLOAT32 for input 0, name: a": (
        lambda r: ready(r).set_tensor(0, [[1.0, 2.0]])
    ),
    "Dimension mismatch. Got 1 but expected 2 for input 0.": lambda r: ready(r).set_tensor(
        0, ONES[0]
    ),
    "Got 2 but expected 1 for dimension 0 of input 0.": lambda r: ready(r).set_tensor(0, ONES.T),
    "Failed to convert value": lambda r: ready(r).set_tensor(0, [[1], [1, 2]]),
    "incompatible function arguments": lambda r: ready(r).get_tensor("a"),
    "Invalid tensor index 9 exceeds max tensor index": lambda r: ready(r).get_tensor(9),
    "Invalid subgraph index 2 exceeds max subgraph index 2": lambda r: ready(r).get_tensor(0, 2),
    "Invalid node index": lambda r: ready(r)._get_op_details(9),
    "subgraph_index is out of range: 2": lambda r: ready(r).get_tensor_details(2),
    "Shape should be 1D instead of 0.": lambda r: ready(r).resize_tensor_input(0, 3),
    "Attempting to resize dimension 1 of tensor 0 with value 2 to 3. ResizeInputTensorStrict": (
        lambda r: ready(r).resize_tensor_input(0, [1, 3], strict=True)
    ),
    "signature_key is None and model has 2 Signatures": lambda r: ready(r).get_signature_runner(),
    "Invalid signature_key provided": lambda r: ready(r).get_signature_runner("other"),
    "None interpreter provided.": lambda r: r.SignatureRunner(),
    "None signature_key provided.": lambda r: r.SignatureRunner(fresh(r)),
    "expected 2 vs provided 1": lambda r: fresh(r).get_signature_runner("add")(a=ONES),
    "Invalid Input name (c)": lambda r: fresh(r).get_signature_runner("add")(a=ONES, c=ONES),
}


@pytest.mark.parametrize("phrase", MISTAKES)
def test_errors_have_litert_types_and_phrases(phrase):
    with pytest.raises(tfl.TFLiteError) as ours:
        MISTAKES[phrase](compat)
    with pytest.raises(builtin_type(ours.value)) as theirs:
        MISTAKES[phrase](litert)
    assert phrase in str(ours.value)
    assert phrase in str(theirs.value)


@pytest.mark.parametrize("compress", [False, True])
def test_details_of_quantized_sparse_and_string_tensors(compress):
    model = ModelBuilder()
    model.output(model.input("q", [1, 2], "int8", scale=0.5, zero_point=-3))
    model.input("words", [2], "string")
    for zero_points in ([1, 1], [1, 2]):
        model.constant(np.eye(2, dtype=np.int8), scale=[1, 2], zero_point=zero_points, axis=1)
    sparse = model.sparse_constant(np.diag([3, 0, 4]).astype(np.float32))
    model.tensors[sparse]["sparsity"]["block_map"] = None  # absent, as the converter leaves it
    ours, theirs = (
        fresh(runtime, model.build(), experimental_compress_quantization_zero_points=compress)
        for runtime in (compat, litert)
    )
    assert_same(ours.get_tensor_details(), theirs.get_tensor_details())
    assert_same(ours.get_tensor(sparse), theirs.get_tensor(sparse))
    assert ours.experimental_compress_quantization_zero_points is compress


@pytest.mark.parametrize("resolver", ["AUTO", "BUILTIN_WITHOUT_DEFAULT_DELEGATES"])
def test_operator_details_show_the_delegate(resolver):
    ours, theirs = (
        ready(runtime, experimental_op_resolver_type=runtime.OpResolverType[resolver])
        for runtime in (compat, litert)
    )
    assert_same(ours._get_ops_details(), theirs._get_ops_details())
    assert_same(ours._get_op_details(np.int32(1)), theirs._get_op_details(1))


def test_each_resolver_gives_the_bits_of_its_own_kernels(engine):
    if engine != "litert":
        pytest.skip("an older library rounds floats in its own way")
    x = np.random.default_rng(0).standard_normal((4, 512), np.float32)

    def result(runtime, kernels):
        content = models.one_node("SOFTMAX", shape=x.shape)
        net = ready(runtime, content, experimental_op_resolver_type=kernels)
        net.set_tensor(0, x)
        net.invoke()
        return net.get_tensor(1).tobytes()

    ours, theirs = ([result(r, kind) for kind in r.OpResolverType] for r in (compat, litert))
    assert ours == theirs
    assert len(set(ours)) > 1


def test_private_names_that_programs_read():
    def private(net):
        runner, inner = net.get_signature_runner("square"), net._interpreter
        assert runner._interpreter is net
        nodes = range(inner.NumNodes())
        return [
            [runner._subgraph_index, runner._signature_key, runner._signature_def],
            [runner._inputs, list(runner._outputs)],
            [net._signature_defs, net._model_content, net._delegates],
            [inner.NumTensors(1), inner.TensorName(0, 1)],
            [(inner.NodeName(i), inner.NodeInputs(i), inner.NodeOutputs(i)) for i in nodes],
        ]

    assert_same(private(ready(compat)), private(ready(litert)))


INPUTS = st.sampled_from([0, 1, np.int32(0), np.int64(1)])
NO_TENSORS = st.sampled_from([-1, 99, "a", None])
SHAPES = st.sampled_from([(1, 2), (1, 2), (3, 2), (4, 2), (2,), (1, 1), (1, 3), (2, 1, 2)])
DTYPES = st.sampled_from([np.float32] * 4 + [np.float64, np.int32])
SEEDS = st.integers(0, 99)


def array(seed, shape, dtype=np.float32):
    return np.random.default_rng(seed).integers(-9, 9, shape).astype(dtype)


class SameCalls(RuleBasedStateMachine):
    """Values are compared wherever LiteRT's are defined: it hands out uninitialized memory too."""

    @initialize(resolver=st.sampled_from(["AUTO", "BUILTIN_WITHOUT_DEFAULT_DELEGATES"]))
    def load(self, resolver):
        self.nets = [
            fresh(runtime, experimental_op_resolver_type=runtime.OpResolverType[resolver])
            for runtime in (compat, litert)
        ]
        self.defined = {2}  # the constant
        self.allocated = False

    def both(self, call):
        """Whether the call succeeded. It must end in the same way on both sides."""
        outcomes = []
        for net in self.nets:
            try:
                outcomes.append(call(net))
            except (ValueError, RuntimeError, TypeError) as error:
                outcomes.append(builtin_type(error))
        assert_same(*outcomes)
        return not isinstance(outcomes[0], type)

    def shapes(self):
        return [tuple(details["shape"]) for details in self.nets[1].get_input_details()]

    def can_broadcast(self, *shapes):
        try:
            np.broadcast_shapes(*shapes, (2,))
        except ValueError:
            return False
        return True

    @rule(
        index=INPUTS | NO_TENSORS,
        shape=SHAPES | st.sampled_from([(-1, 2), ((1, 2),)]),
        form=st.sampled_from([tuple, list, np.array]),
        strict=st.booleans(),
    )
    def resize(self, index, shape, form, strict):
        before = self.shapes()
        self.both(lambda net: net.resize_tensor_input(index, form(shape), strict))
        if self.shapes() != before:
            self.defined, self.allocated = {2}, False
        elif self.allocated and shape == (-1, 2):  # this refusal costs LiteRT its allocation
            self.nets[1].allocate_tensors()
            self.defined = {2}

    # After a refusal LiteRT's XNNPACK is left in no state to compare with, so that comes last.
    @precondition(lambda self: self.can_broadcast(*self.shapes()))
    @rule()
    def allocate(self):
        self.allocated = self.both(lambda net: net.allocate_tensors())
        assert self.allocated

    # Between a resize and its allocation, LiteRT has memory if the size in bytes has not grown.
    @precondition(lambda self: self.allocated)
    @rule(index=INPUTS | NO_TENSORS, shape=SHAPES, dtype=DTYPES, seed=SEEDS)
    def set_anything(self, index, shape, dtype, seed):
        if self.both(lambda net: net.set_tensor(index, array(seed, shape, dtype))):
            self.defined.add(index)

    @precondition(lambda self: self.allocated)
    @rule(seed=SEEDS, through_view=st.booleans())
    def set_inputs(self, seed, through_view):
        for index, shape in enumerate(self.shapes()):
            values = array(seed + index, shape[::-1]).T
            for net in self.nets:
                if through_view:
                    net.tensor(index)()[...] = values
                else:
                    net.set_tensor(index, values)
        self.defined |= {0, 1}

    @rule()
    def invoke(self):
        if self.both(lambda net: net.invoke()):
            self.defined -= {3, 4}
            self.defined |= {3, 4} if {0, 1} <= self.defined else set()

    @rule(index=NO_TENSORS)
    def get_no_tensor(self, index):
        assert not self.both(lambda net: net.get_tensor(index))

    @rule(a=SHAPES, b=SHAPES, dtype=DTYPES, seed=SEEDS)
    def call_add(self, a, b, dtype, seed):
        if self.can_broadcast(a, b):
            inputs = {"a": array(seed, a, dtype), "b": array(seed + 1, b)}
            succeeded = self.both(lambda net: net.get_signature_runner("add")(**inputs))
            self.defined, self.allocated = set(range(5)) if succeeded else {2}, True

    @rule(name=st.sampled_from("xxxy"), shape=SHAPES | st.just(()), dtype=DTYPES | st.just("i4"))
    def call_square(self, name, shape, dtype):
        self.both(lambda net: net.get_signature_runner("square")(**{name: array(0, shape, dtype)}))
        self.both(lambda net: net.get_signature_runner("square").get_output_details())

    @rule()
    def reset(self):
        self.both(lambda net: net.reset_all_variables())

    @invariant()
    def same_details_and_values(self):
        self.both(lambda net: (net.get_input_details(), net.get_output_details()))
        for index in self.defined:
            assert self.both(
                lambda net, index=index: (net.get_tensor(index), net.tensor(index)() + 0)
            )

    def teardown(self):
        if hasattr(self, "nets") and not self.can_broadcast(*self.shapes()):
            assert not self.both(lambda net: net.allocate_tensors())


def test_the_same_calls_end_in_the_same_way():
    run_state_machine_as_test(SameCalls, settings=settings(max_examples=40, stateful_step_count=30))

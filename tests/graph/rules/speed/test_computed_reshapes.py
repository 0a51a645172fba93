import numpy as np
import pytest

from support.builders import ModelBuilder
from support.rule_checks import check, check_resize

RULE = "computed_reshapes"


def swapped(signature, dense=False):
    """Reshapes [length, width] to [width, length], by a target that comes from SHAPE."""
    model = ModelBuilder()
    x = model.op("NEG", [model.input("x", [4, 4], signature=[-1, -1])])
    shape = model.op("SHAPE", [x], model.tensor(None, [2], "int32"), out_type="INT32")
    target = model.op("GATHER", [shape, model.constant([1, 0])], [2])
    y = model.op("RESHAPE", [x, target], model.tensor(None, [4, 4], signature=signature))
    if dense:
        weights = model.constant(np.arange(12, dtype=np.float32).reshape(3, 4))
        y = model.op("FULLY_CONNECTED", [y, weights, -1], model.tensor(None, [4, 3]))
    model.output(model.op("NEG", [y]))
    return model


@pytest.mark.parametrize(("signature", "dense"), [([4, -1], False), ([-1, -1], True)])
def test_one_partition_remains(signature, dense):
    fast, plain = check(swapped(signature, dense), RULE)
    assert fast.delegation().fully_delegated and not plain.delegation().fully_delegated
    # For most of these the signature is untrue, so the model must run as it was exported.
    for shape in [(8, 4), (4, 8), (12, 4), (2, 6), (16, 4), (16, 8), (4, 4)]:
        assert check_resize(fast, plain, [shape])


@pytest.mark.parametrize("signature", [[-1, -1], [4, 4]])
def test_a_signature_that_does_not_tell(signature):
    check(swapped(signature), RULE, fires=False)

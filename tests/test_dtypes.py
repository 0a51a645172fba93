"""The types that NumPy lacks: how their bytes become arrays and back."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tflite_c import DTypeError, dtypes
from tflite_c.core.conversion import as_array

FLOAT8 = [dtypes.FLOAT8_E4M3FN, dtypes.FLOAT8_E5M2]


@pytest.mark.parametrize(
    ("element", "values", "stored", "limits"),
    [
        (dtypes.INT4, [-8, 7, -1], [0x78, 0x0F], (-8, 7)),
        (dtypes.UINT4, [15, 8, 1], [0x8F, 0x01], (0, 15)),
        (dtypes.INT2, [-2, -1, 0, 1, -1], [0b01001110, 0b11], (-2, 1)),
    ],
    ids=str,
)
def test_packed_integers(element, values, stored, limits):
    assert element.encode(np.array(values, element.dtype)).tolist() == stored
    assert element.decode(np.uint8(stored), (len(values),)).tolist() == values
    assert (element.limits(), element.byte_size(len(values))) == (limits, len(stored))


def test_float8_values():
    codes = np.arange(256, dtype=np.uint8)
    upper_halves = (codes.astype(np.uint16) << 8).view(np.float16)
    assert_array_equal(dtypes.FLOAT8_E5M2.decode(codes, (256,)), upper_halves)
    read = dtypes.FLOAT8_E4M3FN.decode(np.uint8([1, 0x38, 0xB9, 0x7E, 0x7F]), (5,))
    assert_array_equal(read, [2**-9, 1, -1.125, 448, np.nan])


@pytest.mark.parametrize("element", FLOAT8, ids=str)
def test_float8_rounds_to_the_nearest_and_ties_to_even(element):
    values = element.decode(np.arange(256, dtype=np.uint8), (256,))
    assert_array_equal(element.decode(element.encode(values), (256,)), values)
    low, high, codes = values[:120], values[1:121], np.arange(120)
    assert_array_equal(element.encode(low * 0.75 + high * 0.25), codes)
    assert_array_equal(element.encode((low + high) / 2), codes + codes % 2)
    with pytest.raises(DTypeError, match="too large"):
        as_array(np.float32([1e5]), element, "x")


@pytest.mark.parametrize("text", [b"", b"a", b"a\0\0", b"\0\0", b"a\0b"])
def test_a_single_string_keeps_its_trailing_nuls(text):
    for value in (text, np.bytes_(text), np.array(text), np.array(text, object)):
        assert as_array(value, dtypes.STRING, "x").item() == text

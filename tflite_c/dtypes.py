"""TFLite's element types, and how their bytes become NumPy arrays and back."""

from __future__ import annotations

import math
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from .errors import ModelError, UnsupportedError

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

Array = np.ndarray[Any, np.dtype[Any]]
Shape = tuple[int, ...]


class ElementType:
    """A type that NumPy stores exactly as TFLite does. Subclasses cover the others."""

    plain = True

    def __init__(self, name: str, schema_code: int, c_code: int, dtype: DTypeLike) -> None:
        self.name = name
        self.schema_code = schema_code  # in a model file
        self.c_code = c_code  # TfLiteType
        self.dtype: np.dtype[Any] = np.dtype(dtype)  # of the arrays that users see

    def __repr__(self) -> str:
        return self.name

    def byte_size(self, count: int) -> int | None:
        """Bytes that `count` elements take, or None where that depends on their values."""
        return count * self.dtype.itemsize

    @property
    def alignment(self) -> int:
        """What the address of the stored bytes must be a multiple of."""
        return min(self.byte_size(1) or 4, 8 if self.dtype.kind != "c" else self.dtype.alignment)

    def limits(self) -> tuple[int, int]:
        """The least and greatest value of an integer type."""
        values = 1 << 8 * self.dtype.itemsize
        return (0, values - 1) if self.dtype.kind == "u" else (-values // 2, values // 2 - 1)

    def decode(self, raw: Array, shape: Shape) -> Array:
        """Read stored bytes (a flat uint8 array). The result may share memory with them."""
        return np.ndarray(shape, self.dtype, raw)

    def encode(self, values: Array) -> Array:
        """The stored bytes, as a flat uint8 array, of an array that has this type's dtype."""
        return np.ascontiguousarray(values).reshape(-1).view(np.uint8)


class _BFloat16(ElementType):
    """The upper half of a float32, which is how users see it."""

    plain = False

    def byte_size(self, count: int) -> int:
        return 2 * count

    def decode(self, raw: Array, shape: Shape) -> Array:
        halves = np.frombuffer(raw, np.uint16, math.prod(shape))
        return (halves.astype(np.uint32) << 16).view(np.float32).reshape(shape)

    def encode(self, values: Array) -> Array:
        bits = super().encode(values).view(np.uint32)
        nearest_even = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
        halves = np.where(np.isnan(values).reshape(-1), 0x7FC0, nearest_even)
        return halves.astype(np.uint16).view(np.uint8)


class Float8(ElementType):
    """A sign, an exponent and a mantissa in one byte. Users see float32."""

    plain = False

    def __init__(self, name: str, schema_code: int, c_code: int, mantissa_bits: int) -> None:
        super().__init__(name, schema_code, c_code, np.float32)
        self._mantissa_bits = mantissa_bits

    @cached_property
    def _values(self) -> Array:
        """What each of the 256 bytes stands for."""
        steps = 1 << self._mantissa_bits
        exponents, mantissas = np.divmod(np.arange(128), steps)
        bias = 64 // steps - 1
        sizes = (mantissas / steps + (exponents > 0)) * 2.0 ** (np.maximum(exponents, 1) - bias)
        specials = [np.inf, np.nan, np.nan, np.nan] if steps == 4 else [np.nan]
        sizes[-len(specials) :] = specials
        return np.concatenate([sizes, -sizes]).astype(np.float32)

    @property
    def largest(self) -> float:
        return float(self._values[np.isfinite(self._values)].max())

    def byte_size(self, count: int) -> int:
        return count

    def decode(self, raw: Array, shape: Shape) -> Array:
        values: Array = self._values[raw[: math.prod(shape)]]
        return values.reshape(shape)

    def encode(self, values: Array) -> Array:
        sizes, table = np.abs(values).reshape(-1), self._values[:128]
        finite = table[np.isfinite(table)]
        midpoints = (finite[:-1] + finite[1:]) / 2
        below, above = midpoints.searchsorted(sizes), midpoints.searchsorted(sizes, "right")
        codes = np.where(below % 2, above, below)  # a tie goes to the even one
        codes[np.isinf(sizes)] = finite.size
        codes[np.isnan(sizes)] = 127
        stored: Array = (codes | np.signbit(values).reshape(-1) << 7).astype(np.uint8)
        return stored


class _Packed(ElementType):
    """Integers of 2 or 4 bits, the first in a byte's lowest bits. Users see int8 or uint8."""

    plain = False

    def __init__(
        self, name: str, schema_code: int, c_code: int, dtype: DTypeLike, bits: int
    ) -> None:
        super().__init__(name, schema_code, c_code, dtype)
        self._bits = bits

    def byte_size(self, count: int) -> int:
        return (count * self._bits + 7) // 8

    def limits(self) -> tuple[int, int]:
        low, high = super().limits()
        return low >> (8 - self._bits), high >> (8 - self._bits)

    def decode(self, raw: Array, shape: Shape) -> Array:
        spare = 8 - self._bits
        on_top = np.stack([raw << shift for shift in range(spare, -1, -self._bits)], axis=-1)
        values: Array = on_top.view(self.dtype).reshape(-1)
        values >>= spare
        return values[: math.prod(shape)].reshape(shape)

    def encode(self, values: Array) -> Array:
        flat, per_byte = super().encode(values), 8 // self._bits
        packed = np.zeros(self.byte_size(flat.size), np.uint8)
        for place in range(per_byte):
            part = flat[place::per_byte] & (2**self._bits - 1)
            packed[: part.size] |= part << place * self._bits
        return packed


class _String(ElementType):
    """An int32 count, count + 1 int32 offsets, then the text. Users see `bytes` objects."""

    plain = False

    def byte_size(self, count: int) -> None:
        return None

    def decode(self, raw: Array, shape: Shape) -> Array:
        count = math.prod(shape)
        strings = np.empty(count, object)
        if count:
            if raw.size < 4 * (count + 2) or raw[:4].view(np.int32)[0] != count:
                raise ModelError(f"A string tensor of shape {shape} does not hold {count} strings.")
            offsets = np.frombuffer(raw, np.int32, count + 1, 4).tolist()
            text = raw.tobytes()
            strings[:] = [text[start:end] for start, end in pairwise(offsets)]
        return strings.reshape(shape)

    def encode(self, values: Array) -> Array:
        strings = values.reshape(-1).tolist()
        offsets = np.cumsum([4 * (len(strings) + 2), *map(len, strings)])
        header = np.array([len(strings), *offsets.tolist()], np.int32)
        return np.frombuffer(b"".join([header.tobytes(), *strings]), np.uint8)


class _Opaque(ElementType):
    """A type whose contents only the library's kernels understand."""

    plain = False

    def byte_size(self, count: int) -> None:
        return None

    def decode(self, raw: Array, shape: Shape) -> Array:
        raise UnsupportedError(f"A {self.name} tensor has no value that Python can read.")

    def encode(self, values: Array) -> Array:
        raise UnsupportedError(f"A {self.name} tensor has no value that Python can write.")


FLOAT32 = ElementType("float32", 0, 1, np.float32)
FLOAT16 = ElementType("float16", 1, 10, np.float16)
INT32 = ElementType("int32", 2, 2, np.int32)
UINT8 = ElementType("uint8", 3, 3, np.uint8)
INT64 = ElementType("int64", 4, 4, np.int64)
STRING = _String("string", 5, 5, object)
BOOL = ElementType("bool", 6, 6, np.bool_)
INT16 = ElementType("int16", 7, 7, np.int16)
COMPLEX64 = ElementType("complex64", 8, 8, np.complex64)
INT8 = ElementType("int8", 9, 9, np.int8)
FLOAT64 = ElementType("float64", 10, 11, np.float64)
COMPLEX128 = ElementType("complex128", 11, 12, np.complex128)
UINT64 = ElementType("uint64", 12, 13, np.uint64)
RESOURCE = _Opaque("resource", 13, 14, object)
VARIANT = _Opaque("variant", 14, 15, object)
UINT32 = ElementType("uint32", 15, 16, np.uint32)
UINT16 = ElementType("uint16", 16, 17, np.uint16)
INT4 = _Packed("int4", 17, 18, np.int8, 4)
BFLOAT16 = _BFloat16("bfloat16", 18, 19, np.float32)
INT2 = _Packed("int2", 19, 20, np.int8, 2)
UINT4 = _Packed("uint4", 20, 21, np.uint8, 4)
FLOAT8_E4M3FN = Float8("float8_e4m3fn", 21, 22, 3)
FLOAT8_E5M2 = Float8("float8_e5m2", 22, 23, 2)

ELEMENT_TYPES = tuple(value for value in list(globals().values()) if isinstance(value, ElementType))
BY_SCHEMA_CODE = {element.schema_code: element for element in ELEMENT_TYPES}
BY_C_CODE = {element.c_code: element for element in ELEMENT_TYPES}

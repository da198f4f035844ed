"""C's scalar types: how a Python value is checked and turned into each."""

from __future__ import annotations

import struct

from ..arrays.operands import integer, is_array, is_integer_class
from . import CType, of_either_sign, wrong_type

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..arrays.operands import Operands


class Integer(CType):
    plain: type | None = int

    def __init__(self, size: int, *, signed: bool) -> None:
        self.size = size
        self.name = f"{'' if signed else 'u'}int{8 * size}"
        self.scalars = frozenset([self.name])
        self.least = -(1 << 8 * size - 1) if signed else 0
        self.most = (1 << 8 * size - signed) - 1
        code = {1: "b", 2: "h", 4: "i", 8: "q"}.get(size)
        self.format = "16s" if code is None else code if signed else code.upper()
        if code is None:
            self.plain = None

    def convert(self, value: Any, operands: Operands) -> Any:
        if type(value) is not int:
            if not is_integer_class(type(value)):
                raise wrong_type("an integer", value)
            value = integer(value)
        if not self.least <= value <= self.most:
            raise OverflowError(f"{value} is outside {self.name}, {self.least} to {self.most}")
        return value if self.size <= 8 else value.to_bytes(16, "little", signed=self.least < 0)

    def decode(self, data: bytes) -> Any:
        return int.from_bytes(data, "little", signed=self.least < 0)


class Enumeration(Integer):
    """Takes any integer that fits, since C++ enums serve as flags too."""

    def __init__(self, members: Any, size: int, *, signed: bool | None) -> None:
        super().__init__(size, signed=bool(signed))
        self.members = members
        self.scalars = of_either_sign(size)
        self.plain = None
        # The compiler gives no sign for an enum field, so accept both ranges.
        if signed is None:
            self.least = -(1 << 8 * size - 1)

    def convert(self, value: Any, operands: Operands) -> Any:
        kind = type(value)
        if kind is not self.members and hasattr(kind, "__members__") and not self._is_like(kind):
            namesake = " of other members" * (kind.__name__ == self.members.__name__)
            expected = f"a {self.members.__name__} or an integer"
            raise TypeError(f"expected {expected}, not {kind.__name__}{namesake}")
        number = super().convert(value, operands)
        return number if self.format.islower() else number % (self.most + 1)

    def _is_like(self, kind: Any) -> bool:
        """Whether `kind` is another kernel's class for the same C++ enum. Each has its own."""
        if kind.__name__ != self.members.__name__ or not issubclass(kind, int):
            return False
        ours, theirs = (
            {name: value % (1 << 8 * self.size) for name, value in cls.__members__.items()}
            for cls in (self.members, kind)
        )
        return ours == theirs

    def decode(self, data: bytes) -> Any:
        number = CType.decode(self, data)
        return next((m for m in self.members if (m - number) % (1 << 8 * self.size) == 0), number)


class Boolean(CType):
    name, size, format, plain = "bool", 1, "?", bool
    scalars = frozenset([name])

    def convert(self, value: Any, operands: Operands) -> Any:
        is_whole = hasattr(value, "__index__") or getattr(value, "dtype", None) == "bool"
        if is_array(value) or not is_whole:
            raise wrong_type("a bool", value)
        if value not in (0, 1):
            raise OverflowError(f"{value} is neither 0 nor 1")
        return bool(value)


def is_complex(value: object) -> bool:
    return isinstance(value, complex) or "complex" in type(value).__name__


def real(value: Any) -> float:
    if type(value) is float:
        return value
    is_number = hasattr(value, "__float__") or hasattr(value, "__index__")
    # NumPy's complex scalars have a __float__ that drops the imaginary part.
    if is_complex(value) or not is_number or is_array(value) or isinstance(value, (str, bytes)):
        raise wrong_type("a real number", value)
    return float(value)


class Float(CType):
    """IEEE half, single and double precision."""

    plain = float

    def __init__(self, size: int) -> None:
        self.size = size
        self.name = f"float{8 * size}"
        self.scalars = frozenset([self.name])
        self.format = {2: "e", 4: "f", 8: "d"}[size]
        self._pack = struct.Struct("<" + self.format).pack

    def convert(self, value: Any, operands: Operands) -> Any:
        number = real(value)
        try:
            self._pack(number)
        except OverflowError:
            raise OverflowError(f"{number} is too large for {self.name}") from None
        return number


class NarrowFloat(CType):
    """bfloat16 and the 8-bit floats, rounded once, to the nearest and ties to even."""

    def __init__(self, name: str, exponent: int, fraction: int, *, has_infinity: bool) -> None:
        self.name = name
        self.size = (1 + exponent + fraction) // 8
        # Unsigned integers match too, since NumPy has no such float type.
        self.scalars = frozenset([name, f"uint{8 * self.size}"])
        self.format = "H" if self.size == 2 else "B"
        self.exponent_bits, self.fraction_bits = exponent, fraction
        self._least_exponent = 2 - (1 << exponent - 1)
        self._sign = 1 << exponent + fraction
        self._nan = self._sign - 1
        self._infinity = self._sign - (1 << fraction) if has_infinity else None
        self.largest = (self._infinity or self._nan) - 1  # the bits of the largest finite value

    def convert(self, value: Any, operands: Operands) -> Any:
        import math

        number = real(value)
        sign = self._sign if math.copysign(1, number) < 0 else 0
        if math.isnan(number):
            return self._nan
        if math.isinf(number) and self._infinity:
            return sign | self._infinity
        if not number:
            return sign
        if math.isfinite(number):
            exponent = max(math.frexp(number)[1] - 1, self._least_exponent)
            steps = round(math.ldexp(abs(number), self.fraction_bits - exponent))
            # `steps` includes the implicit leading 1, which carries into the exponent field.
            bits = ((exponent - self._least_exponent) << self.fraction_bits) + steps
            if bits <= self.largest:
                return sign | bits
        raise OverflowError(f"{number} is too large for {self.name}")

    def decode(self, data: bytes) -> Any:
        bits = super().decode(data)
        sign, bits = (-1.0 if bits & self._sign else 1.0), bits & self._nan
        if bits > self.largest:
            return sign * float("inf" if bits == self._infinity else "nan")
        binade = max((bits >> self.fraction_bits) - 1, 0)
        steps = bits - (binade << self.fraction_bits)
        return sign * steps * 2.0 ** (binade + self._least_exponent - self.fraction_bits)


class Complex(CType):
    def __init__(self, part: CType) -> None:
        self.part = part
        self.scalars = part.scalars
        self.size = 2 * part.size
        self.name = f"complex{8 * self.size}"
        self.format = f"{self.size}s"

    def convert(self, value: Any, operands: Operands) -> Any:
        if is_array(value) or not hasattr(value, "imag"):
            raise wrong_type("a complex number", value)
        return self.part.encode(value.real, operands) + self.part.encode(value.imag, operands)

    def decode(self, data: bytes) -> Any:
        return complex(*struct.unpack("<2" + self.part.format, data))


BOOL = Boolean()
INT8, INT16, INT32, INT64, INT128 = (Integer(size, signed=True) for size in (1, 2, 4, 8, 16))
UINT8, UINT16, UINT32, UINT64, UINT128 = (Integer(size, signed=False) for size in (1, 2, 4, 8, 16))
FLOAT16, FLOAT32, FLOAT64 = Float(2), Float(4), Float(8)
BFLOAT16 = NarrowFloat("bfloat16", 8, 7, has_infinity=True)
FLOAT8_E4M3FN = NarrowFloat("float8_e4m3fn", 4, 3, has_infinity=False)
FLOAT8_E5M2 = NarrowFloat("float8_e5m2", 5, 2, has_infinity=True)
COMPLEX64, COMPLEX128 = Complex(FLOAT32), Complex(FLOAT64)

"""PTX's types: how each is stored, and how a number is rounded to it."""

import functools
import math
from dataclasses import dataclass

INF, NAN = math.inf, math.nan


def is_negative(x):
    """True of -0 too."""
    return x < 0 or (x == 0 and math.copysign(1, x) < 0)


def divided(numerator, denominator, rounding):
    """The quotient as a whole number. `rounding` is PTX's modifier."""
    below, rest = divmod(numerator, denominator)
    if not rest or rounding == "rm":
        return below
    if rounding == "rp":
        return below + 1
    if rounding == "rz":
        return below + (below < 0)
    if 2 * rest == denominator:
        return below + (below >= 0 if rounding == "rna" else below % 2)
    return below + (2 * rest > denominator)


@dataclass(frozen=True)
class Integer:
    bits: int
    is_signed: bool = False

    @property
    def least(self):
        return -(1 << self.bits - 1) if self.is_signed else 0

    @property
    def most(self):
        return self.least + (1 << self.bits) - 1

    def decode(self, code):
        """It wraps whatever is out of range."""
        return (code - self.least) % (1 << self.bits) + self.least

    def clamp(self, x):
        return min(max(x, self.least), self.most)


@dataclass(frozen=True)
class Float:
    """Python's float holds every value of each. `unused` bits lie below the fraction."""

    exponent: int
    fraction: int
    unused: int = 0
    has_infinity: bool = True

    @property
    def bits(self):
        return 1 + self.exponent + self.fraction + self.unused

    @functools.cached_property
    def least_exponent(self):
        return 2 - (1 << self.exponent - 1)

    @functools.cached_property
    def least_normal(self):
        return 2.0**self.least_exponent

    @functools.cached_property
    def _first_special(self):
        ones = (1 << self.exponent + self.fraction) - 1
        return ones >> self.fraction << self.fraction if self.has_infinity else ones

    @functools.cached_property
    def most(self):
        return self.decode(self._first_special - 1 << self.unused)

    def decode(self, code):
        sign, size = divmod(code >> self.unused, 1 << self.exponent + self.fraction)
        field, digits = divmod(size, 1 << self.fraction)
        if size >= self._first_special:
            value = INF if self.has_infinity and not digits else NAN
        else:
            digits += bool(field) << self.fraction
            value = math.ldexp(digits, max(field - 1, 0) + self.least_exponent - self.fraction)
        return -value if sign % 2 else value

    def encode(self, x):
        """`x` must be one of its values."""
        if x != x:
            size = (1 << self.exponent + self.fraction) - 1
        elif abs(x) == INF:
            size = self._first_special
        else:
            exponent = math.frexp(max(abs(x), self.least_normal))[1] - 1
            digits = int(math.ldexp(abs(x), self.fraction - exponent))
            size = (exponent - self.least_exponent << self.fraction) + digits
        return (is_negative(x) << self.exponent + self.fraction | size) << self.unused

    def round(self, x, rounding="rn"):
        """`x` is an int, a float or a Fraction."""
        if isinstance(x, float) and (x == 0 or not math.isfinite(x)):
            return x
        top, bottom = x.as_integer_ratio()
        exponent = top.bit_length() - bottom.bit_length()
        exponent -= abs(top) << max(-exponent, 0) < bottom << max(exponent, 0)
        unit = max(exponent, self.least_exponent) - self.fraction
        units = abs(divided(top << max(-unit, 0), bottom << max(unit, 0), rounding))
        size = math.ldexp(units, unit) if units.bit_length() + unit <= 1024 else INF
        if size > self.most:
            size = self.most if rounding in ("rz", "rp" if top < 0 else "rm") else INF
        return -size if top < 0 else size

    def flush(self, x):
        return math.copysign(0, x) if abs(x) < self.least_normal else x


@dataclass(frozen=True)
class Packed:
    """Its values are tuples, from the lowest bits up."""

    lane: Integer | Float
    count: int

    @property
    def bits(self):
        return self.lane.bits * self.count

    def split(self, code):
        width = self.lane.bits
        return [code >> width * at & (1 << width) - 1 for at in range(self.count)]

    def join(self, codes):
        width = self.lane.bits
        return sum(code % (1 << width) << width * at for at, code in enumerate(codes))

    def decode(self, code):
        return tuple(map(self.lane.decode, self.split(code)))


FLOATS = {
    "e4m3": Float(4, 3, has_infinity=False),
    "e5m2": Float(5, 2),
    "f16": Float(5, 10),
    "bf16": Float(8, 7),
    "tf32": Float(8, 10, unused=13),
    "f32": Float(8, 23),
    "f64": Float(11, 52),
}
_SINGLE = {
    f"{letter}{bits}": Integer(bits, letter == "s")
    for letter in "bus"
    for bits in (1, 2, 4, 8, 16, 32, 64)
} | FLOATS
KINDS = {
    "pred": Integer(1),
    **_SINGLE,
    **{f"{name}x{count}": Packed(_SINGLE[name], count) for name in _SINGLE for count in (2, 4)},
}


def lane_of(kind):
    return getattr(kind, "lane", kind)

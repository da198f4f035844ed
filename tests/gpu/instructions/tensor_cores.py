"""How each GPU's tensor cores add, which the ISA leaves open.

The rule is from Khattak and Mikaitis, "Accurate Models of NVIDIA Tensor Cores". Its figures for
other GPUs than the A100 and the H100 are MMA-Sim's. How an instruction is split into steps is what
ptxas makes of it.
"""

import numpy as np

from .floats import fused
from .kinds import KINDS, Float

F16, F32, F64 = KINDS["f16"], KINDS["f32"], KINDS["f64"]


def _exponents(x, kind):
    """Zeros take no part."""
    return np.where(x == 0, -9999, np.maximum(np.frexp(x)[1] - 1, kind.least_exponent))


def _rounded(x, kind, rounding):
    unit = np.maximum(np.frexp(x)[1] - 1, kind.least_exponent) - kind.fraction
    x = np.ldexp(rounding(np.ldexp(x, -unit)), unit)
    return np.where(abs(x) > kind.most, x * np.inf, x)


def _step(a, b, c, kinds, precision):
    """Each term is cut to `precision` bits below the largest exponent, and the sum is exact."""
    of_a, of_b, of_c, result = kinds
    terms = np.concatenate([a[:, :, None] * b, c[:, None]], axis=1)
    exponents = _exponents(a, of_a)[:, :, None] + _exponents(b, of_b)
    unit = np.maximum(exponents.max(1), _exponents(c, of_c)) - precision
    total = np.ldexp(np.trunc(np.ldexp(terms, -unit[:, None])).sum(1), unit)
    if result is F16:
        return _rounded(total, F16, np.rint)
    return _rounded(total, Float(8, min(precision, 23)), np.trunc)


def _doubles(a, b, c, rounding):
    d = c.copy()
    for row, column in np.ndindex(c.shape):
        for x, y in zip(a[row].tolist(), b[:, column].tolist(), strict=True):
            d[row, column] = F64.round(fused(x, y, float(d[row, column]), rounding), rounding)
    return d


@np.errstate(all="ignore")
def multiply(i, a, b, c, kinds, gpu):
    """a @ b + c. `kinds` are the types of those and of the result."""
    of_a, of_b, of_c, result = kinds
    if result is F64:
        return _doubles(a, b, c, i.rounding)
    if not isinstance(result, Float):
        total = c + ((a[:, :, None] != b).sum(1) if i.has("xor") else a @ b)
        return total.clip(result.least, result.most) if i.has("satfinite") else result.decode(total)
    k = np.arange(len(b))
    if of_a.bits == 8 and i.opcode == "wgmma":
        return _step(a, b, c, kinds, 13)
    if of_a.bits == 8 and 90 <= gpu < 120:  # which have no such instruction, and use halves
        total = np.zeros_like(c)
        for part in (k % 4 < 2, k % 4 >= 2):
            total = _step(a[:, part], b[part], total, (F16, F16, result, result), 25)
        return _rounded(total + c, result, np.rint)
    bits_at_once = 256 if gpu >= 90 and (i.opcode, of_a.bits) != ("wmma", 32) else 128
    precision = 25 if gpu >= 90 else 13 if of_a.bits == 8 else 24
    for part in np.array_split(k, max(1, len(k) * of_a.bits // bits_at_once)):
        c, of_c = _step(a[:, part], b[part], c, (of_a, of_b, of_c, result), precision), result
    return c

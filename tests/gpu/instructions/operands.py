"""The operands that each instruction is tried on: edge values, and seeded random ones."""

import functools
import itertools
import math
import os
import random

from .kinds import FLOATS, INF, KINDS, NAN, Float, Integer, Packed

# About how many cases of each sort an instruction gets.
CASES = int(os.environ.get("AOTC_TEST_CASES", "400"))

# Operands of 32 bits that mean something only in a small range.
RANGES = {
    "count": [0, 1, 31, 32, 33, 64, 2**32 - 1, 7, 8, 15, 16, 17, 24, 63, 65, 255, 256, 2**31],
    "field": [0, 1, 8, 31, 32, 63, 64, 255, 4, 7, 16, 24, 33, 40, 56, 65, 128],
    "lane": [0, 31, *range(1, 31)],
    "offset": [0, 1, -1, 2, -2, 3, -3, 5, -8, 16, -16, 32, -32, 33],
}


def kind_of(name):
    return KINDS["s32" if name == "offset" else "u32" if name in RANGES else name]


@functools.cache
def corners(kind):
    """The bits of the few values that are tried against each other."""
    if isinstance(kind, Integer):
        top = 1 << kind.bits - 1
        return _codes(kind, [0, 1, 2, -1, -2, top - 1, top, top + 1])
    least = math.ldexp(kind.least_normal, -kind.fraction)
    sizes = [0.0, least, kind.least_normal, 1.0, kind.most, *[INF] * kind.has_infinity]
    return [*(kind.encode(sign * size) for size in sizes for sign in (1, -1)), kind.encode(NAN)]


@functools.cache
def edges(kind):
    """Those, and the bits on and beside each place where a conversion overflows or has a tie."""
    if isinstance(kind, Integer):
        sizes = [1 << bits for bits in (3, 7, 8, 15, 16, 23, 24, 31, 32, 63)] + [65520]
        sizes += [(2**bits + odd) << 2 for bits in (8, 11, 24, 53) for odd in (1, 3)]
        sizes += [2**62 + 2 ** (62 - bits) for bits in (8, 11, 24)]  # rounded twice, these go wrong
        codes = [sign * size for size in sizes if size >> kind.bits == 0 for sign in (1, -1)]
    else:
        sizes = [0.5, 1.5, 2.5, *(2.0**bits for bits in (7, 8, 15, 16, 31, 32, 63, 64))]
        for narrow in (other for other in FLOATS.values() if other.fraction < kind.fraction):
            half = 2.0 ** -(narrow.fraction + 1)
            top = 2.0 ** math.floor(math.log2(narrow.most))
            sizes += [1 + half, 1 + 3 * half, narrow.most + top * half]
            sizes += [narrow.least_normal * half, narrow.least_normal * (1 - half)]
        held = [size for size in sizes if kind.round(size) == size]
        codes = [kind.encode(sign * size) for size in held for sign in (1, -1)]
    return _codes(kind, [code + step for code in corners(kind) + codes for step in (0, 1, -1)])


def _codes(kind, numbers):
    return list(dict.fromkeys(number % (1 << kind.bits) for number in numbers))


def _draw(kind, rng):
    """Runs of equal bits make carries and ties, and exponents near 0 let both terms count."""
    if rng.random() < 0.2:
        return rng.choice(edges(kind))
    code, run = rng.getrandbits(kind.bits), rng.randrange(kind.bits)
    if not isinstance(kind, Float):
        return rng.choice([code, code >> run, ~(code >> run), code << run]) % (1 << kind.bits)
    low = (1 << run % kind.fraction) - 1
    code = rng.choice([code, code & ~low, code | low])
    if rng.random() < 0.7:
        ones = (1 << kind.exponent) - 1
        field = (rng.choice([ones // 2] * 5 + [2]) + rng.randint(-3, 3)) % ones
        code = code & ~(ones << kind.fraction) | field << kind.fraction
    return code


def _single_cases(names, rng):
    kinds = [kind_of(name) for name in names]
    few = [RANGES.get(name, corners(kind))[:13] for name, kind in zip(names, kinds, strict=True)]
    rows = list(itertools.product(*few))
    rows = rng.sample(rows, min(len(rows), max(CASES, 200)))

    def drawn():
        return [
            rng.choice(RANGES[name]) if name in RANGES else _draw(kind, rng)
            for name, kind in zip(names, kinds, strict=True)
        ]

    if len(names) == 1 or (len(names) == 2 and names[0] == names[1] != "pred"):
        rows += [[code, *drawn()[1:]] for code in edges(kinds[0])]
    for at in range(CASES):
        row = drawn()
        if at % 4 == 0 and len(row) == 3 and all(isinstance(kind, Float) for kind in kinds):
            # All that is left of this sum is what rounding the product would lose.
            product = kinds[0].decode(row[0]) * kinds[1].decode(row[1])
            row[2] = kinds[2].encode(kinds[2].round(-product))
        rows.append(row)
    return rows


@functools.cache
def cases(names):
    """Rows of bits, with an operand of each of the named types."""
    rng, kinds = random.Random(" ".join(names)), [kind_of(name) for name in names]
    rows = _single_cases([name.partition("x")[0] for name in names], rng)
    # A packed operand's upper lanes come from other rows.
    return [
        [
            kind.join(rows[(at + 37 * lane) % len(rows)][place] for lane in range(kind.count))
            if isinstance(kind, Packed)
            else row[place] % (1 << kind.bits)
            for place, kind in enumerate(kinds)
        ]
        for at, row in enumerate(rows)
    ]


@functools.cache
def values(names):
    """The same rows, as numbers."""
    kinds = [kind_of(name) for name in names]
    return [[kind.decode(x) for kind, x in zip(kinds, row, strict=True)] for row in cases(names)]

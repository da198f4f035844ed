"""Floating-point arithmetic and comparisons. A result is worked out exactly, and rounded once."""

import math
from fractions import Fraction

from .forms import ANY, CANONICAL_NAN, Between, forms
from .integers import COMPARISONS, LOGIC
from .kinds import INF, KINDS, NAN, Float, is_negative

ROUNDED, FTZ, SAT = ".{rn,rz,rm,rp}", "{,.ftz}", "{,.sat}"
HALF, BFLOAT = ".f16{,x2}", ".bf16{,x2}"


def flushed(i, kind, values):
    return map(kind.flush, values) if i.has("ftz") else values


def finish(i, exact):
    """Rounds a result, and then flushes and clamps it as the modifiers say."""
    results = [i.type.round(exact, i.rounding)]
    if i.has("ftz") and (i.opcode != "cvt" or i.type is KINDS["f32"]):
        results = [i.type.flush(results[0])]
        if results[0] and abs(exact) < i.type.least_normal:
            # The ISA does not say whether a result is flushed before or after it is rounded.
            results.append(results[0] * 0)
    if i.has("sat"):
        results = [min(x, 1.0) if x > 0 else 0.0 for x in results]
    if i.has("satfinite"):
        results = [math.copysign(i.type.most, x) if abs(x) > i.type.most else x for x in results]
    if i.has("relu"):
        if exact != exact:
            return CANONICAL_NAN
        if results[0] == 0 and is_negative(results[0]):  # nor whether -0 is negative
            return Between(0, 0)
        results = [x if x > 0 else 0.0 for x in results]
    return set(results) if len(results) > 1 else results[0]


def fused(a, b, c, rounding):
    """a * b + c, exactly."""
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    (p, q), (r, s), (t, u) = a.as_integer_ratio(), b.as_integer_ratio(), c.as_integer_ratio()
    if top := p * r * u + t * q * s:
        return Fraction(top, q * s * u)
    signs = is_negative(a) != is_negative(b), is_negative(c)
    return -0.0 if (any(signs) if rounding == "rm" else all(signs)) else 0.0


def quotient(a, b):
    if b == 0:
        return a * math.copysign(INF, b)
    return Fraction(a) / Fraction(b) if a and math.isfinite(a) and math.isfinite(b) else a / b


def root(a):
    """Its last digit is odd if it is not exact, so it rounds as the root does."""
    if not 0 < a < INF:
        return NAN if a < 0 else a
    top, bottom = a.as_integer_ratio()
    square = top * bottom << 200
    below = math.isqrt(square)
    return Fraction(2 * below + (below**2 != square), bottom << 101)


EXACT = {
    "add": lambda i, a, b: fused(a, 1.0, b, i.rounding),
    "sub": lambda i, a, b: fused(a, 1.0, -b, i.rounding),
    "mul": lambda i, a, b: fused(a, b, -0.0, "rn"),
    "fma": lambda i, a, b, c: fused(a, b, c, i.rounding),
    "mad": lambda i, a, b, c: fused(a, b, c, i.rounding),
    "div": lambda i, a, b: quotient(a, b),
    "rcp": lambda i, a: quotient(1.0, a),
    "sqrt": lambda i, a: root(a),
    "neg": lambda i, a: -a,
    "abs": lambda i, a: abs(a),
    "copysign": lambda i, a, b: math.copysign(b, a),
}


def compute(i, *values):
    return finish(i, EXACT[i.opcode](i, *flushed(i, i.type, values)))


def arithmetic():
    for pattern, sources, since in [
        ("{add,sub,mul}{,.rn,.rz,.rm,.rp}{.f32,.ftz.f32,.f64}", "T T", 75),
        ("{add,sub,mul}{.sat,.rm.sat,.rp.ftz.sat}.f32", "T T", 75),
        (f"fma{ROUNDED}{FTZ}{SAT}.f32 fma{ROUNDED}.f64 mad.{{rn,rm}}.f{{32,64}}", "T T T", 75),
        (f"div{ROUNDED}{{.f32,.ftz.f32,.f64}} copysign.f{{32,64}}", "T T", 75),
        ("{rcp,sqrt}" + ROUNDED + "{.f32,.ftz.f32,.f64} {neg,abs}{.f32,.ftz.f32,.f64}", "T", 75),
        ("{add,sub,mul}.{rn,rz,rm,rp,ftz}.f32x2", "T T", 100),
        ("fma.{rn,rz,rm,rp,rn.ftz}.f32x2", "T T T", 100),
    ]:
        yield from forms(pattern, f"T = {sources}", compute, since)


def halves():
    for pattern, sources, since in [
        ("{add,sub,mul}{,.rn,.ftz,.sat}" + HALF, "T T", 75),
        ("{add,sub,mul}{,.rn}" + BFLOAT, "T T", 90),
        (f"fma.rn{FTZ}{SAT}{HALF}", "T T T", 75),
        (f"fma.rn{FTZ}.relu{HALF} fma.rn{{,.relu}}{BFLOAT}", "T T T", 80),
        ("{neg,abs}" + FTZ + HALF, "T", 75),
        ("{neg,abs}" + BFLOAT, "T", 80),
        ("{add,sub}{,.rz,.rm,.rp.sat}.f32.{f16,bf16}", "U T", 100),
        ("fma.{rn,rz,rm,rp.sat}.f32.{f16,bf16}", "U U T", 100),
    ]:
        yield from forms(pattern, f"T = {sources}", compute, since)


def extreme(i, *values):
    numbers = [abs(x) if i.has("abs") else x for x in flushed(i, i.type, values) if x == x]
    if i.has("NaN") and len(numbers) < len(values):
        return CANONICAL_NAN
    if not numbers:
        return NAN
    best = (min if i.opcode == "min" else max)(numbers, key=lambda x: (x, not is_negative(x)))
    if i.has("xorsign"):
        return best * math.copysign(1, values[0]) * math.copysign(1, values[1])
    return best


def extremes():
    for pattern, sources, since in [
        (f"{FTZ}.f32 .f64", "T T", 75),
        (f"{FTZ}.NaN.f32 {{,.ftz,.NaN}}{HALF} {{,.NaN}}{BFLOAT}", "T T", 80),
        (f"{{,.NaN}}.xorsign.abs{{.f32,{HALF},{BFLOAT}}} .ftz.xorsign.abs.f32", "T T", 86),
        (f"{FTZ}{{,.NaN}}{{,.abs}}.f32", "T T T", 100),
    ]:
        names = " ".join("{min,max}" + part for part in pattern.split())
        yield from forms(names, f"T = {sources}", extreme, since)


FUNCTIONS = {
    "div": quotient,
    "rcp": lambda a: quotient(1.0, a),
    "sqrt": root,
    "rsqrt": lambda a: quotient(1.0, float(root(a))),
    "sin": lambda a: math.sin(a) if math.isfinite(a) else NAN,
    "cos": lambda a: math.cos(a) if math.isfinite(a) else NAN,
    "lg2": lambda a: math.log2(a) if a > 0 else -INF if a == 0 else NAN,
    "ex2": lambda a: INF if a > 1000 else 2.0**a,
    "tanh": math.tanh,
}


def within(relative=0.0, absolute=0.0, ulps=0):
    """An oracle for the ISA's bound on the error. It leaves no error to 0, infinity and NaN."""

    def oracle(i, *values):
        kind, values = i.type, list(flushed(i, i.type, values))
        exact = FUNCTIONS[i.opcode](*values)
        if exact != exact or not all(x and math.isfinite(x) for x in values):
            return kind.round(exact)
        nearest = kind.round(exact)
        if abs(nearest) == INF:
            return {nearest, math.copysign(kind.most, nearest)}
        ulp = 2.0 ** (math.frexp(max(abs(nearest), kind.least_normal))[1] - 1 - kind.fraction)
        error = Fraction(abs(nearest) * relative + absolute + ulps * ulp)
        low, high = (
            kind.round(Fraction(exact) + off, way) for off, way in ((-error, "rm"), (error, "rp"))
        )
        return Between(*flushed(i, kind, (low, high)))

    return oracle


def fast_quotient(i, a, b):
    if 2.0**126 < abs(b) < INF:
        return a * math.copysign(0, b)
    return ANY if 0 < abs(b) < 2.0**-126 else within(ulps=2)(i, a, b)


def periodic(i, a):
    if 100 * math.pi < abs(a) < INF:
        return ANY
    return within(absolute=2**-20.5 if abs(a) <= 2 * math.pi else 2**-14.7)(i, a)


def logarithm(i, a):
    return (within(absolute=2**-22) if 0.5 < a < 2 else within(relative=2**-22))(i, a)


def of_upper_word(i, bits):
    """The ISA gives no bound, so this allows two of that word's last places."""
    kind = Float(11, 20)
    exact = FUNCTIONS[i.opcode](a := kind.flush(kind.decode(bits >> 32)))
    if exact != exact:
        return [0, 0x7FFFFFFF if a != a else {0x7FFFFFFF, 0xFFF80000}]
    code = kind.encode(nearest := kind.flush(kind.round(exact)))
    if abs(nearest) == kind.least_normal:
        return [0, ANY]
    return [0, set(range(code - 2, code + 3)) if 0 < abs(nearest) < INF else code]


def approximations():
    single = f".approx{FTZ}.f32"
    yield from forms(f"div{single}", "T = T T", fast_quotient)
    yield from forms(f"div.full{FTZ}.f32", "T = T T", within(ulps=2))
    for pattern, oracle, since in [
        (f"rcp{single}", within(ulps=1), 75),
        (f"sqrt{single}", within(relative=2**-23), 75),
        (f"rsqrt{single}", within(relative=2**-22.9), 75),
        ("rsqrt.approx.f64", within(ulps=2), 75),
        ("{sin,cos}" + single, periodic, 75),
        (f"lg2{single}", logarithm, 75),
        (f"ex2{single}", within(ulps=2), 75),
        (f"ex2.approx{HALF}", within(relative=2**-9.9), 75),
        (f"ex2.approx.ftz{BFLOAT}", within(relative=2**-7), 90),
        ("tanh.approx.f32", within(relative=2**-11), 75),
        (f"tanh.approx{HALF}", within(absolute=2**-10.987), 75),
        (f"tanh.approx{BFLOAT}", within(absolute=2**-8), 90),
    ]:
        yield from forms(pattern, "T = T", oracle, since)
    yield from forms("{rcp,rsqrt}.approx.ftz.f64", "b32x2 = b64", of_upper_word)


UNSIGNED = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}
TESTS = ".{eq,ne,lt,le,gt,ge,equ,neu,ltu,leu,gtu,geu,num,nan}"


def holds(i, a, b):
    test, (a, b) = i.modifiers[0], flushed(i, i.types[-1], (a, b))
    if a != a or b != b:
        return test == "nan" or test.endswith("u")
    if test in ("num", "nan"):
        return test == "num"
    return COMPARISONS[UNSIGNED.get(test, test[:2])](a, b)


def predicates(i, a, b, c=None):
    """Of a pair, one for each lane. Else the answer and its opposite."""
    if isinstance(a, tuple):
        answers = [holds(i, *lane) for lane in zip(a, b, strict=True)]
    else:
        answers = [holds(i, a, b), not holds(i, a, b)]
    return answers if c is None else [LOGIC[i.has(*LOGIC)](x, not c) for x in answers]


def as_number(i, a, b, c=None):
    answer = holds(i, a, b) if c is None else LOGIC[i.has(*LOGIC)](holds(i, a, b), c)
    return float(answer) if isinstance(i.type, Float) else -answer


CLASSES = {
    "finite": lambda kind, x: math.isfinite(x),
    "infinite": lambda kind, x: math.isinf(x),
    "number": lambda kind, x: not math.isnan(x),
    "notanumber": lambda kind, x: math.isnan(x),
    "normal": lambda kind, x: x == 0 or kind.least_normal <= abs(x) < INF,
    "subnormal": lambda kind, x: 0 < abs(x) < kind.least_normal,
}


def comparisons():
    integers = "setp.{eq,ne,lt,le,gt,ge}.{u,s}{16,32,64} setp.{lo,ls,hi,hs}.u32 setp.{eq,ne}.b32"
    yield from forms(f"{integers} setp{TESTS}.{{f16,f32,f64}}", "pred = T T", holds)
    yield from forms("setp.{eq,lt,geu}.ftz.{f16,f32}", "pred = T T", holds)
    yield from forms(f"setp{TESTS}.bf16", "pred = T T", holds, 90)
    for pattern, since in [("{s32,f32,f16x2,ftz.f16x2}", 75), ("bf16x2", 90)]:
        yield from forms(
            "setp.{ne,lt}." + pattern, "pred pred = T T", predicates, since, "$ $w|$x, $a, $b"
        )
        yield from forms(
            "setp.le.{and,or,xor}." + pattern,
            "pred pred = T T pred",
            predicates,
            since,
            "$ $w|$x, $a, $b, !$c",
        )
    for pattern, signature, since in [
        ("set.lt.{u32,s32,f32,f16}.{u16,s32,s64,f32,f64}", "T = U U", 75),
        ("set.{eq,gtu}{,.ftz}.{{u32,f32}.f32,{u16,s32,f16}.f16,f16x2.f16x2}", "T = U U", 75),
        (
            "set.{eq,gtu}.{{u16,s32}.bf16,bf16.{f16,f32},bf16x2.bf16x2} set.lt.bf16.s32",
            "T = U U",
            90,
        ),
        ("set.ge.{and,or,xor}.{u32,f32}.f32", "T = U U pred", 75),
        ("set.{eq,gtu}.{u32,s32}.f16x2", "b16x2 = U U", 75),
        ("set.{eq,gtu}.u32.bf16x2", "b16x2 = U U", 90),
    ]:
        yield from forms(pattern, signature, as_number, since)
    yield from forms(
        f"testp.{{{','.join(CLASSES)}}}.f{{32,64}}",
        "pred = T",
        lambda i, a: CLASSES[i.modifiers[0]](i.type, a),
    )


TABLES = [arithmetic, halves, extremes, approximations, comparisons]

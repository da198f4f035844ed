"""`cvt`, between every two types."""

import math

from .floats import FTZ, ROUNDED, finish
from .forms import Form, forms
from .kinds import KINDS, Float, Integer, divided

INTEGERS = [f"{sign}{bits}" for sign in "us" for bits in (8, 16, 32, 64)]
INTEGER, WHOLE = ".{u,s}{8,16,32,64}", ".{rni,rzi,rmi,rpi}"


def convert(i, a):
    to, source = i.types
    if isinstance(source, Integer):
        a = source.decode(a)  # its register may be wider
    elif i.has("ftz") and source is KINDS["f32"] and to is not KINDS["f16"]:  # as an H100 has it
        a = source.flush(a)
    if (whole := i.has("rni", "rzi", "rmi", "rpi")) and math.isfinite(a):
        a = math.copysign(divided(*a.as_integer_ratio(), whole[:2]), a)
    if isinstance(to, Float):
        return finish(i, a)
    if isinstance(source, Integer):
        return to.clamp(a) if i.has("sat") else to.decode(a)
    if a != a:
        return to.decode(1 << to.bits - 1) if 64 in (to.bits, source.bits) else 0
    return int(to.clamp(a))


class OnBits(Form):
    """Its oracle gets the bits of its one operand, since a Python NaN has no payload."""

    def expected(self):
        return ([self.oracle(self.instruction, code)] for (code,) in self.cases())


def to_tf32_away(i, code):
    """On an H100, a NaN whose payload is all in the dropped bits counts as infinity."""
    a = KINDS["f32"].decode(code)
    if a == a:
        return convert(i, a)
    kept = code & ~0x1FFF
    return i.type.decode(kept - 0x2000 if i.has("satfinite") else kept)


def pack(i, a, b, c=0):
    a, b = (i.type.clamp(x) % 2**i.type.bits for x in (a, b))
    return (c << i.type.bits | a) << i.type.bits | b


def between_integers():
    yield from forms(f"cvt{INTEGER}{INTEGER}", "T = U", convert)
    narrowing = [
        f"cvt.sat.{to}.{source}"
        for to in INTEGERS
        for source in INTEGERS
        if KINDS[to].least > KINDS[source].least or KINDS[to].most < KINDS[source].most
    ]
    yield from forms(" ".join(narrowing), "T = U", convert)
    # A register that is wider than the type is extended, or cut.
    yield from forms("cvt.{u,s}{8,16}.{u32,s8} cvt.rzi.{u,s}{8,16}.f32", "b32 = U", convert)
    yield from forms("cvt.{s32,u32,rn.f32}.{s8,u16,s32}", "T = b64", convert)
    yield from forms("cvt.pack.sat.{u,s}16.s32", "b32 = s32 s32", pack)
    yield from forms("cvt.pack.sat.{u,s}{2,4,8}.s32.b32", "b32 = s32 s32 b32", pack)


def to_integers():
    yield from forms(f"cvt{WHOLE}{INTEGER}.{{f16,f32,f64}}", "T = U", convert)
    yield from forms("cvt.{rmi,rpi}.ftz{,.sat}.{u32,s32,s64}.f32", "T = U", convert)
    yield from forms(f"cvt{WHOLE}.{{u,s}}{{16,32,64}}.bf16", "T = U", convert, 90)


def from_integers():
    yield from forms(f"cvt{ROUNDED}.{{f16,f32,f64}}{INTEGER}", "T = U", convert)
    yield from forms("cvt.rn.{sat.f16,sat.f32,ftz.f32,sat.f64}.{s32,u64}", "T = U", convert)
    yield from forms(f"cvt{ROUNDED}.bf16.{{u,s}}{{16,32,64}}", "T = U", convert, 90)


def between_floats():
    relu, finite = "{,.relu}", "{,.satfinite}"
    for pattern, since in [
        (f"cvt{ROUNDED}{{,.sat}}.{{f16.f32,f16.f64,f32.f64,ftz.f16.f32,ftz.f32.f64}}", 75),
        ("cvt{,.sat}.{f32.f16,f64.f16,f64.f32,f16.f16,f32.f32,f64.f64}", 75),
        ("cvt.ftz{,.sat}.{f32.f16,f64.f32,f32.f32}", 75),
        (f"cvt{WHOLE}.{{f16.f16,f32.f32,ftz.f32.f32,sat.f32.f32,f64.f64}}", 75),
        (f"cvt.{{rn,rz}}{relu}{finite}.{{f16,bf16}}.f32 cvt.f32.bf16", 80),
        (f"cvt.rn.satfinite{relu}.{{e4m3,e5m2}}x2.f16x2 cvt.rn{relu}.f16x2.{{e4m3,e5m2}}x2", 89),
        (f"cvt{ROUNDED}.{{bf16.f64,bf16.f16,f16.bf16}} cvt.{{rm,rp}}{FTZ}.bf16.f32", 90),
        (f"cvt{WHOLE}.bf16.bf16 cvt.{{f64,ftz.f32}}.bf16 cvt.{{rn,rz}}{relu}.tf32.f32", 90),
        (f"cvt.{{rn,rz}}.satfinite{relu}.tf32.f32", 100),
    ]:
        yield from forms(pattern, "T = U", convert, since)
    yield from forms(f"cvt.rna{finite}.tf32.f32", "T = U", to_tf32_away, 80, form=OnBits)
    for pattern, since in [
        (f"cvt.{{rn,rz}}{relu}{finite}.{{f16,bf16}}x2.f32", 80),
        (f"cvt.rn.satfinite{relu}.{{e4m3,e5m2}}x2.f32", 89),
    ]:
        yield from forms(pattern, "T = U U", lambda i, a, b: [convert(i, b), convert(i, a)], since)


TABLES = [between_integers, to_integers, from_integers, between_floats]

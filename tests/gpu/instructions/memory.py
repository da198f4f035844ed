"""Atomics, and the types and vectors of loads and stores, each on a thread's own 16 bytes."""

import functools

from .floats import extreme, fused
from .forms import Instruction, forms, spelled
from .integers import LOGIC
from .kinds import KINDS, Float, Packed

# The state space that an instruction names, and an address for it.
PLACES = [(".global", "global"), (".shared", "shared"), ("", "any_global"), ("", "any_shared")]
UPDATES = LOGIC | {
    "add": lambda old, b: old + b,
    "min": min,
    "max": max,
    "inc": lambda old, b: 0 if old >= b else old + 1,
    "dec": lambda old, b: b if old == 0 or old > b else old - 1,
    "exch": lambda old, b: b,
    "cas": lambda old, b, c: c if old == b else old,
}


def updated(place, i, old, *values):
    if isinstance(old, tuple):
        return [updated(place, i, *lane) for lane in zip(old, *values, strict=True)]
    operation, kind = i.has(*UPDATES), i.type
    if not isinstance(kind, Float):
        return UPDATES[operation](old, *values)
    if operation != "add":
        return extreme(Instruction(f"{operation}.{i.type_names[0]}"), old, *values)
    if kind is KINDS["f32"] and "global" in place:
        return kind.flush(kind.round(fused(kind.flush(old), 1.0, kind.flush(*values), "rn")))
    return kind.round(fused(old, 1.0, *values, "rn"))


def memory_and_result(place, i, old, *values):
    return [updated(place, i, old, *values), old]


def atomics():
    shared = "{add,min,max}.{u32,s32,u64} {min,max}.s64 {inc,dec}.u32 {and,or,xor}.b{32,64}"
    for space, place in PLACES:
        for opcodes, patterns, since in [
            ("atom red", f"{shared if space else 'add.u32'} add.f{{32,64}}", 75),
            ("atom red", "add.noftz.f16{,x2}", 75),
            ("atom red", "add.noftz.bf16{,x2}", 90),
            ("atom", "exch.b{32,64} cas.b{16,32,64}", 75),
            ("atom.acquire.gpu atom.acq_rel.sys red.release.cta", "max.s32", 75),
        ]:
            for name in (f"{x}{space}.{y}" for x in opcodes.split() for y in patterns.split()):
                yield from _atomic(name, space, place, since)


def _atomic(pattern, space, place, since):
    for name in spelled(pattern):
        bits, swaps = KINDS[name.rpartition(".")[2]].bits, ".cas" in name
        signature, oracle, text = (
            ("T T", memory_and_result, f"$ $x, [{place}], $b" + ", $c" * swaps)
            if name.startswith("atom")
            else ("T", updated, f"$ [{place}], $b")
        )
        ptx = f"st{space}.b{bits} [{place}], $a; {text}; ld{space}.b{bits} $w, [{place}]"
        # ptxas 13 takes the wrong upper lane from a register that was cut from 64 bits.
        if name.endswith("x2"):
            ptx = f"st.volatile.b32 [any_shared], $b; ld.volatile.b32 $b, [any_shared]; {ptx}"
        signature += " = T T" + " T" * swaps
        yield from forms(name, signature, functools.partial(oracle, place), since, ptx)


def in_vectors(i, old_low, old_high, low, high):
    lanes = Packed(i.type, 64 // i.type.bits)
    new = [updated("global", i, old_low, low), updated("global", i, old_high, high)]
    if int(i.has("v2", "v4", "v8")[1]) * KINDS[i.type_names[0]].bits == lanes.bits:
        return [new[0], old_high, old_low, [0.0] * lanes.count]
    return [*new, old_low, old_high]


def wide_atomics():
    """On 16 bytes, which are a and b. They are then w and x, and the atomic's result is y and z."""
    around = "st.v2.b64 [any_{0}], {{$a, $b}}; {1}; ld.v2.b64 {{$w, $x}}, [any_{0}]".format
    for pattern, count, kind in [
        ("add.v2.f32", 2, "f32"),
        ("add.v4.f32", 4, "f32"),
        ("{add,min,max}.noftz.v4.f16", 4, "f16"),
        ("{add,min,max}.noftz.v8.bf16", 8, "bf16"),
        ("{add,min,max}.noftz.v4.f16x2", 4, "f16x2"),
        ("{add,min,max}.noftz.v2.bf16x2", 2, "bf16x2"),
    ]:
        bits = KINDS[kind].bits
        each, names = 64 // bits, [f"p{at}" for at in range(count)]
        vector = "{" + ", ".join(names) + "}"
        words = ["{" + ", ".join(names[at : at + each]) + "}" for at in range(0, count, each)]
        steps = [f".reg .b{bits} p<{count}>"]
        steps += [f"mov.b64 {word}, ${x}" for word, x in zip(words, "cd", strict=False)]
        steps += [f"$ {vector}, [global], {vector}"]
        steps += [f"mov.b64 ${x}, {word}" for word, x in zip(words, "yz", strict=False)]
        four = " ".join(["f32x2" if kind == "f32" else kind.removesuffix("x2") + "x4"] * 4)
        ptx = around("global", "; ".join(steps))
        yield from forms(f"atom.global.{pattern}", f"{four} = {four}", in_vectors, 90, ptx)
    for place in ("global", "shared"):
        for operation, operands, oracle in [
            ("exch", "q", lambda i, a, b, c, d: [d, c, a, b]),
            ("cas", "p, q", lambda i, a, b, c, d: [d, c, a, b] if b == c else [a, b, a, b]),
        ]:
            text = (
                ".reg .b128 p, q; mov.b128 p, {$a, $c}; mov.b128 q, {$d, $c}; "
                f"$ p, [{place}], {operands}; mov.b128 {{$y, $z}}, p"
            )
            name, four = f"atom.{place}.{operation}.b128", "b64 b64 b64 b64"
            yield from forms(name, f"{four} = {four}", oracle, 90, around(place, text))


def loads_and_stores():
    for space, place in PLACES[:3]:
        fill = f"st{space}.v2.b64 [{place}], {{$a, $b}}"
        yield from forms(
            f"ld{space}.{{u,s}}{{8,16,32}}",
            "b64 = b64 b64",
            lambda i, a, b: i.type.decode(a >> 32),
            ptx=f"{fill}; $ $w, [{place}+4]",
        )
        yield from forms(
            f"ld{{,.volatile}}{space}.v4.{{s8,u16,s32}}",
            "b32 b32 b32 b32 = b64 b64",
            lambda i, a, b: Packed(i.type, 4).decode(b << 64 | a),
            ptx=f"{fill}; $ {{$w, $x, $y, $z}}, [{place}]",
        )
        yield from forms(
            f"st{space}.{{u8,s16,b32}}",
            "b64 = b64 b64",
            lambda i, a, b: a >> i.type.bits << i.type.bits | b % 2**i.type.bits,
            ptx=f"{fill}; $ [{place}], $b; ld{space}.b64 $w, [{place}]",
        )
        yield from forms(
            f"st{{,.volatile}}{space}.v2.{{u8,u16}}",
            "b32 = b32 b32",
            lambda i, a, b: Packed(i.type, 2).join([a, b]),
            ptx=f"st{space}.b32 [{place}], 0; $ [{place}], {{$a, $b}}; ld{space}.b32 $w, [{place}]",
        )
        yield from forms(
            f"{{,.relaxed.gpu}}{space}.b128",
            "b64 b64 = b64 b64",
            lambda i, a, b: [b, a],
            ptx=f".reg .b128 p, q; mov.b128 p, {{$a, $b}}; st$ [{place}], p; ld$ q, [{place}]; "
            "mov.b128 {$x, $w}, q",
        )


TABLES = [atomics, wide_atomics, loads_and_stores]

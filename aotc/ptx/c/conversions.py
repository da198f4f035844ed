"""`cvt`, between every two of the integer and floating-point types."""

from __future__ import annotations

from aotc.ptx.c.floats import FORMATS, lanes_of, narrowed, rounding_of, unpacked
from aotc.ptx.c.handlers import INTEGERS, translates
from aotc.ptx.c.integers import clamped, limits
from aotc.ptx.c.writer import Writer
from aotc.ptx.syntax import TYPES, Instruction

_TO_WHOLE = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}


@translates("cvt", f"{INTEGERS} sat")
def _between_integers(w: Writer, i: Instruction) -> None:
    to, source = i.types
    value = w.get(i.operands[1], source)
    if i.has("sat"):
        (minimum, maximum), (source_min, source_max) = limits(to), limits(source)
        value = f"MAX({value}, {minimum})" if source_min < minimum else value
        value = f"MIN({value}, ({source}){maximum}ull)" if source_max > maximum else value
    w.put(i.operands[0], to, value)


@translates("cvt", f"{INTEGERS} [us][24] pack sat")
def _pack(w: Writer, i: Instruction) -> None:
    (a, b, *rest), bits = w.sources(i, "s32"), TYPES[i.type]
    high, low = (f"(u32)({clamped(value, i.type)} & {(1 << bits) - 1})" for value in (a, b))
    parts = [*(f"(u32){c} << {2 * bits}" for c in rest), f"{high} << {bits}", low]
    w.put(i.operands[0], "u32", " | ".join(parts))


@translates(
    "cvt", f"{INTEGERS} f32 f64 tf32 b?f16(x2)? e(4m3|5m2)x2 r[nzmp]i? rna ftz sat relu satfinite"
)
def _convert(w: Writer, i: Instruction) -> None:
    to, source = i.types
    flushes = bool(i.has("ftz")) and source == "f32" and to != "f16"  # ptxas drops it for f16
    # With two sources, the first goes to the upper half of the result.
    values = [
        unpacked(value, source, start, flushes)
        for value in reversed(w.sources(i, source))
        for start in lanes_of(source)[1]
    ]
    if whole := i.has(*_TO_WHOLE):
        values = [f"__builtin_{_TO_WHOLE[whole]}{'' if source == 'f64' else 'f'}({values[0]})"]
    if to[0] in "us":
        w.line(f"f64 whole = {values[0]};")
        w.put(i.operands[0], to, _to_integer("whole", to, source))
        return
    single, starts = lanes_of(to)
    results = [_to_float(i, value, single, source) for value in values]
    packed = " | ".join(f"(u32){x} << {start}" for x, start in zip(results, starts, strict=True))
    w.put(i.operands[0], to, packed if len(results) > 1 else results[0])


def _to_integer(value: str, to: str, source: str) -> str:
    minimum, maximum = (f"({to}){limit % (1 << 64)}ull" for limit in limits(to))
    for_nan = f"({to})(1ull << {TYPES[to] - 1})" if source == "f64" or TYPES[to] == 64 else "0"
    inside = f"{value} >= (f64){maximum} ? {maximum} : ({to}){value}"
    return f"{value} != {value} ? {for_nan} : {value} <= (f64){minimum} ? {minimum} : {inside}"


def _to_float(i: Instruction, value: str, to: str, source: str) -> str:
    rounding = rounding_of(i)
    is_long = source in ("s64", "u64")
    if is_long and (rounding != "NEAREST" or to in FORMATS):
        parts = f"HIGH_PART({value}), LOW_PART({value})"
        value = (
            f"rt->rounded(ADD, {rounding}, {parts}, 0)"
            if to == "f64"
            else f"sticky_sum({parts}, NEAREST)"
        )
        value = f"({value} + 0.0)"  # adding 0.0 turns -0 into +0
    elif source[0] in "us" and rounding == "NEAREST" and to not in FORMATS:
        value = f"({to}){value}"
    if clamp := i.has("sat", "relu"):
        value = f"{'saturate' if clamp == 'sat' else 'relu'}({value})"
    if to == "f32":
        value = f"(f32){value}" if rounding == "NEAREST" else f"round_f32({value}, {rounding})"
        return f"flush({value})" if i.has("ftz") else value
    if to not in FORMATS:
        return value
    saturates = bool(i.has("satfinite"))
    if i.has("rna"):
        return f"to_tf32_away({value}, {saturates:d})"
    if to in ("f16", "bf16") and source == "f32" and rounding == "NEAREST" and not saturates:
        return f"to_{to}({value})"
    return narrowed(value, to, rounding, saturates) + (" << 13" if to == "tf32" else "")

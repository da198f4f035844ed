"""The video instructions: on a word or a part of it, and on two halves or four bytes at once."""

from __future__ import annotations

from aotc.ptx.c.handlers import translates
from aotc.ptx.c.integers import bit_count, clamped
from aotc.ptx.c.unsupported import Unsupported
from aotc.ptx.c.writer import Writer
from aotc.ptx.syntax import Instruction, Operand, Part

_FORMULAS = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "avrg": "({0} + {1} + ({0} + {1} >= 0)) >> 1",
    "absdiff": "MAX({0}, {1}) - MIN({0}, {1})",
    "min": "MIN({0}, {1})",
    "max": "MAX({0}, {1})",
    "shl": "(u64){0} << {1}",
    "shr": "{0} >> {1}",
}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_MODIFIERS = f"[us]32 sat add {' '.join(_COMPARISONS)}"
_BITS = {"b": 8, "h": 16, "": 32}


def _split(operand: Operand) -> tuple[Operand, str]:
    return operand if isinstance(operand, Part) else (operand, "")


def _place(selector: str) -> tuple[int, int]:
    """The width and the bit offset of the byte, half or word that a selector picks."""
    bits = _BITS[selector[:1]]
    return bits, bits * int(selector[1:] or 0)


def _extended(word: str, kind: str, bits: int, start: int) -> str:
    return f"(s64)({kind[0]}{bits})({word} >> {start})"


def _source(w: Writer, operand: Operand, kind: str) -> str:
    whole, selector = _split(operand)
    return _extended(w.get(whole, "u32"), kind, *_place(selector))


def _result(i: Instruction, a: str, b: str, bits: int) -> str:
    if test := i.has(*_COMPARISONS):
        return f"({a} {_COMPARISONS[test]} {b})"
    b = bit_count(i, b) if i.has("clamp", "wrap") else b
    value = f"({_FORMULAS[i.opcode[1:].rstrip('24')].format(a, b)})"
    return clamped(value, f"{i.type[0]}{bits}") if i.has("sat") else value


def _merged(word: str, value: str, bits: int, start: int) -> str:
    return f"insert_bits({value}, {word}, {start}, {bits})"


def _refuse_if_miscompiled(i: Instruction, selector: str = "") -> None:
    """ptxas expands these into several instructions, and for some forms not as the ISA says.

    A test that passed here would then hide a wrong result on a GPU.
    """
    is_uniform, saturates = len(set(i.types)) == 1, i.has("sat")
    if i.opcode == "vmad":
        is_right = not i.has("sat", "shr7", "shr15")
    elif i.has("min", "max"):
        is_right = i.opcode in ("vmin", "vmax", "vabsdiff") and is_uniform and not saturates
    elif not saturates:
        is_right = selector != "h1"  # CUDA 13.0 gets this one wrong, and 13.5 right
    elif selector or i.opcode in ("vshl", "vshr"):
        is_right = False
    else:
        is_right = i.type == "s32" or (is_uniform and i.opcode != "vadd")
    if not is_right:
        into = f" into `.{selector}`" if selector else ""
        raise Unsupported(f"`{i}`{into}, whose results on a GPU are not always those of the ISA")


@translates("vadd vsub vabsdiff vmin vmax vshl vshr vset", f"{_MODIFIERS} min max clamp wrap")
def _scalar(w: Writer, i: Instruction) -> None:
    result, selector = _split(i.operands[0])
    _refuse_if_miscompiled(i, selector)
    a, b = (_source(w, x, kind) for x, kind in zip(i.operands[1:3], i.types[-2:], strict=True))
    bits, start = _place(selector)
    value = _result(i, a, b, bits)
    if second := i.has("add", "min", "max"):
        c = _source(w, i.operands[3], i.type)
        value = _FORMULAS[second].format(value, c)
    elif selector:
        value = _merged(w.get(i.operands[3], "u32"), value, bits, start)
    w.put(result, "u32", value)


@translates("vmad", "[us]32 sat po shr7 shr15")
def _multiply_add(w: Writer, i: Instruction) -> None:
    _refuse_if_miscompiled(i)
    kinds = *i.types[1:], "u32"
    a, b, c = (_source(w, x, kind) for x, kind in zip(i.operands[1:], kinds, strict=True))
    w.put(i.operands[0], "u32", f"(u64){a} * {b} + {c} + {int(bool(i.has('po')))}")


@translates("vadd2 vsub2 vavrg2 vabsdiff2 vmin2 vmax2 vset2", _MODIFIERS)
@translates("vadd4 vsub4 vavrg4 vabsdiff4 vmin4 vmax4 vset4", _MODIFIERS)
def _in_lanes(w: Writer, i: Instruction) -> None:
    count = int(i.opcode[-1])
    wholes, selectors = zip(*map(_split, i.operands), strict=True)
    a, b, total = (w.get(operand, "u32") for operand in wholes[1:])
    # A selector lists lanes from the highest down. The lanes of b are numbered after those of a.
    written, of_a, of_b = (
        [int(digit) for digit in selector[:0:-1]] or range(first, first + count)
        for selector, first in zip(selectors[:3], (0, 0, count), strict=True)
    )
    bits = 32 // count
    for lane in written:
        left, right = (
            _extended((a, b)[picked // count], kind, bits, picked % count * bits)
            for picked, kind in zip((of_a[lane], of_b[lane]), i.types[-2:], strict=True)
        )
        value = _result(i, left, right, bits)
        total = f"{total} + {value}" if i.has("add") else _merged(total, value, bits, lane * bits)
    w.put(wholes[0], "u32", total)

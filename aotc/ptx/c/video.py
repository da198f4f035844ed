"""The SIMD instructions on two halves or four bytes, which `__vadd4` and its like compile to."""

from __future__ import annotations

from typing import TYPE_CHECKING

from aotc.ptx.c.handlers import translates
from aotc.ptx.c.integers import clamped
from aotc.ptx.syntax import Instruction

if TYPE_CHECKING:
    from aotc.ptx.c.writer import Writer

_FORMULAS = {
    "vadd": "{0} + {1}",
    "vsub": "{0} - {1}",
    "vavrg": "({0} + {1} + ({0} + {1} >= 0)) >> 1",
    "vabsdiff": "MAX({0}, {1}) - MIN({0}, {1})",
    "vmin": "MIN({0}, {1})",
    "vmax": "MAX({0}, {1})",
}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_OPCODES = " ".join(f"{name}{count}" for name in (*_FORMULAS, "vset") for count in ("", 2, 4))


@translates(_OPCODES, f"[us]32 sat add {' '.join(_COMPARISONS)}")
def _in_lanes(w: Writer, i: Instruction) -> None:
    name = i.opcode.rstrip("24")
    bits = 32 // int(i.opcode.removeprefix(name) or 1)
    a, b, *c = w.sources(i, "u32")
    formula = _FORMULAS.get(name) or f"{{0}} {_COMPARISONS[i.has(*_COMPARISONS)]} {{1}}"
    parts = c if i.has("add") else []
    for start in range(0, 32, bits):
        signed = zip(i.types[-2:], (a, b), strict=True)
        parts_of_each = (f"(s64)({kind[0]}{bits})({x} >> {start})" for kind, x in signed)
        value = f"({formula.format(*parts_of_each)})"
        value = clamped(value, f"{i.type[0]}{bits}") if i.has("sat") else value
        parts.append(value if i.has("add") else f"((u32)(u{bits}){value} << {start})")
    w.put(i.operands[0], "u32", " + ".join(parts))

"""Which of its pointer arguments a kernel may write through."""

from __future__ import annotations

from dataclasses import dataclass, field

from aotc.ptx.origins import Analysis, Slot
from aotc.ptx.program import Call
from aotc.ptx.syntax import Instruction

_HARMLESS_CALLS = ("vprintf", "__assertfail", "malloc", "free")
_STORES = ("st", "atom", "red", "stmatrix", "multimem", "sust", "sured", "tensormap")


@dataclass
class Writes:
    slots: set[Slot] = field(default_factory=set)
    untraced: list[Instruction] = field(default_factory=list)  # writes to unknown memory


def written_by(analysis: Analysis) -> Writes:
    writes = Writes()
    for i in (i for function in analysis.functions for i in function.body):
        if i.opcode == "call":
            callee = Call(i).callee
            if callee and not callee.is_defined and callee.name not in _HARMLESS_CALLS:
                writes.untraced.append(i)
        elif _stores(i) and i.spaces[:1] in ([], ["global"]):
            # A surface or a tensor map has no plain address.
            origins = analysis.of(i.addresses[0]) if i.addresses and not i.has("tensor") else None
            if origins is None or origins.is_foreign:
                writes.untraced.append(i)
            writes.slots.update(
                o for o in (origins.known if origins else ()) if isinstance(o, Slot)
            )
    return writes


def _stores(i: Instruction) -> bool:
    if i.opcode == "cp":
        return len(i.spaces) > 1  # a copy names two state spaces, the destination first
    return i.opcode in _STORES or (i.opcode == "wmma" and bool(i.has("store")))

"""Distributed shared memory: the addresses of a cluster's other blocks."""

from __future__ import annotations

from aotc.ptx.c.handlers import translates
from aotc.ptx.c.writer import SPACE_BASES, Writer
from aotc.ptx.syntax import Instruction


def _base_and_address(w: Writer, i: Instruction) -> tuple[str, str]:
    """Where the instruction's kind of address starts, and its first source as a shared address."""
    base = "0" if i.spaces else SPACE_BASES["shared"]
    return base, f"({w.get(i.operands[1], i.type)} - {base})"


@translates("mapa", "shared::cluster u32 u64")
def _map_address(w: Writer, i: Instruction) -> None:
    base, address = _base_and_address(w, i)
    rank = w.get(i.operands[2], "u32")
    w.put(
        i.operands[0], i.type, f"{base} + {address} % SHARED_STRIDE + (u64){rank} * SHARED_STRIDE"
    )


@translates("getctarank", "shared::cluster u32 u64")
def _rank_of_address(w: Writer, i: Instruction) -> None:
    _, address = _base_and_address(w, i)
    w.put(i.operands[0], "u32", f"{address} / SHARED_STRIDE")

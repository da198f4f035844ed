"""A cluster's barrier, and the addresses of its blocks' shared memory."""

from __future__ import annotations

from aotc.ptx.c.handlers import translates
from aotc.ptx.c.writer import SPACE_BASES, Writer
from aotc.ptx.syntax import Instruction, Symbol


@translates("barrier", "cluster arrive wait release relaxed acquire aligned")
def _cluster_barrier(w: Writer, i: Instruction) -> None:
    if i.has("wait"):
        w.emit_yield(i, "AT_CLUSTER_BARRIER")
    else:
        flags = "0" if i.has("relaxed") else "RELEASES"
        w.line(f"rt->arrive_in_cluster(b, t, {w.site(i)}, {flags});")


def _base_and_address(w: Writer, i: Instruction) -> tuple[str, str]:
    """Where the instruction's kind of address starts, and its first source as a shared address."""
    base = "0" if i.spaces else SPACE_BASES["shared"]
    source = w.get(i.operands[1], i.type)
    return base, source if isinstance(i.operands[1], Symbol) else f"({source} - {base})"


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

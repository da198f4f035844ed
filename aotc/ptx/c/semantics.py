"""What an instruction is in PTX's memory model, as the flags of abi.h."""

from __future__ import annotations

from aotc.ptx.c.idioms import Idioms
from aotc.ptx.syntax import Immediate, Instruction

_ALL_LANES = 0xFFFFFFFF


def access_flags(i: Instruction, idioms: Idioms, is_used: bool) -> list[str]:
    """For a load, a store or an atomic. `is_used` tells whether its result is read."""
    if i.opcode in ("atom", "red"):
        flags = ["READS", "WRITES", "ATOMIC", *order_flags(i)]
    else:
        flags = ["WRITES" if i.opcode == "st" else "READS"]
        if i.has("relaxed", "acquire", "release"):
            flags += ["ATOMIC", *order_flags(i)]
        elif i.has("volatile", "cv") or idioms.is_hinted_poll(i):
            flags += ["VOLATILE", "DEVICE_WIDE"]
    is_strong = "ATOMIC" in flags or "VOLATILE" in flags
    if is_strong and "READS" in flags and (is_used or "ACQUIRES" in flags):
        flags.append("OBSERVES")
        if idioms.is_flag(i):
            flags.append("IS_FLAG")
        if idioms.is_ticket(i):
            flags.append("IS_TICKET")
    if i.opcode == "ld" and "ATOMIC" not in flags and idioms.is_guess(i):
        flags.append("IS_GUESS")
    if i.opcode == "st" and "VOLATILE" in flags and idioms.is_update(i):
        flags.append("IS_UPDATE")
    return flags


def order_flags(i: Instruction, default: str = "relaxed") -> list[str]:
    """An instruction's scope and order."""
    order = i.has("relaxed", "acquire", "release", "acq_rel", "sc") or default
    flags = [] if i.has("cta") else ["CLUSTER_WIDE" if i.has("cluster") else "DEVICE_WIDE"]
    if order in ("acquire", "acq_rel", "sc"):
        flags.append("ACQUIRES")
    if order in ("release", "acq_rel", "sc"):
        flags.append("RELEASES")
    return flags


def is_cluster_barrier(i: Instruction) -> bool:
    return i.opcode == "barrier" and bool(i.has("cluster"))


def orders_finely(i: Instruction) -> bool:
    """Whether an instruction may order some threads, and not the rest of their warp or block."""
    if i.has("bulk") or i.opcode == "wgmma" or is_cluster_barrier(i):
        return True
    if i.opcode in ("bar", "barrier"):
        if i.has("warp"):
            mask = i.operands[0]
            return not isinstance(mask, Immediate) or int(mask.value) & _ALL_LANES != _ALL_LANES
        operands = len(i.operands) - (2 if i.has("red") else 0)
        return operands > 1  # it has a count of threads
    is_ordered = i.has("acquire", "release", "acq_rel")
    return i.opcode in ("fence", "membar", "mbarrier") or bool(is_ordered)

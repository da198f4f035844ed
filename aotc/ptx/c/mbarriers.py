"""mbarriers. native/cpu/mbarriers.c runs them."""

from __future__ import annotations

from aotc.ptx.c.checks import runtime_check
from aotc.ptx.c.handlers import translates
from aotc.ptx.c.memory import ORDERS, SPACES
from aotc.ptx.c.semantics import order_flags
from aotc.ptx.c.writer import Writer
from aotc.ptx.syntax import Instruction

MBARRIER_UPDATE = "READS | WRITES | ATOMIC | OF_MBARRIER"


@translates(
    "mbarrier",
    f"{SPACES} {ORDERS} b64 init inval arrive arrive_drop noComplete expect_tx complete_tx "
    "test_wait try_wait parity pending_count",
)
def _mbarrier(w: Writer, i: Instruction) -> None:
    if i.has("pending_count"):  # the count is the low 20 bits; see native/cpu/mbarriers.c
        w.put(i.operands[0], "u32", f"{w.get(i.operands[1], 'u64')} & 0xFFFFF")
        return
    operations = _mbarrier_operations(w, i)
    barrier = runtime_check(w, i, 0, 8, 8, _mbarrier_flags(i))
    w.line("u64 answer;")
    for operation, operand in operations:
        w.line(f"answer = rt->use_mbarrier(b, t, {barrier}, {operation}, {operand});")
    if i.has_result:
        w.put(i.operands[0], "u64", "answer")


def _mbarrier_flags(i: Instruction) -> str:
    if i.has("init"):
        return "WRITES"
    if i.has("test_wait", "try_wait"):
        return " | ".join(["READS | ATOMIC | OF_MBARRIER", *order_flags(i, "acquire")])
    default = "release" if i.has("arrive", "arrive_drop") else "relaxed"
    return " | ".join([MBARRIER_UPDATE, *order_flags(i, default)])


def _mbarrier_operations(w: Writer, i: Instruction) -> list[tuple[str, str]]:
    """Each `MbarrierOperation` of abi.h that an instruction stands for, with its operand."""
    after_address = i.operands[1 + i.has_result :]
    operand = w.get(after_address[0], "u64") if after_address else "1"
    if i.has("init", "inval"):
        return [("INITIALISE", operand if after_address else "0")]
    if i.has("test_wait", "try_wait"):
        return [("TEST_PARITY" if i.has("parity") else "TEST_STATE", operand)]
    operations = []
    if i.has("expect_tx"):
        operations.append(("EXPECT_BYTES", operand))
    if i.has("complete_tx"):
        operations.append(("EXPECT_BYTES", f"-{operand}"))
    if arrival := i.has("arrive", "arrive_drop"):
        count = "1" if operations else operand
        operations.append(("ARRIVE" if arrival == "arrive" else "DROP", count))
    return operations

"""`wgmma`, the product of a warpgroup. native/cpu/warpgroups.c runs it."""

from __future__ import annotations

from aotc.ptx.c.checks import descriptor_check
from aotc.ptx.c.collectives import emit_collective
from aotc.ptx.c.handlers import translates
from aotc.ptx.c.matrices import (
    SHAPE,
    Word,
    emit_matrix_operation,
    shape_of,
    summation,
    words_of,
)
from aotc.ptx.c.text import c_list
from aotc.ptx.c.unsupported import Unsupported
from aotc.ptx.c.writer import Writer
from aotc.ptx.syntax import TYPES, Group, Immediate, Instruction

_FRAGMENT_WORDS = 4  # of A


@translates("wgmma", "fence commit_group wait_group sync aligned")
def _order_products(w: Writer, i: Instruction) -> None:
    """`wgmma.fence` needs no code: a product takes its registers as they are when it is issued."""
    if i.has("commit_group"):
        w.line("++t->product_commits;")
    elif i.has("wait_group"):
        emit_collective(w, i, "AWAIT_PRODUCTS", None, [w.get(i.operands[0], "u32")])


@translates(
    "wgmma",
    f"mma_async sync aligned {SHAPE} b?f16 tf32 f32 e4m3 e5m2 [us]8 s32 b1 satfinite and popc",
)
def _issue_product(w: Writer, i: Instruction) -> None:
    d, a, b, accumulates, *options = i.operands
    of_d, of_a, of_b = i.types
    if not all(isinstance(option, Immediate) for option in options):
        raise Unsupported
    # Floats have a scale for each of A and B. Halves may then transpose each that is in memory.
    numbers = [int(option.value) for option in options if isinstance(option, Immediate)]
    scales, transposes = numbers[:2] or [1, 1], [0, 0, *numbers[2:]][-2:]

    fragment = words_of(w, a, "b32") if isinstance(a, Group) else []
    inputs: list[Word] = fragment or [0] * _FRAGMENT_WORDS
    for operand in (a, b):
        descriptor = "0ull" if isinstance(operand, Group) else w.get(operand, "u64")
        inputs = [*inputs, descriptor, f"{descriptor} >> 32"]
    inputs.append(w.get(accumulates, "pred"))

    accumulators = words_of(w, d, "b32")
    element = max(1, TYPES[of_a] // 8)
    check = descriptor_check(w, i, element, "READS | ASYNC | IN_ASYNC_PROXY", "shared")
    w.line(f"static const u32 accumulators[] = {c_list(accumulators)};")
    emit_matrix_operation(
        w,
        i,
        "ISSUE_PRODUCT",
        inputs,
        [],
        **shape_of(i),
        formats=c_list([of_a, of_b, of_d, of_d]).upper(),
        registers=c_list([len(fragment), 0, len(accumulators), len(accumulators)]),
        saturates=int(bool(i.has("satfinite"))),
        transposes=c_list(transposes),
        negates=c_list([int(scale != 1) for scale in scales]),
        check=check,
        accumulators="accumulators",
        **summation(i.opcode, of_a, w.context.capability),
    )

"""Tensor cores: `mma`, `wmma`, and matrix loads and stores. native/cpu/matrices.c runs them."""

from __future__ import annotations

import re
from collections.abc import Sequence

from aotc.ptx.c.checks import runtime_check
from aotc.ptx.c.collectives import emit_collective
from aotc.ptx.c.floats import rounding_of
from aotc.ptx.c.handlers import translates
from aotc.ptx.c.memory import SPACES
from aotc.ptx.c.text import c_list, c_struct
from aotc.ptx.c.unsupported import Unsupported
from aotc.ptx.c.writer import Writer
from aotc.ptx.syntax import SINK, TYPES, Instruction, Operand, Register, items_of
from aotc.runtime.targets import HOPPER

SHAPE = r"m(\d+)n(\d+)k(\d+)"
_COMMON = f"sync aligned row col {SHAPE} b?f16 tf32 f32 f64 e4m3 e5m2 [us][48] s32 b1"
_TURING, _RTX_BLACKWELL = 75, 120


def summation(opcode: str, kind: str, capability: int) -> dict[str, int]:
    """How many products a GPU adds in one step, and how many bits of fraction it keeps of each.

    docs/cpu.md names the GPUs whose published results confirm this. The rest follows MMA-Sim, and
    the machine code that ptxas makes.
    """
    if capability < _TURING:
        return {"step": 4, "precision": 23}
    is_new, is_fp8 = capability >= HOPPER, kind in ("e4m3", "e5m2")
    if is_fp8 and opcode == "wgmma":
        return {"step": 32, "precision": 13}
    # ptxas splits `wmma` on tf32 into instructions of 4 products, for every GPU.
    bits_in_a_step = 256 if is_new and (opcode, kind) != ("wmma", "tf32") else 128
    return {
        "step": min(32, bits_in_a_step // TYPES[kind]),
        "precision": 25 if is_new else 13 if is_fp8 else 24,
        "is_through_halves": int(is_fp8 and HOPPER <= capability < _RTX_BLACKWELL),
    }


# A 32-bit word of an operand: a register's offset in the saved frame, or else a C expression.
Word = int | str


def emit_matrix_operation(
    w: Writer,
    i: Instruction,
    collective: str,
    inputs: Sequence[Word],
    outputs: Sequence[Word],
    **fields: str | int,
) -> None:
    """Emit a collective, with the `MatrixOperation` of abi.h that has those `fields`."""

    def offsets(words: Sequence[Word]) -> str:
        return c_list([word if isinstance(word, int) else 0 for word in words] or [0])

    operation = c_struct(**fields, inputs=offsets(inputs), outputs=offsets(outputs))
    w.line(f"static const MatrixOperation operation = {operation};")
    w.line("t->matrix_operation = &operation; t->frame = (u8*)s;")
    for index, word in enumerate(inputs):
        if isinstance(word, str):
            w.line(f"t->exchange[{index}] = {word};")
    emit_collective(w, i, collective, None, ())


def shape_of(i: Instruction) -> dict[str, str]:
    match = next(filter(None, (re.fullmatch(SHAPE, modifier) for modifier in i.modifiers)))
    return dict(zip("mnk", match.groups(), strict=True))


def words_of(w: Writer, operand: Operand, kind: str) -> list[Word]:
    words: list[Word] = []
    for item in items_of(operand):
        for offset in (0, 4) if kind == "f64" else (0,):
            if isinstance(item, Register):
                words.append(w.frame_offsets[item] + offset)
            elif item == SINK:
                words.append(0)
            else:
                bits = w.get(item, "u64" if kind == "f64" else "u32")
                words.append(f"{bits} >> {8 * offset}")
    return words


def _access(w: Writer, i: Instruction, width: int, element: int, flags: str) -> list[Word]:
    """The address operand as two 32-bit words. Also stores its check's number in `t->check`."""
    check, address = runtime_check(w, i, 0, width, element, flags)
    w.line(f"t->check = {check};")
    return [address, f"(u64)({address}) >> 32"]


@translates("mma", f"{_COMMON} satfinite xor and popc r[nzmp]")
def _multiply(w: Writer, i: Instruction) -> None:
    d, a, b, c = i.types if len(i.types) == 4 else (i.types[0], "f16", "f16", i.types[1])
    if i.has("m8n8k4") and a == "f16":  # Volta's form, which computes four products per warp
        raise Unsupported
    kinds = a, b, c, d
    words = [
        words_of(w, x, kind)
        for x, kind in zip((*i.operands[1:], i.operands[0]), kinds, strict=True)
    ]
    emit_matrix_operation(
        w,
        i,
        "MULTIPLY_MATRICES",
        [word for fragment in words[:3] for word in fragment],
        words[3],
        **shape_of(i),
        formats=c_list(kinds).upper(),
        registers=c_list([len(fragment) for fragment in words]),
        saturates=int(bool(i.has("satfinite"))),
        is_xor=int(bool(i.has("xor"))),
        rounding=rounding_of(i),
        **summation(i.opcode, a, w.context.capability),
    )


@translates("wmma", f"{_COMMON} {SPACES} mma load store [abcd] satfinite xor and popc r[nzmp]")
def _fragment(w: Writer, i: Instruction) -> None:
    if i.has("mma"):
        _multiply(w, i)
        return
    stores, shape, role = bool(i.has("store")), shape_of(i), i.has("a", "b", "c", "d")
    registers, is_transposed = i.operands[stores], bool(i.has("col"))
    words, element = words_of(w, registers, i.type), max(1, TYPES[i.type] // 8)
    rows, columns = {"a": ("m", "k"), "b": ("k", "n")}.get(role, ("m", "n"))
    stride = (
        w.get(i.operands[2], "u32")
        if len(i.operands) > 2
        else shape[rows if is_transposed else columns]
    )
    place = [*_access(w, i, element, element, "WRITES" if stores else "READS"), str(stride)]
    emit_matrix_operation(
        w,
        i,
        "STORE_FRAGMENT" if stores else "LOAD_FRAGMENT",
        place + words if stores else place,
        [] if stores else words,
        **shape,
        formats=c_list([i.type]).upper(),
        registers=c_list([len(words)]),
        role=f"MATRIX_{role.replace('d', 'c').upper()}",
        is_transposed=int(is_transposed),
    )


@translates("ldmatrix stmatrix", f"sync aligned m8n8 x[124] trans b16 {SPACES}")
def _rows(w: Writer, i: Instruction) -> None:
    stores = i.opcode == "stmatrix"
    words = words_of(w, i.operands[stores], "b32")
    place = _access(w, i, 16, 2, "WRITES" if stores else "READS")
    emit_matrix_operation(
        w,
        i,
        "STORE_MATRIX" if stores else "LOAD_MATRIX",
        place + words if stores else place,
        [] if stores else words,
        registers=c_list([len(words)]),
        is_transposed=int(bool(i.has("trans"))),
    )


@translates("movmatrix", "sync aligned m8n8 trans b16")
def _transpose(w: Writer, i: Instruction) -> None:
    result, source = (words_of(w, operand, "b32") for operand in i.operands)
    emit_matrix_operation(w, i, "TRANSPOSE_MATRIX", source, result)

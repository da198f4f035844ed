"""Asynchronous copies: cp.async, TMA's bulk copies with their tensor maps, and st.async."""

from __future__ import annotations

from aotc.ptx.c.checks import (
    RuntimeCheck,
    base_check,
    descriptor_check,
    runtime_check,
    space_of,
    width_of,
)
from aotc.ptx.c.collectives import emit_collective
from aotc.ptx.c.handlers import translates
from aotc.ptx.c.mbarriers import MBARRIER_UPDATE
from aotc.ptx.c.memory import HINTS, ORDERS, SPACES
from aotc.ptx.c.text import c_list, c_struct
from aotc.ptx.c.unsupported import Unsupported
from aotc.ptx.c.writer import Writer
from aotc.ptx.syntax import TYPES, Group, Immediate, Instruction, Register, Symbol, items_of

_REDUCTIONS = ("add", "min", "max", "inc", "dec", "and", "or", "xor")
_COMPLETE_TX = "mbarrier::complete_tx::bytes"
_BULK = f"async bulk reduce {SPACES} {HINTS} {' '.join(_REDUCTIONS)} bulk_group {_COMPLETE_TX}"
_IN_PROXY = "ASYNC | IN_ASYNC_PROXY"
_CHUNK = 16  # the bytes in which a bulk copy is checked
_MAP_SIZE, _MAP_ALIGNMENT = 128, 64
_MAP_FIELDS = (
    "global_address", "rank", "box_dim", "global_dim", "global_stride", "element_stride",
    "elemtype", "interleave_layout", "swizzle_mode", "fill_mode",
)  # fmt: skip


@translates("cp", f"async {SPACES} {HINTS}")
def _copy(w: Writer, i: Instruction) -> None:
    size, rest = i.operands[2], i.operands[3 : len(i.operands) - bool(i.has("L2::cache_hint"))]
    if not isinstance(size, Immediate):
        raise Unsupported
    width = int(size.value)
    copied = w.get(rest[0], "u32") if rest else str(width)
    if rest and isinstance(rest[0], Register) and rest[0].type == "pred":  # `ignore-src`
        copied = f"{copied} ? 0 : {width}"
    issue = runtime_check(w, i, 0, width, 1, "WRITES | IN_FLIGHT")
    to = runtime_check(w, i, 0, width, 1, "WRITES", is_copy=True)
    source = runtime_check(w, i, 1, width, 1, "READS")
    w.line(f"rt->copy_async(b, t, {issue.number}, {to}, {source}, {copied});")


@translates("cp", "async commit_group wait_group wait_all")
def _await_copies(w: Writer, i: Instruction) -> None:
    if not i.has("wait_group"):
        w.line("rt->commit_copies(b, t);")
    if not i.has("commit_group"):
        w.line(f"rt->await_copies(b, t, {w.get(i.operands[0], 'u32') if i.operands else 0});")


@translates("cp", f"async mbarrier arrive noinc b64 {SPACES}")
def _arrive_after_copies(w: Writer, i: Instruction) -> None:
    barrier = runtime_check(w, i, 0, 8, 8, f"{MBARRIER_UPDATE} | RELEASES")
    w.line("rt->await_copies(b, t, -1);")
    w.line(f"rt->use_mbarrier(b, t, {barrier}, ARRIVE, {int(bool(i.has('noinc')))});")


def _checked(check: RuntimeCheck) -> str:
    return c_struct(check=check.number, address=check.address)


def _write_flags(i: Instruction) -> str:
    return "READS | WRITES | ATOMIC | DEVICE_WIDE" if i.has(*_REDUCTIONS) else "WRITES"


def _emit_bulk_copy(w: Writer, i: Instruction, **fields: str | int) -> None:
    """Emit a `BulkCopy` of abi.h with those `fields`, and with the ones that all its kinds have."""
    if i.has(_COMPLETE_TX):
        space = "shared" if i.spaces else "generic"
        fields["mbarrier"] = _checked(runtime_check(w, i, -1, 8, 8, MBARRIER_UPDATE, space))
    if i.has("multicast::cluster"):
        mask = i.operands[-2 if i.has("L2::cache_hint") else -1]
        fields |= {"is_multicast": True, "multicast": w.get(mask, "u16")}
    if reduction := i.has(*_REDUCTIONS):
        fields["reduction"] = f"TMA_{reduction.upper()}"
    if reduction and i.type:
        names = {"b32": "U32", "b64": "U64", "f32": "F32_FTZ"}
        fields["type"] = f"TMA_{names.get(i.type, i.type.upper())}"
    w.line(f"rt->copy_bulk(b, t, &(BulkCopy){c_struct(**fields)});")


@translates("cp", f"{_BULK} multicast::cluster noftz [bus](32|64) b?f16 f32 f64")
def _copy_in_bulk(w: Writer, i: Instruction) -> None:
    to = runtime_check(w, i, 0, _CHUNK, 1, f"{_write_flags(i)} | {_IN_PROXY}")
    source = runtime_check(w, i, 1, _CHUNK, 1, f"READS | {_IN_PROXY}")
    sides = {"to": _checked(to), "from": _checked(source)}
    _emit_bulk_copy(w, i, **sides, size=w.get(i.operands[2], "u32"))


@translates("cp", f"{_BULK} multicast::cluster tensor [1-5]d tile cta_group::1")
def _copy_tile(w: Writer, i: Instruction) -> None:
    loads = i.spaces[0] == "shared"
    tile, tensor = (0, 1) if loads else (1, 0)  # which address each is
    coordinates = i.operands[tensor + 1]
    if not isinstance(coordinates, Group):
        raise Unsupported
    flags = f"{_write_flags(i)} | {_IN_PROXY}", f"READS | {_IN_PROXY}"
    in_shared = _checked(runtime_check(w, i, tile, _CHUNK, 1, flags[tile], "shared"))
    in_global = c_struct(check=descriptor_check(w, i, 1, flags[tensor], "global"))
    base = i.addresses[tensor].base
    map_space = space_of(w, i, tensor) if isinstance(base, Symbol) else "generic"
    tensor_map = runtime_check(w, i, tensor, _MAP_ALIGNMENT, 1, "READS | IN_MAP_PROXY", map_space)
    sides = {"to": in_shared, "from": in_global} if loads else {"to": in_global, "from": in_shared}
    _emit_bulk_copy(
        w,
        i,
        **sides,
        map=_checked(tensor_map),
        rank=len(coordinates.items),
        coordinates=c_list(w.get(each, "s32") for each in coordinates.items),
    )


@translates("cp", rf"async bulk prefetch L2 global {HINTS} tensor [1-5]d tile\S* im2col\S*")
def _prefetch(w: Writer, i: Instruction) -> None:
    """Emit nothing: there is no cache to fill."""


@translates("cp", "async bulk commit_group wait_group read")
def _await_bulk_copies(w: Writer, i: Instruction) -> None:
    if i.has("commit_group"):
        w.line("++t->bulk_commits;")
    else:
        only_reads = int(bool(i.has("read")))
        w.line(f"rt->await_bulk_copies(b, t, {w.get(i.operands[0], 'u32')}, {only_reads});")


@translates(
    "st red",
    f"async weak relaxed cluster shared::cluster {_COMPLETE_TX} {' '.join(_REDUCTIONS)} "
    "[busf](32|64) v[24]",
)
def _store_async(w: Writer, i: Instruction) -> None:
    bits, size = TYPES[i.type], width_of(i)
    words = ["0", "0"]
    for index, value in enumerate(items_of(i.operands[1])):
        word, shift = divmod(index * bits, 64)
        held = w.get(value, i.type)
        held = f"{i.type}_bits({held})" if i.type[0] == "f" else f"(u{bits}){held}"
        words[word] += f" | (u64){held} << {shift}"
    to = runtime_check(w, i, 0, size, bits // 8, f"{_write_flags(i)} | ASYNC")
    _emit_bulk_copy(w, i, to=_checked(to), size=size, has_value=True, value=c_list(words))


@translates("tensormap", f"replace tile {' '.join(_MAP_FIELDS)} {SPACES} b1024 b32 b64")
def _replace_in_map(w: Writer, i: Instruction) -> None:
    field = f"MAP_{i.has(*_MAP_FIELDS).upper()}"
    index = w.get(i.operands[1], "u32") if len(i.operands) > 2 else "0"
    tensor_map = runtime_check(w, i, 0, _MAP_SIZE, 1, "WRITES")
    value = w.get(i.operands[-1], i.type)
    if i.has("global_address"):
        w.line(f"rt->move_map(b, t, {tensor_map}, {base_check(w, i)}, {value});")
    else:
        w.line(f"rt->replace_in_map(b, t, {tensor_map}, {field}, {index}, {value});")


@translates("tensormap", f"cp_fenceproxy {SPACES} tensormap::generic {ORDERS} sync aligned")
def _copy_map(w: Writer, i: Instruction) -> None:
    to = runtime_check(w, i, 0, _MAP_SIZE, 1, "WRITES")
    source = runtime_check(w, i, 1, _MAP_SIZE, 1, "READS")
    w.line(f"if (t->index % WARP_SIZE == 0) rt->copy_map(b, t, {to}, {source});")
    emit_collective(w, i, "SYNC_WARP", None, ())  # the whole warp makes the one copy

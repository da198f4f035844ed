"""Loads, stores, atomics and fences."""

from __future__ import annotations

from aotc.ptx.c.checks import address_value, space_of, width_of
from aotc.ptx.c.floats import lanes_of, narrowed, unpacked
from aotc.ptx.c.handlers import INTEGERS, translates
from aotc.ptx.c.semantics import order_flags
from aotc.ptx.c.unsupported import Unsupported
from aotc.ptx.c.writer import SPACE_BASES, Writer, c_type
from aotc.ptx.c.yields import is_lockstep, is_strong
from aotc.ptx.syntax import TYPES, Instruction, items_of

SPACES = "global shared(::cta|::cluster)? local const param(::entry|::func)?"
ORDERS = "weak relaxed acquire release acq_rel sc cta cluster gpu sys"
HINTS = "ca cg cs lu cv wb wt nc L[12]::.*"
_DATA = f"{INTEGERS} b128 f32 f64 b?f16(x2)? v[248]"
_WORD = 4
_UPDATES = {
    "and": "old & {0}",
    "or": "old | {0}",
    "xor": "old ^ {0}",
    "add": "old + {0}",
    "exch": "{0}",
    "cas": "old == {0} ? {1} : old",
    "inc": "old >= {0} ? 0 : old + 1",
    "dec": "!old || old > {0} ? {0} : old - 1",
    "min": "MIN(old, {0})",
    "max": "MAX(old, {0})",
}


def _pointer(w: Writer, i: Instruction) -> str:
    if not i.addresses:
        raise Unsupported
    if is_lockstep(i):
        w.emit_yield(i, "RECONVERGING")
    return w.checked_pointer(i)


@translates("ld ldu", f"{SPACES} {ORDERS} {HINTS} {_DATA} volatile")
def _load(w: Writer, i: Instruction) -> None:
    pointer, results, size = _pointer(w, i), items_of(i.operands[0]), TYPES[i.type] // 8
    if is_strong(i):  # load it whole, since a flag and its value may share a vector
        whole = f"u{8 * width_of(i)}"
        w.line(f"{whole} whole = *(volatile {whole}*){pointer};")
        w.line("__atomic_thread_fence(__ATOMIC_ACQUIRE);")
        pointer = "(u8*)&whole"
    for index, result in enumerate(results):
        if result in w.used:
            kind = w.moved_as(result, i.type)
            w.put(result, kind, f"*({c_type(kind)}*)({pointer} + {index * size})")


@translates("st", f"{SPACES} {ORDERS} {HINTS} {_DATA} volatile")
def _store(w: Writer, i: Instruction) -> None:
    pointer, size, whole = _pointer(w, i), TYPES[i.type] // 8, f"u{8 * width_of(i)}"
    start = "(u8*)&whole" if is_strong(i) else pointer
    if is_strong(i):
        w.line(f"{whole} whole;")
    for index, value in enumerate(items_of(i.operands[1])):
        kind = w.moved_as(value, i.type)
        w.line(f"*({c_type(kind)}*)({start} + {index * size}) = {w.get(value, kind)};")
    if is_strong(i):
        w.line(f"__atomic_thread_fence(__ATOMIC_RELEASE); *(volatile {whole}*){pointer} = whole;")


@translates("atom red", f"{SPACES} {ORDERS} {HINTS} {_DATA} {' '.join(_UPDATES)} noftz")
def _atomic(w: Writer, i: Instruction) -> None:
    pointer, operation, size = _pointer(w, i), i.has(*_UPDATES), TYPES[i.type] // 8
    operands = i.operands[1 + i.has_result :][: 2 if operation == "cas" else 1]
    results = items_of(i.operands[0]) if i.has_result else ()
    kind = f"u{8 * size}" if "f" in i.type else c_type(i.type)
    for index, values in enumerate(zip(*map(items_of, operands), strict=True)):
        sources, place = [w.get(value, i.type) for value in values], f"{pointer} + {index * size}"
        formula = _float_update(w, i, place) if "f" in i.type else _UPDATES[operation]
        update = formula.format(*sources)
        w.line(f"{{ {kind} old;")
        if size == width_of(i) <= _WORD:
            # A CAS writes only over the value that it compares with.
            old = sources[0] if operation == "cas" else f"*(volatile {kind}*)({place})"
            w.line(f"CHECK_OVERHANG({w.site(i)}, old, {old}, {update});")
        if "f" not in i.type and operation == "add":
            w.line(f"old = __atomic_fetch_add(({kind}*)({place}), {sources[0]}, __ATOMIC_ACQ_REL);")
        else:
            macro = "WIDE_ATOMIC" if kind == "b128" else "ATOMIC"
            w.line(f"{macro}({kind}, {place}, old, {update});")
        if results:
            w.put(results[index], kind, "old")
        w.line("}")


def _float_update(w: Writer, i: Instruction, place: str) -> str:
    (kind, starts), operation = lanes_of(i.type), i.has(*_UPDATES)
    if kind == "f64":
        return "f64_bits(as_f64(old) + {0})"
    if kind == "f32":  # f32 atomics flush denormals in global memory, but not in shared memory
        is_shared = {"shared": "1", "": _is_in("shared", f"(u64)({place})")}.get(
            space_of(w, i), "0"
        )
        flushed = "flush(flush(as_f32(old)) + flush({0}))"
        return f"f32_bits({is_shared} ? as_f32(old) + {{0}} : {flushed})"
    parts = []
    for start in starts:
        old, new = (unpacked(value, i.type, start, False) for value in ("old", "{0}"))
        value = f"(f64){old} + {new}" if operation == "add" else f"{operation}_f32({old}, {new})"
        parts.append(f"{narrowed(value, kind)} << {start}")
    return " | ".join(parts)


def _is_in(space: str, address: str) -> str:
    """Shared memory is that of the whole cluster."""
    sizes = {
        "shared": "b->cluster_shared_size",
        "local": "b->local_size",
        "const": "sizeof constants",
    }
    if space == "global":
        return f"!({_is_in('shared', address)} || {_is_in('local', address)})"
    if space == "param":
        return f"({address} - (u64)b->params < b->params_size)"
    return f"({address} - {SPACE_BASES[space]} < {sizes[space]})"


@translates("isspacep", SPACES)
def _is_space(w: Writer, i: Instruction) -> None:
    address = w.get(i.operands[1], "u64")
    if i.has("shared", "shared::cta"):
        answer = f"{address} - (u64)b->shared < b->static_shared + b->dynamic_shared"
    else:
        answer = _is_in(i.spaces[0], address)
    w.put(i.operands[0], "pred", answer)


@translates("cvta", f"{SPACES} to u32 u64")
def _convert_address(w: Writer, i: Instruction) -> None:
    if i.spaces[0] == "param" and w.function.is_kernel and not i.has("to"):
        # LLVM may have kept only the address's low half, which is enough to find the rest.
        w.put(i.operands[0], i.type, f"(u64)params + (s32)({w.sources(i)[0]} - (u64)params)")
        return
    base = SPACE_BASES.get(i.spaces[0], "0")
    w.put(i.operands[0], i.type, f"{w.sources(i)[0]} {'-' if i.has('to') else '+'} {base}")


@translates(
    "membar fence",
    f"{ORDERS} gl proxy async(::generic)? alias tensormap::generic {SPACES} mbarrier_init "
    "sync_restrict::shared::(cta|cluster)",
)
def _fence(w: Writer, i: Instruction) -> None:
    w.line("__atomic_thread_fence(__ATOMIC_SEQ_CST);")
    if i.has("async", "async::generic"):
        space = i.spaces[0].upper() if i.spaces else "GENERIC"
        w.line(f"if (UNLIKELY(b->is_sanitized)) rt->proxy_fence(b, t, {space});")
    elif i.has("tensormap::generic") and i.has("release"):
        w.line("if (UNLIKELY(b->is_sanitized)) rt->release_maps(b, t);")
    elif i.has("tensormap::generic"):
        address = address_value(w, i.addresses[0])
        w.line(f"if (UNLIKELY(b->is_sanitized)) rt->acquire_map(b, t, {address});")
    elif not i.has("proxy"):
        flags = " | ".join(order_flags(i, "acq_rel"))
        w.line(f"if (UNLIKELY(b->is_sanitized)) rt->fence(b, t, {flags});")


@translates(
    "prefetch prefetchu applypriority discard pmevent nanosleep griddepcontrol setmaxnreg", r"\S+"
)
def _hint(w: Writer, i: Instruction) -> None:
    """Emit nothing: these instructions do not affect results."""


@translates("createpolicy", r"\S+")
def _cache_policy(w: Writer, i: Instruction) -> None:
    w.put(i.operands[0], "u64", "0")

"""Barriers and warp collectives. The C runtime performs each once all its threads have arrived."""

from __future__ import annotations

from collections.abc import Sequence

from aotc.ptx.c.handlers import translates
from aotc.ptx.c.unsupported import Unsupported
from aotc.ptx.c.writer import Writer
from aotc.ptx.syntax import Instruction, Operand, items_of

_SHUFFLES = {"up": "UP", "down": "DOWN", "bfly": "XOR", "idx": "INDEX"}
_REDUCTIONS = ("add", "min", "max", "and", "or", "xor")
# After a ballot, the first word has the votes, and the second the lanes that took part.
_VOTES = {
    "ballot": "t->exchange[0]",
    "all": "t->exchange[0] == t->exchange[1]",
    "any": "t->exchange[0] != 0",
    "uni": "!t->exchange[0] || t->exchange[0] == t->exchange[1]",
}


def emit_collective(
    w: Writer, i: Instruction, collective: str, mask: Operand | None, words: Sequence[str]
) -> None:
    """Emit a warp collective: publish `words`, and wait for the lanes in `mask` (None is all)."""
    for index, word in enumerate(words):
        w.line(f"t->exchange[{index}] = {word};")
    w.line(
        f"t->collective = {collective}; t->mask = {'~0u' if mask is None else w.get(mask, 'u32')};"
    )
    w.emit_yield(i, "AT_COLLECTIVE")


@translates("bar", "warp sync")
def _sync(w: Writer, i: Instruction) -> None:
    if i.has("warp"):
        emit_collective(w, i, "SYNC_WARP", i.operands[0], ())
    else:
        _barrier(w, i)


@translates("bar barrier", "cta sync arrive red aligned popc and or u32 pred")
def _barrier(w: Writer, i: Instruction) -> None:
    operands = list(i.operands[i.has_result :])
    vote = w.get(operands.pop(), "pred") if i.has("red") else "0"
    number, count, *_ = *(w.get(operand, "u32") for operand in operands), "0"
    flags = ["ALIGNED" if i.opcode == "bar" or i.has("aligned") else "0"]
    if i.has("arrive"):
        flags.append("ONLY_ARRIVES")
    words = {"NUMBER": number, "THREAD_COUNT": count, "FLAGS": " | ".join(flags), "VOTE": vote}
    for name, word in words.items():
        w.line(f"t->exchange[BARRIER_{name}] = {word};")
    w.emit_yield(i, "AT_BARRIER")
    # For `.red`, exchange[0] is now the number of true votes, and exchange[1] the number of
    # threads.
    if i.has("red"):
        answers = {"popc": _VOTES["ballot"], "and": _VOTES["all"], "or": _VOTES["any"]}
        w.put(i.operands[0], i.type, answers[i.has(*answers)])


@translates("barrier", "cluster arrive wait release relaxed acquire aligned")
def _cluster_barrier(w: Writer, i: Instruction) -> None:
    if i.has("wait"):
        w.emit_yield(i, "AT_CLUSTER_BARRIER")
    else:
        flags = "0" if i.has("relaxed") else "RELEASES"
        w.line(f"rt->arrive_in_cluster(b, t, {w.site(i)}, {flags});")


@translates("shfl", f"sync b32 {' '.join(_SHUFFLES)}")
def _shuffle(w: Writer, i: Instruction) -> None:
    words = w.sources(i)[:3]
    emit_collective(w, i, f"SHUFFLE_{_SHUFFLES[i.has(*_SHUFFLES)]}", _mask(i), words)
    for index, result in enumerate(items_of(i.operands[0])):
        w.put(result, "u32", f"t->exchange[{index}]")


@translates("vote", f"sync pred b32 {' '.join(_VOTES)}")
def _vote(w: Writer, i: Instruction) -> None:
    emit_collective(w, i, "BALLOT", _mask(i), [w.get(i.operands[1], "pred")])
    w.put(i.operands[0], i.type, _VOTES[i.has(*_VOTES)])


@translates("elect", "sync")
def _elect(w: Writer, i: Instruction) -> None:
    emit_collective(w, i, "BALLOT", _mask(i), ["1"])
    leader, is_leader = items_of(i.operands[0])
    w.put(leader, "u32", "__builtin_ctz(t->exchange[0])")
    w.put(is_leader, "pred", "t->index % 32 == __builtin_ctz(t->exchange[0])")


@translates("match", "sync any all b32 b64")
def _match(w: Writer, i: Instruction) -> None:
    value = w.get(i.operands[1], i.type)
    emit_collective(w, i, "MATCH", _mask(i), [value, f"(u64){value} >> 32"])
    alike, *all_are = items_of(i.operands[0])
    w.put(
        alike, "u32", "t->exchange[0]" if i.has("any") else f"{_VOTES['all']} ? t->exchange[1] : 0"
    )
    for result in all_are:
        w.put(result, "pred", _VOTES["all"])


@translates("redux", f"sync [bus]32 {' '.join(_REDUCTIONS)}")
def _reduce(w: Writer, i: Instruction) -> None:
    name = i.has(*_REDUCTIONS).upper()
    sign = "UNSIGNED_" if i.type == "u32" and name in ("MIN", "MAX") else ""
    emit_collective(w, i, f"REDUCE_{sign}{name}", _mask(i), w.sources(i)[:1])
    w.put(i.operands[0], "u32", "t->exchange[0]")


@translates("redux", "sync min max abs NaN f32")
def _reduce_floats(w: Writer, i: Instruction) -> None:
    """Reduce integers that are ordered as the floats are. A NaN wins only with `.NaN`."""
    value = w.sources(i)[0]
    if i.has("abs"):
        value = f"__builtin_fabsf({value})"
    is_nan_largest = bool(i.has("NaN")) == bool(i.has("max"))
    key = f"key_of_f32({value}, {int(is_nan_largest)})"
    emit_collective(w, i, f"REDUCE_{i.has('min', 'max').upper()}", _mask(i), [key])
    w.put(i.operands[0], "f32", "f32_of_key(t->exchange[0])")


@translates("activemask", "b32")
def _active_mask(w: Writer, i: Instruction) -> None:
    w.emit_yield(i, "RECONVERGING")
    w.put(i.operands[0], "u32", "t->mask")


def _mask(i: Instruction) -> Operand:
    if not i.has("sync"):
        raise Unsupported(f"`{i}`, which has no `.sync`")
    return i.operands[-1]

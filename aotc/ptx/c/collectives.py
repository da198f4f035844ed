"""Barriers and warp collectives. The C runtime performs each once all its threads have arrived."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from aotc.ptx.c.handlers import Unsupported, translates
from aotc.ptx.syntax import Instruction, Operand, items_of

if TYPE_CHECKING:
    from aotc.ptx.c.writer import Writer

_SHUFFLES = {"up": "UP", "down": "DOWN", "bfly": "XOR", "idx": "INDEX"}
_REDUCTIONS = ("add", "min", "max", "and", "or", "xor")
# After a ballot, the first word has the votes, and the second the lanes that took part.
_VOTES = {
    "ballot": "t->exchange[0]",
    "all": "t->exchange[0] == t->exchange[1]",
    "any": "t->exchange[0] != 0",
    "uni": "!t->exchange[0] || t->exchange[0] == t->exchange[1]",
}


def meet(
    w: Writer, i: Instruction, operation: str, mask: Operand | None, words: Sequence[str]
) -> None:
    """Emit a warp collective: publish `words`, and wait for the lanes in `mask` (None is all)."""
    _offer(w, words)
    w.line(
        f"t->operation = {operation}, t->mask = {'~0u' if mask is None else w.get(mask, 'u32')};"
    )
    w.stop(i, "MEETING")


def _offer(w: Writer, words: Sequence[str]) -> None:
    for at, word in enumerate(words):
        w.line(f"t->exchange[{at}] = {word};")


@translates("bar", "warp sync")
def _sync(w: Writer, i: Instruction) -> None:
    if i.has("warp"):
        meet(w, i, "SYNC_WARP", i.operands[0], ())
    else:
        _barrier(w, i)


@translates("bar barrier", "cta sync arrive red aligned popc and or u32 pred")
def _barrier(w: Writer, i: Instruction) -> None:
    operands = list(i.operands[i.has_result :])
    vote = w.get(operands.pop(), "pred") if i.has("red") else "0"
    number, count, *_ = *(w.get(operand, "u32") for operand in operands), "0"
    flags = ["ALIGNED"] * (i.opcode == "bar" or bool(i.has("aligned")))
    flags += ["ONLY_ARRIVES"] * bool(i.has("arrive"))
    _offer(w, (number, count, " | ".join(flags) or "0", vote))
    w.stop(i, "WAITING")
    # For `.red`, exchange[0] is now the number of true votes, and exchange[1] the number of
    # threads.
    if i.has("red"):
        answers = {"popc": _VOTES["ballot"], "and": _VOTES["all"], "or": _VOTES["any"]}
        w.put(i.operands[0], i.type, answers[i.has(*answers)])


@translates("shfl", f"sync b32 {' '.join(_SHUFFLES)}")
def _shuffle(w: Writer, i: Instruction) -> None:
    words = w.sources(i)[:3]
    meet(w, i, f"SHUFFLE_{_SHUFFLES[i.has(*_SHUFFLES)]}", _mask(i), words)
    for at, result in enumerate(items_of(i.operands[0])):
        w.put(result, "u32", f"t->exchange[{at}]")


@translates("vote", f"sync pred b32 {' '.join(_VOTES)}")
def _vote(w: Writer, i: Instruction) -> None:
    meet(w, i, "BALLOT", _mask(i), [w.get(i.operands[1], "pred")])
    w.put(i.operands[0], i.type, _VOTES[i.has(*_VOTES)])


@translates("elect", "sync")
def _elect(w: Writer, i: Instruction) -> None:
    meet(w, i, "BALLOT", _mask(i), ["1"])
    leader, is_leader = items_of(i.operands[0])
    w.put(leader, "u32", "__builtin_ctz(t->exchange[0])")
    w.put(is_leader, "pred", "t->index % 32 == __builtin_ctz(t->exchange[0])")


@translates("match", "sync any all b32 b64")
def _match(w: Writer, i: Instruction) -> None:
    value = w.get(i.operands[1], i.type)
    meet(w, i, "MATCH", _mask(i), [value, f"(u64){value} >> 32"])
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
    meet(w, i, f"REDUCE_{sign}{name}", _mask(i), w.sources(i)[:1])
    w.put(i.operands[0], "u32", "t->exchange[0]")


@translates("activemask", "b32")
def _active_mask(w: Writer, i: Instruction) -> None:
    w.stop(i, "STEPPING")
    w.put(i.operands[0], "u32", "t->mask")


def _mask(i: Instruction) -> Operand:
    if not i.has("sync"):
        raise Unsupported(f"`{i}`, which has no `.sync`")
    return i.operands[-1]

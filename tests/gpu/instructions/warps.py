"""What a warp's lanes do together: in one team, in several at once, and after some have left."""

import functools
import random

from . import operands
from .forms import ANY, Form, forms
from .integers import LOGIC

ALL = 2**32 - 1
# The masks of a warp's teams, and the lanes that exit first.
WARPS = [
    ([ALL], 0),
    ([0x0000FFFF, 0xFFFF0000], 0),
    ([0x49249249, 0x92492492, 0x24924924], 0),
    ([1, 0x80000000, 0x7FFFFFFE], 0),
    ([ALL], 0xFFF00000),
    ([0x00FF00FF, 0xFF00FF00], 0x10000103),
]


def lanes_in(mask):
    return [lane for lane in range(32) if mask >> lane & 1]


def mask_of(lanes):
    return sum(1 << lane for lane in lanes)


class Together(Form):
    """The sources are a value, a lane and a clamp. d32 is the lane's mask, or 0 if it is to exit.

    An oracle takes the lane's number, the value of each lane of its team, and two more sources.
    """

    def __init__(self, *fields):
        super().__init__(*fields)
        self.ptx = f"@!d1 exit; {self.ptx}"
        self.sources = self.sources[0], "b32", "b32", "b32"

    def cases(self):
        return _cases(self.sources[0])

    def expected(self):
        rows, kind = self.cases(), operands.kind_of(self.sources[0])
        for warp in (rows[start : start + 32] for start in range(0, len(rows), 32)):
            teams = {
                mask: {at: kind.decode(warp[at][0]) for at in lanes_in(mask) if warp[at][3]}
                for mask in {row[3] for row in warp}
            }
            for lane, (_, b, c, mask) in enumerate(warp):
                if not mask:
                    yield [ANY] * len(self.results)
                else:
                    yield self.oracle(self.instruction, lane, teams[mask], b, c)


@functools.cache
def _cases(name):
    rng, rows = random.Random(name), []
    values = [value for (value,) in operands.cases((name,))]
    for teams, gone in WARPS:
        for variety in (1, 1, 1, 2, 3, 32, 32, 32):
            chosen = rng.choices(values, k=variety)
            if variety == 2:  # they differ only in the top bit
                chosen[1] = chosen[0] ^ 1 << operands.kind_of(name).bits - 1
            clamp = rng.choice([0, 16, 24, 28, 31]) << 8 | rng.choice(
                [0, 31, 31, rng.randrange(32)]
            )
            for lane in range(32):
                mask = 0 if gone >> lane & 1 else next(team for team in teams if team >> lane & 1)
                step = rng.choice([0, 1, 2, 3, 16, 31, 33, rng.randrange(32)])
                rows.append([rng.choice(chosen), step, clamp, mask])
    return rows


def shuffle(i, lane, team, b, c):
    b, clamp, segment = b % 32, c % 32, c >> 8 & 31
    first, last = lane & segment, lane & segment | clamp & ~segment
    source = {"up": lane - b, "down": lane + b, "bfly": lane ^ b, "idx": first | b & ~segment}[
        i.has("up", "down", "bfly", "idx")
    ]
    is_inside = source >= last if i.has("up") else source <= last
    return [team.get(source if is_inside else lane, ANY), is_inside]


def vote(i, lane, team, b, c, negated=False):
    ayes = [at for at, value in team.items() if value != negated]
    answers = {
        "ballot": mask_of(ayes),
        "all": len(ayes) == len(team),
        "any": len(ayes) > 0,
        "uni": len(ayes) in (0, len(team)),
    }
    return [answers[i.has(*answers)]]


def match(i, lane, team, b, c):
    alike = [at for at, value in team.items() if value == team[lane]]
    if i.has("any"):
        return [mask_of(alike)]
    return [mask_of(team), True] if len(alike) == len(team) else [0, False]


def reduce(i, lane, team, b, c):
    operations = LOGIC | {"add": int.__add__, "min": min, "max": max}
    return [functools.reduce(operations[i.has(*operations)], team.values())]


def elect(i, lane, team, b, c):
    """The ISA leaves open who is chosen, so the PTX asks only whether the two results agree."""
    return [set(team), True]


def collectives():
    modes, negated = "shfl.sync.{up,down,bfly,idx}.b32", functools.partial(vote, negated=True)
    for pattern, signature, oracle, text, since in [
        (modes, "T pred = T", shuffle, "$ $w|$x, $a, b32, c32, d32", 75),
        (modes, "T = T", lambda *x: shuffle(*x)[:1], "$ $a, $a, b32, c32, d32; mov.b32 $w, $a", 75),
        ("vote.sync.{{all,any,uni}.pred,ballot.b32}", "T = pred", vote, "$ $w, $a, d32", 75),
        ("vote.sync.{all.pred,ballot.b32}", "T = pred", negated, "$ $w, !$a, d32", 75),
        ("match.any.sync.b{32,64}", "b32 = T", match, "$ $w, $a, d32", 75),
        ("match.all.sync.b{32,64}", "b32 pred = T", match, "$ $w|$x, $a, d32", 75),
        ("match.all.sync.b32", "b32 = T", lambda *x: match(*x)[:1], "$ $w, $a, d32", 75),
        ("redux.sync.{add,min,max}.{u,s}32", "T = T", reduce, "$ $w, $a, d32", 80),
        ("redux.sync.{and,or,xor}.b32", "T = T", reduce, "$ $w, $a, d32", 80),
        (
            "elect.sync",
            "b32 pred = b32",
            elect,
            "$ $w|a1, d32; mov.u32 b32, %laneid; setp.ne.xor.u32 $x, $w, b32, a1",
            90,
        ),
        (
            # Whether the warp's other teams are active too is left open.
            "activemask.b32",
            "T = pred",
            lambda i, lane, team, b, c: [mask_of(x for x in team if team[x]) if team[lane] else 0],
            "bar.warp.sync d32; @$a $ $w; and.b32 $w, $w, d32",
            75,
        ),
    ]:
        yield from forms(pattern, signature, oracle, since, text, Together)


def registers():
    for name, value in {
        "laneid": lambda lane: lane,
        "lanemask_eq": lambda lane: mask_of([lane]),
        "lanemask_lt": lambda lane: mask_of(range(lane)),
        "lanemask_le": lambda lane: mask_of(range(lane + 1)),
        "lanemask_gt": lambda lane: mask_of(range(lane + 1, 32)),
        "lanemask_ge": lambda lane: mask_of(range(lane, 32)),
    }.items():
        yield from forms(
            "mov.u32",
            "T = T",
            lambda i, lane, *_, value=value: [value(lane)],
            ptx=f"$ $w, %{name}",
            form=Together,
        )


TABLES = [collectives, registers]

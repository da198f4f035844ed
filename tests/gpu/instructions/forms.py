"""How a table describes an instruction, and how its results are judged."""

import math
import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from . import operands
from .kinds import KINDS, Float, Packed, lane_of

SOURCES, RESULTS = "abcd", "wxyz"
# What the results hold before a launch.
UNWRITTEN = 0xA5A5_A5A5_A5A5_A5A5

# Besides a number, an oracle may give one of these, a `Between`, or a set of allowed numbers.
# A plain NaN stands for any NaN.
ANY, CANONICAL_NAN = "any value", "the canonical NaN"


class Between(NamedTuple):
    low: float
    high: float


def spelled(pattern):
    """Expands braces as a shell does. A space also parts two patterns."""
    if " " in pattern:
        return [name for part in pattern.split() for name in spelled(part)]
    match = re.search(r"\{([^{}]*)\}", pattern)
    if not match:
        return [pattern]
    before, after = pattern[: match.start()], pattern[match.end() :]
    names = (name for word in match[1].split(",") for name in spelled(before + word + after))
    return list(dict.fromkeys(names))


class Instruction:
    """The first argument of an oracle. `type` is its first type, or one lane of that."""

    def __init__(self, name):
        self.name = name
        self.opcode, *self.modifiers = name.split(".")
        self.type_names = [word for word in self.modifiers if word in KINDS]
        self.types = [lane_of(KINDS[word]) for word in self.type_names]
        self.type = self.types[0] if self.types else None
        self.rounding = self.has("rz", "rm", "rp", "rna") or "rn"

    def has(self, *words):
        """The first of its modifiers that is among them."""
        for word in self.modifiers:
            if word in words:
                return word
        return None


@dataclass
class Form:
    """A piece of PTX that each thread runs on operands of its own. See harness.cuh."""

    instruction: Instruction
    ptx: str
    results: tuple
    sources: tuple
    oracle: object
    since: int

    harness = "LANES"

    def cases(self):
        return operands.cases(self.sources)

    def expected(self):
        """For each case, a list of its results."""
        i, oracle, rows = self.instruction, self.oracle, operands.values(self.sources)
        kinds = [operands.kind_of(name) for name in (*self.results, *self.sources)]
        if len(self.results) > 1:
            return (oracle(i, *row) for row in rows)
        if len({getattr(kind, "count", 0) for kind in kinds}) == 1 and isinstance(kinds[0], Packed):
            return ([[oracle(i, *lane) for lane in zip(*row, strict=True)]] for row in rows)
        return ([oracle(i, *row)] for row in rows)

    def arrays(self):
        """The kernel's input and its output. Each has a part for each warp."""
        rows = np.array(self.cases(), "u8")
        given = np.resize(rows, (-(-len(rows) // 32), 32, rows.shape[1]))
        given = np.pad(given, [(0, 0), (0, 0), (0, len(SOURCES) - rows.shape[1])])
        return given, np.full((len(given), 32, len(RESULTS) + 2), UNWRITTEN, "u8")

    def fault(self, output, gpu):
        """The first wrong result in words, or None."""
        kinds, rows = [KINDS[name] for name in self.results], output.reshape(-1, output.shape[-1])
        for case, wanted, row in zip(self.cases(), self.expected(), rows.tolist(), strict=False):
            found = row[: len(kinds)]
            for kind, value, code in zip(kinds, wanted, found, strict=True):
                if not _allows(kind, value, code):
                    given, found = _shown(self.sources, case), _shown(self.results, found)
                    return f"`{self.ptx}` of {given} gives {found}, not {wanted}"
        return None


def _allows(kind, wanted, code):
    if wanted is ANY:
        return True
    if code >> kind.bits:
        return False
    if isinstance(wanted, set):
        return any(_allows(kind, one, code) for one in wanted)
    if isinstance(kind, Packed):
        return all(_allows(kind.lane, *x) for x in zip(wanted, kind.split(code), strict=True))
    if not isinstance(kind, Float):
        return code == wanted % (1 << kind.bits)
    if wanted is CANONICAL_NAN:
        return code >> kind.unused == kind.encode(math.nan) >> kind.unused
    found = kind.decode(code)
    if isinstance(wanted, Between):
        return wanted.low <= found <= wanted.high
    return found != found if wanted != wanted else found == wanted and code == kind.encode(found)


def _shown(names, codes):
    pairs = zip(names, codes, strict=True)
    return ", ".join(f"{operands.kind_of(name).decode(code)} ({code:#x})" for name, code in pairs)


def forms(pattern, signature, oracle, since=75, ptx=None, form=Form):
    """A form for each instruction that `pattern` spells, for GPUs from `since`.

    `signature` reads `results = sources`. In it, T and U are the instruction's first two types, and
    W is twice as wide as T. `ptx` is needed unless the operands simply follow the instruction. In
    that, $ is the instruction, and $a and $w are the first source and the first result.
    """
    for i in map(Instruction, spelled(pattern)):
        own = dict(zip("TU", i.type_names, strict=False))
        own["W"] = f"{i.type_names[0][0]}{2 * i.type.bits}" if i.type else ""
        results, sources = (
            # No register is narrower than 16 bits.
            tuple(re.sub(r"^([bus])8$", r"\g<1>16", own.get(word, word)) for word in side.split())
            for side in signature.split("=")
        )
        names = [*zip(RESULTS, results, strict=False), *zip(SOURCES, sources, strict=False)]
        text = ptx or "$ " + ", ".join(f"${letter}" for letter, _ in names)
        for letter, name in names:
            text = text.replace(f"${letter}", f"{letter}{operands.kind_of(name).bits}")
        yield form(i, text.replace("$", i.name), results, sources, oracle, since)

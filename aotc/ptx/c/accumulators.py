"""Tracking which registers a `wgmma` has yet to write.

A product lands when it is waited for. But the compiler moves accumulators about while it is in
flight, and ptxas undoes that. So each such register has a tag in the saved frame: the number of the
group that last wrote it, or 0. To touch it before the wait lands that group early. A `mov` passes
the tag on, and any other use is one for the sanitizer to report.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from aotc.ptx.c.tables import aligned
from aotc.ptx.c.text import c_list
from aotc.ptx.c.writer import Writer
from aotc.ptx.syntax import Instruction, Location, Register, registers_in


def _is_product(i: Instruction) -> bool:
    return i.opcode == "wgmma" and bool(i.has("mma_async"))


def _write_backs(body: Sequence[Instruction]) -> Iterator[Instruction]:
    """The stores that a product's own asm statement makes, of accumulators that live in memory.

    A macro's statements share a location, so only those before the commit count.
    """
    statement: Location = ()
    for i in body:
        if i.opcode == "wgmma":
            statement = i.location if _is_product(i) else ()
        elif i.opcode == "st" and statement and i.location == statement:
            yield i


class Accumulators:
    """The tags of one function. They take `size` bytes of its saved frame, as `fields`."""

    def __init__(self, w: Writer) -> None:
        self._w = w
        body = w.function.body
        self._numbers: dict[Register, int] = {}
        found = [register for i in filter(_is_product, body) for register in i.results]
        self._write_backs = set(_write_backs(body))
        moves = [i for i in body if i.opcode == "mov"] if found else []
        while found:
            for register in found:
                self._numbers.setdefault(register, len(self._numbers))
            copies = (r for i in moves if self._tags(i.inputs) for r in i.results)
            found = [register for register in copies if register not in self._numbers]
        self.size = aligned(4 * len(self._numbers), 8)
        self.fields = f"u32 tags[{self.size // 4}]; " if self.size else ""

    def at_start(self) -> str:
        return f"for (u32 n = 0; n < {self.size // 4}; ++n) s->tags[n] = 0;" if self.size else ""

    def at_return(self) -> str:
        """No product may land in a frame that is gone."""
        is_needed = self.size and not self._w.function.is_kernel
        return "LAND_PRODUCTS(t->product_commits + 1);" if is_needed else ""

    def before(self, i: Instruction) -> Iterator[str]:
        """The C that must precede an instruction's own."""
        if not self.size:
            return
        if _is_product(i):
            yield from self._uses(i, [r for x in i.operands[1:] for r in registers_in(x)])
            numbers = [self._numbers[register] for register in i.results]
            yield f"static const u16 tagged[] = {c_list(numbers)};"
            yield f"for (u32 n = 0; n < {len(numbers)}; ++n)"
            yield "s->tags[tagged[n]] = t->product_commits + 1;"
            return
        sources, results, passed_on = self._tags(i.inputs), self._tags(i.results), "0"
        if i.opcode == "mov" and sources:
            yield from (f"LAND_PRODUCTS({tag});" for tag in sources)
            passed_on = sources[0]
        else:
            yield from self._uses(i, i.inputs)
        yield from (f"LAND_PRODUCTS({tag}); {tag} = {passed_on};" for tag in results)

    def _tags(self, registers: list[Register]) -> list[str]:
        return [f"s->tags[{self._numbers[r]}]" for r in registers if r in self._numbers]

    def _uses(self, i: Instruction, registers: list[Register]) -> Iterator[str]:
        for tag in self._tags(registers):
            # A debug build stores each accumulator as soon as the product is issued.
            if i in self._write_backs or self._w.context.is_debug:
                yield f"LAND_PRODUCTS({tag});"
            else:
                yield f"USE_PRODUCT({tag}, {self._w.site(i)});"

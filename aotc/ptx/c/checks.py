"""The bounds and alignment checks before each memory access. See `Window` in abi.h."""

from __future__ import annotations

from dataclasses import dataclass, field

from aotc.ptx.c.intents import Intents
from aotc.ptx.c.tables import Access
from aotc.ptx.c.waits import is_strong
from aotc.ptx.c.writer import SPACE_BASES, Writer
from aotc.ptx.origins import Slot
from aotc.ptx.syntax import TYPES, Address, Instruction, Register, Symbol, Variable, items_of

PLAIN = ("ld", "ldu", "st", "atom", "red")


def space_of(w: Writer, i: Instruction, at: int = 0) -> str:
    """The state space of one of an instruction's addresses. Empty if it is generic."""
    base = i.addresses[at].base
    if isinstance(base, Symbol) and isinstance(base.target, Variable):
        return w.space_of(base.target)
    space = next(iter(i.spaces[at:] or i.spaces), "")
    return "local" if space == "param" and not w.function.is_kernel else space


def address_value(w: Writer, address: Address, offset: int | None = None) -> str:
    base, offset = address.base, address.offset if offset is None else offset
    if base is None:
        return f"{offset % (1 << 64)}ull"
    is_short = isinstance(base, Register) and TYPES[base.type] == 32
    return f"(u64)({'u32' if is_short else 'u64'})({w.get(base, 'u64')} + {offset}ll)"


def origin_of(w: Writer, address: Address) -> tuple[str, int]:
    """An address's `Origin`, as abi.h names it, and the index of its slot or variable."""
    origins, tables = w.context.origins[address], w.context.tables
    if isinstance(origins.sole, Slot) and w.function.is_kernel:
        return "FROM_SLOT", w.context.slots[w.function].index(origins.sole)
    # Any kernel may call a device function, so FROM_SLOT needs the same slot index in all of them.
    numbers = {own.index(origins.sole) for own in w.context.slots.values() if origins.sole in own}
    if len(numbers) == 1:
        return "FROM_SLOT", numbers.pop()
    if origins.sole in tables.variables:
        return "FROM_VARIABLE", tables.variables[origins.sole]
    return "FROM_ANYWHERE" if origins.is_foreign else "FROM_KNOWN", 0


def runtime_check(
    w: Writer, i: Instruction, at: int, width: int, element: int, flags: str, space: str = ""
) -> str:
    """Add a check for an access that the C runtime makes. Returns C arguments: "check, address"."""
    address, access = i.addresses[at], Access(0, width, element, flags, w.site(i))
    space = (space or space_of(w, i, at) or "generic").upper()
    number, _ = w.context.tables.check(space, *origin_of(w, address), width, [access])
    return f"{number}, {address_value(w, address)}"


@dataclass(eq=False)
class _Group:
    """Accesses of one width that share a check. Their base does not change between them."""

    number: int
    space: str
    width: int
    members: list[Instruction] = field(default_factory=list)

    @property
    def start(self) -> int:
        return min(i.addresses[0].offset for i in self.members)


class Checks:
    """The checks of one function's loads, stores and atomics."""

    def __init__(self, w: Writer) -> None:
        self._w = w
        self._groups: dict[Instruction, _Group] = {}
        self.pointers: list[str] = []  # the C pointer variables to declare, one for each group
        self._intents = Intents(w.context, w.function)

    def plan(self, instructions: list[Instruction], stops: set[Instruction]) -> None:
        """Group the accesses of one basic block.

        Each group is checked once, at its first access.
        """
        w, open_groups = self._w, dict[tuple[object, ...], _Group]()
        for i in instructions:
            is_plain = i.opcode in PLAIN and bool(i.addresses) and bool(i.type)
            is_alone = not is_plain or i.guard or is_strong(i) or w.context.is_debug
            is_fence = i.opcode in ("call", "fence", "membar") or (i.addresses and is_alone)
            if i in stops or is_fence:
                open_groups.clear()
            if is_plain and not self._is_parameter(i):
                (base, offset), width = i.addresses[0], width_of(i)
                space = space_of(w, i)
                key = getattr(base, "target", base), space, width, offset % width
                group = open_groups.get(key) or _Group(len(self.pointers), space, width)
                self.pointers += [] if group.members else [f"p{group.number}"]
                group.members.append(i)
                self._groups[i] = group
                # The sanitizer sees a whole group at its first access, so a store closes the groups
                # that it may alias. Otherwise a later read would be seen before it.
                if i.opcode == "st":
                    open_groups = {
                        k: g for k, g in open_groups.items() if k[1] != space and space and k[1]
                    }
                if not is_alone:
                    open_groups[key] = group
            for result in i.results if open_groups else ():
                open_groups = {k: g for k, g in open_groups.items() if k[0] is not result}

    def pointer(self, i: Instruction) -> str:
        """The host pointer for an access, as C.

        The first access of a group also emits the check.
        """
        w, address = self._w, i.addresses[0]
        if self._is_parameter(i):
            base = SPACE_BASES.get(space_of(w, i), "0")
            return f"(u8*)({base} + {address_value(w, address)})"
        group = self._groups[i]
        if i is group.members[0]:
            w.line(f"u64 address = {address_value(w, address, group.start)};")
            self._write_check(group, address)
            w.line(f"p{group.number} = (u8*)({SPACE_BASES.get(group.space, '0')} + address);")
        return f"(p{group.number} + {address.offset - group.start})"

    def _is_parameter(self, i: Instruction) -> bool:
        base = i.addresses[0].base
        return isinstance(base, Symbol) and getattr(base.target, "space", "") == "param"

    def _write_check(self, group: _Group, address: Address) -> None:
        w, start = self._w, group.start
        accesses = [self._access(i, start) for i in group.members]
        space = (group.space or "generic").upper()
        number, window = w.context.tables.check(
            space, *origin_of(w, address), group.width, accesses
        )
        shift, span = group.width.bit_length() - 1, max(a.offset + a.width for a in accesses)
        own = w.context.origins[address].sole
        # With recursion, the address may point to this variable in a caller's frame.
        if own in w.frame.offsets and group.space in ("", "local") and not self._intents.recurses:
            assert isinstance(own, Variable)
            base = (
                f"{'' if group.space else '(u64)t->local - '}frame.local - {w.frame.offsets[own]}"
            )
            w.line(f"CHECK_LOCAL({number}, {span}ull, {shift}, address - {base}, {own.size}ull);")
        elif group.space == "local":
            size = f"(u64)frame.local + {w.frame.size}"
            w.line(f"CHECK_LOCAL({number}, {span}ull, {shift}, address, {size});")
        else:
            w.line(f"CHECK({number}, {window}, {shift}, address);")

    def _access(self, i: Instruction, start: int) -> Access:
        element, width = TYPES[i.type] // 8, width_of(i)
        flags = ["WRITES"] if i.opcode == "st" else ["READS"]
        if i.opcode in ("atom", "red"):
            flags.append("WRITES")
        elif i.opcode == "ld":
            # Check only up to the last used element: a vector load may read past a struct's end.
            used = [
                at for at, result in enumerate(items_of(i.operands[0])) if result in self._w.used
            ]
            width = element * (1 + max(used, default=0))
            flags += ["MAY_BE_DISCARDED"] * self._intents.may_discard(i)
        flags += ["STRONG"] * (is_strong(i) or i in self._intents.guesses)
        flags += ["RELEASES"] * bool(i.has("release", "acq_rel"))
        offset = i.addresses[0].offset - start
        return Access(offset, width, element, " | ".join(flags), self._w.site(i))


def width_of(i: Instruction) -> int:
    return TYPES[i.type] // 8 * int((i.has("v2", "v4", "v8") or "v1")[1])

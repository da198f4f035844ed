"""The bounds and alignment checks before each memory access. See `Window` in abi.h."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from aotc.ptx.c.idioms import Idioms
from aotc.ptx.c.semantics import access_flags
from aotc.ptx.c.tables import Access, Origin
from aotc.ptx.c.writer import SPACE_BASES, Writer
from aotc.ptx.c.yields import is_strong
from aotc.ptx.flow import Flow
from aotc.ptx.origins import HEAP, PointerArgument
from aotc.ptx.program import calls_in
from aotc.ptx.syntax import TYPES, Address, Instruction, Register, Symbol, Variable, items_of

PLAIN = ("ld", "ldu", "st", "atom", "red")


def space_of(w: Writer, i: Instruction, which: int = 0) -> str:
    """The state space of one of an instruction's addresses. Empty if it is generic."""
    base = i.addresses[which].base
    if isinstance(base, Symbol) and isinstance(base.target, Variable):
        return w.space_of(base.target)
    space = next(iter(i.spaces[which:] or i.spaces), "")
    return "local" if space == "param" and not w.function.is_kernel else space


def address_value(w: Writer, address: Address, offset: int | None = None) -> str:
    base, offset = address.base, address.offset if offset is None else offset
    if base is None:
        return f"{offset % (1 << 64)}ull"
    is_short = isinstance(base, Register) and TYPES[base.type] == 32
    return f"(u64)({'u32' if is_short else 'u64'})({w.get(base, 'u64')} + {offset}ll)"


def traced_addresses(i: Instruction) -> list[Address]:
    """An instruction's addresses, and after them the one that it puts in a tensor map."""
    if i.opcode == "tensormap" and i.has("global_address"):
        value = i.operands[-1]
        return [*i.addresses, Address(value if isinstance(value, Register) else None, 0)]
    return i.addresses


def origins_of(w: Writer, address: Address) -> tuple[Origin, ...]:
    """What an address may be derived from. Empty if it may come from anywhere."""
    known, is_foreign = w.context.origins[address]
    if is_foreign:
        return ()
    return tuple(sorted({_origin(w, each) for each in known}))


def _origin(w: Writer, known: PointerArgument | Variable | str) -> Origin:
    if isinstance(known, PointerArgument):
        return Origin("FROM_ARGUMENT", known.position, known.offset)
    if isinstance(known, str):
        return Origin("FROM_HEAP" if known == HEAP else "FROM_WORKSPACE")
    if known in w.context.tables.variables:
        return Origin("FROM_VARIABLE", w.context.tables.variables[known])
    is_argument = any(known in kernel.parameters for kernel in w.context.kernels)
    return Origin("FROM_PARAMS" if is_argument else "FROM_STACK")


def _reaches_peers(i: Instruction, space: str, which: int = 0) -> bool:
    """Whether an address may be in the shared memory of another block of the cluster."""
    is_source_of_copy = i.opcode == "cp" and which == 1
    is_for_own_mbarrier = i.opcode == "mbarrier" and i.has("init", "inval", "test_wait", "try_wait")
    if is_source_of_copy or is_for_own_mbarrier:
        return False
    return space == "GENERIC" or bool(i.has("shared::cluster"))


class RuntimeCheck(NamedTuple):
    """A check's number, and its address as C. It is formatted as two arguments of a call."""

    number: int
    address: str

    def __str__(self) -> str:
        return f"{self.number}, {self.address}"


def runtime_check(
    w: Writer,
    i: Instruction,
    which: int,
    width: int,
    element: int,
    flags: str,
    space: str = "",
    is_copy: bool = False,
) -> RuntimeCheck:
    """Add a check for an access that the C runtime makes, at one of an instruction's addresses."""
    address, access = i.addresses[which], Access(0, width, element, flags, w.site(i), 0, is_copy)
    space = (space or space_of(w, i, which) or "generic").upper()
    number, _ = w.context.tables.check(
        space, origins_of(w, address), width, [access], _reaches_peers(i, space, which)
    )
    return RuntimeCheck(number, address_value(w, address))


def descriptor_check(w: Writer, i: Instruction, element: int, flags: str, space: str) -> int:
    """The same for chunks of 16 bytes, whose addresses come from a descriptor."""
    access = Access(0, 16, element, flags, w.site(i))
    return w.context.tables.check(space.upper(), (), 16, [access])[0]


def base_check(w: Writer, i: Instruction) -> int:
    """A check that only carries the origins of the address that tensormap.replace puts in a map."""
    access = Access(0, 1, 1, "READS", w.site(i))
    return w.context.tables.check("GLOBAL", origins_of(w, traced_addresses(i)[-1]), 1, [access])[0]


class _Key(NamedTuple):
    """What accesses must have in common to share a check."""

    base: object  # a register or a variable
    space: str  # empty if it is generic
    width: int
    misalignment: int


def _may_alias(space: str, other: str) -> bool:
    return space == other or not space or not other


@dataclass(eq=False)
class _Group:
    """Accesses of one width that share a check. Their base does not change between them."""

    number: int
    space: str
    width: int
    start: int  # the lowest offset
    members: list[Instruction] = field(default_factory=list)
    stored: set[int] = field(default_factory=set)  # the offsets of its stores
    loaded: set[int] = field(default_factory=set)
    is_overtaken: bool = False  # since its check, another group has had a load that may alias it

    def add(self, access: Instruction) -> None:
        offset = access.addresses[0].offset
        self.members.append(access)
        self.start = min(self.start, offset)
        if access.opcode == "st":
            self.stored.add(offset)
        else:
            self.loaded.add(offset)

    def may_store(self, offset: int) -> bool:
        """Whether the sanitizer may see a store as early as the group's check."""
        # It compares a store's value, so no other may overwrite that first.
        if offset in self.stored:
            return False
        # It would take another group's earlier load for one that reads the store back. That hides
        # nothing if this group has loaded the same place.
        return not self.is_overtaken or offset in self.loaded


class Checks:
    """The checks of one function's loads, stores and atomics."""

    def __init__(self, w: Writer, flow: Flow) -> None:
        self._w = w
        self._groups: dict[Instruction, _Group] = {}
        self.pointers: list[str] = []  # the C pointer variables to declare, one for each group
        self._idioms = Idioms(w.context, w.function, flow)
        program = w.context.program
        callees = [callee for call in calls_in(w.function) for callee in program.callees(call)]
        self._recurses = w.function in program.reached_from(callees)

    def plan(self, instructions: list[Instruction], yield_points: set[Instruction]) -> None:
        """Group the accesses of a basic block. A group is checked once, at its first access."""
        open_groups: dict[_Key, _Group] = {}  # those that a later access may still join
        for i in instructions:
            is_plain = i.opcode in PLAIN and bool(i.addresses and i.type) and not i.has("async")
            is_alone = not is_plain or i.guard or self._is_strong(i) or self._w.context.is_debug
            is_fence = i.opcode in ("call", "fence", "membar") or (i.addresses and is_alone)
            if i in yield_points or is_fence:
                open_groups.clear()
            if is_plain and not self._is_parameter(i):
                key, offset = self._key_of(i), i.addresses[0].offset
                if (
                    key in open_groups
                    and i.opcode == "st"
                    and not open_groups[key].may_store(offset)
                ):
                    del open_groups[key]
                group = self._groups[i] = open_groups.get(key) or self._new_group(key, offset)
                group.add(i)
                # The sanitizer sees a whole group at its first access, so a store closes the groups
                # that it may alias. Otherwise a later read would be seen before it.
                if i.opcode == "st":
                    for aliased in [k for k in open_groups if _may_alias(k.space, key.space)]:
                        del open_groups[aliased]
                elif not i.has("nc"):  # which reads memory that nothing writes
                    for other in open_groups.values():
                        if other is not group and _may_alias(other.space, group.space):
                            other.is_overtaken = True
                if not is_alone:
                    open_groups[key] = group
            if open_groups:
                results = i.results
                for changed in [k for k in open_groups if k.base in results]:
                    del open_groups[changed]

    def _is_strong(self, i: Instruction) -> bool:
        return is_strong(i) or self._idioms.is_hinted_poll(i)

    def _key_of(self, i: Instruction) -> _Key:
        (base, offset), width = i.addresses[0], width_of(i)
        return _Key(getattr(base, "target", base), space_of(self._w, i), width, offset % width)

    def _new_group(self, key: _Key, offset: int) -> _Group:
        group = _Group(len(self.pointers), key.space, key.width, offset)
        self.pointers.append(f"p{group.number}")
        return group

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
        reaches_peers = any(_reaches_peers(i, space) for i in group.members)
        number, window = w.context.tables.check(
            space, origins_of(w, address), group.width, accesses, reaches_peers
        )
        shift, span = group.width.bit_length() - 1, max(a.offset + a.width for a in accesses)
        origin = w.context.origins[address].sole
        is_in_frame = origin in w.frame.offsets and group.space in ("", "local")
        # With recursion, the address may point to this variable in a caller's frame.
        if is_in_frame and not self._recurses:
            assert isinstance(origin, Variable)
            local_address = "address" if group.space else "address - (u64)t->local"
            offset = f"{local_address} - frame.local - {w.frame.offsets[origin]}"
            w.line(f"CHECK_LOCAL({number}, {span}ull, {shift}, {offset}, {origin.size}ull);")
        elif group.space == "local":
            size = f"(u64)frame.local + {w.frame.size}"
            w.line(f"CHECK_LOCAL({number}, {span}ull, {shift}, address, {size});")
        else:
            w.line(f"CHECK({number}, {window}, {shift}, address);")

    def _access(self, i: Instruction, start: int) -> Access:
        element, width, unused = TYPES[i.type] // 8, width_of(i), 0
        is_used = not self._w.used.isdisjoint(i.results)
        if i.opcode == "ld":
            # Check only the used elements: a vector load may read past a struct's end.
            results = enumerate(items_of(i.operands[0]))
            used = [index for index, result in results if result in self._w.used] or [0]
            width = element * (1 + used[-1])
            unused = sum(1 << index for index in range(used[-1]) if index not in used)
        flags = " | ".join(access_flags(i, self._idioms, is_used))
        return Access(i.addresses[0].offset - start, width, element, flags, self._w.site(i), unused)


def width_of(i: Instruction) -> int:
    return TYPES[i.type] // 8 * int((i.has("v2", "v4", "v8") or "v1")[1])

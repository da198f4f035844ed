"""The tables that describe a program to the C runtime: variables, source lines and checks."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from aotc.binary.mangling import demangle, without_private_prefix
from aotc.ptx.c.text import c_array, c_string, c_struct
from aotc.ptx.syntax import Function, Line, Location, Variable

T = TypeVar("T", bound=Hashable)

# Padding between variables, so that an index just past one does not land in the next.
_GAP = 256
_DYNAMIC_ALIGNMENT = 1024


class Access(NamedTuple):
    """`Access` in abi.h. `flags` is a C expression, such as "READS | STRONG"."""

    offset: int
    width: int
    element: int
    flags: str
    site: int
    unused_elements: int = 0
    is_copy: bool = False


class Origin(NamedTuple):
    """`Origin` in abi.h. `kind` is the name of an `OriginKind`."""

    kind: str
    index: int = 0  # type: ignore[assignment]  # it hides `tuple.index`
    offset: int = 0


class _Site(NamedTuple):
    """`Site` in abi.h. `blamed` is None in a site that is blamed itself."""

    name: str
    in_library: bool
    inlined_at: int = 0
    blamed: int | None = None


def aligned(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment


def _number(numbers: dict[T, int], item: T) -> int:
    return numbers.setdefault(item, len(numbers))


def is_dynamic(variable: Variable) -> bool:
    return variable.space == "shared" and not variable.size


class Tables:
    """A program's tables.

    `reached` has the variables of each kernel. `distance` ranks a source file: 0 for the user's,
    more for a library's.
    """

    def __init__(
        self,
        variables: Sequence[Variable],
        functions: Sequence[Function],
        reached: Mapping[Function, Sequence[Variable]],
        distance: Callable[[str], int],
    ) -> None:
        self.variables = {variable: index for index, variable in enumerate(variables)}
        self.functions = {function: index for index, function in enumerate(functions)}
        self._distance = distance
        self._sites = {_Site("", in_library=True): 0}
        self._stacks: dict[Location, int] = {(): 0}
        self._windows: dict[Hashable, int] = {}
        self._checks: list[str] = []
        self._accesses: list[Access] = []
        self._origins: list[Origin] = []
        self._first_origins: dict[tuple[Origin, ...], int] = {}
        self._offsets: dict[Variable, int] = {}
        self._constants_size = _GAP
        for variable in variables:
            if variable.space == "const":
                self._constants_size = self._place(variable, self._constants_size)
        self.shared_sizes = self._lay_out_shared(reached)

    def _place(self, variable: Variable, start: int) -> int:
        """Give a variable an offset from `start` on. Returns the start for the next."""
        self._offsets[variable] = aligned(start, max(variable.alignment, 128))
        return self._offsets[variable] + variable.size + _GAP

    def _lay_out_shared(
        self, reached: Mapping[Function, Sequence[Variable]]
    ) -> dict[Function, int]:
        """Returns the size of each kernel's static shared memory.

        Kernels may share a function, so a variable has one offset. But two variables may lie at
        the same offset if no kernel has both.
        """
        users: dict[Variable, list[Function]] = {
            v: [] for v in self.variables if v.space == "shared" and not is_dynamic(v)
        }
        for kernel, variables in reached.items():
            for variable in filter(users.__contains__, variables):
                users[variable].append(kernel)
        ends = dict.fromkeys(reached, _GAP)
        for variable in sorted(users, key=lambda variable: -len(users[variable])):
            start = max((ends[kernel] for kernel in users[variable]), default=_GAP)
            ends |= dict.fromkeys(users[variable], self._place(variable, start))
        return {kernel: aligned(end, _DYNAMIC_ALIGNMENT) for kernel, end in ends.items()}

    def name_of(self, function: Function) -> str:
        name = "".join(c if c.isalnum() and c.isascii() else "_" for c in function.name[:60])
        return f"f{self.functions[function]}_{name}"

    def address_of(self, variable: Variable) -> str:
        """A variable's address within its own state space, or a block's part of that, as C."""
        if variable.space == "global":
            return f"(u64)v{self.variables[variable]}"
        return "(u64)b->static_shared" if is_dynamic(variable) else f"{self._offsets[variable]}ull"

    def host_address_of(self, variable: Variable) -> str:
        base = {"const": "(u64)constants + ", "shared": "(u64)b->shared + "}.get(variable.space, "")
        return f"({base}{self.address_of(variable)})"

    def site(self, location: Location) -> int:
        """The number of the site for a stack of inlined calls."""
        if location not in self._stacks:
            # The innermost of the user's lines is blamed, or else the nearest of a library's.
            nearest = min(location, key=lambda line: self._distance(line.file))
            site = self._site_of(location[0])
            if len(location) > 1:
                blamed = _number(self._sites, self._site_of(nearest))
                site = site._replace(inlined_at=self.site(location[1:]), blamed=blamed)
            self._stacks[location] = _number(self._sites, site)
        return self._stacks[location]

    def _site_of(self, line: Line) -> _Site:
        in_library = self._distance(line.file) > 0
        name = posixpath.basename(line.file) if in_library else line.file
        return _Site(f"{name}:{line.number}", in_library)

    def is_users(self, location: Location) -> bool:
        return any(not self._distance(line.file) for line in location)

    def check(
        self,
        space: str,
        origins: tuple[Origin, ...],
        alignment: int,
        accesses: Sequence[Access],
        reaches_peers: bool = False,
    ) -> tuple[int, int]:
        """Add a check. Returns its number, and the number of its window."""
        span = max(access.offset + access.width for access in accesses)
        writes = any("WRITES" in access.flags for access in accesses)
        # A window caches one range of addresses, so only checks with one and the same origin share.
        key = (space, origins, alignment, span, writes) if len(origins) == 1 else len(self._checks)
        window = _number(self._windows, key)
        if origins not in self._first_origins:
            self._first_origins[origins] = len(self._origins)
            self._origins += origins
        self._checks.append(
            c_struct(
                window=window,
                first_access=len(self._accesses),
                access_count=len(accesses),
                first_origin=self._first_origins[origins],
                origin_count=len(origins),
                span=span,
                alignment=alignment,
                space=space,
                reaches_peers=reaches_peers,
            )
        )
        self._accesses += accesses
        return len(self._checks) - 1, window

    def storage(self) -> Iterator[str]:
        """The C definitions of the variables' storage, which must precede the code."""
        yield f"static u8 constants[{self._constants_size}] __attribute__((aligned(1024)));"
        for variable, number in self.variables.items():
            if variable.space == "global":
                size, alignment = variable.size + _GAP, max(variable.alignment, 16)
                yield f"static u8 v{number}[{size}] __attribute__((aligned({alignment})));"

    def start(self) -> Iterator[str]:
        """The statements that give the variables their initial values."""
        for variable in self.variables:
            start = f"(u8*){self.host_address_of(variable)}"
            if data := variable.data.rstrip(b"\0"):
                yield f"__builtin_memcpy({start}, {c_string(data)}, {len(data)});"
            for offset, symbol, is_generic, size, skipped in variable.relocations:
                target = symbol.target
                if isinstance(target, Variable):
                    address = (self.host_address_of if is_generic else self.address_of)(target)
                else:
                    address = f"(u64){self.name_of(target)}" if target in self.functions else "0ull"
                value = f"({address} + {symbol.offset}) >> {8 * skipped}"
                yield f"*(u{8 * size}*)({start} + {offset}) = {value};"

    def definitions(self) -> Iterator[str]:
        yield c_array("Variable", "variables", map(self._variable_row, self.variables))
        yield c_array("Site", "sites", (_site_row(*pair) for pair in self._sites.items()))
        yield c_array("Origin", "origins", (c_struct(**each._asdict()) for each in self._origins))
        yield c_array("Check", "checks", self._checks)
        yield c_array("Access", "accesses", (c_struct(**each._asdict()) for each in self._accesses))

    @property
    def counts(self) -> dict[str, int]:
        """The lengths of the tables, by their fields in `Program`."""
        return {
            "variable_count": len(self.variables),
            "window_count": len(self._windows),
            "access_count": len(self._accesses),
            "site_count": len(self._sites),
        }

    def _variable_row(self, variable: Variable) -> str:
        name = demangle(without_private_prefix(variable.name)).rpartition("::")[2]
        address = f"v{self.variables[variable]}"
        if is_dynamic(variable):
            address = "0"
        elif variable.space != "global":
            base = "constants + " if variable.space == "const" else "(u8*)"
            address = base + self.address_of(variable)
        return c_struct(
            symbol=c_string(variable.name),
            name=c_string(name),
            address=address,
            size=variable.size,
            space=variable.space.upper(),
            is_dynamic=is_dynamic(variable),
        )


def _site_row(site: _Site, number: int) -> str:
    return c_struct(
        name=c_string(site.name),
        inlined_at=site.inlined_at,
        blamed=number if site.blamed is None else site.blamed,
        in_library=site.in_library,
    )

"""A PTX module as records. Names and terms follow NVIDIA's PTX ISA."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

SPACES = ("global", "shared", "local", "const", "param")

# The width of each type, in bits.
TYPES = {
    **{f"{kind}{bits}": bits for kind in "bus" for bits in (8, 16, 32, 64)},
    "pred": 1,
    "b1": 1,
    "u2": 2,
    "s2": 2,
    "u4": 4,
    "s4": 4,
    "b128": 128,
    "u16x2": 32,
    "s16x2": 32,
    "f16": 16,
    "f16x2": 32,
    "bf16": 16,
    "bf16x2": 32,
    "tf32": 32,
    "f32": 32,
    "f64": 64,
    "e4m3": 8,
    "e5m2": 8,
    "e4m3x2": 16,
    "e5m2x2": 16,
    "f32x2": 64,
}


class Line(NamedTuple):
    file: str
    number: int


# An instruction's source line, followed by each call site that it was inlined through.
Location = tuple[Line, ...]


@dataclass(eq=False)
class Register:
    name: str
    type: str


class Negation(NamedTuple):
    """`!%p`"""

    register: Register


class Part(NamedTuple):
    """`%r1.b0` or `%r1.h10`: the bytes or halves that a video instruction selects."""

    register: Register
    selector: str


class Special(NamedTuple):
    """A register such as `%tid.x`. Its name has no `%`."""

    name: str


class Immediate(NamedTuple):
    value: int | float
    type: str = ""  # f32 or f64, if `value` is the bits of one


@dataclass(eq=False)
class Variable:
    """A variable. Its initial value is parsed when it is first asked for."""

    name: str
    space: str
    size: int
    alignment: int
    linkage: str = ""
    initialiser: str = field(default="", repr=False)
    read: Callable[[], tuple[bytes, list[Relocation]]] | None = field(default=None, repr=False)
    span: slice | None = None  # where its module's text declares it, unless a function does

    @functools.cached_property
    def _value(self) -> tuple[bytes, list[Relocation]]:
        return self.read() if self.read else (b"", [])

    @property
    def data(self) -> bytes:
        """Its initial bytes. The rest is zero."""
        return self._value[0]

    @property
    def relocations(self) -> list[Relocation]:
        return self._value[1]


class Relocation(NamedTuple):
    """An address in an initialiser: `size` bytes of it, from byte `skipped`, go at `offset`."""

    offset: int
    target: Symbol
    is_generic: bool
    size: int
    skipped: int = 0


@dataclass(eq=False)
class Symbol:
    """The address of a variable or a function. `target` is set once its definition is found."""

    name: str
    offset: int = 0
    target: Variable | Function | None = None


@dataclass(eq=False)
class Label:
    name: str
    position: int = 0  # the index of the instruction that follows the label
    targets: tuple[Label, ...] = ()  # set for the label of a `.branchtargets` list


class Address(NamedTuple):
    """`[base+offset]`"""

    base: Register | Symbol | None
    offset: int


class Group(NamedTuple):
    """`{a, b}`, `(a, b)` or `a|b`."""

    items: tuple[Operand, ...]


class Other(NamedTuple):
    """The sink `_`, or an operand that nothing here understands, such as a texture's."""

    text: str
    names: tuple[Register | Symbol, ...] = ()  # all that the text may refer to


Operand = (
    Register | Negation | Part | Special | Immediate | Symbol | Label | Address | Group | Other
)

SINK = Other("_")

# Our variable name for the shared memory that a GPU reserves for cooperative groups.
RESERVED = "reserved shared memory"

# The opcodes whose first operand is not a result register, except with `.red`.
_WITHOUT_RESULT = {"bar", "barrier", "brx", "call", "nanosleep", "pmevent", "setmaxnreg"}


@dataclass(eq=False)
class Instruction:
    opcode: str
    modifiers: tuple[str, ...]  # including the types
    operands: tuple[Operand, ...]
    guard: Register | Negation | None = None
    location: Location = ()
    carry: Register | None = None  # the carry flag, if the instruction reads or writes it
    end: int = 0  # its end's offset in the module's text

    def __str__(self) -> str:
        return ".".join((self.opcode, *self.modifiers))

    def has(self, *modifiers: str) -> str:
        """The instruction's first modifier that is among `modifiers`, or ""."""
        return next((modifier for modifier in self.modifiers if modifier in modifiers), "")

    @property
    def types(self) -> list[str]:
        return [modifier for modifier in self.modifiers if modifier in TYPES]

    @property
    def type(self) -> str:
        return next((modifier for modifier in self.modifiers if modifier in TYPES), "")

    @property
    def spaces(self) -> list[str]:
        """The state spaces among the modifiers, without suffixes such as `::cta`."""
        stems = (modifier.partition("::")[0] for modifier in self.modifiers)
        return [stem for stem in stems if stem in SPACES]

    @property
    def addresses(self) -> list[Address]:
        return [operand for operand in self.operands if isinstance(operand, Address)]

    @property
    def has_result(self) -> bool:
        if not self.operands or isinstance(self.operands[0], Address):
            return False
        return self.opcode not in _WITHOUT_RESULT or "red" in self.modifiers

    @property
    def results(self) -> list[Register]:
        registers = list(registers_in(self.operands[0])) if self.has_result else []
        return [*registers, self.carry] if self.carry and "cc" in self.modifiers else registers

    @property
    def inputs(self) -> list[Register]:
        accumulates = self.opcode == "wgmma"  # into its result
        read = (*self.operands[self.has_result and not accumulates :], self.guard)
        registers = [register for operand in read for register in registers_in(operand)]
        return [*registers, self.carry] if self.carry and self.opcode.endswith("c") else registers


class Body(NamedTuple):
    variables: list[Variable]
    instructions: list[Instruction]


@dataclass(eq=False)
class Function:
    """A kernel or a device function. Its body is parsed when it is first asked for."""

    name: str
    is_kernel: bool
    linkage: str
    results: list[Variable]
    parameters: list[Variable]
    span: slice  # where its module's text defines it, or else declares it
    code: str = field(default="", repr=False)  # the text of its body, with the braces
    read: Callable[[], Body] | None = field(default=None, repr=False)
    # Those between its parameters and its body, such as {"maxntid": (128, 1, 1)}.
    directives: Mapping[str, tuple[int, ...]] = field(default_factory=dict)

    @property
    def is_defined(self) -> bool:
        return bool(self.code)

    @functools.cached_property
    def _body(self) -> Body:
        return self.read() if self.read else Body([], [])

    @functools.cached_property
    def variables(self) -> list[Variable]:
        """The variables that its body declares."""
        return self._body.variables

    @functools.cached_property
    def body(self) -> list[Instruction]:
        return self._body.instructions


class Fault(NamedTuple):
    """Text that the parser does not understand, and so kept as a whole."""

    offset: int
    cause: str


@dataclass(eq=False)
class Module:
    text: str = field(repr=False)
    variables: dict[str, Variable] = field(default_factory=dict)
    functions: dict[str, Function] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # by the number that a `.loc` gives
    sections: dict[str, slice] = field(default_factory=dict)  # where the data of each is
    # These two grow as bodies and initial values are parsed.
    symbols: list[Symbol] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    # The definitions that all modules can see, which `Program` sets.
    exported: Mapping[str, Variable | Function] = field(default_factory=dict)

    def resolve(self, name: str) -> Variable | Function | None:
        declared = self.variables.get(name) or self.functions.get(name)
        if declared and not declared.linkage:
            return declared
        return self.exported.get(name, declared)

    def bind(self, symbol: Symbol) -> Symbol:
        """Resolve a symbol now, and record it so that `Program` can resolve it again."""
        symbol.target = self.resolve(symbol.name)
        self.symbols.append(symbol)
        return symbol


def items_of(operand: Operand) -> tuple[Operand, ...]:
    return operand.items if isinstance(operand, Group) else (operand,)


def leaves_of(operand: Operand | None) -> Iterator[Operand]:
    """The simple operands inside any groups, addresses, negations and selectors."""
    if isinstance(operand, Group):
        for item in operand.items:
            yield from leaves_of(item)
    elif isinstance(operand, Address):
        yield from leaves_of(operand.base)
    elif operand is not None:
        yield operand.register if isinstance(operand, Negation | Part) else operand


def names_in(operand: Operand) -> Iterator[Register | Symbol]:
    """Every register and symbol in an operand, even in one that is not understood."""
    for leaf in leaves_of(operand):
        if isinstance(leaf, Other):
            yield from leaf.names
        elif isinstance(leaf, Register | Symbol):
            yield leaf


def registers_in(operand: Operand | None) -> Iterator[Register]:
    return (leaf for leaf in leaves_of(operand) if isinstance(leaf, Register))

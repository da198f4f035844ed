"""Which arrays and variables each address in a kernel may be derived from.

The analysis is flow-insensitive. Adding an integer to a pointer keeps its origin. Any other value,
such as one loaded from memory, may be an index or an address. It counts as an index where it is
added to a pointer, and otherwise as "foreign": an address of unknown memory.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from typing import NamedTuple

from aotc.binary.ctype import Argument, Array, CType, Pointer, Struct
from aotc.ptx.opcodes import is_known
from aotc.ptx.program import CallSite, Program
from aotc.ptx.syntax import (
    TYPES,
    Address,
    Function,
    Immediate,
    Instruction,
    Operand,
    Other,
    Register,
    Special,
    Symbol,
    Variable,
    items_of,
    names_in,
)


class PointerArgument(NamedTuple):
    """A pointer among a kernel's arguments: `offset` bytes into the argument at `position`."""

    position: int
    offset: int


def pointer_arguments(arguments: Sequence[Argument]) -> dict[PointerArgument, Pointer]:
    """The pointers that a kernel's signature declares, including those in structs and arrays."""
    return {
        PointerArgument(position, offset): pointer
        for position, each in enumerate(arguments)
        for offset, pointer in _pointers(each.type)
    }


def _pointers(kind: CType) -> list[tuple[int, Pointer]]:
    """Each with its offset."""
    match kind:
        case Pointer():
            return [(0, kind)]
        case Struct():
            return [(f.offset + offset, p) for f in kind.fields for offset, p in _pointers(f.type)]
        case Array():
            inner, step = _pointers(kind.element), kind.element.size
            return [(step * n + offset, p) for offset, p in inner for n in range(kind.count)]
    return []


HEAP, GRID_WORKSPACE = "heap", "grid workspace"
Origin = PointerArgument | Variable | str


class Origins(NamedTuple):
    known: frozenset[Origin]
    is_foreign: bool

    def merged(self, other: Origins) -> Origins:
        return Origins(self.known | other.known, self.is_foreign or other.is_foreign)

    @property
    def sole(self) -> Origin | None:
        return next(iter(self.known)) if len(self.known) == 1 and not self.is_foreign else None


_UNKNOWN = "unknown"
_OFFSETTING = ("add", "addc", "and", "bfi", "lop3", "mad", "or", "sub", "xor")
_COPYING = ("cvt", "cvta", "mapa", "max", "min", "mov", "selp", "shfl", "slct")


class _Rule(NamedTuple):
    """`result` inherits the origins of `sources`. With `offsets`, some sources may be indices."""

    result: Hashable
    sources: tuple[Hashable, ...]
    offsets: bool


class Analysis:
    """The pointer analysis of one kernel, and of every function that it reaches.

    `pointers` are those that its signature declares. The graph's nodes are the registers, and
    the parameters of calls.
    """

    def __init__(
        self, program: Program, kernel: Function, pointers: Collection[PointerArgument]
    ) -> None:
        self.program, self._kernel = program, kernel
        reached = program.reached_from([kernel])
        self.functions = [each for each in reached if isinstance(each, Function)]
        self.pointers = {*pointers, *_used_as_pointers(kernel)}
        self._known: defaultdict[Hashable, frozenset[Origin]] = defaultdict(frozenset)
        self._foreign: set[Hashable] = {_UNKNOWN}
        self._rules: list[_Rule] = []
        self._subtractions: list[tuple[Hashable, Hashable, Hashable]] = []
        for function in self.functions:
            for instruction in function.body:
                self._read(instruction)
        self._propagate(self._join)
        self._settle_differences()
        self._propagate(self._taint)

    def of(self, address: Address) -> Origins:
        node = self._node(address.base)
        known = self._known[node]
        return Origins(known, node in self._foreign or not known)

    def _node(self, operand: Operand | None) -> Hashable:
        """The graph node for an operand, or None for a constant."""
        if isinstance(operand, Symbol) and isinstance(operand.target, Variable):
            return self._pointer_to(operand.target)
        if isinstance(operand, Special):
            is_workspace = operand.name in ("envreg1", "envreg2")
            return self._pointer_to(GRID_WORKSPACE) if is_workspace else _UNKNOWN
        if isinstance(operand, Other) and operand.names:
            return _UNKNOWN
        return operand if isinstance(operand, Register) else None

    def _pointer_to(self, origin: Origin) -> Hashable:
        self._known["pointer to", origin] = frozenset([origin])
        return "pointer to", origin

    def _flow(self, result: Hashable, *sources: Hashable, offsets: bool = False) -> None:
        if known := tuple(source for source in sources if source is not None):
            self._rules.append(_Rule(result, known, offsets))

    def _read(self, instruction: Instruction) -> None:
        opcode, operands = instruction.opcode, instruction.operands
        sources = [self._node(item) for operand in operands[1:] for item in items_of(operand)]
        base = instruction.addresses[0].base if instruction.addresses else None
        parameter = getattr(base, "target", None) if instruction.spaces == ["param"] else None
        is_integer = all(kind[0] in "bus" and TYPES[kind] >= 32 for kind in instruction.types)
        if not is_known(instruction):
            for name in (name for operand in operands for name in names_in(operand)):
                if isinstance(name, Register):  # any of them may be a result
                    self._flow(name, _UNKNOWN)
        elif opcode == "call":
            self._read_call(CallSite(instruction))
        elif parameter and opcode == "st":
            self._flow(parameter, *sources)
        elif parameter in self._kernel.parameters and instruction.type:
            for word, result in _parameter_words_read(self._kernel, instruction):
                is_pointer = word in self.pointers and instruction.type in ("b64", "u64", "s64")
                self._flow(result, self._pointer_to(word) if is_pointer else _UNKNOWN)
        else:
            if parameter and parameter not in self._kernel.parameters:
                sources = [parameter]
            elif opcode == "mad" and sources:
                sources = [sources[-1], _UNKNOWN]
            elif not (is_integer and opcode in (*_OFFSETTING, *_COPYING)) or _masks(instruction):
                sources = [_UNKNOWN]
            elif opcode in ("selp", "slct"):  # the last operand only chooses
                sources = sources[:2]
            elif opcode == "mapa":  # the same variable, in another block
                sources = sources[:1]
            elif opcode == "sub" and instruction.results and len(sources) > 1:
                self._subtractions.append((instruction.results[0], sources[0], sources[1]))
            for result in instruction.results:
                self._flow(result, *sources, offsets=opcode in _OFFSETTING)

    def _read_call(self, call: CallSite) -> None:
        for callee in self.program.callees(call):
            for ours, theirs in zip(call.arguments, callee.parameters, strict=False):
                self._flow(theirs, getattr(ours, "target", None))
            for ours, theirs in zip(call.results, callee.results, strict=False):
                outside = self._pointer_to(HEAP) if callee.name == "malloc" else _UNKNOWN
                self._flow(getattr(ours, "target", None), theirs if callee.is_defined else outside)

    def _join(self, rule: _Rule) -> bool:
        before = self._known[rule.result]
        self._known[rule.result] = before.union(*(self._known[source] for source in rule.sources))
        return len(self._known[rule.result]) > len(before)

    def _settle_differences(self) -> None:
        """Treat a difference of pointers into one array as an index, and others as foreign."""
        indices = set()
        for result, left, right in self._subtractions:
            if self._known[right]:
                self._foreign.add(result)
                if len(self._known[right]) == 1 and self._known[left] == self._known[right]:
                    indices.add((result, (left, right)))
        if indices:
            self._rules = [r for r in self._rules if (r.result, r.sources) not in indices]
            for rule in self._rules:
                self._known.pop(rule.result, None)
            for result, _ in indices:
                self._known.pop(result, None)
            self._propagate(self._join)

    def _taint(self, rule: _Rule) -> bool:
        pointers = (
            [source for source in rule.sources if self._known[source]] if rule.offsets else []
        )
        if rule.result in self._foreign or self._foreign.isdisjoint(pointers or rule.sources):
            return False
        self._foreign.add(rule.result)
        return True

    def _propagate(self, apply: Callable[[_Rule], bool]) -> None:
        """Apply the rules until none changes anything."""
        readers: defaultdict[Hashable, list[_Rule]] = defaultdict(list)
        for rule in self._rules:
            for source in rule.sources:
                readers[source].append(rule)
        waiting = self._rules[::-1]
        while waiting:
            rule = waiting.pop()
            if apply(rule):
                waiting += readers[rule.result]


def _masks(i: Instruction) -> bool:
    """Whether the instruction is an `and` that keeps only low bits, so yields no address."""
    masks = (x.value for x in i.operands if isinstance(x, Immediate) and i.opcode == "and")
    return any(0 <= mask < 1 << 24 for mask in masks)


def _parameter_words_read(
    kernel: Function, load: Instruction
) -> Iterator[tuple[PointerArgument, Operand]]:
    """For a load from a kernel parameter, yield each result with the word that it comes from."""
    if load.opcode == "ld" and load.addresses and load.type:
        base, offset = load.addresses[0]
        if isinstance(base, Symbol) and base.target in kernel.parameters:
            position = kernel.parameters.index(base.target)
            for index, result in enumerate(items_of(load.operands[0])):
                yield PointerArgument(position, offset + index * TYPES[load.type] // 8), result


def _used_as_pointers(kernel: Function) -> Iterator[PointerArgument]:
    """The words that the code converts to global pointers, as inside an opaque struct."""
    converted = {
        register
        for each in kernel.body
        if each.opcode == "cvta" and each.has("to") and each.spaces == ["global"]
        for register in each.inputs
    }
    loads = (pair for each in kernel.body for pair in _parameter_words_read(kernel, each))
    return (word for word, result in loads if result in converted)

"""`Program`: modules whose symbols are resolved, and what each kernel can reach."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence

from aotc.ptx.declarations import opaque_variable
from aotc.ptx.literals import section_data
from aotc.ptx.opcodes import is_known
from aotc.ptx.syntax import (
    SINK,
    Function,
    Group,
    Instruction,
    Location,
    Module,
    Operand,
    Symbol,
    Variable,
    names_in,
)
from aotc.ptx.tokens import words

# Linkage precedence: where several modules define a name, the highest wins.
_STRENGTH = {"visible": 3, "common": 2, "weak": 1}


class CallSite:
    """The parts of a `call`."""

    def __init__(self, instruction: Instruction) -> None:
        operands = list(instruction.operands)
        has_results = len(operands) > 1 and isinstance(operands[0], Group)
        self.results = _listed(operands.pop(0)) if has_results else ()
        self.target = operands.pop(0) if operands else SINK
        self.arguments = _listed(operands[0]) if operands else ()

    @property
    def callee(self) -> Function | None:
        """The called function, or None for a call through a pointer."""
        target = self.target.target if isinstance(self.target, Symbol) else None
        return target if isinstance(target, Function) else None


def _listed(operand: Operand) -> tuple[Operand, ...]:
    return operand.items if isinstance(operand, Group) else ()


class Program:
    def __init__(self, modules: Sequence[Module]) -> None:
        self.modules = modules
        exported: dict[str, Variable | Function] = {}
        for module in modules:
            definitions: dict[str, Variable | Function] = {**module.variables, **module.functions}
            for name, definition in definitions.items():
                rival = exported.get(name)
                is_defined = not isinstance(definition, Function) or definition.is_defined
                if is_defined and _strength(definition) > (_strength(rival) if rival else 0):
                    exported[name] = definition
        for module in modules:
            module.exported = exported
            for symbol in module.symbols:
                symbol.target = module.resolve(symbol.name)
        self.module_of: dict[Variable | Function, Module] = {}
        for module in modules:
            self.module_of |= dict.fromkeys(module.variables.values(), module)
            self.module_of |= dict.fromkeys(module.functions.values(), module)
        self.mentions = functools.cache(self._mentions)
        self.references = functools.cache(self._references)
        self.candidates = functools.cache(self._candidates)

    @property
    def functions(self) -> list[Function]:
        return [each for each in self.module_of if isinstance(each, Function) and each.is_defined]

    @property
    def kernels(self) -> list[Function]:
        return [function for function in self.functions if function.is_kernel]

    def kernel(self, symbol: str) -> Function:
        """The kernel called `symbol` in the first module."""
        return self.modules[0].functions[symbol]

    def entry(self, symbol: str) -> Variable | Function:
        """`kernel`, or else a stand-in that reaches all that the kernel might."""
        module = self.modules[0]
        if found := module.resolve(symbol):
            return found
        stand_in = opaque_variable(module, symbol, module.text)
        self.module_of[stand_in] = module
        return stand_in

    def section(self, name: str) -> bytes:
        """The bytes of one of the first module's debug sections, which are none if it is absent."""
        module = self.modules[0]
        return section_data(module.text[module.sections[name]]) if name in module.sections else b""

    def reached_from(self, start: Iterable[Variable | Function]) -> list[Variable | Function]:
        """Everything reachable from `start`, including `start`. Taking an address counts too."""
        return _closure(start, self.mentions)

    def used_by(
        self, start: Variable | Function, *, launches: bool = True
    ) -> list[Variable | Function]:
        """`reached_from`, without what functions declare inside them, which saves parsing many.

        Without `launches`, it leaves out the kernels that `start` may launch.
        """

        def step(owner: Variable | Function) -> list[Variable | Function]:
            return [each for each in self.references(owner) if launches or not _is_kernel(each)]

        return _closure([start], step)

    def is_recursive(self, kernel: Function) -> bool:
        """Whether the kernel reaches a function that calls itself, directly or not."""

        def called(owner: Variable | Function) -> list[Function]:
            functions = (each for each in self.references(owner) if isinstance(each, Function))
            return [function for function in functions if not function.is_kernel]

        reached = _closure([kernel], called)
        return any(function in _closure(called(function), called) for function in reached)

    def uses_dynamic_shared(self, kernel: Variable | Function) -> bool:
        return any(
            isinstance(each, Variable)
            and (each.space, each.linkage) == ("shared", "extern")
            and not each.size
            for each in self.used_by(kernel, launches=False)
        )

    def waits_for_predecessor(self, kernel: Variable | Function) -> bool:
        """Whether it has a `griddepcontrol.wait` in any function that it reaches."""
        functions = [f for f in self.used_by(kernel, launches=False) if isinstance(f, Function)]
        return any("griddepcontrol.wait" in function.code for function in functions)

    def at_line(self, line: int) -> tuple[Function | None, Location]:
        """The function around a line of the PTX, and the source lines that it came from."""
        offset = sum(len(text) + 1 for text in self.modules[0].text.split("\n")[: line - 1])
        for function in self.functions:
            if function.span.start <= offset < function.span.stop:
                is_in_body = offset >= function.span.stop - len(function.code)
                later = (i.location for i in function.body if is_in_body and i.end > offset)
                return function, next(later, ())
        return None, ()

    @functools.cached_property
    def pointed_to(self) -> list[Function]:
        """The functions whose address is taken: the possible targets of an indirect call."""
        taken: list[Variable | Function | None] = []
        for owner in self.module_of:
            if not any(isinstance(each, Function) for each in self.candidates(owner)):
                continue
            if isinstance(owner, Variable):
                taken += [relocation.target.target for relocation in owner.relocations]
            else:
                others = (each for each in owner.body if each.opcode != "call")
                taken += [symbol.target for each in others for symbol in _symbols(each)]
        return [f for f in dict.fromkeys(taken) if isinstance(f, Function) and not f.is_kernel]

    def callees(self, call: CallSite) -> list[Function]:
        """A call's possible targets. An indirect call matches by parameter and result sizes."""
        if call.callee:
            return [call.callee]
        return [
            function
            for function in self.pointed_to
            if _fit(call.results, function.results) and _fit(call.arguments, function.parameters)
        ]

    def _mentions(self, owner: Variable | Function) -> list[Variable | Function]:
        if isinstance(owner, Variable):
            found = [relocation.target.target for relocation in owner.relocations]
        else:
            found = [symbol.target for each in owner.body for symbol in _symbols(each)]
            found += [f for call in calls_in(owner) for f in self.callees(call)]
            if not all(map(is_known, owner.body)):  # it may be a kind of call
                found += self.pointed_to
        return [target for target in dict.fromkeys(found) if target]

    def _references(self, owner: Variable | Function) -> list[Variable | Function]:
        """The module-level variables and functions among the owner's mentions."""
        if self.candidates(owner) or (isinstance(owner, Function) and self.pointed_to):
            return [each for each in self.mentions(owner) if each in self.module_of]
        return []

    def _candidates(self, owner: Variable | Function) -> set[Variable | Function]:
        """The module-level names that the owner's text spells: a superset of those it uses."""
        module = self.module_of[owner]
        text = owner.initialiser if isinstance(owner, Variable) else owner.code
        found = words(text)
        names = (module.variables.keys() & found) | (module.functions.keys() & found)
        return {target for target in map(module.resolve, names) if target}


def _fit(operands: Sequence[Operand], parameters: Sequence[Variable]) -> bool:
    """Whether a call's operands may be these parameters. One of unknown size may be any."""
    passed = (each.target if isinstance(each, Symbol) else None for each in operands)
    return len(operands) == len(parameters) and all(
        ours.size == theirs.size
        for ours, theirs in zip(passed, parameters, strict=True)
        if isinstance(ours, Variable) and ours.size and theirs.size
    )


def _closure(
    start: Iterable[Variable | Function],
    step: Callable[[Variable | Function], Iterable[Variable | Function]],
) -> list[Variable | Function]:
    reached = list(dict.fromkeys(start))
    seen = set(reached)
    for each in reached:  # a worklist, which grows during the loop
        new = [other for other in step(each) if other not in seen]
        seen.update(new)
        reached += new
    return reached


def _is_kernel(declared: Variable | Function) -> bool:
    return isinstance(declared, Function) and declared.is_kernel


def calls_in(function: Function) -> list[CallSite]:
    return [CallSite(instruction) for instruction in function.body if instruction.opcode == "call"]


def _strength(owner: Variable | Function) -> int:
    return _STRENGTH.get(owner.linkage, 0)


def _symbols(instruction: Instruction) -> Iterator[Symbol]:
    names = (name for operand in instruction.operands for name in names_in(operand))
    return (name for name in names if isinstance(name, Symbol))

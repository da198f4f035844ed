"""`Program`: modules whose symbols are resolved, and what each kernel can reach."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence

from aotc.ptx.syntax import (
    Function,
    Group,
    Instruction,
    Module,
    Operand,
    Symbol,
    Variable,
    leaves_of,
)

# Linkage precedence: where several modules define a name, the highest wins.
_STRENGTH = {"visible": 3, "common": 2, "weak": 1}


class Call:
    """The parts of a `call`."""

    def __init__(self, instruction: Instruction) -> None:
        operands = list(instruction.operands)
        self.results = _listed(operands.pop(0)) if isinstance(operands[0], Group) else ()
        self.target = operands.pop(0)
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
            for name, own in definitions.items():
                rival = exported.get(name)
                is_defined = not isinstance(own, Function) or own.is_defined
                if is_defined and _strength(own) > (_strength(rival) if rival else 0):
                    exported[name] = own
        self._exported = exported
        for module in modules:
            for symbol in module.symbols:
                symbol.target = self.resolve(module, symbol.name)
        self.mentions = functools.cache(self._mentions)

    def resolve(self, module: Module, name: str) -> Variable | Function | None:
        own = module.variables.get(name) or module.functions.get(name)
        return own if own and not own.linkage else self._exported.get(name, own)

    def kernel(self, symbol: str) -> Function:
        """The kernel called `symbol` in the first module."""
        return self.modules[0].functions[symbol]

    def reached_from(self, start: Iterable[Variable | Function]) -> list[Variable | Function]:
        """Everything reachable from `start`, including `start`. Taking an address counts too."""
        reached = list(dict.fromkeys(start))
        seen = set(reached)
        for each in reached:  # a worklist, which grows during the loop
            new = [other for other in self.mentions(each) if other not in seen]
            seen.update(new)
            reached += new
        return reached

    @functools.cached_property
    def pointed_to(self) -> list[Function]:
        """The functions whose address is taken: the possible targets of an indirect call."""
        taken: list[Variable | Function | None] = []
        for module in self.modules:
            for variable in module.variables.values():
                taken += [relocation.target.target for relocation in variable.relocations]
            for function in module.functions.values():
                for instruction in function.body:
                    if instruction.opcode == "mov":
                        taken += [symbol.target for symbol in _symbols(instruction)]
        return [f for f in dict.fromkeys(taken) if isinstance(f, Function) and not f.is_kernel]

    def callees(self, call: Call) -> list[Function]:
        """A call's possible targets. An indirect call matches by parameter and result counts."""
        if call.callee:
            return [call.callee]
        counts = len(call.results), len(call.arguments)
        return [f for f in self.pointed_to if (len(f.results), len(f.parameters)) == counts]

    def _mentions(self, owner: Variable | Function) -> list[Variable | Function]:
        if isinstance(owner, Variable):
            found = [relocation.target.target for relocation in owner.relocations]
        else:
            found = [symbol.target for each in owner.body for symbol in _symbols(each)]
            found += [f for call in calls_in(owner) for f in self.callees(call)]
        return [target for target in dict.fromkeys(found) if target]


def calls_in(function: Function) -> list[Call]:
    return [Call(instruction) for instruction in function.body if instruction.opcode == "call"]


def _strength(owner: Variable | Function) -> int:
    return _STRENGTH.get(owner.linkage, 0)


def _symbols(instruction: Instruction) -> Iterator[Symbol]:
    leaves = (leaf for operand in instruction.operands for leaf in leaves_of(operand))
    return (leaf for leaf in leaves if isinstance(leaf, Symbol))

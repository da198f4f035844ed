"""`Slots`: a kernel's contract for one list of arguments, with a position for each value."""

from __future__ import annotations

import dataclasses
import graphlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TypeVar

from aotc.binary.ctype import Argument, Struct
from aotc.codegen.members import Member, fields_of, is_tensor_map, member
from aotc.codegen.model import BuiltVariant
from aotc.codegen.names import argument_names
from aotc.manifest.expressions import Expression
from aotc.manifest.keys import Key
from aotc.manifest.model import Kernel

T = TypeVar("T")


class Slots:
    """A contract for one signature. Tables use Python names, and omit what the signature lacks."""

    def __init__(self, kernel: Kernel, arguments: tuple[Argument, ...]) -> None:
        self.kernel, self.arguments = kernel, arguments
        self.members: dict[str, Member] = {}  # those looked up so far, by each spelling
        contract, resolved = kernel.contract, self._resolved
        self.shapes = {
            name: dataclasses.replace(shape, dimensions=tuple(map(resolved, shape.dimensions)))
            for name, shape in self._present(contract.shapes).items()
        }
        self.outputs = self._present(contract.outputs)
        self.computed = {n: resolved(e) for n, e in self._present(contract.computed).items()}
        self.requires = list(map(resolved, contract.requires))
        self.select = {name: resolved(rule) for name, rule in contract.select.items()}
        launch = {**kernel.shape, "tune_key": kernel.tune_key}
        self.launch = {option: list(map(resolved, parts)) for option, parts in launch.items()}
        # The bare names in `shapes`, and the subset that an input array's shape binds.
        self.symbols = self._bare_names(self.shapes)
        self.bound = self._bare_names(name for name in self.shapes if name not in self.outputs)

    @property
    def expressions(self) -> list[Expression]:
        dimensions = (each for shape in self.shapes.values() for each in shape.dimensions)
        launch = (each for parts in self.launch.values() for each in parts)
        return [
            *dimensions,
            *self.requires,
            *self.computed.values(),
            *self.select.values(),
            *launch,
        ]

    def member(self, name: str) -> Member | None:
        if name not in self.members and (found := member(self.arguments, name)):
            self.members[name] = self.members[found.name] = found
        return self.members.get(name)

    def python_name(self, name: str) -> str:
        found = self.member(name)
        return found.name if found else name

    def names(self) -> list[str]:
        """The slots' names: the arguments, and then the fields, symbols and constants."""
        read = (n for e in self.expressions for n in (*e.names, *e.arrays))
        named = [*self.shapes, *self.computed, *self.symbols]
        named += [self.python_name(name) for name in read if name not in self.kernel.params]
        return list(dict.fromkeys([*argument_names(self.arguments), *named]))

    def positions(self) -> dict[str, int]:
        """The slot index of each name that expressions read, other than params."""
        slots = {name: at for at, name in enumerate(self.names())}
        read = (n for e in self.expressions for n in (*e.names, *e.arrays))
        return {n: slots[self.python_name(n)] for n in read if n not in self.kernel.params}

    def optional(self) -> list[Member]:
        """The arguments and fields that a call may omit, and structs whose fields all may be."""
        supplied = {*self.outputs, *self.computed, *filter(self.member, self.symbols)}
        owners = {
            name.rsplit(".", n)[0] for name in supplied for n in range(1, name.count(".") + 1)
        }
        for name in sorted(owners, key=len, reverse=True):
            if (owner := self.member(name)) and all(f.name in supplied for f in fields_of(owner)):
                supplied.add(name)
        return sorted((self.members[name] for name in supplied), key=lambda own: own.position)

    def rules(self) -> list[str]:
        """The params that a `select` rule or an array's shape determines, in dependency order.

        Raises graphlib.CycleError if any of the contract's values depends on itself.
        """
        params = self.kernel.params
        by_shape = [name for name in self.symbols if name in params and name not in self.select]
        graph = {
            name: self._direct_needs(name) for name in (*self.select, *self.computed, *self.outputs)
        }
        order = graphlib.TopologicalSorter(graph).static_order()
        return [*by_shape, *(name for name in order if name in self.select)]

    def needs(self, expressions: Iterable[Expression]) -> set[str]:
        """All the names that some expressions depend on, however indirectly."""
        found, waiting = set[str](), self._read_by(expressions)
        while waiting:
            if (name := waiting.pop()) not in found:
                found.add(name)
                waiting += self._direct_needs(name)
        return found

    def key_of(self, name: str) -> Key:
        """The manifest key that defines how `name` is computed."""
        return (self.select.get(name) or self.computed.get(name) or self.shapes[name]).key

    def _direct_needs(self, name: str) -> list[str]:
        if name in self.outputs and name in self.shapes:
            return self._read_by(self.shapes[name].dimensions)
        rule = self.select.get(name) or self.computed.get(name)
        return self._read_by([rule] if rule else [])

    def _read_by(self, expressions: Iterable[Expression]) -> list[str]:
        return [self.python_name(n) for e in expressions for n in (*e.names, *e.arrays)]

    def _present(self, table: Mapping[str, T]) -> dict[str, T]:
        """The table's entries that this signature has, by Python name and in C order."""
        found = [(own, entry) for name, entry in table.items() if (own := self.member(name))]
        return {own.name: entry for own, entry in sorted(found, key=lambda pair: pair[0].position)}

    def _resolved(self, expression: Expression) -> Expression:
        def is_struct(name: str) -> bool:
            found = self.member(name)
            return bool(found and isinstance(found.type, Struct) and not is_tensor_map(found.type))

        return expression.with_structs(is_struct)

    def _bare_names(self, arrays: Iterable[str]) -> list[str]:
        names = (each.bare_name for array in arrays for each in self.shapes[array].dimensions)
        # A dotted name is a field or a mistake, never a new symbol.
        known = (name for name in names if name and ("." not in name or self.member(name)))
        return list(dict.fromkeys(map(self.python_name, known)))


def varying_constants(variants: Sequence[BuiltVariant], params: Collection[str]) -> set[str]:
    """The constants that differ between variants which differ only in these params."""
    firsts: dict[tuple[object, ...], BuiltVariant] = {}
    varying = set()
    for built in variants:
        others = tuple(value for name, value in built.variant.params.items() if name not in params)
        first = firsts.setdefault(others, built).constants
        for target, own in built.constants.items():
            varying |= {name for name in own if own[name] != first.get(target, own)[name]}
    return varying

"""Lowering a kernel's table and one of its signatures to the runtime's `Contract`.

This is the only place where the manifest's names are resolved. It never fails: a name that is
nothing else becomes a symbol with no source, and pipeline/verify finds that in the result.
"""

from __future__ import annotations

import graphlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from aotc.binary.ctype import Argument, Struct
from aotc.codegen.contract_code import given_fields
from aotc.codegen.members import Member, fields_of, is_tensor_map, member
from aotc.codegen.names import argument_names
from aotc.manifest.contract import DEVICE_VALUES
from aotc.manifest.expressions import Formula
from aotc.manifest.keys import Key
from aotc.manifest.maps import MapEntry
from aotc.manifest.model import KernelTable
from aotc.runtime.contract import Contract, Expression, Map, Rule, Shape, Slot
from aotc.runtime.expressions import nodes

if TYPE_CHECKING:
    from aotc.runtime.expressions import Tree

T = TypeVar("T")

# The fields of a `Contract` and of a `Slot` that a launch can obey without a `Scope`. Any other
# that is set gives the call one, so a new key's checks run.
_WITHOUT_SCOPE = {
    "slots", "grid", "block", "cluster", "shared", "cooperative", "tune_key", "has_tuned_size",
    "dependent", "setup", "suppress", "name", "kind", "argument",
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class KernelInterface:
    """All that a caller must know of a kernel, for one signature."""

    arguments: tuple[Argument, ...]
    contract: Contract
    members: Mapping[int, Member]  # the type of each slot that is an argument or a field
    optional: tuple[Member, ...]  # what a call may omit, which includes whole structs
    strided: tuple[Member, ...]

    # The rest is for the build's checks.
    formulas: Mapping[Expression, Formula]  # where each expression came from
    keys: Mapping[tuple[str, int], Key]  # where a key such as "shapes" names a slot
    graph: Mapping[str, Sequence[str]]  # the names that each derived slot or ruled param reads
    tuned: frozenset[str]  # the tuned params, and the constants that change with them
    cycles: Sequence[Sequence[str]]  # in each, a name needs the next, and the last is the first

    def needs(self, expressions: Iterable[Expression]) -> set[str]:
        """The params and slots that some expressions depend on, however indirectly."""
        return _closure(self.graph, _read_by(expressions, self.contract.slots))


def lower(
    kernel: KernelTable, arguments: tuple[Argument, ...], tuned: Collection[str]
) -> KernelInterface:
    """`tuned` has the tuned params, and the constants that change with them."""
    lowering = _Lowering(kernel, arguments)
    lowering.add_passed_slots()
    return lowering.interface(tuned)


def lower_without_signature(kernel: KernelTable) -> Iterator[KernelInterface]:
    """Lower a table before a compile. Each name with an entry is an argument of an unknown type.

    A module's entries may each be about another of its kernels. So it gives an interface for each
    name, with that name as the only argument.
    """
    names = [
        name
        for name in dict.fromkeys(name for name, _ in kernel.contract.subjects)
        if name not in kernel.params and name not in kernel.contract.constants
    ]
    groups = [[name] for name in names] if kernel.is_module and names else [names]
    for group in groups:
        lowering = _Lowering(kernel, ())
        lowering.assume_arguments(group)
        yield lowering.interface(kernel.tune)


class _Lowering:
    def __init__(self, kernel: KernelTable, arguments: tuple[Argument, ...]) -> None:
        self._kernel, self._arguments = kernel, arguments
        self._slots: list[Slot] = []
        self._positions: dict[str, int] = {}  # by each spelling of a name
        self._members: dict[int, Member] = {}
        self._formulas: dict[Expression, Formula] = {}
        self._keys: dict[tuple[str, int], Key] = {}

    def interface(self, tuned: Collection[str]) -> KernelInterface:
        kernel, written, slots = self._kernel, self._kernel.contract, self._slots

        for position, shape in self._by_slot(written.shapes):
            dimensions = [self._dimension(position, *pair) for pair in enumerate(shape.dimensions)]
            slots[position].shape = Shape(tuple(dimensions), shape.has_batch)
            self._keys["shapes", position] = shape.key
        for position, output in self._by_slot(written.outputs):
            slots[position].output = output.fill
            self._keys["outputs", position] = output.key
        for position, scratch in self._by_slot(written.scratch):
            slots[position].scratch = scratch.fill
            self._keys["scratch", position] = scratch.key
        for position, formula in self._by_slot(written.computed):
            slots[position].computed = self._computed(slots[position].name, formula)
        for position, entry in self._by_slot(written.maps):
            slots[position].map = self._map(entry)
            self._keys["maps", position] = entry.key
        requires = tuple(map(self._expression, written.requires))
        select = {param: self._expression(formula) for param, formula in written.select.items()}
        sizes = {option: self._size(option, parts) for option, parts in kernel.sizes.items()}
        tune_key = self._list(kernel.tune_key)

        graph = self._graph(select, sizes)
        order, cycles = _sorted(graph)
        for slot in slots:
            slot.is_tuned = not _closure(graph, [slot.name]).isdisjoint(tuned)
            read_by_map = _closure(graph, _read_by(slot.map.expressions if slot.map else (), slots))
            slot.has_tuned_map = not read_by_map.isdisjoint(tuned)
        read_by_sizes = _closure(graph, _read_by(sizes.values(), slots))
        contract = Contract(
            slots=tuple(slots),
            order=tuple(self._positions[name] for name in order if self._is_derived(name)),
            requires=requires,
            select=self._rules(select, order),
            grid=sizes.get("grid"),
            block=sizes.get("block"),
            cluster=sizes.get("cluster"),
            shared=sizes.get("shared"),
            cooperative=kernel.cooperative,
            dependent=kernel.dependent,
            setup=kernel.setup,
            suppress=kernel.suppress,
            tune_key=tune_key if kernel.tune and kernel.tune_key else None,
            has_tuned_size=bool(kernel.setup and tuned) or not read_by_sizes.isdisjoint(tuned),
        )
        contract.needs_scope = self._needs_scope(contract)
        strided = (member(self._arguments, name, through_arrays=True) for name in kernel.strided)
        return KernelInterface(
            arguments=self._arguments,
            contract=contract,
            members=self._members,
            optional=self._optional(),
            strided=tuple(filter(None, strided)),
            formulas=self._formulas,
            keys=self._keys,
            graph=graph,
            tuned=frozenset(tuned),
            cycles=cycles,
        )

    # Slots

    def assume_arguments(self, names: Iterable[str]) -> None:
        for name in names:
            self._add(Slot(name, "argument"))

    def add_passed_slots(self) -> None:
        """Number the arguments, and then the fields that the manifest names, in C order."""
        kernel = self._kernel
        names = [*argument_names(self._arguments), *(name for name, _ in kernel.contract.subjects)]
        for formula in kernel.formulas:
            tree = self._with_struct_fields(formula.tree)
            names += [node[1] for node in nodes(tree) if node[0] == "param"]
        found = {name: each for name in names if (each := member(self._arguments, name))}
        by_position = {each.position: each for each in found.values()}
        for position in sorted(by_position, key=lambda position: (len(position) > 1, position)):
            each, (argument, *fields) = by_position[position], position
            slot = Slot(each.name, "field" if fields else "argument", argument, tuple(fields))
            slot.offset = each.offset
            self._members[self._add(slot)] = each
        for spelling, each in found.items():
            self._positions.setdefault(spelling, self._positions[each.name])

    def _add(self, slot: Slot) -> int:
        self._positions[slot.name] = len(self._slots)
        self._slots.append(slot)
        return len(self._slots) - 1

    def _position(self, name: str) -> int:
        if name in self._positions:
            return self._positions[name]
        if name in self._kernel.params:
            return self._add(Slot(name, "param"))
        if name in self._kernel.contract.constants:
            return self._add(Slot(name, "constant"))
        return self._add(
            _device_slot(name, name) if name in DEVICE_VALUES else Slot(name, "symbol")
        )

    def _by_slot(self, table: Mapping[str, T]) -> list[tuple[int, T]]:
        """A key's entries, in C order. A module's kernel ignores those for what it lacks."""
        found = {
            self._positions[name]: entry
            for name, entry in table.items()
            if name in self._positions and self._slots[self._positions[name]].is_passed
        }
        return sorted(found.items(), key=lambda pair: self._slots[pair[0]].c_order)

    def _needs_scope(self, contract: Contract) -> bool:
        """Whether a call has values to check or to derive, beyond its arguments as they are."""
        given = {name for record in (contract, *contract.slots) for name, _ in given_fields(record)}
        read = {position for expression in self._formulas for position in expression.reads.values()}
        return (
            len(self._slots) > len(self._arguments)
            or not given <= _WITHOUT_SCOPE
            or any(is_tensor_map(self._members[position].type) for position in read)
        )

    def _optional(self) -> tuple[Member, ...]:
        supplied = {
            m.name: m for position, m in self._members.items() if self._slots[position].is_derived
        }
        owners = {
            name.rsplit(".", count)[0]
            for name in supplied
            for count in range(1, name.count(".") + 1)
        }
        for name in sorted(owners, key=len, reverse=True):  # inner structs first
            owner = member(self._arguments, name)
            if owner and all(field.name in supplied for field in fields_of(owner)):
                supplied[name] = owner
        return tuple(sorted(supplied.values(), key=lambda each: each.position))

    # Expressions

    def _expression(self, formula: Formula, tree: Tree | None = None) -> Expression:
        if tree is None:
            tree = self._with_slots(self._with_struct_fields(formula.tree))
        expression = Expression(formula.text, tree)
        self._formulas[expression] = formula
        return expression

    def _computed(self, name: str, formula: Formula) -> Expression:
        """In `sm_count = "sm_count"`, an argument gets the device's value that its name hides."""
        if name not in DEVICE_VALUES or name not in formula.names:
            return self._expression(formula)
        argument = self._positions[name]
        self._positions[name] = self._add(_device_slot(f"the device's {name}", name))
        expression = self._expression(formula)
        self._positions[name] = argument
        return expression

    def _map(self, entry: MapEntry) -> Map:
        return Map(
            tuple(map(self._expression, entry.box)),
            tuple(map(self._expression, entry.element_strides)),
            **{name: self._expression(formula) for name, formula in entry.modes.items()},
        )

    def _dimension(self, array: int, index: int, formula: Formula) -> Expression:
        """A dimension that is a bare name is a source of that name's value, even of a param's."""
        match self._with_struct_fields(formula.tree):
            # A dotted name is a field or a mistake, never a new symbol.
            case ("param", name) if "." not in name or name in self._positions:
                position = self._position(name)
                self._slots[position].sources += ((array, index),)
                return self._expression(formula, ("slot", position, name))
        return self._expression(formula)

    def _size(self, option: str, parts: Sequence[Formula]) -> Expression:
        return self._expression(parts[0]) if option == "shared" else self._list(parts, length=3)

    def _list(self, parts: Sequence[Formula], length: int = 0) -> Expression:
        """One expression for a list of them, padded with ones to `length`."""
        trees = [self._expression(part).tree for part in parts]
        padding = [1] * (length - len(trees))
        return Expression(", ".join(part.text for part in parts), ("list", *trees, *padding))

    def _with_struct_fields(self, tree: Tree) -> Tree:
        """Read `p.size` as a field, where the signature shows that `p` is a struct."""
        match tree:
            case ("size", ("param", name)) if found := member(self._arguments, name):
                if isinstance(found.type, Struct) and not is_tensor_map(found.type):
                    return "param", f"{name}.size"
            case (operator, *operands):
                return operator, *map(self._with_struct_fields, operands)
        return tree

    def _with_slots(self, tree: Tree) -> Tree:
        match tree:
            case ("param", name) if name not in self._kernel.params:
                return "slot", self._position(name), name
            case (operator, *operands):
                return operator, *map(self._with_slots, operands)
        return tree

    # Order

    def _graph(
        self, select: Mapping[str, Expression], sizes: Mapping[str, Expression]
    ) -> dict[str, list[str]]:
        slots = self._slots
        graph: dict[str, list[str]] = {slot.name: [] for slot in slots}
        for slot in slots:
            if slot.is_allocated and slot.shape:
                graph[slot.name] = _read_by(slot.shape.dimensions, slots)
            elif slot.computed:
                graph[slot.name] = _read_by([slot.computed], slots)
            elif slot.kind == "blocks_per_sm":  # any tuned param may change the registers
                of_block = (sizes[option] for option in ("block", "shared") if option in sizes)
                graph[slot.name] = [*_read_by(of_block, slots), *self._kernel.tune]
            elif slot.kind == "grid_blocks" and "grid" in sizes:
                graph[slot.name] = _read_by([sizes["grid"]], slots)
        return graph | {param: _read_by([rule], slots) for param, rule in select.items()}

    def _is_derived(self, name: str) -> bool:
        if name not in self._positions:
            return False
        slot = self._slots[self._positions[name]]
        return slot.is_derived or not slot.is_passed

    def _rules(self, select: Mapping[str, Expression], order: Sequence[str]) -> tuple[Rule, ...]:
        by_shape = [
            Rule(slot.name, Expression(slot.name, ("slot", position, slot.name)))
            for position, slot in enumerate(self._slots)
            if slot.kind == "param" and slot.name not in select
        ]
        return *by_shape, *(Rule(name, select[name]) for name in order if name in select)


def _device_slot(name: str, value: str) -> Slot:
    if value == "grid_blocks":
        return Slot(name, "grid_blocks")
    return Slot(name, "sm_count" if value == "sm_count" else "blocks_per_sm")


def _read_by(expressions: Iterable[Expression], slots: Sequence[Slot]) -> list[str]:
    return [
        node[1] if node[0] == "param" else slots[node[1]].name
        for expression in expressions
        for node in nodes(expression.tree)
        if node[0] in ("param", "slot")
    ]


def _closure(graph: Mapping[str, Sequence[str]], names: Iterable[str]) -> set[str]:
    found, waiting = set[str](), list(names)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += graph.get(name, ())
    return found


def _sorted(graph: Mapping[str, Sequence[str]]) -> tuple[list[str], list[list[str]]]:
    """The names, each after those that it needs, and the cycles that were cut to sort them."""
    remaining = dict(graph)
    cycles: list[list[str]] = []
    while True:
        try:
            return list(graphlib.TopologicalSorter(remaining).static_order()), cycles
        except graphlib.CycleError as error:
            names = error.args[1][:0:-1]
            start = names.index(min(names))  # so that a cycle always reads the same
            cycles.append([*names[start:], *names[: start + 1]])
            remaining |= dict.fromkeys(names, ())

"""An op's inputs: the kernel's arguments and struct fields that nothing else supplies."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from ...args.pointers import Pointer
from ...args.scalars import Boolean, Complex, Float, Integer, NarrowFloat
from ...args.structs import VECTOR_MEMBERS, Array, ComplexLayout, Layout
from ...config import LAUNCH_OPTIONS
from ...protocol import AnyKernel

if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence

    from ...args import CType
    from ...args.signature import Signature
    from ...contract import Contract
    from ..matching import Matcher
    from ..variant import Variant

_NUMBERS = {Boolean: "bool", Integer: "int", Float: "float", NarrowFloat: "float"}


class OpKernel(AnyKernel, Protocol):
    """What an op needs of a `Kernel`, whose module imports this one."""

    def _matcher(self) -> Matcher: ...
    def _variant(self, given: tuple[Any, ...]) -> Variant: ...


class Leaf(NamedTuple):
    """An argument or field, after structs are flattened. `types` has one for each signature."""

    name: str
    path: str  # as the manifest spells it
    types: Sequence[Any]

    @property
    def is_array(self) -> bool:
        return isinstance(self.types[0], Pointer)

    @property
    def is_written(self) -> bool:
        return self.is_array and not all(kind.const for kind in self.types)

    @property
    def records(self) -> list[Any]:
        """Those of its types that point to structs."""
        return [kind for kind in self.types if kind.elements[0][0] == "V"]

    @property
    def kinds(self) -> set[str]:
        """The op's types for it, such as "array", "int" or "float[]". "" means unsupported."""
        return set(map(_kind_of, self.types))


class Interface:
    """An op's inputs and outputs. `fixed` sets params, launch options and leaves for every call.

    If `inputs` lists the leaves that the op takes, all other struct fields are zero.
    """

    def __init__(
        self, kernel: OpKernel, inputs: Sequence[str] | None, fixed: Mapping[str, Any]
    ) -> None:
        self.matcher = kernel._matcher()
        table = self.matcher.table
        self.kernel, self.name = kernel, kernel.name
        self.settings = {n: v for n, v in fixed.items() if n in (*table.params, *LAUNCH_OPTIONS)}
        given = tuple(map(fixed.get, table.params))
        rows = [row for row in table.matching(given) if not row.pruned]
        if not rows:
            kernel._variant(given).signature  # noqa: B018 (which raises a PrunedError)
        # Replace a dtype, which has no stable text form, with the param's value that it matched.
        self.params = {
            n: v
            for n, v in zip(table.params, rows[0].values, strict=True)
            if fixed.get(n) is not None
        }
        self.settings |= self.params
        specs = [self.matcher.signatures[n] for n in dict.fromkeys(r.signature for r in rows)]
        self.signature, contract = specs[0].signature, specs[0].contract
        self.leaves = self._leaves([spec.signature for spec in specs])
        self.allocated = {slot.name: slot for slot in contract.slots if slot.is_allocated}
        arrays = [(x, self.allocated[x.path]) for x in self.leaves if x.path in self.allocated]
        self.outputs = [leaf for leaf, slot in arrays if slot.output]
        # The scratch that a framework could allocate: numbers, in a shape that tuning leaves alone.
        self.scratch = [
            leaf for leaf, slot in arrays if slot.scratch and not (slot.is_tuned or leaf.records)
        ]
        self.fixed = {name: value for name, value in fixed.items() if name not in self.settings}
        supplied = self._supplied(contract, inputs or ())
        self.inputs = [
            x for x in self.leaves if x.path not in supplied and x.name not in self.fixed
        ]
        if inputs is not None:
            self._choose(inputs)
        told = (leaf for leaf in self.leaves if leaf in self.inputs or leaf.name in fixed)
        # The order of such calls matters, and none may be dropped or merged.
        self.has_effect = any(row.has_effect for row in rows)
        self._writes_variables = any(row.writes_variables for row in rows)
        self.takes_integers = any("int" in kind for leaf in told for kind in leaf.kinds)
        self._check()

    def arguments(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Nest the values of leaves back into the kernel's arguments, by name."""
        found: dict[str, Any] = {}
        for leaf in self.leaves:
            if leaf.name in values:
                *owners, last = leaf.path.split(".")
                within = found
                for owner in owners:
                    within = within.setdefault(owner, {})
                within[last] = values[leaf.name]
        return found

    def _supplied(self, contract: Contract, inputs: Sequence[str]) -> set[str]:
        """The leaves that the manifest supplies.

        That excludes a size that appears only in the shapes of outputs and null pointers, since no
        input array can give it.
        """
        slots = contract.slots
        absent = {slot.name for slot in slots if slot.is_supplied}
        absent -= {leaf.path for leaf in self.leaves if leaf.name in inputs}
        absent |= {leaf.path for leaf in self.leaves if leaf.name in self.fixed}
        return {
            slot.name
            for slot in slots
            if slot.is_supplied or any(slots[array].name not in absent for array, _ in slot.sources)
        }

    def _leaves(self, signatures: Sequence[Signature]) -> list[Leaf]:
        flat = [
            dict(leaf for a in each for leaf in _flattened(a.name, a.type, each.optional))
            for each in signatures
        ]
        if len({tuple(leaves) for leaves in flat}) > 1:
            raise TypeError(
                f"{self.name}: its variants have different arguments. Give the params that choose "
                f"among them, from {', '.join(self.matcher.table.params)}"
            )
        names = {path: path.rpartition(".")[2] for path in flat[0]}
        uses = Counter([*names.values(), *self.matcher.table.params, *LAUNCH_OPTIONS])
        return [
            Leaf(name if uses[name] == 1 else path.replace(".", "_"), path, [f[path] for f in flat])
            for path, name in names.items()
        ]

    def _choose(self, names: Sequence[str]) -> None:
        chosen = list(map(self._leaf, names))
        if len({*names, *self.fixed}) < len(names) + len(self.fixed):
            raise TypeError(f"{self.name}: inputs: a name is given twice, or has a value too")
        for leaf in self.inputs:
            if leaf not in chosen and "." not in leaf.path:
                raise TypeError(f"{self.name}: inputs: add {leaf.name}, or give it as {leaf.name}=")
            if leaf not in chosen:
                self.fixed[leaf.name] = leaf.types[0].zero()
        self.inputs = chosen

    def _leaf(self, name: str) -> Leaf:
        leaves = {leaf.name: leaf for leaf in self.leaves}
        if name not in leaves:
            known = ", ".join([*leaves, *self.matcher.table.params])
            raise TypeError(f"{self.name}: there is no {name!r}; it has {known}")
        if leaves[name].path in self.allocated:
            role = "an output" if leaves[name] in self.outputs else "scratch"
            raise TypeError(f"{self.name}: {name} is {role}, which the op allocates")
        return leaves[name]

    def _check(self) -> None:
        for name, value in self.fixed.items():
            if self._leaf(name).is_array and value is not None:
                raise TypeError(f"{self.name}: {name}: a pointer can be fixed only as None")
        for name in {"stream", "device", "backend"} & {*self.settings}:
            raise TypeError(f"{self.name}: {name}: an op runs where its framework says")
        for leaf in self.inputs:
            if "" in leaf.kinds or (len(leaf.kinds) > 1 and leaf.kinds - {"bool", "int", "float"}):
                raise TypeError(
                    f"{self.name}: {leaf.name}: an op takes only arrays, numbers, and vectors of "
                    f"numbers. Give it a value when you make the op, as {leaf.name}="
                )
        for leaf in self.outputs:
            if records := leaf.records:
                raise TypeError(
                    f"{self.name}: {leaf.name} is an array of structs, which a framework cannot "
                    f'hold. In kernels.toml, add elements = {{ "{leaf.path}" = "uint8" }}, and end '
                    f"its shape in {records[0].item_size}"
                )
        writes_an_array = any(leaf.is_written for leaf in self.inputs)
        if not (self.outputs or writes_an_array or self._writes_variables):
            raise TypeError(
                f"{self.name}: it has no output and writes no array or variable, so a framework "
                "would drop its calls. Call the kernel itself"
            )


def _flattened(path: str, kind: CType, optional: frozenset[str]) -> Iterator[tuple[str, CType]]:
    """A vector is flattened too, if the manifest supplies any of its members."""
    members = [f"{path}.{name}" for name in VECTOR_MEMBERS]
    if type(kind) is Layout and kind.fields:
        for field in kind.fields:
            yield from _flattened(f"{path}.{field.name}", field.type, optional)
    elif isinstance(kind, Array) and optional.intersection(members):
        yield from ((member, kind.element) for member in members[: kind.count])
    else:
        yield path, kind


def _kind_of(kind: CType) -> str:
    if isinstance(kind, Pointer):
        return "array"
    if isinstance(kind, (Complex, ComplexLayout)):
        return "complex"
    if isinstance(kind, Array):
        item = _kind_of(kind.element)
        return f"{item}[]" if item in _NUMBERS.values() else ""
    return next((name for cls, name in _NUMBERS.items() if isinstance(kind, cls)), "")

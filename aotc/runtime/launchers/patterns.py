"""Matching a call's positional and keyword arguments to a kernel's signatures."""

from __future__ import annotations

from ..args import LEFT_OUT
from ..args.mapped import MappedArray
from ..args.pointers import Pointer
from ..args.structs import Layout
from ..config import LAUNCH_OPTIONS
from ..errors import ARGUMENT_ERRORS, with_context

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Sequence
    from typing import Any

    from ..args.signature import Signature
    from ..arrays.operands import Operands
    from ..spec import VariantSpec
    from .selection import Table


class CallPattern:
    """The cached matching for calls with the same params, positional count and keyword names."""

    def __init__(
        self, table: Table, given: tuple[Any, ...], count: int, named: Collection[str]
    ) -> None:
        self.options = [name for name in named if name in LAUNCH_OPTIONS]
        keywords = [name for name in named if name not in (*self.options, *table.params)]
        rows = table.matching(given)
        signatures = {row.signature: table.signatures[row.signature] for row in rows}
        self.order = keyword_order(signatures.values(), count, keywords)
        fitting = {
            number: signature
            for number, signature in signatures.items()
            if len(signature) >= count and signature.names[count:] == self.order
        }
        self._table = table
        self.given = given
        self._rows = [row for row in rows if row.signature in fitting]
        self._pointers = {
            position: n for each in fitting.values() for position, n in each.pointers.items()
        }
        # What reads the value at each of those. A map takes all that a pointer does, and more.
        self._readers: dict[int, Pointer] = {}
        for each in fitting.values():
            for position in each.pointers:
                if not isinstance(self._readers.get(position), MappedArray):
                    self._readers[position] = each.pointer_at(position)
        # The positions that are a pointer in some overloads, and a value in others.
        self._mixed = {
            position
            for position in self._pointers
            for s in fitting.values()
            if position not in s.pointers
        }
        self.is_mixed = bool(self._mixed)
        self.has_rules = any(given[table.params.index(name)] is None for name in table.ruled)
        # The pointers inside structs, each with a signature that has its layout.
        self._fields = {
            name: each
            for each in (fitting.values() if len(fitting) > 1 else ())
            for name in each.fields
            if isinstance(each[each.names.index(name.partition(".")[0])].type, Layout)
        }
        self._by_elements: dict[tuple[str | None, ...], Sequence[VariantSpec]] = {}

    def narrow(
        self, arguments: tuple[Any, ...], operands: Operands
    ) -> tuple[list[Any], Sequence[VariantSpec]]:
        """Read the array arguments. Returns the values, and the variants that take their dtypes.

        The list has one variant, unless the manifest's rules still have to choose.
        """
        values, elements = list(arguments), []
        for position, name in self._pointers.items():
            value, dtype = values[position], None
            is_read = type(value) is not int and value is not LEFT_OUT
            if is_read and (position not in self._mixed or _is_memory(value, operands)):
                try:
                    value = values[position] = self._readers[position].read(value, operands)
                except ARGUMENT_ERRORS as error:
                    raise with_context(error, name) from None
                dtype = None if isinstance(value, int) else value.dtype
            elements.append(dtype)
        for name, signature in self._fields.items():
            elements.append(_dtype_of_field(name, signature, values, operands))
        rows = self._by_elements.get(key := tuple(elements))
        if rows is None:
            rows = self._by_elements[key] = self._taking(key)
        return values, rows

    def _taking(self, elements: tuple[str | None, ...]) -> Sequence[VariantSpec]:
        table, in_fields = self._table, elements[len(self._pointers) :]
        rows = table.taking(self._rows, dict(zip(self._pointers, elements, strict=False)))
        rows = table.taking_fields(rows, dict(zip(self._fields, in_fields, strict=True)))
        if self.has_rules:
            return table.with_defaults(rows, self.given, skipped=table.ruled)
        return [table.choose(rows, self.given)]


def _is_memory(value: Any, operands: Operands) -> bool:
    """Whether a value is meant as a pointer. A NumPy array could also be a vector's values."""
    is_usable = operands.takes_host or not hasattr(value, "__array_interface__")
    return is_usable and operands.is_array(value)


def _dtype_of_field(
    name: str, signature: Signature, values: list[Any], operands: Operands
) -> str | None:
    position, path = signature.path_to(name)
    kind: Any = signature[position].type
    value = values[position]
    try:
        for field in path:
            kind, value = field.type, (kind.fields_of(value) or {}).get(field.name)
        return getattr(kind.read(value, operands), "dtype", None)
    except ARGUMENT_ERRORS:  # packing the struct reports this later, with the field's name
        return None


def keyword_order(
    signatures: Collection[Signature], count: int, keywords: Collection[str]
) -> tuple[str, ...]:
    """The parameter names after `count` positional arguments: `keywords` and omitted ones.

    Among the signatures that the call fits, the shortest wins. Raises TypeError if there is none,
    or if the shortest disagree.
    """
    orders = {
        each.names[count:]
        for each in signatures
        if len(each) >= count
        and {*each.names[count:]} - each.optional <= {*keywords} <= {*each.names[count:]}
    }
    fewest = [order for order in orders if len(order) == min(map(len, orders))]
    if len(fewest) == 1:
        return fewest[0]
    lists = {each.names: each.optional for each in signatures}
    expected = "expected the arguments " + " or ".join(
        f"({', '.join(f'{name}=...' if name in optional else name for name in names)})"
        for names, optional in lists.items()
    )
    for name in keywords:
        if not any(name in names for names in lists):
            raise TypeError(
                f"unexpected keyword {name!r}; {expected}, and the launch options are "
                f"{', '.join(LAUNCH_OPTIONS)}"
            )
    if len(lists) == 1:
        ((names, optional),) = lists.items()
        twice = [name for name in names[:count] if name in keywords]
        missing = [name for name in names[count:] if name not in (*keywords, *optional)]
        if twice or missing:
            problem = "given twice" if twice else "missing"
            raise TypeError(f"{', '.join(twice or missing)}: {problem}; {expected}")
    raise TypeError(expected)

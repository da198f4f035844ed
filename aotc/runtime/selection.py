"""Choosing a variant from the params that a call gives and the types of its arrays."""

from __future__ import annotations

from . import dtypes
from .pointers import Pointer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Sequence
    from typing import Any

    from .signature import Signature

    # A variant's param values, symbol, image number, signature number and required block.
    # One that was pruned has no symbol, and the number of the reason in place of its image's.
    Row = tuple[tuple[Any, ...], str, int, int, "tuple[int, int, int] | None"]

_MOST_LISTED = 12


class Table:
    """A kernel's variants, in the order that the manifest lists their values."""

    def __init__(
        self,
        params: tuple[str, ...],
        defaults: dict[str, Any],
        tune: tuple[str, ...],
        signatures: Sequence[Signature],
        rows: Sequence[Row],
    ) -> None:
        self.params = params
        self.defaults = defaults
        self.tune = tune
        self.signatures = signatures
        self.rows = rows

    @property
    def built(self) -> list[Row]:
        """A pruned variant keeps its row, so that no call's choice changes."""
        return [row for row in self.rows if row[1]]

    def matching(self, given: Sequence[Any]) -> Sequence[Row]:
        """The variants that agree with `given`, which has None for a param that was left out."""
        rows = self.rows
        for at, value in enumerate(given):
            if value is not None:
                narrowed = [row for row in rows if row[0][at] == value]
                if not narrowed:
                    raise self._not_built(at, value, rows, given)
                rows = narrowed
        return rows

    def called_with(
        self, rows: Sequence[Row], count: int, keywords: Collection[str]
    ) -> tuple[list[Row], tuple[str, ...]]:
        """Those of `rows` that take so many arguments and then these; and the keywords' order."""
        lists = {row[3]: self.signatures[row[3]].names for row in rows}
        fitting = {
            number: names[count:]
            for number, names in lists.items()
            if len(names) == count + len(keywords) and set(keywords) == set(names[count:])
        }
        if len(set(fitting.values())) != 1:
            known = " or ".join(f"({', '.join(names)})" for names in _unique(lists.values()))
            raise TypeError(f"expected the arguments {known}")
        return [row for row in rows if row[3] in fitting], next(iter(fitting.values()))

    def taking(self, rows: Sequence[Row], elements: Sequence[str | None]) -> Sequence[Row]:
        """Those of `rows` whose pointers take arrays of these element types, given by position."""
        for at, dtype in enumerate(elements):
            if dtype is None:
                continue
            arguments = {row[3]: self.signatures[row[3]][at] for row in rows}
            pointers = {n: a.type for n, a in arguments.items() if isinstance(a.type, Pointer)}
            narrowed = [row for row in rows if row[3] in pointers and pointers[row[3]].takes(dtype)]
            if not narrowed:
                argument = next(iter(arguments.values()))
                built = _unique(
                    f"{dtypes.describe(pointer.elements[0])} ({arguments[number].c_type})"
                    for number, pointer in pointers.items()
                )
                raise TypeError(
                    f"{argument.name}: expected an array of {' or '.join(built) or argument.c_type}"
                    f", not {dtypes.describe(dtype)}.{self._inventory()}"
                )
            rows = narrowed
        return rows

    def choose(self, rows: Sequence[Row], given: Sequence[Any]) -> Row:
        """Settle the params that were left out."""
        left_out = [(at, name) for at, name in enumerate(self.params) if given[at] is None]
        for at, name in left_out:
            if name in self.defaults and name not in self.tune:
                narrowed = self._with_default(rows, at)
                # Arrays overrule a default type, but must not change what the kernel computes.
                if not narrowed and not self._shows_in_signature(at):
                    raise self._not_built(at, self.defaults[name], rows, given)
                rows = narrowed or rows
        open_choices = [
            f"{name} is one of {_listed(map(repr, values))}"
            for at, name in left_out
            if name not in self.tune and len(values := _unique(row[0][at] for row in rows)) > 1
        ]
        if open_choices:
            raise TypeError(f"choose a variant by keyword: {'; '.join(open_choices)}")
        rows = [row for row in rows if row[1]] or rows  # they differ only in speed by now
        for at, name in left_out:
            if name in self.defaults:
                rows = self._with_default(rows, at) or rows
        return rows[0]

    def _with_default(self, rows: Sequence[Row], at: int) -> list[Row]:
        default = self.defaults[self.params[at]]
        return [row for row in rows if row[0][at] == default]

    def _shows_in_signature(self, at: int) -> bool:
        others = {(row[0][:at], row[0][at + 1 :], row[3]) for row in self.rows}
        return len(others) == len(self.rows) and len(self.signatures) > 1

    def _not_built(
        self, at: int, value: object, rows: Sequence[Row], given: Sequence[Any]
    ) -> ValueError:
        name = self.params[at]
        beside = [
            f"{p}={v!r}" for p, v in zip(self.params, given[:at], strict=False) if v is not None
        ]
        return ValueError(
            f"{name}: no variant was built with {name}={value!r}"
            f"{' and ' + ', '.join(beside) if beside else ''}; "
            f"the choices are {_listed(map(repr, _unique(row[0][at] for row in rows)))}"
        )

    def _inventory(self) -> str:
        shown = [at for at, name in enumerate(self.params) if name not in self.tune]
        if not shown:
            return ""
        built = _unique(
            " ".join(f"{self.params[at]}={row[0][at]}" for at in shown) for row in self.built
        )
        return f" The variants that were built: {_listed(built)}"


def _unique(values: Iterable[Any]) -> list[Any]:
    return list(dict.fromkeys(values))


def _listed(texts: Iterable[str]) -> str:
    texts = list(texts)
    rest = len(texts) - _MOST_LISTED
    return ", ".join(texts[:_MOST_LISTED]) + (f" and {rest} more" if rest > 0 else "")

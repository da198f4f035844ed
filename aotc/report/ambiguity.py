"""Which params a call must give to get a variant, by the rules of runtime/launchers/selection.py.

A variant's rivals are the others that take the same arguments. For each rival, a call must give
one of the params in which the two differ.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from aotc.manifest import Value
from aotc.report.model import InterfaceRow

Params = Mapping[str, Value]
Choice = frozenset[str]  # params of which a call must give at least one


class Rivals:
    """The rivals that one row's variants have among their kernel's rows."""

    def __init__(self, row: InterfaceRow, rows: Sequence[InterfaceRow]) -> None:
        self._row = row
        self._rivals = {
            frozenset(pair for pair in params.items() if pair[0] not in row.tune)
            for other in rows
            if not _arguments_rule_out(row, other)
            for params in other.variants
        }

    def choices(self, params: Params) -> set[Choice]:
        """What a call of the variant with these params must choose. None contains another."""
        own = set(params.items())
        differences = {frozenset(name for name, _ in rival - own) for rival in self._rivals}
        # A default or a rule decides between two variants that differ in its param.
        choices = {each for each in differences if each and each.isdisjoint(self._row.automatic)}
        return {each for each in choices if not any(other < each for other in choices)}


def _arguments_rule_out(row: InterfaceRow, other: InterfaceRow) -> bool:
    """Whether the number of arguments or an array's type keeps every call of `row` from `other`."""
    if len(row.arguments) != len(other.arguments):
        return True
    outputs = {term.subject for term in row.terms or () if term.key == "output"}
    for argument, theirs in zip(row.arguments, other.arguments, strict=True):
        for path, dtypes in argument.elements.items():
            if argument.name + path in outputs:  # a call may leave it out
                continue
            if not path and path not in theirs.elements:  # an array is no number or struct
                return True
            their_dtypes = theirs.elements.get(path)
            if dtypes and their_dtypes and set(dtypes).isdisjoint(their_dtypes):
                return True
    return False

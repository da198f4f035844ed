"""From a call's arguments and keywords to the variant that takes it.

A launch, an op's fake and `validate` all choose their variant here.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, NamedTuple

from ..args import LEFT_OUT
from ..arrays.operands import Operands
from ..launch.gather import gather
from ..launch.occupancy import Occupancy, backend_of_call
from ..launch.placement import constants_on
from ..launch.scope import Scope
from .patterns import CallPattern

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from ..backends import Backend
    from ..spec import SignatureSpec, VariantSpec
    from .selection import Table
    from .variant import Variant


class Match(NamedTuple):
    """A call whose arrays have been read. `rows` has one variant, unless rules must yet choose."""

    pattern: CallPattern
    values: list[Any]
    operands: Operands
    options: dict[str, Any]
    rows: Sequence[VariantSpec]


class Matcher:
    """Matches calls to one kernel's variants. `takes_host` is set if it has the cpu target."""

    def __init__(
        self,
        table: Table,
        signatures: Sequence[SignatureSpec],
        variant_of: Callable[[VariantSpec], Variant],
        *,
        takes_host: bool,
    ) -> None:
        self.table = table
        self.signatures = signatures
        self.variant_of = variant_of
        self.takes_host = takes_host
        self._no_params = (None,) * len(table.params)
        self._patterns: dict[object, CallPattern] = {}

    def match(self, arguments: tuple[Any, ...], named: Mapping[str, Any]) -> Match:
        """Narrow the variants by the call's params, its keywords and its arrays' dtypes."""
        given = tuple(map(named.get, self.table.params)) if named else self._no_params
        key = given, len(arguments), *named
        try:
            pattern = self._patterns[key]
        except (KeyError, TypeError):  # TypeError: an unhashable value, which the table reports
            pattern = CallPattern(self.table, given, len(arguments), named)
            self._patterns[key] = pattern
        if pattern.order:
            arguments += tuple([named.get(name, LEFT_OUT) for name in pattern.order])
        options = {name: named[name] for name in pattern.options} if pattern.options else {}
        operands = Operands(options.get("stream"), self.takes_host)
        values, rows = pattern.narrow(arguments, operands)
        return Match(pattern, values, operands, options, rows)

    def by_rules(
        self,
        rows: Sequence[VariantSpec],
        given: Sequence[Any],
        values: list[Any],
        operands: Operands,
        options: Mapping[str, Any],
        find_backend: Callable[[], Backend] | None = None,
    ) -> VariantSpec:
        """Choose by the manifest's `select`, and by the params that `shapes` names.

        Pruned rows take part, so a call never silently gets another variant. `find_backend`
        is for a call whose arrays have no memory to tell the device by.
        """
        table, given = self.table, list(given)
        for name in table.ruled:
            position = table.params.index(name)
            # The build checked that no rule depends on what it selects, so any variant will do.
            built = next((row for row in rows if not row.pruned), None)
            if given[position] is not None or built is None:
                continue
            spec = self.signatures[built.signature]
            rule = next((rule for rule in spec.contract.select if rule.param == name), None)
            if rule is None:
                continue
            _, slots = gather(spec, values, operands)
            variant = self.variant_of(built)
            of_call = functools.partial(backend_of_call, variant, values, options, self.takes_host)
            occupancy = Occupancy(find_backend or of_call, None, options)
            scope = Scope(spec, slots, table.settled(rows), constants_on(variant, None), occupancy)
            value = scope.selected(rule)
            if value is LEFT_OUT:  # apply the param's default now: the next rule may depend on it
                others = [other for other in table.ruled if other != name]
                rows = table.with_defaults(rows, given, skipped=others)
                continue
            chosen = [row for row in rows if row.values[position] == value]
            if not chosen:
                error = table.not_built(position, value, rows, given)
                raise ValueError(f"{error}. That value is {scope.origin_of_param(rule)}")
            rows, given[position] = chosen, value
        if all(row.pruned for row in rows):
            return rows[0]
        return table.choose(rows, given)

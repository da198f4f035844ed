"""The shapes and types of a call's outputs, from those of its inputs. A size may be symbolic."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from ...arrays import ArrayView, dense_strides
from ...backends.no_gpu import NO_GPU_BACKEND
from ...driver.devices import usable_gpus
from ...driver.memory import HOST
from ...errors import ARGUMENT_ERRORS, with_context
from ...launch import placement
from ...launch.gather import gather
from ...launch.occupancy import Occupancy
from ...launch.scope import PendingOutput, Scope

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from ...backends import Backend
    from ...spec import VariantSpec
    from ..variant import Variant
    from .interface import Interface, Leaf


class Abstract(ArrayView):
    """An array that a framework is tracing. It has no memory, and counts as aligned."""

    __slots__ = ("shape", "strides")

    shape: tuple[Any, ...]
    strides: tuple[Any, ...]

    def __init__(self, shape: Sequence[Any], dtype: str, strides: Sequence[Any] = ()) -> None:
        self.shape, self.dtype, self.address = tuple(shape), dtype, 0
        self.strides = tuple(strides) or dense_strides(self.shape)


class _SymbolicScope(Scope):
    """A scope that never reads a size's value, which would specialise the traced program on it."""

    def _converted(self, position: int, value: Any) -> Any:
        return value

    def _is_size(self, extent: Any) -> bool:
        return True


def infer_outputs(
    interface: Interface, wanted: Sequence[Leaf], values: Mapping[str, Any], device: object
) -> list[PendingOutput]:
    """Infer the `wanted` outputs or scratch of a call. `values` has an `Abstract` for each array.

    If all sizes are concrete, the inputs' shapes are checked too.
    """
    try:
        return _infer(interface, wanted, values, device)
    except ARGUMENT_ERRORS as error:
        raise with_context(error, interface.name) from None


def _infer(
    interface: Interface, wanted: Sequence[Leaf], values: Mapping[str, Any], device: object
) -> list[PendingOutput]:
    matcher = interface.matcher
    named = interface.arguments({**interface.fixed, **values}) | interface.params
    pattern, arguments, operands, _, rows = matcher.match((), named)
    is_concrete = all(map(_is_concrete, values.values()))
    find_backend = functools.partial(_backend, device, matcher.takes_host)

    def outputs(rows: Sequence[VariantSpec]) -> list[PendingOutput]:
        """The outputs, from only the params and constants on which these variants agree."""
        variants = [matcher.variant_of(row) for row in rows]
        spec = matcher.signatures[rows[0].signature]
        if not (variants[0].signature and spec.contract.needs_scope):  # a pruned variant raises
            return []
        scope = (Scope if is_concrete and len(rows) == 1 else _SymbolicScope)(
            spec,
            gather(spec, arguments, operands)[1],
            matcher.table.settled(rows),
            _shared([_constants(variant, device) for variant in variants]),
            Occupancy(find_backend, variants[0] if len(rows) == 1 else None, interface.settings),
        )
        if type(scope) is Scope:
            for check in scope.shape_checks():
                check()
        positions = {spec.contract.slots[each].name: each for each in spec.contract.allocated}
        return [scope[positions[leaf.path]] for leaf in wanted]

    # A rule such as `n % 4 == 0` seldom affects an output, and evaluating it would add a guard.
    built = [row for row in rows if not row.pruned]
    if pattern.has_rules and not is_concrete and len({row.signature for row in built}) == 1:
        try:
            return outputs(built)
        except (KeyError, TypeError):
            # An output depends on a param or constant that differs between the variants.
            pass
    if pattern.has_rules:
        rows = [matcher.by_rules(rows, pattern.given, arguments, operands, {}, find_backend)]
    # Tracing knows no addresses, so the real launch may get a variant other than this pruned one.
    return outputs(built[:1] if rows[0].pruned and built else rows)


def _backend(device: object, has_cpu_target: bool) -> Backend:
    """A program may be traced for a GPU on a machine that has none."""
    if str(device) == "cpu" or (device is None and has_cpu_target and not usable_gpus()):
        return placement.backend_at(HOST)
    if not usable_gpus():
        return NO_GPU_BACKEND
    return placement.backend_at(placement.place_of_device(device))


def _is_concrete(value: Any) -> bool:
    if isinstance(value, (Abstract, list, tuple)):
        return all(map(_is_concrete, value.shape if isinstance(value, Abstract) else value))
    return value is None or isinstance(value, (int, float, complex))


def _constants(variant: Variant, device: object) -> Mapping[str, Any]:
    constants: Mapping[str, Any] = variant.constants
    return variant.constants.on(device) if device and len(variant._constants) > 1 else constants


def _shared(tables: Sequence[Mapping[str, Any]]) -> Mapping[str, Any]:
    if len(tables) == 1:
        return tables[0]
    return {name: v for name, v in tables[0].items() if all(t[name] == v for t in tables)}

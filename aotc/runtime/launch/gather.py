"""Finding the value that a call gives for each slot, among its arguments and inside its structs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..args import LEFT_OUT
from ..args.pointers import Pointer
from ..args.structs import Array, Layout, TensorMapLayout
from ..args.tensor_maps import is_tensor_map
from ..errors import ARGUMENT_ERRORS, with_context

if TYPE_CHECKING:
    from collections.abc import Sequence

    from ..args import CType
    from ..arrays.operands import Operands
    from ..contract import Slot
    from ..spec import SignatureSpec


def gather(
    spec: SignatureSpec, arguments: Sequence[Any], operands: Operands
) -> tuple[list[Any], list[Any]]:
    """Return the arguments, with zeros for omitted values, and the value of each slot.

    A slot that the call omits is LEFT_OUT. A pointer's slot is an array view or an address.
    """
    slots = spec.contract.slots
    values, given = list(arguments), [LEFT_OUT] * len(slots)
    for position, kind in enumerate(spec.types):
        slot, argument = slots[position], slots[position].argument
        try:
            values[argument], given[position] = _extract(
                slot, kind, spec.types[argument], values[argument], slot.fields, operands
            )
        except ARGUMENT_ERRORS as error:
            raise spec.signature.blamed(argument, error) from None
    return values, given


def _extract(
    slot: Slot, kind: CType, outer: CType, value: Any, path: Sequence[int], operands: Operands
) -> tuple[Any, Any]:
    """Follow `path` into a `value` of type `outer`, to a slot of type `kind`.

    Returns what to pack for `value`, and the slot's value.
    """
    if not path:
        return _leaf(slot, kind, value, operands)
    if isinstance(outer, Array):
        members = outer.members_of(value, operands)
        members[path[0]], found = _leaf(slot, kind, members[path[0]], operands)
        return members, found
    assert isinstance(outer, Layout)
    outer.check_class(value)
    fields = {} if value is LEFT_OUT else outer.fields_of(value)
    if fields is None:  # the struct was given as bytes
        data = outer.convert(value, operands)[_offset_in(outer, path) :]
        return value, _leaf(slot, kind, kind.decode(data[: kind.size]), operands)[1]
    field = outer.fields[path[0]]
    inner = fields.get(field.name, LEFT_OUT)
    try:
        fields[field.name], found = _extract(slot, kind, field.type, inner, path[1:], operands)
    except ARGUMENT_ERRORS as error:
        raise with_context(error, f"field {field.name}") from None
    return fields, found


def _offset_in(outer: CType, path: Sequence[int]) -> int:
    if not path:
        return 0
    if isinstance(outer, Array):
        return path[0] * outer.element.size
    assert isinstance(outer, Layout)
    field = outer.fields[path[0]]
    return field.offset + _offset_in(field.type, path[1:])


def _leaf(slot: Slot, kind: CType, value: Any, operands: Operands) -> tuple[Any, Any]:
    if value is LEFT_OUT:
        return kind.zero() if slot.is_derived else value, value
    if isinstance(kind, Pointer):
        value = kind.read(value, operands)
    elif isinstance(kind, TensorMapLayout):
        # Only aotc's own tensor maps know their array. Others read as a null pointer.
        return value, operands.read(value.array) if is_tensor_map(value) else 0
    return value, value

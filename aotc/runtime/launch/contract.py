"""`Contract`: a `ContractSpec` with the types and offsets of one signature."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from ..args import LEFT_OUT
from ..args.pointers import Pointer
from ..args.structs import TensorMapLayout
from ..args.tensor_maps import is_tensor_map
from ..errors import ARGUMENT_ERRORS, with_context

if TYPE_CHECKING:
    from collections.abc import Sequence

    from ..args.signature import Signature
    from ..args.structs import Field
    from ..arrays.operands import Operands
    from ..spec import ContractSpec, Expression


class Slot(NamedTuple):
    """A value that the manifest can name. A symbol or constant has only a `name`."""

    name: str
    type: Any = None
    argument: int = 0  # the position of the argument that holds it
    path: Sequence[Field] = ()  # the struct fields that lead from that argument to it
    offset: int = 0  # its byte offset in the packed arguments


class Shape(NamedTuple):
    """A dimension is a slot's position or an expression. If `has_batch`, the first is a "*name"."""

    dimensions: Sequence[int | Expression]
    has_batch: bool
    text: str


class Contract:
    """A kernel's contract, resolved for one signature. Its tables are keyed by slot position."""

    def __init__(self, spec: ContractSpec, signature: Signature) -> None:
        self.signature = signature
        self.slots = [_slot(name, signature) for name in spec.slots]
        positions = {name: at for at, name in enumerate(spec.slots)}
        self.shapes = {positions[name]: _shape(own, positions) for name, own in spec.shapes.items()}
        self.outputs = {positions[name]: fill for name, fill in spec.outputs.items()}
        self.computed = {positions[name]: own for name, own in spec.computed.items()}
        self.requires, self.select = spec.requires, spec.select
        self.tuned = [positions[name] for name in spec.tuned]
        # The scalar arguments and fields that a call may leave out.
        self.derivable = [
            at
            for at, slot in enumerate(self.slots)
            if slot.name in signature.optional and at not in self.outputs
            if not hasattr(slot.type, "fields")
        ]
        # For each bare name in `shapes`: every (array slot, dimension index) where it appears.
        self.sources: dict[int, list[tuple[int, int]]] = {}
        for array, shape in self.shapes.items():
            for index, dimension in enumerate(shape.dimensions):
                if isinstance(dimension, int):
                    self.sources.setdefault(dimension, []).append((array, index))

    def gather(self, arguments: Sequence[Any], operands: Operands) -> tuple[list[Any], list[Any]]:
        """Return the arguments, with zeros for omitted values, and the value of each slot.

        A slot that the call omits is LEFT_OUT. A pointer's slot is an array view or an address.
        """
        values, given = list(arguments), []
        for slot in self.slots:
            found, at = LEFT_OUT, slot.argument
            if slot.type is not None:
                kind = self.signature[at].type
                try:
                    values[at], found = self._extract(slot, kind, values[at], slot.path, operands)
                except ARGUMENT_ERRORS as error:
                    raise self.signature.blamed(at, error) from None
            given.append(found)
        return values, given

    def _extract(
        self, slot: Slot, kind: Any, value: Any, path: Sequence[Field], operands: Operands
    ) -> tuple[Any, Any]:
        """Follow `path` into `value`. Returns what to pack for `value`, and the slot's value."""
        if not path:
            return self._leaf(slot, value, operands)
        kind.check_class(value)
        fields = {} if value is LEFT_OUT else kind.fields_of(value)
        if fields is None:
            data = kind.convert(value, operands)[sum(field.offset for field in path) :]
            return value, self._leaf(slot, slot.type.decode(data[: slot.type.size]), operands)[1]
        name, inner = path[0].name, fields.get(path[0].name, LEFT_OUT)
        try:
            fields[name], found = self._extract(slot, path[0].type, inner, path[1:], operands)
        except ARGUMENT_ERRORS as error:
            raise with_context(error, f"field {name}") from None
        return fields, found

    def _leaf(self, slot: Slot, value: Any, operands: Operands) -> tuple[Any, Any]:
        if value is LEFT_OUT:
            is_blank = slot.name in self.signature.optional and not hasattr(slot.type, "fields")
            return slot.type.zero() if is_blank else value, value
        if isinstance(slot.type, Pointer):
            value = operands.read(value)
        elif isinstance(slot.type, TensorMapLayout):
            # Only aotc's own tensor maps know their array. Others read as a null pointer.
            return value, operands.read(value.array) if is_tensor_map(value) else 0
        return value, value


def _slot(name: str, signature: Signature) -> Slot:
    if name.partition(".")[0] not in signature.names:
        return Slot(name)
    at, path = signature.path_to(name)
    offset = signature.offsets[at] + sum(field.offset for field in path)
    return Slot(name, path[-1].type if path else signature[at].type, at, path, offset)


def _shape(dimensions: Sequence[str | Expression], positions: dict[str, int]) -> Shape:
    texts = [each if isinstance(each, str) else each.text for each in dimensions]
    return Shape(
        [positions[each.lstrip("*")] if isinstance(each, str) else each for each in dimensions],
        has_batch=bool(texts) and texts[0].startswith("*"),
        text=f"[{', '.join(texts)}]",
    )

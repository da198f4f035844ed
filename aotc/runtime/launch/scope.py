"""`Scope`: a call's given values, the values derived from them, and the checks on both.

The fast path runs this same code on symbolic integers, so it must never convert a size to an int.
"""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any

from ..args import LEFT_OUT
from ..args.pointers import Pointer
from ..arrays import ArrayView, dtypes
from ..arrays.operands import Operands
from ..arrays.restrided import Restrided
from ..config import Symbolic
from ..errors import ARGUMENT_ERRORS, EXPRESSION_ERRORS, with_context
from .explain import NoSource, Unknown, explained, quote_inputs

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Mapping, Sequence

    from ..contract import Expression, Rule
    from ..spec import SignatureSpec
    from .occupancy import Occupancy


class PendingOutput(ArrayView):
    """An output that is yet to be allocated. It will be contiguous, and aligned for any vector."""

    __slots__ = ("record", "shape")

    record: Any
    shape: tuple[int, ...]

    def __init__(self, shape: tuple[int, ...], dtype: str, record: Any) -> None:
        self.shape, self.dtype, self.record = shape, dtype, record
        self.address, self.itemsize, self.contiguous = 0, dtypes.size_of(dtype), True


class Scope:
    """The values that expressions read, by slot position. Each is computed on first use.

    `given` is the list of slot values from `gather`.
    """

    def __init__(
        self,
        spec: SignatureSpec,
        given: Sequence[Any],
        params: Mapping[str, Any],
        constants: Mapping[str, Any],
        occupancy: Occupancy,
    ) -> None:
        self.contract, self.types = spec.contract, spec.types
        self.given, self.constants = given, constants
        self._params, self._occupancy = params, occupancy
        self._values: dict[int, Any] = {}

    def __getitem__(self, position: int) -> Any:
        if position not in self._values:
            self._values[position] = (
                self._derive(position) if self.given[position] is LEFT_OUT else self._read(position)
            )
        return self._values[position]

    def shape_checks(self) -> Iterator[Callable[[], object]]:
        for position in self.contract.shapes:
            if isinstance(self.given[position], ArrayView):
                yield functools.partial(self._check_shape, position)

    def checks(self) -> Iterator[Callable[[], object]]:
        """Yield the call's checks separately, so that `validate` can report every failure."""
        yield from self.shape_checks()
        for index in range(len(self.contract.requires)):
            yield functools.partial(self._check_condition, index)
        for position in (*self.contract.derived_numbers, *self.contract.allocated):
            if self.given[position] is LEFT_OUT:
                yield functools.partial(self.__getitem__, position)

    def check(self) -> None:
        for check in self.checks():
            check()

    def derived(self) -> dict[int, Any]:
        """The computed values of the scalar arguments and fields that the call left out."""
        return {
            position: self[position]
            for position in self.contract.derived_numbers
            if self.given[position] is LEFT_OUT
        }

    def pending(self) -> dict[int, PendingOutput]:
        """The outputs and the scratch that the call left out."""
        return {
            position: self[position]
            for position in self.contract.allocated
            if self.given[position] is LEFT_OUT
        }

    def array(self, position: int) -> Any:
        """A pointer's value: as the call gave it, or else as the manifest supplies it."""
        return self[position] if self.given[position] is LEFT_OUT else self.given[position]

    def selected(self, rule: Rule) -> Any:
        """The value that a rule gives its param, or LEFT_OUT if the call does not determine it."""
        try:
            return self.evaluate(rule.param, rule.value)
        except (Unknown, KeyError):  # KeyError: the rule reads a param that is not chosen yet
            return LEFT_OUT

    def _read(self, position: int) -> Any:
        """A value that the call gives, as expressions see it."""
        value = self.given[position]
        return value if self.types[position].holds_arrays else self._converted(position, value)

    def _converted(self, position: int, value: Any) -> Any:
        """Check that a scalar fits its C type, and return it as expressions see it."""
        kind = self.types[position]
        try:
            converted = kind.convert(value, Operands())
        except ARGUMENT_ERRORS as error:
            origin = self._origin(position) if self.given[position] is LEFT_OUT else ""
            raise with_context(error, self.contract.slots[position].name + origin) from None
        # For other types, such as bfloat16, `convert` returns raw bits, so keep the original.
        return converted if dtypes.is_in_numpy(kind.name) else value

    def _derive(self, position: int) -> Any:
        slot = self.contract.slots[position]
        if slot.is_allocated:
            return self._output(position)
        if slot.kind == "sm_count":
            return self._occupancy.sm_count()
        if slot.kind == "blocks_per_sm":
            return self._occupancy.blocks_per_sm(self)
        if slot.kind == "grid_blocks":
            return self._occupancy.grid_blocks(self)
        if slot.kind == "constant" and slot.name in self.constants:
            return self.constants[slot.name]
        if slot.computed:
            value = self.evaluate(slot.name, slot.computed)
        elif source := self._source(position):
            value = self._extent(*source)
        else:
            raise self._unknown(position)
        return self._converted(position, value) if slot.is_passed else value

    def evaluate(self, subject: str, expression: Expression) -> Any:
        try:
            return expression.evaluate(self._params, self)
        except EXPRESSION_ERRORS as error:
            raise explained(error, subject, expression, self) from None

    def _source(self, position: int) -> tuple[int, int] | None:
        """The first given array with this slot as a dimension: (array slot, dimension index)."""
        for array, index in self.contract.slots[position].sources:
            if isinstance(self.given[array], ArrayView):
                return array, index
        return None

    def _extent(self, array: int, index: int) -> Any:
        """An array's actual size along dimension `index` of its entry in `shapes`."""
        view, shape = self.given[array], self.contract.shapes[array]
        count = len(shape.dimensions)
        if shape.has_batch and count == 1:  # avoids reading the rank, which would add a guard
            return view.size
        extents = self._ranked(array)
        if shape.has_batch and not index:
            return math.prod(extents[: 1 - count])
        return extents[index - count]

    def _ranked(self, array: int) -> tuple[int, ...]:
        """An array's shape. Raises ValueError if its rank does not match `shapes`."""
        extents, shape = self.given[array].shape, self.contract.shapes[array]
        rank = len(shape.dimensions) - shape.has_batch
        if len(extents) < rank or (len(extents) > rank and not shape.has_batch):
            expected = "1 dimension" if rank == 1 else f"{rank} dimensions"
            if shape.has_batch:
                expected = f"at least {expected}"
            raise ValueError(
                f"{self.contract.slots[array].name}: expected {expected}, {shape.text}, "
                f"but its shape is {extents}"
            )
        return tuple(extents)

    def _expected(self, array: int, index: int) -> Any:
        slots, dimension = self.contract.slots, self.contract.shapes[array].dimensions[index]
        position = dimension.slot
        if position is None:
            return self.evaluate(slots[array].name, dimension)
        name = slots[position].name
        return self._params[name] if name in self._params else self[position]

    def _check_shape(self, array: int) -> None:
        dimensions = self.contract.shapes[array].dimensions
        if not dimensions:
            self._ranked(array)
        for index, dimension in enumerate(dimensions):
            found = self._extent(array, index)
            try:
                expected = self._expected(array, index)
            except Unknown:
                continue
            if found != expected:
                raise ValueError(
                    f"{self.contract.slots[array].name}: {self._dimension(array, index)} is "
                    f"{found}, but {self._explained(dimension, expected)}"
                )

    def _check_condition(self, index: int) -> None:
        condition = self.contract.requires[index]
        if not self._holds(condition) and not self._restride(index):
            inputs = quote_inputs(condition, self._params, self)
            but = f", but {inputs}" if inputs else ""
            raise ValueError(f"requires `{condition.text}`{but}")

    def _holds(self, condition: Expression) -> bool:
        try:
            return bool(self.evaluate("requires", condition))
        except Unknown:  # an address has no shape to check
            return True

    def _restride(self, index: int) -> bool:
        """Look for unused strides that meet the conditions up to this one. Keep those, if found.

        Libraries give any stride for a dimension of size 1. What is `computed` sees the same
        strides as the conditions, so a kernel gets what it requires.
        """
        conditions, before = self.contract.requires[: index + 1], self._values
        arrays = [
            position for position, view in enumerate(self.given) if isinstance(view, ArrayView)
        ]
        read = [
            position for position in arrays if position in conditions[-1].reads.values()
        ] or arrays
        for is_row_major in (True, False):
            self._values = {
                position: view for position, view in before.items() if position in arrays
            }
            self._values |= {
                position: Restrided(self.given[position], is_row_major=is_row_major)
                for position in read
            }
            if all(map(self._holds, conditions)):
                return True
        self._values = before
        return False

    def _output(self, position: int) -> PendingOutput:
        slots, shape = self.contract.slots, self.contract.shapes[position]
        extents = []
        for index, dimension in enumerate(shape.dimensions):
            extent = self._expected(position, index)
            if not self._is_size(extent):
                raise ValueError(
                    f"{slots[position].name}: a dimension must be a whole number from 0, but "
                    f"{self._explained(dimension, extent)}"
                )
            extents.append(int(extent) if isinstance(extent, bool) else extent)
        if shape.has_batch:
            extents[:1] = self._batch(shape.dimensions[0], extents[0])
        return PendingOutput(tuple(extents), *self._element_type(position))

    def _is_size(self, extent: Any) -> bool:
        number: Any = extent
        return isinstance(extent, (int, Symbolic)) and bool(number >= 0)

    def _batch(self, name: Expression, size: int) -> tuple[int, ...]:
        """The dimensions that "*name" matches in the first array that has it, or else `(size,)`."""
        assert name.slot is not None
        for array, index in self.contract.slots[name.slot].sources:
            shape = self.contract.shapes[array]
            if shape.has_batch and not index and isinstance(self.given[array], ArrayView):
                extents = self._ranked(array)
                return extents[: len(extents) + 1 - len(shape.dimensions)]
        return (size,)

    def _element_type(self, position: int) -> tuple[str, Any]:
        """An output's dtype and record: those of an input with the same pointer type, if any.

        That settles what the C type leaves open, such as the sign of a `char*`.
        """
        pointer = self.types[position]
        assert isinstance(pointer, Pointer)
        elements = pointer.elements
        for kind, view in zip(self.types, self.given, strict=False):
            if not isinstance(kind, Pointer) or not isinstance(view, ArrayView):
                continue
            if kind.elements == elements:
                if dtypes.is_narrow(elements[0]) and view.dtype[0] == "V":
                    break
                if view.dtype[0] == "V" and not _has_same_items(kind, pointer):
                    continue
                return view.dtype, view.record if view.dtype[0] == "V" else None
        return elements[0], pointer.item_record() if elements[0][0] == "V" else None

    # The methods below build error messages.

    def origin_of_param(self, rule: Rule) -> str:
        position = rule.value.slot
        if position is not None and self.contract.slots[position].kind == "param":
            return self._origin_in_shape(position)
        return f"from `{rule.value.text}`"

    def _origin_in_shape(self, position: int) -> str:
        source = self._source(position)
        if source is None:
            return ""
        return f"from {self._dimension(*source)} of {self.contract.slots[source[0]].name}"

    def _dimension(self, array: int, index: int) -> str:
        shape, extents = self.contract.shapes[array], self.given[array].shape
        axis = len(extents) - len(shape.dimensions) + index
        if shape.has_batch and not index and axis:
            return f"the product of {tuple(extents[: axis + 1])} in the shape {tuple(extents)}"
        return f"dimension {axis}"

    def _explained(self, dimension: Expression, value: Any) -> str:
        if (position := dimension.slot) is not None:
            return f"{self.contract.slots[position].name} is {value}{self._origin(position)}"
        inputs = quote_inputs(dimension, self._params, self)
        return f"`{dimension.text}` is {value}, for {inputs}" if inputs else f"must be {value}"

    def _origin(self, position: int) -> str:
        slot = self.contract.slots[position]
        if self.given[position] is not LEFT_OUT or slot.kind == "grid_blocks":
            return " in this call"
        if slot.kind in ("sm_count", "blocks_per_sm"):
            return " on this device"
        if slot.computed:
            return f", from `{slot.computed.text}`"
        if slot.name in self._params or slot.name in self.constants or not self._source(position):
            return " in this variant"
        return f", {self._origin_in_shape(position)}"

    def _unknown(self, position: int) -> NoSource:
        slots, slot = self.contract.slots, self.contract.slots[position]
        arrays = dict.fromkeys(slots[array].name for array, _ in slot.sources)
        remedies = [f"{' or '.join(arrays)} as an array"] if arrays else []
        if slot.is_passed:
            remedies.append(slot.name)
        return NoSource(f"{slot.name}: no array gives its value. Pass {', or '.join(remedies)}")


def _has_same_items(first: Pointer, second: Pointer) -> bool:
    """Whether two pointers to records of one size point to the same struct."""
    formats = [pointer.item and pointer.item.numpy_format() for pointer in (first, second)]
    return bool(formats[0] == formats[1])

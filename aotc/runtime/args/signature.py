"""A kernel's parameters, as the compiler saw them."""

from __future__ import annotations

import struct

from ..errors import ARGUMENT_ERRORS, with_context
from . import LEFT_OUT
from .pointers import Pointer
from .structs import Layout

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence
    from typing import Any

    from ..arrays.operands import Operands
    from . import CType
    from .structs import Field


class Argument:
    """One parameter of a kernel: its Python `name`, and its `c_type` as the source spells it."""

    __slots__ = ("c_type", "name", "type")

    def __init__(self, name: str, c_type: str, type: CType) -> None:
        self.name = name
        self.c_type = c_type
        self.type = type

    def __str__(self) -> str:
        return f"{self.c_type} {self.name}"

    def __repr__(self) -> str:
        return f"<Argument {self}>"


class Signature:
    """A sequence of `Argument`s.

    `optional` names the arguments and fields that the manifest can supply. `fields` maps names such
    as "p.x" to the pointers inside structs. It is passed in only for a pruned variant, which has no
    struct layouts to derive it from. The last `sizes` arguments are not passed to the kernel.
    """

    def __init__(
        self,
        *arguments: Argument,
        optional: Sequence[str] = (),
        fields: Mapping[str, Pointer] | None = None,
        sizes: int = 0,
    ) -> None:
        self.arguments = arguments
        self.sizes = sizes
        self.optional = frozenset(optional)
        self.fields = fields or {
            name: pointer for a in arguments for name, pointer in _pointer_fields(a.name, a.type)
        }
        self.names = tuple(argument.name for argument in arguments)
        self.pointers = {
            position: argument.name
            for position, argument in enumerate(arguments)
            if isinstance(argument.type, Pointer)
        }
        self._steps = tuple(
            (position, argument.name, argument.type.plain, argument.type)
            for position, argument in enumerate(arguments)
        )
        # The driver takes each value through its own pointer and applies the GPU's offsets, which
        # vary by architecture. So this layout only has to align the values for the host.
        layout, self.offsets, self.size = "<", [], 0
        for argument in arguments:
            padding = -argument.type.size % 8
            layout += f"{argument.type.format}{padding}x"
            self.offsets.append(self.size)
            self.size += argument.type.size + padding
        self.layout = struct.Struct(layout)

    def path_to(self, name: str) -> tuple[int, list[Field]]:
        """For "p.q.x", the position of `p`, and the fields `q` and `x`."""
        argument, *inner = name.split(".")
        position, path = self.names.index(argument), []
        kind = self.arguments[position].type
        for part in inner:
            assert isinstance(kind, Layout)
            path.append(next(field for field in kind.fields if field.name == part))
            kind = path[-1].type
        return position, path

    def pointer_at(self, position: int) -> Pointer:
        kind = self.arguments[position].type
        assert isinstance(kind, Pointer)
        return kind

    def read_arrays(self, arguments: Sequence[Any], operands: Operands) -> list[Any]:
        """A copy of the arguments, with each pointer read as an array view or an address."""
        values = list(arguments)
        for position, name in self.pointers.items():
            if type(values[position]) is not int and values[position] is not LEFT_OUT:
                try:
                    values[position] = self.pointer_at(position).read(values[position], operands)
                except ARGUMENT_ERRORS as error:
                    raise with_context(error, name) from None
        return values

    def pack(self, values: list[Any], operands: Operands) -> bytes:
        """Check and pack the result of `read_arrays`.

        Non-pointers are converted in `values` too.
        """
        packable = values.copy()
        try:
            for position, name, plain, kind in self._steps:
                if type(values[position]) is not plain:
                    operands.name = name
                    packable[position] = kind.convert(values[position], operands)
                    if position not in self.pointers:
                        values[position] = packable[position]
        except ARGUMENT_ERRORS as error:
            raise self.blamed(position, error) from None
        try:
            return self.layout.pack(*packable)
        except (struct.error, OverflowError):
            # Find the argument that is out of range.
            for position, _, plain, _ in self._steps:
                if type(values[position]) is plain:
                    self.convert(position, values[position], operands)
            raise

    def convert(self, position: int, value: Any, operands: Operands) -> Any:
        """Check one argument, and return it in the form that is packed."""
        operands.name = self.names[position]
        try:
            return self.arguments[position].type.convert(value, operands)
        except ARGUMENT_ERRORS as error:
            raise self.blamed(position, error) from None

    def blamed(self, position: int, error: Exception) -> Exception:
        """The error, prefixed with the name and C type of the argument at `position`."""
        argument = self.arguments[position]
        return with_context(error, f"{argument.name} ({argument.c_type})")

    def __len__(self) -> int:
        return len(self.arguments)

    def __iter__(self) -> Iterator[Argument]:
        return iter(self.arguments)

    def __getitem__(self, index: int) -> Argument:
        return self.arguments[index]

    def __str__(self) -> str:
        return f"({', '.join(map(str, self.arguments))})"

    def __repr__(self) -> str:
        return f"<Signature {self}>"


def _pointer_fields(name: str, kind: CType) -> Iterator[tuple[str, Pointer]]:
    if not (kind.holds_arrays and isinstance(kind, Layout)):
        return
    for field in kind.fields:
        if isinstance(field.type, Pointer):
            yield f"{name}.{field.name}", field.type
        yield from _pointer_fields(f"{name}.{field.name}", field.type)

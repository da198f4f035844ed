"""A kernel's parameters, as the compiler saw them."""

from __future__ import annotations

import struct

from .errors import ARGUMENT_ERRORS, rephrase
from .pointers import Pointer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import Any

    from .operands import Operands
    from .scalars import CType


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
    """A sequence of `Argument`s."""

    def __init__(self, *arguments: Argument) -> None:
        self.arguments = arguments
        self.names = tuple(argument.name for argument in arguments)
        self.pointers = {
            at: a.name for at, a in enumerate(arguments) if isinstance(a.type, Pointer)
        }
        self._plain = tuple((at, a.type.plain) for at, a in enumerate(arguments))
        # The driver takes each value through its own pointer and knows the offsets that the GPU
        # wants, which vary by architecture. So here, values need only be aligned for the host.
        layout, self.offsets, self.size = "<", [], 0
        for argument in arguments:
            padding = -argument.type.size % 8
            layout += f"{argument.type.format}{padding}x"
            self.offsets.append(self.size)
            self.size += argument.type.size + padding
        self.layout = struct.Struct(layout)

    def resolve(self, arguments: Sequence[Any], operands: Operands) -> list[Any]:
        """The arguments, with each pointer's as an array view or an address."""
        resolved = list(arguments)
        for at, name in self.pointers.items():
            if type(resolved[at]) is not int:
                try:
                    resolved[at] = operands.resolve(resolved[at])
                except ARGUMENT_ERRORS as error:
                    raise rephrase(error, name) from None
        return resolved

    def pack(self, arguments: Sequence[Any], operands: Operands) -> tuple[list[Any], bytes]:
        """The converted values, and their bytes."""
        values = list(arguments)
        for at, plain in self._plain:
            if type(values[at]) is not plain:
                values[at] = self._convert(at, values[at], operands)
        try:
            return values, self.layout.pack(*values)
        except (struct.error, OverflowError):
            for at, value in enumerate(arguments):  # to name the one that is out of range
                self._convert(at, value, operands)
            raise

    def _convert(self, at: int, value: Any, operands: Operands) -> Any:
        argument = self.arguments[at]
        operands.name = argument.name
        try:
            return argument.type.convert(value, operands)
        except ARGUMENT_ERRORS as error:
            raise rephrase(error, f"{argument.name} ({argument.c_type})") from None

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

"""A kernel's parameters as the compiler saw them, and the memory that a launch is packed into."""

from __future__ import annotations

import struct
from ctypes import addressof, byref, c_uint64, c_void_p, create_string_buffer

from .errors import ARGUMENT_ERRORS, rephrase
from .pointers import Pointer, refuse_host_array

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import Any

    from .operands import Operands
    from .scalars import CType
    from .shapes import Shape

# CUlaunchConfig: grid, block and shared bytes; the stream; the attributes and their number.
_CONFIG = "<7I4xQQI4x"

# CUlaunchAttribute: an id, then a union whose members of interest are up to three integers.
_ATTRIBUTE = struct.Struct("<I4x3I52x")
_COOPERATIVE, _CLUSTER_DIMENSION, _PROGRAMMATIC_SERIALIZATION = 2, 4, 6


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
        self.plain_types = [argument.type.plain for argument in arguments]
        self.pointers = tuple(
            (at, argument.name, argument.type)
            for at, argument in enumerate(arguments)
            if isinstance(argument.type, Pointer)
        )
        # The driver takes each value through its own pointer and knows the offsets that the GPU
        # wants, which vary by architecture. So here, values need only be aligned for the host.
        layout, self.offsets = _CONFIG, []
        size = struct.calcsize(_CONFIG)
        for argument in arguments:
            padding = -argument.type.size % 8
            layout += f"{argument.type.format}{padding}x"
            self.offsets.append(size)
            size += argument.type.size + padding
        self.size = size
        self.pack_into = struct.Struct(layout).pack_into
        # Frames that no thread is using. `pop` and `append` are atomic.
        self.spare_frames: list[Frame] = []

    def resolve(self, arguments: Sequence[Any], operands: Operands) -> list[Any]:
        """The arguments, with each pointer's as an array view or an address."""
        resolved = list(arguments)
        for at, name, pointer in self.pointers:
            try:
                resolved[at] = pointer.resolve(resolved[at], operands)
            except ARGUMENT_ERRORS as error:
                raise rephrase(error, name) from None
            refuse_host_array(name, resolved[at])
        return resolved

    def convert(self, arguments: Sequence[Any], operands: Operands) -> list[Any]:
        values = []
        for argument, value in zip(self.arguments, arguments, strict=True):
            operands.name = argument.name
            try:
                values.append(argument.type.convert(value, operands))
            except ARGUMENT_ERRORS as error:
                raise rephrase(error, f"{argument.name} ({argument.c_type})") from None
        return values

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


class Frame:
    """The memory that cuLaunchKernelEx reads. One thread at a time may use it."""

    __slots__ = (
        "_attributes",
        "_pack_into",
        "buffer",
        "config",
        "context_id",
        "context_id_out",
        "parameters",
    )

    def __init__(self, signature: Signature) -> None:
        self.buffer = (c_uint64 * (signature.size // 8))()
        self.config = byref(self.buffer)
        addresses = [addressof(self.buffer) + offset for offset in signature.offsets]
        self.parameters = byref((c_void_p * len(addresses))(*addresses)) if addresses else None
        self.context_id = c_uint64()
        self.context_id_out = byref(self.context_id)
        self._attributes = create_string_buffer(3 * _ATTRIBUTE.size)
        self._pack_into = signature.pack_into

    def fill(self, shape: Shape, stream: int, values: Sequence[Any]) -> None:
        attributes = []
        if shape.cooperative:
            attributes.append((_COOPERATIVE, 1, 0, 0))
        if shape.cluster:
            attributes.append((_CLUSTER_DIMENSION, *shape.cluster))
        if shape.dependent:
            attributes.append((_PROGRAMMATIC_SERIALIZATION, 1, 0, 0))
        for index, attribute in enumerate(attributes):
            _ATTRIBUTE.pack_into(self._attributes, index * _ATTRIBUTE.size, *attribute)
        address = addressof(self._attributes) if attributes else 0
        config = (*shape.grid, *shape.block, shape.shared, stream, address, len(attributes))
        self._pack_into(self.buffer, 0, *config, *values)

"""The memory that cuLaunchKernelEx reads."""

from __future__ import annotations

import struct
from ctypes import addressof, byref, c_uint64, c_void_p, create_string_buffer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from functools import partial
    from typing import Any

    from .function import Function
    from .shapes import Shape
    from .signature import Signature
else:
    try:
        from _functools import partial  # functools itself is slow to import
    except ImportError:
        from functools import partial

# CUlaunchConfig: grid, block and shared bytes; the stream; the attributes and their number.
CONFIG = struct.Struct("<7I4xQQI4x")

# CUlaunchAttribute: an id, then a union whose members of interest are up to three integers.
_ATTRIBUTE = struct.Struct("<I4x3I52x")
_COOPERATIVE, _CLUSTER_DIMENSION, _PROGRAMMATIC_SERIALIZATION = 2, 4, 6

UNKNOWN = object()


class Frame:
    """One launch, as ready-made ctypes arguments. One thread at a time may use it.

    It keeps what was last put in it, so a launch that repeats need only change what differs.
    """

    __slots__ = (
        "_attributes", "_config", "_config_pointer", "_parameters", "context_id", "context_query",
        "function", "inputs", "key", "launch", "options", "pack", "values",
    )  # fmt: skip

    function: Function
    launch: tuple[object, ...]  # the arguments of cuLaunchKernelEx

    def __init__(self, signature: Signature) -> None:
        config = (c_uint64 * (CONFIG.size // 8))()
        values = (c_uint64 * (signature.size // 8))()
        addresses = [addressof(values) + offset for offset in signature.offsets]
        self._config = memoryview(config).cast("B").cast("I")
        self._attributes = create_string_buffer(3 * _ATTRIBUTE.size)
        self._config_pointer = byref(config)
        self._parameters = byref((c_void_p * len(addresses))(*addresses)) if addresses else None
        self.values = memoryview(values).cast("B") if addresses else memoryview(bytearray())
        self.pack = partial(signature.layout.pack_into, self.values, 0)
        self.context_id = c_uint64()
        self.context_query = None, byref(self.context_id)  # the arguments of cuCtxGetId
        # What the configuration was made from, for its user to set and compare.
        self.key: object = UNKNOWN
        self.inputs: object = UNKNOWN
        self.options: object = UNKNOWN

    def configure(self, function: Function, shape: Shape, stream: int) -> None:
        address = count = 0
        if shape.cooperative or shape.cluster or shape.dependent:
            address, count = addressof(self._attributes), self._write_attributes(shape)
        config = (*shape.grid, *shape.block, shape.shared, stream, address, count)
        CONFIG.pack_into(self._config, 0, *config)
        self.function = function
        self.launch = self._config_pointer, function.argument, self._parameters, None
        self.key = self.inputs = UNKNOWN

    def change_grid(self, grid: Any) -> bool:
        """False, or a TypeError, if the grid is not an ordinary one."""
        x, y, z = grid
        if not (0 < x <= 0x7FFF_FFFF and 0 < y <= 0xFFFF and 0 < z <= 0xFFFF):
            return False
        config = self._config
        config[0], config[1], config[2] = x, y, z
        return True

    def _write_attributes(self, shape: Shape) -> int:
        attributes = []
        if shape.cooperative:
            attributes.append((_COOPERATIVE, 1, 0, 0))
        if shape.cluster:
            attributes.append((_CLUSTER_DIMENSION, *shape.cluster))
        if shape.dependent:
            attributes.append((_PROGRAMMATIC_SERIALIZATION, 1, 0, 0))
        for index, attribute in enumerate(attributes):
            _ATTRIBUTE.pack_into(self._attributes, index * _ATTRIBUTE.size, *attribute)
        return len(attributes)

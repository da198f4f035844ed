"""The memory that cuLaunchKernelEx reads. Layouts and numbers follow cuda.h."""

from __future__ import annotations

import struct
from ctypes import addressof, byref, c_uint64, c_void_p

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ctypes import Array

    from ...args.signature import Signature
    from ...config import Dim3, LaunchConfig

# CUlaunchConfig: grid, block and shared bytes; the stream; the attributes and their number.
CONFIG = struct.Struct("<7I4xQQI4x")

# CUlaunchAttribute: an id, then a union whose members of interest are up to three integers.
ATTRIBUTE = struct.Struct("<I4x3I52x")
_COOPERATIVE, _CLUSTER_DIMENSION, _PROGRAMMATIC_SERIALIZATION = 2, 4, 6


def cluster_attribute(cluster: Dim3) -> bytes:
    return ATTRIBUTE.pack(_CLUSTER_DIMENSION, *cluster)


def attributes_of(config: LaunchConfig) -> list[bytes]:
    attributes = []
    if config.cooperative:
        attributes.append(ATTRIBUTE.pack(_COOPERATIVE, 1, 0, 0))
    if config.cluster:
        attributes.append(cluster_attribute(config.cluster))
    if config.dependent:
        attributes.append(ATTRIBUTE.pack(_PROGRAMMATIC_SERIALIZATION, 1, 0, 0))
    return attributes


class ParamBuffer:
    """Reusable ctypes `arguments` for one launch at a time, since building them is slow."""

    __slots__ = ("_attributes", "_attributes_address", "_config", "arguments", "values")

    def __init__(self, function: int, signature: Signature) -> None:
        config, self._config = _memory(CONFIG.size)
        attributes, self._attributes = _memory(3 * ATTRIBUTE.size)
        values, self.values = _memory(signature.size)
        self._attributes_address = addressof(attributes)
        addresses = [addressof(values) + offset for offset in signature.offsets]
        parameters = byref((c_void_p * len(addresses))(*addresses)) if addresses else None
        self.arguments = byref(config), c_void_p.from_param(function), parameters, None

    def configure(self, config: LaunchConfig, grid: Dim3, stream: int) -> None:
        address = count = 0
        if config.cooperative or config.cluster or config.dependent:
            attributes = attributes_of(config)
            address, count = self._attributes_address, len(attributes)
            self._attributes[: count * ATTRIBUTE.size] = b"".join(attributes)
        CONFIG.pack_into(
            self._config, 0, *grid, *config.block, config.shared, stream, address, count
        )


def _memory(size: int) -> tuple[Array[c_uint64], memoryview]:
    """Allocate 8-byte-aligned memory. Returns the array, and a view of its first `size` bytes."""
    array = (c_uint64 * (size // 8 + 1))()
    return array, memoryview(array).cast("B")[:size]

"""The types in generated signatures. Only type checkers import this module."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from .gpus import Device as _Device

__all__ = ["Bytes", "Device", "Dimensions", "Fields", "Options", "Pointer", "Sequence", "Stream"]


class CudaArray(Protocol):
    @property
    def __cuda_array_interface__(self) -> Any: ...


class DLPackArray(Protocol):
    def __dlpack_device__(self) -> Any: ...


class CudaStream(Protocol):
    def __cuda_stream__(self) -> tuple[int, int]: ...


class TorchDevice(Protocol):
    @property
    def type(self) -> str: ...


Pointer: TypeAlias = CudaArray | DLPackArray | int | None
Bytes: TypeAlias = bytes | bytearray | memoryview
Fields: TypeAlias = Mapping[str, Any]
Dimensions: TypeAlias = int | tuple[int, ...] | list[int]
Stream: TypeAlias = CudaStream | int
Device: TypeAlias = _Device | TorchDevice | int | str
Options: TypeAlias = Mapping[str, object]

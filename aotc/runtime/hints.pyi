# The types in generated signatures. Only type checkers read this file.

from collections.abc import Callable, Mapping
from collections.abc import Sequence as Sequence
from typing import Any, Protocol, TypeAlias, TypedDict

from typing_extensions import Unpack as Unpack

from .driver.devices import Device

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

class Placeholder(Protocol):
    @property
    def shape(self) -> Any: ...
    @property
    def dtype(self) -> Any: ...

Pointer: TypeAlias = CudaArray | DLPackArray | Placeholder | int | None
BoundLaunch: TypeAlias = Callable[[], None]
Bytes: TypeAlias = bytes | bytearray | memoryview
Fields: TypeAlias = Mapping[str, Any] | tuple[Any, ...] | list[Any]
Dimensions: TypeAlias = int | tuple[int, ...] | list[int]

class LaunchOptions(TypedDict, total=False):
    grid: Dimensions | None
    block: Dimensions | None
    shared: int | None
    stream: CudaStream | int | None
    cluster: Dimensions | None
    cooperative: bool | None
    dependent: bool | None
    device: Device | TorchDevice | int | str | None
    backend: str | None
    options: Mapping[str, object] | None

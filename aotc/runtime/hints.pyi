# The types in generated signatures. Only type checkers read this file.
# ruff: noqa: PYI001, RUF100 (generated modules use its type variables)

from collections.abc import Callable
from collections.abc import Mapping as Mapping
from collections.abc import Sequence as Sequence
from types import EllipsisType
from typing import Any, Protocol, TypeAlias, TypedDict, TypeVar
from typing import overload as overload

from typing_extensions import Unpack as Unpack

from .driver.devices import Device
from .memory import Buffer

Result = TypeVar("Result")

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

class Tensor(Protocol):
    def __dlpack_device__(self) -> Any: ...
    def new_empty(self, *arguments: Any, **named: Any) -> Any: ...

class NdArray(Protocol):  # NumPy's or CuPy's
    def __dlpack_device__(self) -> Any: ...
    def __array_function__(self, *arguments: Any, **named: Any) -> Any: ...

class LibraryDType(Protocol):
    @property
    def itemsize(self) -> int: ...

class AotcTensorMap(Protocol):
    _is_aotc_tensor_map: bool

class BindingsTensorMap(Protocol):
    def getPtr(self) -> Any: ...

class CoreTensorMap(Protocol):
    def replace_address(self, tensor: Any) -> None: ...

TensorMap: TypeAlias = AotcTensorMap | BindingsTensorMap | CoreTensorMap
LeftOut: TypeAlias = EllipsisType
TypeName: TypeAlias = str | LibraryDType | type
Pointer: TypeAlias = CudaArray | DLPackArray | Placeholder | int | None
BoundLaunch: TypeAlias = Callable[[], Result]
Bytes: TypeAlias = bytes | bytearray | memoryview
Fields: TypeAlias = Mapping[str, Any] | tuple[Any, ...] | list[Any]
Dimensions: TypeAlias = int | tuple[int, ...] | list[int]

# `Like` is the input whose library allocates a call's outputs. `Output` is an output passed in.
Like = TypeVar("Like", bound=Tensor | NdArray | Buffer)
Output = TypeVar("Output", bound=Pointer)
Outputs: TypeAlias = Any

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

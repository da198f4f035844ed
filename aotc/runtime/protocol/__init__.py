"""All that one copy of the runtime may ask of another's objects.

Each package has its own copy, and a shipped copy never changes. So a release may add a member
here, but never drops one or changes its meaning. Anything else is asked of the object's own
runtime, through its public functions. The shared state is in `../hooks.py`.

The members start with an underscore because a kernel's struct classes, and a module's kernels,
become attributes under the user's names.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol, TypeGuard
from weakref import WeakKeyDictionary

if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence

    from ..driver.devices import Device
    from .description import Description

    Params = Mapping[str, Any]


class AnyPackage(Protocol):
    """A generated package's `_package`."""

    name: str
    kernel_modules: dict[str, str]  # its keys name the kernels and modules
    pruned: tuple[str, ...]

    def kernel(self, name: str) -> Any: ...
    def path(self, file: str) -> str: ...


class AnyKernel(Protocol):
    name: str

    @property
    def _package(self) -> AnyPackage: ...
    @property
    def _linked(self) -> object: ...  # true if it was linked at run time
    @property
    def variants(self) -> Sequence[Any]: ...
    def variant(self, /, **params: Any) -> Any: ...
    def preload(self, *, device: object = None) -> None: ...
    def _describe(self) -> Description: ...
    def _close(self) -> None: ...


class AnyVariant(Protocol):
    name: str
    kernel: AnyKernel
    _params: Params

    def preload(self, *, device: object = None) -> None: ...
    def _close(self) -> None: ...


class AnyModule(Protocol):
    _files: Mapping[str, str]  # its keys name the attributes that are kernels

    def __iter__(self) -> Iterator[AnyKernel]: ...


class AnyBuffer(Protocol):
    """A `Buffer`. Its class has `_is_aotc_buffer`."""

    shape: tuple[int, ...]
    dtype: str
    itemsize: int
    device: Device
    _address: int | None  # None once it is closed
    _memory: memoryview | None
    _numpy_dtype: object
    _uses: dict[tuple[int, int, int, int], object] | None  # the first release has none

    @property
    def address(self) -> int: ...


class AnyTensorMap(Protocol):
    """A `TensorMap`. Its class has `_is_aotc_tensor_map`."""

    array: object
    readonly: bool
    _address: int
    _descriptor: bytes | None  # None if it was made in a dry run
    _layout: tuple[int, ...]  # the array's shape and strides; the first two releases have none
    _settings: tuple[Any, ...]  # the fields of a `Settings` of arrays/tiling.py; likewise


class AnyTorchOp(Protocol):
    """A value of the shared `torch_ops`."""

    definition: tuple[str, Any]  # its schema, and the `torch.library.Library` that holds it

    def description(self) -> list[Any]: ...
    def retire(self) -> None: ...


def is_kernel(value: object) -> TypeGuard[AnyKernel]:
    return hasattr(value, "_linked") and hasattr(value, "_package")


def is_variant(value: object) -> TypeGuard[AnyVariant]:
    return hasattr(value, "_params")


def is_module(value: object) -> TypeGuard[AnyModule]:
    return hasattr(value, "_files")


_descriptions: WeakKeyDictionary[AnyKernel, Description] = WeakKeyDictionary()


def describe(kernel: AnyKernel) -> Description:
    if kernel not in _descriptions:
        if hasattr(kernel, "_describe"):
            _descriptions[kernel] = kernel._describe()
        else:
            from .released import description_of

            _descriptions[kernel] = description_of(kernel)
    return _descriptions[kernel]

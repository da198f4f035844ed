"""One view of an array, whichever library owns it. No library is imported here."""

from __future__ import annotations

import sys

from . import driver, dtypes, gpus
from .errors import Error
from .gpus import ANY_GPU, HOST

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class ArrayView:
    """What a launch needs to know of an array. Strides are in elements."""

    __slots__ = ("address", "contiguous", "dtype", "itemsize", "owner", "writable")

    # Whether a launch on another stream must be ordered against the array's own.
    guards_its_stream = False

    owner: Any
    address: int
    dtype: str
    itemsize: int
    contiguous: bool
    writable: bool

    @property
    def shape(self) -> tuple[int, ...]:
        raise NotImplementedError

    @property
    def strides(self) -> tuple[int, ...]:
        return dense_strides(self.shape)

    @property
    def size(self) -> int:
        size = 1
        for extent in self.shape:
            size *= extent
        return size

    def place(self) -> int:
        """A GPU's ordinal, ANY_GPU or HOST."""
        return ANY_GPU if 0 in self.shape else gpus.place_of(self.address)

    def is_hosted(self) -> bool:
        """Whether its library calls it a host array. It may yet be pinned."""
        return False

    def is_portable(self) -> bool:
        return gpus.is_portable(self.address)

    def stream(self, ordinal: int) -> int | None:
        """The stream that the array's library would use on that GPU, if it has a preference."""
        return None

    def make_ready(self, stream: int) -> None:
        """Have the array's library order its pending work before `stream`, if it offers to."""

    def refresh(self) -> None:
        """Before a bound launch: forget what may have changed, and refuse if the memory moved."""

    def __str__(self) -> str:
        return f"an array of shape {self.shape}"


def dense_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    strides, step = [], 1
    for extent in reversed(shape):
        strides.append(step)
        step *= extent
    return tuple(reversed(strides))


def is_dense(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    rows = zip(shape, strides, dense_strides(shape), strict=True)
    return 0 in shape or all(extent == 1 or stride == dense for extent, stride, dense in rows)


def place_of_host_array(view: ArrayView) -> int:
    """An array that its library calls a host array may yet lie in pinned or managed memory."""
    if 0 not in view.shape and not driver.is_in_use():
        return HOST
    try:
        return HOST if ArrayView.place(view) == HOST else ANY_GPU
    except Error:
        return HOST


def host_array_error(view: ArrayView) -> TypeError:
    return TypeError(
        f"this {type(view.owner).__name__} is a host array, in memory that a GPU cannot reach. "
        "Copy it to the device first, as with runtime.to_device(array) or tensor.cuda(). "
        'To run on the CPU, add "cpu" to the kernel\'s `targets`'
    )


def moved() -> ValueError:
    return ValueError("the array's memory has moved or been freed since bind(). Bind it again")


class InterfaceView(ArrayView):
    """By `__cuda_array_interface__`: CuPy, Numba and many more."""

    __slots__ = ("_interface",)

    guards_its_stream = True

    def __init__(self, owner: Any, interface: dict[str, Any]) -> None:
        self.owner = owner
        self._interface = interface
        try:
            self.dtype, self.itemsize = dtypes.from_typestr(interface["typestr"])
            address, read_only = interface["data"]
            strides, shape = interface.get("strides"), self.shape
        except KeyError as error:
            raise TypeError(f"the array's interface has no {error}") from None
        if self.itemsize <= 2:
            self.dtype = dtypes.refine(self.dtype, getattr(owner, "dtype", None))
        self.address = int(address or 0)
        self.writable = not read_only
        if interface.get("mask") is not None:
            raise ValueError("the array has a mask, which the kernel would ignore")
        if interface.get("stream") == 0:
            raise ValueError("the array's interface gives stream 0, which the protocol forbids")
        if strides and any(s % self.itemsize for s, n in zip(strides, shape, strict=True) if n > 1):
            raise ValueError(f"the array's strides, {strides} bytes, are not whole elements")
        self.contiguous = not strides or is_dense(shape, self.strides)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._interface["shape"])

    @property
    def strides(self) -> tuple[int, ...]:
        strides = self._interface.get("strides")
        return tuple(s // self.itemsize for s in strides) if strides else super().strides

    def stream(self, ordinal: int) -> int | None:
        return self._interface.get("stream")

    def refresh(self) -> None:
        # CuPy reports the stream that is current when it is asked.
        self._interface = self.owner.__cuda_array_interface__
        if int(self._interface["data"][0] or 0) != self.address:
            raise moved()


class HostView(InterfaceView):
    """By `__array_interface__`: NumPy."""

    __slots__ = ()

    def __init__(self, owner: Any) -> None:
        super().__init__(owner, owner.__array_interface__)

    def place(self) -> int:
        return place_of_host_array(self)

    def is_hosted(self) -> bool:
        return True

    def refresh(self) -> None:
        if self.owner.__array_interface__["data"][0] != self.address:
            raise moved()


class BufferView(ArrayView):
    """A `Buffer` of any package."""

    __slots__ = ("_memory",)

    def __init__(self, buffer: Any) -> None:
        self.owner = buffer
        self._memory = getattr(buffer, "_memory", None)  # so that `close` cannot end it mid-launch
        self.address = buffer.address
        self.dtype = buffer.dtype
        self.itemsize = buffer.itemsize
        self.contiguous = self.writable = True

    @property
    def shape(self) -> tuple[int, ...]:
        shape: tuple[int, ...] = self.owner.shape
        return shape

    def place(self) -> int:
        return self.owner.device.ordinal if self.address else ANY_GPU

    def is_hosted(self) -> bool:
        return bool(self.owner.device.ordinal == HOST)

    def is_portable(self) -> bool:
        return False

    def refresh(self) -> None:
        if self.owner._address is None:
            raise moved()


class StandInView(ArrayView):
    """A shape and a type with no memory, for a dry run."""

    __slots__ = ("_shape",)

    def __init__(self, owner: Any) -> None:
        shape, dtype = owner if type(owner) is tuple else (owner.shape, owner.dtype)
        self.owner = owner
        self._shape = checked_shape(shape)
        self.dtype, typestr = dtypes.element_type(dtype)
        self.itemsize = int(typestr[2:])
        self.address = 0
        self.contiguous = self.writable = True

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    def place(self) -> int:
        raise TypeError(
            f"this {type(self.owner).__name__} has no memory, so it serves only a dry run"
        )


def is_stand_in(value: Any) -> bool:
    if type(value) is tuple:
        return len(value) == 2 and not isinstance(value[1], (int, float, tuple))
    if not hasattr(value, "shape") or not hasattr(value, "dtype"):
        return False
    protocols = ("__dlpack__", "__array_interface__", "__cuda_array_interface__", "_launch_view")
    has_memory = any(
        hasattr(type(value), n) or n in getattr(value, "__dict__", ()) for n in protocols
    )
    return not has_memory or getattr(value, "is_meta", False) is True


def checked_shape(shape: Any) -> tuple[int, ...]:
    extents = shape if hasattr(shape, "__iter__") else [shape]
    if not all(hasattr(extent, "__index__") and extent >= 0 for extent in extents):
        raise ValueError(f"shape: expected whole numbers that are not negative, not {shape!r}")
    return tuple(map(int, extents))


_torch_dtypes: dict[object, tuple[str, int]] = {}


class TorchView(ArrayView):
    """By a tensor's own methods: its two protocols refuse `requires_grad` and hide the stream."""

    __slots__ = ("_ordinal",)

    def __init__(self, tensor: Any) -> None:
        self.owner = tensor
        self.writable = True
        try:
            self.address = tensor.data_ptr()
            self.contiguous = tensor.is_contiguous()
        except RuntimeError as error:
            raise TypeError(f"expected a dense tensor that has memory ({error})") from None
        if not self.address and tensor.numel():
            raise TypeError(f"this {type(tensor).__name__} on {tensor.device} has no memory")
        if tensor.is_conj() or tensor.is_neg():
            raise ValueError(
                "the tensor is a lazy conjugate or negation, so its memory holds other values. "
                "Call .resolve_conj().resolve_neg()"
            )
        dtype = tensor.dtype
        if dtype not in _torch_dtypes:
            _torch_dtypes[dtype] = str(dtype).removeprefix("torch."), tensor.element_size()
        self.dtype, self.itemsize = _torch_dtypes[dtype]
        self._ordinal: int | None = tensor.device.index if tensor.is_cuda else None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.owner.shape)

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(self.owner.stride())

    def place(self) -> int:
        return place_of_host_array(self) if self._ordinal is None else self._ordinal

    def is_hosted(self) -> bool:
        return self._ordinal is None and str(self.owner.device) == "cpu"

    def stream(self, ordinal: int) -> int | None:
        torch = sys.modules["torch"]
        if self._ordinal is None and not torch.cuda.is_initialized():
            return None
        # The private function, which Inductor's kernels call, builds no Stream object.
        raw_stream = getattr(getattr(torch, "_C", None), "_cuda_getCurrentRawStream", None)
        if raw_stream is not None:
            return int(raw_stream(ordinal))
        return int(torch.cuda.current_stream(ordinal).cuda_stream)

    def refresh(self) -> None:
        if self.owner.data_ptr() != self.address:
            raise moved()

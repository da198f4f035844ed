"""`ArrayView`: one view of an array, whichever library owns it. No such library is imported."""

from __future__ import annotations

import math

from .. import driver
from ..driver import memory
from ..driver.memory import ANY_GPU, HOST
from ..errors import Error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..symbolic.trace import Ref, Trace

    Uses = dict[tuple[int, int, int, int], object]

TENSOR_MAP_SIZE = 128  # of a CUtensorMap


class ArrayView:
    """What a launch needs to know of an array. Strides are in elements."""

    __slots__ = ("address", "contiguous", "dtype", "is_host", "itemsize", "owner", "writable")

    owner: Any
    address: int
    dtype: str
    itemsize: int
    contiguous: bool
    writable: bool
    is_host: bool  # according to its library; the memory may still be pinned or managed
    has_version = False  # whether `mark_written` does anything
    needs_gradient = False  # whether autograd was recording its uses when it was read
    stays_on_host = False  # whether it counts as a host array even if it is pinned
    is_new_output = False  # whether a framework has just allocated it, for the call to write
    uses: Uses | None = None  # set only for a Buffer; see backends/cuda/buffers.py

    @property
    def shape(self) -> tuple[int, ...]:
        raise NotImplementedError

    @property
    def strides(self) -> tuple[int, ...]:
        return dense_strides(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def record(self) -> Any:
        """The structured dtype or `descr` of the elements, for `element_of`. None if unknown."""
        return None

    def place(self) -> int:
        """Where the memory is: a GPU's ordinal, ANY_GPU or HOST."""
        if 0 in self.shape:
            return ANY_GPU
        if not self.is_host:
            return memory.place_of(self.address)
        if self.stays_on_host:
            return HOST
        try:
            is_known_to_cuda = driver.is_in_use() and memory.place_of(self.address) != HOST
        except Error:
            return HOST
        return ANY_GPU if is_known_to_cuda else HOST

    def is_on_host(self) -> bool:
        """Whether the array is non-empty and in host memory that no GPU can reach."""
        return self.is_host and self.place() == HOST

    def is_portable(self) -> bool:
        """Whether every GPU can use the memory, because it is pinned or managed."""
        return memory.is_portable(self.address)

    def stream(self, ordinal: int) -> int | None:
        """The stream that the array's library would use on that GPU, if it has a preference."""
        return None

    def make_ready(self, stream: int) -> int | None:
        """Ask the array's library to order its pending work before `stream`, if it can.

        If the protocol leaves that to the consumer, return the array's own stream. The launch must
        wait for that stream, and that stream must then wait for the launch.
        """
        return None

    def needs_keeping(self, stream: int) -> bool:
        """Whether its library could reuse the memory while a launch on `stream` is pending."""
        return self.is_host

    def hand_over(self, stream: int) -> None:
        """After a launch that `needs_keeping`: leave to `stream` what must end with its work."""

    def may_be_dual(self) -> bool:
        """Whether forward-mode differentiation is on, so that the array may have a tangent."""
        return False

    def mark_written(self) -> None:
        """Tell the array's library that a kernel writes it, if the library keeps track."""

    @property
    def layout(self) -> object:
        """All that a call's checks and arguments depend on, besides the address."""
        return self.dtype, self.shape, self.strides, self.writable

    def refresh(self) -> None:
        """Re-read what may have changed since `bind`. Raises ValueError if the memory moved."""

    def traced(self, trace: Trace, ref: Ref) -> TracedView:
        """This view of a device array for the fast path, which has the array in `ref`."""
        raise NotImplementedError

    def __str__(self) -> str:
        return f"an array of shape {self.shape}"


class TracedView(ArrayView):
    """The last base of a view's traced twin, in which the address and the sizes are Symbols.

    The twin inherits the view's methods, and they record their guards as they compute on Symbols.
    It must guard all else that the view reads of an array, the dtype included.
    """

    uses_ref: Ref | None = None  # a Buffer's `uses`

    def __init__(self, trace: Trace, ref: Ref, view: ArrayView) -> None:
        self.trace, self.ref, self.concrete = trace, ref, view
        self.owner, self.dtype, self.itemsize = view.owner, view.dtype, view.itemsize
        self.is_host, self.writable = False, view.writable
        trace.pin_class(ref)

    def place(self) -> int:
        if 0 in self.shape:
            return ANY_GPU
        self.trace.pin_pointer_attribute(memory.DEVICE_ORDINAL, self.address)
        return self.concrete.place()

    def is_portable(self) -> bool:
        self.trace.pin_pointer_attribute(memory.MEMORY_TYPE, self.address)
        self.trace.pin_pointer_attribute(memory.IS_MANAGED, self.address)
        return self.concrete.is_portable()

    def pin_layout(self) -> None:
        """Guard the shape and the strides. Those of a contiguous array follow from its shape."""
        for number in self.shape if self.contiguous else (*self.shape, *self.strides):
            self.trace.number(number).pin()


def dense_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    strides, step = [], 1
    for extent in reversed(shape):
        strides.append(step)
        step *= extent
    return tuple(reversed(strides))


def is_dense(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    rows = zip(shape, strides, dense_strides(shape), strict=True)
    return 0 in shape or all(extent == 1 or stride == dense for extent, stride, dense in rows)


def checked_shape(shape: Any) -> tuple[int, ...]:
    extents = [*shape] if hasattr(shape, "__iter__") else [shape]
    if not all(hasattr(extent, "__index__") and extent >= 0 for extent in extents):
        raise ValueError(f"shape: expected whole numbers that are not negative, not {shape!r}")
    return tuple(map(int, extents))


def host_array_error(view: ArrayView) -> TypeError:
    return TypeError(
        f"this {type(view.owner).__name__} is a host array, in memory that a GPU cannot reach. "
        "Copy it to the device first, as with runtime.to_device(array) or tensor.cuda(). "
        'To run on the CPU, add "cpu" to the kernel\'s `targets`'
    )


def moved_error() -> ValueError:
    return ValueError("the array's memory has moved or been freed since bind(). Bind it again")

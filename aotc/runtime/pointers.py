"""Pointer parameters: which arrays and addresses each one takes."""

from __future__ import annotations

from . import dtypes
from .arrays import ArrayView, HostView
from .gpus import HOST
from .operands import host_array_error, is_array
from .scalars import CType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .operands import Operands


class Pointer(CType):
    """A pointer to items of `item_size` bytes, held by an array of one of the `elements` types.

    With no `elements`, as for `void*`, any array will do. `alignment` is given where the items
    need more than their scalars do, as `float4` does.
    """

    size, format = 8, "Q"

    def __init__(
        self,
        *elements: str,
        const: bool = False,
        item_size: int = 0,
        alignment: int = 1,
        strided: bool = False,
    ) -> None:
        self.elements = elements
        self.const = const
        self.item_size = item_size
        self.alignment = alignment
        self.strided = strided
        self.plain = int if alignment == 1 else None

    def takes(self, dtype: str) -> bool:
        return dtype in self.elements or not self.elements

    def resolve(self, value: Any, operands: Operands) -> ArrayView | int:
        """An argument as a view or as an address, neither of them checked yet."""
        if value is None:
            return 0
        if type(value) is int or isinstance(value, ArrayView):
            return value
        if hasattr(value, "__index__") and not isinstance(value, bool) and not is_array(value):
            return int(value.__index__())
        return operands.view(value)

    def convert(self, value: Any, operands: Operands) -> Any:
        target = self.resolve(value, operands)
        if isinstance(target, int):
            if not 0 <= target < 1 << 64:
                raise OverflowError(f"{target} is not a 64-bit address")
            if target % self.alignment:
                raise _misaligned(target, self.alignment)
            operands.addresses.append(target)
            return target
        self._check(target)
        operands.arrays.append((operands.name, target))
        return target.address

    def _check(self, view: ArrayView) -> None:
        if not self.takes(view.dtype):
            expected = dtypes.describe(self.elements[0])
            raise TypeError(f"expected an array of {expected}, not {dtypes.describe(view.dtype)}")
        if not view.writable and not self.const:
            raise ValueError(
                "the array is read-only, as all of JAX's are, but the pointer is not const. "
                "Pass a writable array, or declare the pointer const"
            )
        if not view.contiguous and not self.strided:
            raise ValueError(
                f"the array is not C-contiguous: its shape is {view.shape} and its strides are "
                f"{view.strides}. Pass a contiguous copy; or, if the kernel takes strides, list "
                "the argument under `strided` in kernels.toml"
            )
        if self.elements and view.address % (alignment := self._alignment_for(view)):
            raise _misaligned(view.address, alignment)
        if self.item_size > view.itemsize and view.size * view.itemsize % self.item_size:
            raise ValueError(
                f"the array's {view.size * view.itemsize} bytes are not a whole number of "
                f"{self.item_size}-byte items"
            )

    def _alignment_for(self, view: ArrayView) -> int:
        if view.dtype[0] == "V":
            return self.alignment
        return max(self.alignment, view.itemsize // 2 if view.dtype[0] == "c" else view.itemsize)


def refuse_host_array(name: str, target: ArrayView | int) -> None:
    """Being on the host is the first thing to say of a NumPy array, whatever else is wrong."""
    if isinstance(target, HostView) and target.place() == HOST:
        raise host_array_error(name, target)


def _misaligned(address: int, alignment: int) -> ValueError:
    return ValueError(f"the address {address:#x} is not aligned to {alignment} bytes")

"""Pointer parameters: which arrays and addresses each one takes."""

from __future__ import annotations

from . import dtypes
from .arrays import ArrayView, host_array_error
from .errors import ARGUMENT_ERRORS
from .gpus import HOST
from .scalars import CType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .operands import Operands

# What allocators give, and more than any type needs.
_USUAL_ALIGNMENT = 256


class Pointer(CType):
    """A pointer to items of `item_size` bytes, held by an array of one of the `elements` types.

    With no `elements`, as for `void*`, any array will do. `alignment` is given where the items
    need more than their scalars do, as `float4` does. `indirect` items hold pointers that
    can be written through.
    """

    size, format = 8, "Q"

    def __init__(
        self,
        *elements: str,
        const: bool = False,
        item_size: int = 0,
        alignment: int = 1,
        strided: bool = False,
        indirect: bool = False,
    ) -> None:
        self.elements = elements
        self.const = const
        self.item_size = item_size
        self.alignment = alignment
        self.strided = strided
        self.indirect = indirect
        self.plain = int if alignment == 1 else None

    def takes(self, dtype: str) -> bool:
        return dtype in self.elements or not self.elements

    def holds(self, dtype: Any) -> bool:
        return dtype.kind in "iu"

    def convert(self, value: Any, operands: Operands) -> Any:
        target = value if isinstance(value, ArrayView) else operands.resolve(value)
        if isinstance(target, int):
            if not 0 <= target < 1 << 64:
                raise OverflowError(f"{target} is not a 64-bit address")
            if target % self.alignment:
                raise _misaligned(target, self.alignment)
            operands.addresses += (target,)
            return target
        try:
            self._check(target)
        except ARGUMENT_ERRORS:
            # The first thing to say, whatever else is wrong.
            if not operands.takes_host and target.place() == HOST:
                raise host_array_error(target) from None
            raise
        operands.arrays.append((operands.name, target))
        return target.address

    def _check(self, view: ArrayView) -> None:
        if view.dtype not in self.elements and self.elements:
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
        if (
            view.address % _USUAL_ALIGNMENT
            and self.elements
            and view.address % self._alignment_for(view)
        ):
            raise _misaligned(view.address, self._alignment_for(view))
        if self.item_size > view.itemsize and view.size * view.itemsize % self.item_size:
            raise ValueError(
                f"the array's {view.size * view.itemsize} bytes are not a whole number of "
                f"{self.item_size}-byte items"
            )

    def _alignment_for(self, view: ArrayView) -> int:
        if view.dtype[0] == "V":
            return self.alignment
        return max(self.alignment, view.itemsize // 2 if view.dtype[0] == "c" else view.itemsize)


def _misaligned(address: int, alignment: int) -> ValueError:
    return ValueError(f"the address {address:#x} is not aligned to {alignment} bytes")

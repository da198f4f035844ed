"""Pointer parameters: which arrays and addresses each one takes."""

from __future__ import annotations

import sys

from ..arrays import ArrayView, dtypes, host_array_error
from ..arrays.elements import element_of
from ..arrays.operands import traced_index
from ..driver.memory import HOST
from ..errors import ARGUMENT_ERRORS
from . import CType, of_either_sign

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..arrays import TracedView
    from ..arrays.operands import Operands
    from ..symbolic.trace import Ref
    from .tracer import ArgumentTracer, TracedValue


class Pointer(CType):
    """A pointer to items of `item_size` bytes. It takes arrays whose dtype is in `elements`.

    With no `elements`, as for `void*`, any array will do. `alignment` is given where the items need
    more than their scalars do, as `float4` does. An array of records must match the layout of
    `item`.
    """

    size, format = 8, "Q"
    scalars = of_either_sign(size)
    holds_arrays = True
    has_shape = False  # whether the kernel is given the array's sizes with its address

    def __init__(
        self,
        *elements: str,
        const: bool = False,
        item_size: int = 0,
        item: CType | None = None,
        alignment: int = 1,
        strided: bool = False,
    ) -> None:
        self.elements = elements
        self.const = const
        self.item_size = item_size
        self.item = item
        self.alignment = alignment
        self.strided = strided
        self._alignments = {name: max(alignment, dtypes.alignment(name)) for name in elements}
        self._last_record: object = None  # the last record type that passed the layout check
        self._item_record: object = None

    def takes(self, dtype: str) -> bool:
        return dtype in self.elements or not self.elements

    def item_record(self) -> Any:
        """The NumPy dtype of the struct that it points to. None without NumPy, or any fields."""
        numpy = sys.modules.get("numpy")
        if self._item_record is None and numpy and self.item:
            self._item_record = dtypes.record_type(numpy.dtype(self.item.numpy_format()))
        return self._item_record

    def zero(self) -> None:
        return None

    def read(self, value: Any, operands: Operands) -> ArrayView | int:
        """A value as an array view or an address, which `convert` has yet to check."""
        return operands.read(value)

    def convert(self, value: Any, operands: Operands) -> Any:
        is_read = type(value) is int or isinstance(value, ArrayView)
        target: ArrayView | int = value if is_read else operands.read(value)
        if isinstance(target, int):
            self.check_address(target)
            if target:
                operands.addresses.append(target)
            return target
        try:
            self.check_array(target)
        except ARGUMENT_ERRORS:
            # Report a host array ahead of any other error in the argument.
            if not operands.takes_host and target.place() == HOST:
                raise host_array_error(target) from None
            raise
        operands.arrays.append((operands.name, target))
        if not self.const:
            operands.written.append(target)
        return target.address

    def trace(self, tracer: ArgumentTracer, ref: Ref, offset: int, name: str) -> TracedValue:
        if ref.value is None:
            tracer.trace.pin(ref)
            return 0
        if view := tracer.view_of(ref):
            return self.trace_array(tracer, ref, view, offset, name)
        address = tracer.trace.integer(traced_index(tracer.trace, ref))
        self.check_address(address)
        if address:
            tracer.add_address(address)
        self.store_address(tracer, address, offset)
        return address

    def trace_array(
        self, tracer: ArgumentTracer, ref: Ref, view: ArrayView, offset: int, name: str = ""
    ) -> TracedView:
        """Trace an array that the Python path read as `view`."""
        traced = tracer.add_array(ref, view, name, is_written=not self.const)
        self.check_array(traced)
        self.store_address(tracer, traced.address, offset)
        return traced

    def store_address(self, tracer: ArgumentTracer, address: int, offset: int) -> None:
        tracer.store(address, Pointer.size, offset)

    def check_address(self, address: int) -> None:
        if not 0 <= address < 1 << 64:
            raise OverflowError(f"{address} is not a 64-bit address")
        if address % self.alignment:
            raise _misaligned(address, self.alignment)

    def check_array(self, view: ArrayView) -> None:
        if view.dtype not in self.elements and self.elements:
            expected = dtypes.describe(self.elements[0])
            raise TypeError(f"expected an array of {expected}, not {dtypes.describe(view.dtype)}")
        if self.item and view.dtype[0] == "V":
            self._check_record(self.item, view.record)
        if not view.writable and not self.const:
            raise ValueError(
                "the array is read-only, as all of JAX's are, but the pointer is not const. "
                "Pass a writable array, or declare the pointer const"
            )
        if not view.contiguous and not self.strided:
            raise ValueError(
                f"the array is not C-contiguous: its shape is {view.shape} and its strides are "
                f"{view.strides}. Pass a contiguous copy; or, if the kernel takes strides, list "
                'the argument under `strided` in kernels.toml, or a field as in "p.x"'
            )
        if not view.contiguous and not self.const:
            from ..arrays.overlap import check_no_repeats

            check_no_repeats(view)
        if self.elements and view.address % self._alignments[view.dtype]:
            raise _misaligned(view.address, self._alignments[view.dtype])
        if self.item_size > view.itemsize and view.size * view.itemsize % self.item_size:
            raise ValueError(
                f"the array's {view.size * view.itemsize} bytes are not a whole number of "
                f"{self.item_size}-byte items"
            )

    def _check_record(self, item: CType, record: Any) -> None:
        if record is None or record is self._last_record:
            return
        if mismatch := item.mismatch(element_of(record)):
            raise ValueError(f"{mismatch}. If its bytes are right, pass a view of them as uint8")
        self._last_record = record


def _misaligned(address: int, alignment: int) -> ValueError:
    return ValueError(f"the address {address:#x} is not aligned to {alignment} bytes")

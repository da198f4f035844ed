"""A kernel's arguments: how a Python value is checked and packed as each C type."""

from __future__ import annotations

import struct

from ..arrays.operands import is_array

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..arrays.elements import Element
    from ..arrays.operands import Operands

# The value of an argument or a field that a call leaves to the manifest.
LEFT_OUT: Any = ...


class CType:
    """A C type of `size` bytes.

    `convert` gives what the struct module packs under `format`. A value whose class is exactly
    `plain` needs no converting, because packing it checks all there is to check.
    """

    name = ""  # NumPy's
    size: int
    format: str
    plain: type | None = None
    is_empty = False  # as a struct with no fields is
    holds_arrays = False  # as a pointer does, and a struct with such a field
    scalars: frozenset[str] = frozenset()  # the types that it is an array of, in effect

    def convert(self, value: Any, operands: Operands) -> Any:
        raise NotImplementedError

    def encode(self, value: Any, operands: Operands) -> bytes:
        return struct.pack("<" + self.format, self.convert(value, operands))

    def decode(self, data: bytes) -> Any:
        return struct.unpack("<" + self.format, data)[0]

    def zero(self) -> Any:
        """The value that `{}` gives it in C++."""
        return 0

    def holds(self, element: Element) -> bool:
        """Whether a part of a record, of the same size, has the same meaning."""
        return element.is_raw or element.scalar in self.scalars

    def mismatch(self, element: Element) -> str | None:
        """Why it does not hold them, if so."""
        if self.holds(element):
            return None
        expected = f"{min(self.scalars)}s in their order" if self.scalars else "another layout"
        return f"expected records of {expected}, not {element}"


def of_either_sign(size: int) -> frozenset[str]:
    return frozenset((f"int{8 * size}", f"uint{8 * size}"))


def wrong_type(expected: str, value: object) -> TypeError:
    # Reading a one-element device array would wait for the GPU and copy, unasked.
    advice = ". Pass its .item()" if is_array(value) else ""
    return TypeError(f"expected {expected}, not {type(value).__name__}{advice}")

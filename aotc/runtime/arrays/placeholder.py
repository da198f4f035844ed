"""What a dry run takes in place of an array."""

from __future__ import annotations

from . import ArrayView, checked_shape, dense_strides, dtypes, is_dense

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class PlaceholderView(ArrayView):
    """A shape and a type with no memory, for a dry run."""

    __slots__ = ("_shape", "_strides", "record")

    record: Any

    def __init__(self, owner: Any) -> None:
        shape, dtype = owner if type(owner) is tuple else (owner.shape, owner.dtype)
        self.owner = owner
        self._shape = checked_shape(shape)
        self.dtype, typestr = dtypes.element_type(dtype)
        self.itemsize = int(typestr[2:])
        self.record = dtypes.record_type(dtype)
        self.address, self._strides = 0, dense_strides(self._shape)
        # A meta tensor has the offset and strides that a real one would.
        if getattr(owner, "is_meta", False) is True:
            self.address, self._strides = owner.storage_offset() * self.itemsize, owner.stride()
        self.contiguous = is_dense(self._shape, self._strides)
        self.is_host, self.writable = False, True

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def strides(self) -> tuple[int, ...]:
        return self._strides

    def place(self) -> int:
        raise TypeError(
            f"this {type(self.owner).__name__} has no memory, so it serves only a dry run"
        )


def is_placeholder(value: Any) -> bool:
    if type(value) is tuple:
        return len(value) == 2 and not isinstance(value[1], (int, float, tuple))
    if not hasattr(value, "shape") or not hasattr(value, "dtype"):
        return False
    protocols = ("__dlpack__", "__array_interface__", "__cuda_array_interface__")
    has_memory = any(
        hasattr(type(value), n) or n in getattr(value, "__dict__", ()) for n in protocols
    )
    return not has_memory or getattr(value, "is_meta", False) is True

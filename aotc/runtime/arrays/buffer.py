"""The `runtime.Buffer` of any package in the process, as an argument."""

from __future__ import annotations

from ..driver.memory import ANY_GPU, HOST
from . import ArrayView, dtypes, moved_error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class BufferView(ArrayView):
    __slots__ = ("_memory", "shape", "uses")

    shape: tuple[int, ...]

    def __init__(self, buffer: Any, stream: int | None) -> None:
        self.owner = buffer
        # Hold host memory, so that `close` cannot free it mid-launch.
        self._memory = buffer._memory
        self.address = buffer.address
        self.shape = buffer.shape
        self.uses = getattr(buffer, "_uses", None)  # an older package's Buffer has no `_uses`
        self.dtype = buffer.dtype
        self.itemsize = buffer.itemsize
        self.is_host = buffer.device.ordinal == HOST
        self.contiguous = self.writable = True

    @property
    def record(self) -> Any:
        return dtypes.record_type(self.owner._numpy_dtype)

    def place(self) -> int:
        return self.owner.device.ordinal if self.address else ANY_GPU

    def is_portable(self) -> bool:
        return False

    def refresh(self) -> None:
        if self.owner._address is None:
            raise moved_error()

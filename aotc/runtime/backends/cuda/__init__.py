"""The cuda backend: one for each CUDA context."""

from __future__ import annotations

import sys

from ... import driver
from ...driver import memory, streams
from ...targets import HOPPER
from .. import Backend
from . import buffers
from .module import CudaModule

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ...arrays.operands import Operands
    from ...arrays.tiling import Tiling
    from ...driver.contexts import Context
    from ...driver.devices import Device
    from .. import Buffers, Code, Timer
    from .timer import Gate

_BLACKWELL = range(100, 130)
_LARGE_FLAG = 85  # its bit in a CUtensorMap


class CudaBackend(Backend):
    name = "cuda"
    has_fast_path = True
    device: Device
    ordinal: int

    def __init__(self, context: Context) -> None:
        self.context = context
        self.device = context.device
        self.ordinal = context.device.ordinal
        self._gate: Gate | None = None

    @property
    def sm_count(self) -> int:
        return self.device.multiprocessors

    def entered(self) -> driver.ContextManager:
        return self.context.entered()

    def is_alive(self) -> bool:
        return self.context.is_alive()

    def load(self, code: Code, owner: str) -> CudaModule:
        return CudaModule(self.context, code, owner)

    def allocate(self, size: int) -> _Allocation:
        return _Allocation(self.context, size)

    def upload(self, address: int, data: bytes) -> None:
        memory.upload(address, data)

    def download(self, address: int, size: int) -> bytearray:
        return memory.download(address, size)

    def copy(self, destination: int, source: int, size: int, stream: int) -> None:
        driver.call("cuMemcpyDtoDAsync_v2", destination, source, size, stream)

    def fill(self, address: int, size: int, pattern: bytes, stream: int) -> None:
        memory.fill(address, size, pattern, stream)

    def encode_tensor_map(self, tiling: Tiling) -> bytes:
        if self.device.capability < HOPPER:
            raise ValueError(f"TMA needs sm_90 or later, and the array is on {self.device}")
        if self.device.capability < _BLACKWELL.start and (what := tiling.settings.of_blackwell):
            raise ValueError(f"{what} needs sm_100 or later, and the array is on {self.device}")
        descriptor = bytearray(tiling.encoded_by(_encode_tiled))
        if self.must_clear_large_flag(tiling):
            descriptor[_LARGE_FLAG // 8] &= ~(1 << _LARGE_FLAG % 8)
        return bytes(descriptor)

    def must_clear_large_flag(self, tiling: Tiling) -> bool:
        return bool(self.min_large_span) and tiling.span < self.min_large_span

    @property
    def min_large_span(self) -> int:
        """Drivers may flag a smaller array than this as large. Blackwell then faults now and then.

        Triton and CUTLASS clear the flag too.
        """
        return 128 * 1024 if self.device.capability in _BLACKWELL else 0

    def copy_rows(
        self, destination: tuple[int, int], source: tuple[int, int], width: int, height: int
    ) -> None:
        memory.copy_rows(destination, source, width, height)

    def record(self, stream: int, *, timed: bool) -> streams.Event:
        flags = streams.TIMED if timed else streams.BLOCKING | streams.UNTIMED
        return streams.recorded(stream, flags)

    def start_timer(self, stream: int) -> Timer:
        from .timer import CudaTimer, Gate

        self._gate = self._gate or Gate(self.device)
        return CudaTimer(self._gate, stream)

    def synchronize(self) -> None:
        driver.call("cuCtxSynchronize")

    def stream_for(self, operands: Operands) -> int:
        return operands.stream(self.ordinal)

    def streams_to_order(self, operands: Operands, stream: int) -> list[int]:
        return operands.streams_to_order(stream)

    def order_launch(
        self, operands: Operands, stream: int, in_variables: Buffers
    ) -> Callable[[], None] | None:
        if not operands.arrays and not in_variables:
            return None
        others, used = operands.streams_to_order(stream), [*operands.buffers(), *in_variables]
        kept = [view for _, view in operands.arrays if view.needs_keeping(stream)]
        if not (others or used or kept) or streams.is_capturing(stream):
            return None
        key = buffers.key_of(self.context, stream)
        for other in others:
            streams.order(first=other, then=stream)
        buffers.before_launch(key, used)

        def finish() -> None:
            for other in others:
                streams.order(first=stream, then=other)
            if used:
                buffers.after_launch(key, used, operands.stream_owner)
            if kept:
                from .lifetimes import keep_until_done

                for view in kept:
                    view.hand_over(stream)
                keep_until_done(self.context, stream, kept)

        return finish

    def is_capturing(self, stream: int) -> bool:
        return streams.is_capturing(stream)


def _encode_tiled(*arguments: object) -> None:
    driver.call("cuTensorMapEncodeTiled", *arguments)


_backends: dict[Context, CudaBackend] = {}


def backend_of(context: Context) -> CudaBackend:
    return _backends.get(context) or _backends.setdefault(context, CudaBackend(context))


class _Allocation:
    host_memory: memoryview | None = None

    def __init__(self, context: Context, size: int) -> None:
        self._context = context
        self.address = memory.allocate(size) if size else 0
        self._id = self.address and memory.allocation_id(self.address)

    def free(self) -> None:
        # The driver must not be called in a forked child, or while the process ends.
        if not self.address or not driver.is_ready() or sys.is_finalizing():
            return
        # Skip memory that was already freed with its context.
        if memory.allocation_id(self.address) == self._id:
            with self._context.entered():
                memory.free(self.address)

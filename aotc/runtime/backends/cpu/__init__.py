"""The cpu backend, which runs the `cpu` target synchronously and has no streams."""

from __future__ import annotations

import ctypes
import time

from ... import targets
from ...driver.memory import HOST
from ...errors import NoImageError, PackageError
from ...platforms import library_suffix
from .. import NO_CPU_TARGET, Backend
from .device import CPU

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ...arrays.tiling import Tiling
    from .. import Code, Module

_ALIGNMENT = 256  # the same as cuMemAlloc's


class CpuBackend(Backend):
    name = "cpu"
    device = CPU
    ordinal = HOST
    # Not the number of cores, so that grids and shapes are the same on every machine. It is as
    # many as the largest cluster has blocks.
    sm_count = 16

    def __init__(self) -> None:
        self._libraries: dict[Code, Module] = {}  # a library is never removed from the process

    def load(self, code: Code, owner: str) -> Module:
        if code.spec.cpu_library is None:
            raise NoImageError(f"{owner} cannot run on the cpu: {NO_CPU_TARGET}.")
        if code not in self._libraries:
            from .library import Library

            self._libraries[code] = Library(code.package, code.spec.cpu_library, owner)
        return self._libraries[code]

    def allocate(self, size: int) -> _Allocation:
        return _Allocation(size)

    def upload(self, address: int, data: bytes) -> None:
        ctypes.memmove(address, data, len(data))

    def download(self, address: int, size: int) -> bytearray:
        return bytearray((ctypes.c_char * size).from_address(address))

    def copy(self, destination: int, source: int, size: int, stream: int) -> None:
        ctypes.memmove(destination, source, size)

    def encode_tensor_map(self, tiling: Tiling) -> bytes:
        from .native import tiled_encoder

        try:
            return tiling.encoded_by(tiled_encoder())
        except PackageError:
            raise TypeError(
                "array: TMA cannot reach a host array. Copy it to the GPU first, or add cpu to the "
                "package's `targets`"
            ) from None

    def copy_rows(
        self, destination: tuple[int, int], source: tuple[int, int], width: int, height: int
    ) -> None:
        (to, to_pitch), (start, pitch) = destination, source
        if width >= height:
            for row in range(height):
                ctypes.memmove(to + row * to_pitch, start + row * pitch, width)
        else:
            # Tall and narrow: copying one column of bytes at a time takes fewer steps.
            for offset in range(width):
                _column(to + offset, to_pitch, height)[:] = _column(start + offset, pitch, height)

    def record(self, stream: int, *, timed: bool) -> _Instant:
        return _Instant()

    def start_timer(self, stream: int) -> _Timer:
        return _Timer()


CPU_BACKEND = CpuBackend()


def target_for(code: Code) -> str | None:
    """The cpu target, if the code has it for this platform."""
    library = code.spec.cpu_library
    fits = library and library.path.endswith(library_suffix())
    return targets.CPU if fits else None


def _column(address: int, pitch: int, height: int) -> memoryview:
    span = (ctypes.c_char * ((height - 1) * pitch + 1)).from_address(address)
    return memoryview(span).cast("B")[::pitch]


class _Allocation:
    def __init__(self, size: int) -> None:
        memory = bytearray(size + _ALIGNMENT)
        start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        skipped = -start % _ALIGNMENT
        self.address = start + skipped if size else 0
        self.host_memory: memoryview | None = memoryview(memory)[skipped : skipped + size]

    def free(self) -> None:
        self.host_memory = None


class _Instant:
    """The CPU's event: a timestamp. Launches are synchronous, so it is always complete."""

    def __init__(self) -> None:
        self._time = time.perf_counter()

    def is_done(self) -> bool:
        return True

    def wait(self) -> None:
        pass

    def seconds_since(self, earlier: object) -> float:
        assert isinstance(earlier, _Instant)
        return self._time - earlier._time

    def destroy(self) -> None:
        pass


class _Timer:
    def __init__(self) -> None:
        self.start = self.end = _Instant()

    def stop(self) -> None:
        self.end = _Instant()

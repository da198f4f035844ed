"""`Backend`: the interface to whatever loads and runs kernels.

A backend is one CUDA context, the CPU, or the absent GPU of a dry run. `launch.placement` picks
one, and planning, submitting, tuning and profiling then work the same on each.
"""

from __future__ import annotations

import ctypes

from ..driver import UNCHANGED, ContextManager
from ..targets import CPU

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any, Protocol

    from ..args.signature import Signature
    from ..arrays.operands import Operands
    from ..arrays.tiling import Tiling
    from ..config import Dim3, LaunchConfig
    from ..driver.devices import Device
    from ..files import PackageFiles
    from ..spec import ImageSpec

    Buffers = Sequence[tuple[dict[Any, object], bool]]  # as `Operands.buffers` gives them

    class Event(Protocol):
        """A point in a stream's work. Destroy it when done."""

        def is_done(self) -> bool: ...
        def wait(self) -> None: ...
        def seconds_since(self, earlier: Any) -> float: ...
        def destroy(self) -> None: ...

    class Timer(Protocol):
        """`start` and `end` bracket the work launched before `stop`. The caller destroys both."""

        @property
        def start(self) -> Event: ...
        @property
        def end(self) -> Event: ...
        def stop(self) -> None: ...

    class Allocation(Protocol):
        """Memory at `address`. For host memory, `host_memory` is a view that keeps it alive."""

        address: int
        host_memory: memoryview | None

        def free(self) -> None: ...


NO_CPU_TARGET = 'it has no cpu target. Add "cpu" to `targets` in kernels.toml and rebuild'


class Code:
    """What a backend loads: a fatbin and any library for the CPU, or else a `linked` cubin."""

    def __init__(self, package: PackageFiles, spec: ImageSpec, linked: bytes | None = None) -> None:
        self.package = package
        self.spec = spec
        self.is_linked = linked is not None
        self.gpu_targets = tuple(spec.targets.split())
        self.targets = (*self.gpu_targets, CPU) if spec.cpu_library else self.gpu_targets
        self._binary = linked  # kept, since the driver may read it after loading

    def gpu_binary(self) -> bytes:
        # cuModuleLoadData takes no length, so it would read past the end of a truncated file.
        if self._binary is None:
            self._binary = self.package.read_verified(self.spec)
        return self._binary


class Function:
    """A kernel that is loaded on a backend."""

    # False once the function is unloaded, and while its module has pending writes to variables.
    is_ready = False
    handle = 0  # the CUfunction, if there is one
    blocks_are_clusters = False  # set by `__block_size__`, which the driver cannot be asked about

    def check_launch(self, config: LaunchConfig) -> None:
        """Raise ValueError for a launch that the device would refuse."""
        raise NotImplementedError

    def blocks_per_sm(self, block: Dim3, shared: int) -> int:
        """How many such blocks an SM holds at once. Raises ValueError if it holds none."""
        return 1

    def launch(
        self, config: LaunchConfig, packed: bytes, stream: int, operands: Operands | None = None
    ) -> None:
        """Launch with the arguments in `packed`. `config` must have passed `check_launch`."""
        raise NotImplementedError


class Module:
    """Code that is loaded on a backend. `owner` is the name that errors should use."""

    def function(self, symbol: str, signature: Signature, owner: str) -> Function:
        raise NotImplementedError

    def variable(self, symbol: str) -> tuple[int, int]:
        """A variable's address and size. Raises KeyError if an #if left it out of this target."""
        raise NotImplementedError

    def unload(self) -> None:
        """Wait for the module's kernels, and discard its variables. Needs no `entered`."""


class Backend:
    """Loads and runs kernels on one device.

    Call its methods, and those of its modules and functions, inside `with backend.entered()`. The
    defaults here suit a synchronous backend with no streams.
    """

    name: str  # as `backend=` spells it
    device: Device | None
    ordinal: int | None  # a GPU's ordinal or HOST; None in a dry run with no GPU
    has_fast_path = False

    @property
    def sm_count(self) -> int:
        raise NotImplementedError

    def entered(self) -> ContextManager:
        """Inside `with`, this backend's context is current on this thread."""
        return UNCHANGED

    def is_alive(self) -> bool:
        """False once the backend's modules and memory are gone. Needs no `entered`."""
        return True

    def load(self, code: Code, owner: str) -> Module:
        """Load the code. Raises NoImageError, with the reason, if this backend cannot run it."""
        raise NotImplementedError

    def allocate(self, size: int) -> Allocation:
        raise NotImplementedError

    def upload(self, address: int, data: bytes) -> None:
        """Copy from the host, after all earlier work and before all later work."""
        raise NotImplementedError

    def download(self, address: int, size: int) -> bytearray:
        """Copy to the host, after all earlier work."""
        raise NotImplementedError

    def copy(self, destination: int, source: int, size: int, stream: int) -> None:
        """A device-to-device copy, ordered on `stream`."""
        raise NotImplementedError

    def fill(self, address: int, size: int, pattern: bytes, stream: int) -> None:
        """Fill `size` bytes with copies of `pattern`, in the stream's order."""
        done = min(len(pattern), size)
        ctypes.memmove(address, pattern, done)
        while done < size:
            ctypes.memmove(address + done, address, min(done, size - done))
            done *= 2

    def encode_tensor_map(self, tiling: Tiling) -> bytes:
        """The bytes of a CUtensorMap. Raises ValueError if the device has no TMA."""
        raise ValueError(f"{self.device} has no TMA")

    def copy_rows(
        self, destination: tuple[int, int], source: tuple[int, int], width: int, height: int
    ) -> None:
        """A 2D copy between two (address, pitch) pairs, ordered like `upload`."""
        raise NotImplementedError

    def record(self, stream: int, *, timed: bool) -> Event:
        raise NotImplementedError

    def start_timer(self, stream: int) -> Timer:
        raise NotImplementedError

    def synchronize(self) -> None:
        """Wait for all work on this backend."""

    def stream_for(self, operands: Operands) -> int:
        return operands.chosen_stream or 0

    def streams_to_order(self, operands: Operands, stream: int) -> Sequence[int]:
        """Make the arrays ready on `stream`. Returns the other streams to order it against."""
        return ()

    def order_launch(
        self, operands: Operands, stream: int, in_variables: Buffers
    ) -> Callable[[], None] | None:
        """Make `stream` wait for pending work on the launch's memory.

        `in_variables` are the Buffers that the module's variables point to. Returns a callback to
        run after the launch, which makes later work wait for it, or None if none is needed.
        """
        return None

    def is_capturing(self, stream: int) -> bool:
        return False

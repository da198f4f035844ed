"""The backend of a dry run on a machine with no GPU. It checks what needs no device."""

from __future__ import annotations

from ..config import MAX_THREADS, check_launch_bounds
from ..errors import NoDeviceError
from . import Backend, Function, Module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..args.signature import Signature
    from ..arrays.operands import Operands
    from ..config import LaunchConfig
    from . import Code


class NoGpuBackend(Backend):
    name = "cuda"
    device = ordinal = None
    sm_count = 132  # as on an H100

    def load(self, code: Code, owner: str) -> Module:
        return _Module(code)


NO_GPU_BACKEND = NoGpuBackend()


class _Module(Module):
    def __init__(self, code: Code) -> None:
        self._package = code.package

    def function(self, symbol: str, signature: Signature, owner: str) -> Function:
        return _Function(self._package.metadata(owner)["max_threads"] or MAX_THREADS)


class _Function(Function):
    def __init__(self, max_threads: int) -> None:
        self._max_threads = max_threads

    def check_launch(self, config: LaunchConfig) -> None:
        check_launch_bounds(config.block, self._max_threads)

    def launch(
        self, config: LaunchConfig, packed: bytes, stream: int, operands: Operands | None = None
    ) -> None:
        raise NoDeviceError("the dry run ended during the launch, and there is no GPU to make it")

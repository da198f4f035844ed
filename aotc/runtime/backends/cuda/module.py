"""A fatbin that is loaded in one context, and why a GPU cannot load one."""

from __future__ import annotations

from ctypes import byref, c_size_t, c_uint64

from ... import driver, fatbins, targets
from ...errors import DriverError, NoImageError
from .. import Module
from .function import CudaFunction

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ...args.signature import Signature
    from ...driver.contexts import Context
    from ...driver.devices import Device
    from .. import Code

# Invalid image, no binary for GPU, invalid PTX, no JIT compiler, PTX too new, JIT disabled.
_UNFIT = (200, 209, 218, 221, 222, 223)


class CudaModule(Module):
    def __init__(self, context: Context, code: Code, owner: str) -> None:
        if code.spec.undefined:
            raise NoImageError(
                f"{owner} calls for {', '.join(code.spec.undefined)}, which the package does not "
                "hold. Supply that through runtime.Linker, and launch what `complete` returns."
            )
        if not code.gpu_targets:
            raise NoImageError(
                f"{owner} cannot run on {context.device}: it was built only for the cpu. "
                f'Pass host arrays; or add "sm_{context.device.capability}" to `targets`.'
            )
        self._context = context
        self._code = code
        self._handle = self._load(owner, "cuModuleLoadData", code.gpu_binary())

    def function(self, symbol: str, signature: Signature, owner: str) -> CudaFunction:
        # With lazy loading, this is where the driver first looks at the code.
        handle = self._load(owner, "cuModuleGetFunction", self._handle, symbol.encode())
        return CudaFunction(handle, self._context.device, signature, owner)

    def variable(self, symbol: str) -> tuple[int, int]:
        address, size, name = c_uint64(), c_size_t(), symbol.encode()
        try:
            driver.call("cuModuleGetGlobal_v2", byref(address), byref(size), self._handle, name)
        except DriverError as error:
            if error.code != driver.NOT_FOUND:
                raise
            device = self._context.device
            raise KeyError(f"an #if leaves the variable {symbol} out on {device}") from None
        return address.value, size.value

    def unload(self) -> None:
        # After a fork, or once the context is destroyed, the module is already gone.
        if self._context.is_alive():
            with self._context.entered():
                driver.call("cuCtxSynchronize")
                driver.call("cuModuleUnload", self._handle)

    def _load(self, owner: str, call: str, *arguments: object) -> int:
        # The driver decides what can run. Our own target rules only explain its refusal.
        device = self._context.device
        try:
            with driver.RelaxedCapture():  # any thread may be capturing a graph
                return driver.get_handle(call, *arguments)
        except DriverError as error:
            if error.code in _UNFIT:
                reason = _why_unfit(self._code, device, error)
            elif error.code == driver.NOT_FOUND and (built_for := self._fewer_targets(owner)):
                reason = f"its source defines it only for {', '.join(built_for)}."
            else:
                raise
            raise NoImageError(f"{owner} cannot run on {device}: {reason}") from None

    def _fewer_targets(self, owner: str) -> list[str]:
        """The targets of a module's kernel if an #if leaves it out of some. Otherwise empty."""
        built_for: list[str] = self._code.package.metadata(owner)["targets"]
        return built_for if set(self._code.gpu_targets) - set(built_for) else []


def target_for(code: Code, device: Device) -> str | None:
    """The target that a GPU would run, by our own rules and without loading anything."""
    best = targets.best_target(code.gpu_targets, device.capability)
    if best is None or code.spec.undefined or driver.version() < _oldest_driver(code, best):
        return None
    return best


def _oldest_driver(code: Code, target: str) -> tuple[int, int]:
    entry, toolkit = fatbins.entry_for(target, code.gpu_binary()), code.package.toolkit
    if entry and targets.is_ptx(target):  # if a linker or nvcc wrote it, it may not be NVRTC's
        toolkit = targets.toolkit_of_ptx(entry.version)
    return targets.oldest_driver(target, toolkit, bool(entry and entry.is_zstd))


def _why_unfit(code: Code, device: Device, error: DriverError) -> str:
    if code.is_linked:
        return f"it was linked for {code.gpu_targets[0]} ({error}). Link it again, with device=."
    add = f'Add "sm_{device.capability}" to `targets` in kernels.toml and rebuild'
    best = targets.best_target(code.gpu_targets, device.capability)
    if best is None:
        return f"it was built for {', '.join(code.gpu_targets)}. {add}."
    needed, found = _oldest_driver(code, best), driver.version()
    if found >= needed:
        cause = f"{best} should fit, but {error}."
        return f"{cause} {add}." if targets.is_ptx(best) else cause
    versions = "a driver for CUDA {}.{}, and this one supports {}.{}".format(*needed, *found)
    entry = fatbins.entry_for(best, code.gpu_binary())
    if entry is None or not targets.is_ptx(best):
        return f"its {best} machine code needs {versions}. Upgrade the driver."
    remedy = "Upgrade the driver"
    if found[0] >= code.package.toolkit[0]:
        remedy = f"{add} to get a cubin, which this driver can run; or upgrade the driver"
    version = "{}.{}".format(*entry.version)
    return f"only {best} fits, but PTX {version} needs {versions}. {remedy}."

"""Fatbins: checked, then loaded once into each context that needs them."""

from __future__ import annotations

import _thread
import os
from ctypes import byref, c_size_t, c_uint64

from . import compatibility, contexts, driver, transfers
from .errors import DriverError, NoImageError
from .function import Function
from .gpus import HOST

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from .contexts import Context
    from .cpu import Library
    from .gpus import Device
    from .package import Package

    File = tuple[str, int, str]  # with its size and SHA-256
    Fatbin = tuple[str, int, str, str]  # and its targets
    # A file, its size and SHA-256, the targets whose links take it, and its kind.
    Piece = tuple[str, int, str, str, str]

# Invalid image, no binary for GPU, invalid PTX, no JIT compiler, PTX too new, JIT disabled.
_UNFIT = (200, 209, 218, 221, 222, 223)

NO_CPU_TARGET = 'it has no cpu target. Add "cpu" to `targets` in kernels.toml and rebuild'

_lock = _thread.RLock()
_images: dict[str, Image] = {}

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


def image_for(package: Package, fatbin: Fatbin, library: File | None = None) -> Image:
    """Kernels that were compiled together get the same image, and so share its variables."""
    key = fatbin[0] + (library[0] if library else "")
    return _images.get(key) or _images.setdefault(key, Image(package, *fatbin, library))


class _Module:
    __slots__ = ("context", "functions", "handle", "unwritten")

    def __init__(self, handle: int, context: Context, unwritten: dict[str, bytes]) -> None:
        self.handle = handle
        self.context = context
        self.unwritten = unwritten
        self.functions: dict[str, Function] = {}


class Image:
    """One fatbin, and any library of the same code for the CPU.

    A method that takes a context needs it to be current.
    """

    def __init__(
        self,
        package: Package,
        file: str,
        size: int,
        sha256: str,
        targets: str,
        library: File | None = None,
    ) -> None:
        self.package = package
        self.file = file
        self.targets = tuple(targets.split())
        self.undefined: tuple[str, ...] = ()  # what only a link can give it
        self.pieces: Sequence[Piece] = ()  # the inputs of that link, if it is relocatable
        self._size = size
        self._sha256 = sha256
        self._data: bytes | None = None  # kept, since the driver may read it after loading
        self._modules: dict[int, _Module] = {}
        self._written: dict[int, dict[str, bytes]] = {}
        self.library_file = library
        self.all_targets = (*self.targets, compatibility.CPU) if library else self.targets
        self._library: Library | None = None
        self._used_on_cpu: set[str] = set()

    def function(self, symbol: str, context: Context, owner: str) -> Function:
        with _lock:
            module = self._module(context, owner)
            function = module.functions.get(symbol)
            if function is None:
                # With lazy loading, this is where the driver first looks at the code.
                handle = self._load(
                    context, owner, "cuModuleGetFunction", module.handle, symbol.encode()
                )
                function = module.functions[symbol] = Function(handle, context.device)
            function.ready_in = context.id
            return function

    def library(self, owner: str, symbol: str = "") -> Library:
        """`symbol` is the kernel that is to be launched from it, if any."""
        with _lock:
            if self._library is None:
                if self.library_file is None:
                    raise NoImageError(f"{owner} cannot run on the cpu: {NO_CPU_TARGET}.")
                from .cpu import Library

                self._library = Library(self.package, *self.library_file, owner)
            self._used_on_cpu.update([symbol] if symbol else ())
            return self._library

    def target_for(self, device: Device, targets: Sequence[str]) -> str | None:
        """The one of `targets` that the device would run, by our own rules."""
        if device.ordinal == HOST:
            file = self.library_file[0] if self.library_file else ""
            is_fit = file.endswith(f".{compatibility.host_platform()}.so")
            return compatibility.CPU if is_fit and compatibility.CPU in targets else None
        best = compatibility.best_target(self.targets, device.capability)
        if best not in targets or best is None or self.undefined:
            return None
        return best if driver.version() >= self._oldest_driver(best) else None

    def unload(self, symbol: str) -> None:
        """Forget a kernel. The code and its variables stay until all that were used are gone."""
        with _lock:
            for module in list(self._modules.values()):
                function = module.functions.pop(symbol, None)
                if function is not None:
                    function.ready_in = None
                if not module.functions:
                    del self._modules[module.context.id]
                    _unload(module)
            self._used_on_cpu.discard(symbol)
            if self._library is not None and not self._used_on_cpu:
                self._library.reset(self._written.get(HOST, {}))

    # For the methods on variables, no context means the CPU.
    def is_loaded(self, context: Context | None) -> bool:
        return context.id in self._modules if context else bool(self._used_on_cpu)

    def locate(self, symbol: str, context: Context | None, owner: str) -> tuple[int, int]:
        """A variable's address and size."""
        if context is None:
            return self.library(owner).locate(symbol)
        with _lock:
            return _variable(self._module(context, owner).handle, symbol)

    def read_variable(self, symbol: str, context: Context | None, owner: str) -> bytes:
        if context is None:
            return self.library(owner).read(symbol)
        return transfers.download(*self.locate(symbol, context, owner))

    def write_variable(self, symbol: str, data: bytes, context: Context | None, owner: str) -> None:
        """Set a variable in every module on the context's GPU, including those loaded later."""
        if context is None:
            self.library(owner).write(symbol, data)
            self._written.setdefault(HOST, {})[symbol] = data
            return
        ordinal = context.device.ordinal
        with _lock:
            self._written.setdefault(ordinal, {})[symbol] = data
            # Another context may have been destroyed, so its module waits until it is next used.
            for module in self._modules.values():
                if module.context.device.ordinal == ordinal:
                    module.unwritten[symbol] = data
                    for function in module.functions.values():
                        function.ready_in = None
            if self.is_loaded(context):
                self._module(context, owner)

    def _module(self, context: Context, owner: str) -> _Module:
        module = self._modules.get(context.id)
        if module is None:
            if self.undefined:
                raise NoImageError(
                    f"{owner} calls for {', '.join(self.undefined)}, which the package does not "
                    "hold. Supply that through runtime.Linker, and launch what `complete` returns."
                )
            if not self.targets:
                raise NoImageError(
                    f"{owner} cannot run on {context.device}: it was built only for the cpu. "
                    f'Pass host arrays; or add "sm_{context.device.capability}" to `targets`.'
                )
            handle = self._load(context, owner, "cuModuleLoadData", self._verified())
            module = _Module(handle, context, dict(self._written.get(context.device.ordinal, {})))
            self._modules[context.id] = module
        for symbol, data in list(module.unwritten.items()):
            transfers.upload(_variable(module.handle, symbol)[0], data)
            del module.unwritten[symbol]
        return module

    def _verified(self) -> bytes:
        # cuModuleLoadData takes no length, so it would read past the end of a truncated file.
        if self._data is None:
            self._data = self.package.read_verified(self.file, self._size, self._sha256)
        return self._data

    def _load(self, context: Context, owner: str, call: str, *arguments: object) -> int:
        # The driver has the last word on what runs; our own rules only explain a refusal.
        try:
            return driver.get_handle(call, *arguments)
        except DriverError as error:
            if error.code in _UNFIT:
                reason = self._why_unfit(context.device, error)
            elif error.code == driver.NOT_FOUND and (own := self._fewer_targets(owner)):
                reason = f"its source defines it only for {', '.join(own)}."
            else:
                raise
            raise NoImageError(f"{owner} cannot run on {context.device}: {reason}") from None

    def _fewer_targets(self, owner: str) -> list[str]:
        """Those of a module's kernel, if an #if keeps it from some of the image's."""
        targets: list[str] = self.package.metadata(owner)["targets"]
        return targets if set(self.targets) - set(targets) else []

    def _oldest_driver(self, target: str) -> tuple[int, int]:
        zstd = compatibility.starts_with_zstd(self._verified())
        return compatibility.oldest_driver(target, self.package.toolkit, zstd)

    def _why_unfit(self, device: Device, error: DriverError) -> str:
        toolkit = self.package.toolkit
        add = f'Add "sm_{device.capability}" to `targets` in kernels.toml and rebuild'
        best = compatibility.best_target(self.targets, device.capability)
        if best is None:
            return f"it was built for {', '.join(self.targets)}. {add}."
        needed, found = self._oldest_driver(best), driver.version()
        if found >= needed:
            return f"{best} should fit, but {error}." + f" {add}." * compatibility.is_ptx(best)
        versions = "a driver for CUDA {}.{}, and this one supports {}.{}".format(*needed, *found)
        if not compatibility.is_ptx(best):
            return f"its {best} machine code needs {versions}. Upgrade the driver."
        remedy = "Upgrade the driver"
        if found[0] >= toolkit[0]:
            remedy = f"{add} to get a cubin, which this driver can run; or upgrade the driver"
        return f"only {best} fits, but PTX {self.package.ptx} needs {versions}. {remedy}."


class LinkedImage(Image):
    """A cubin from the driver's linker."""

    def __init__(self, source: Image, cubin: bytes, target: str) -> None:
        super().__init__(source.package, f"{source.file}, link {id(self)}", len(cubin), "", target)
        self._data = cubin

    def _why_unfit(self, device: Device, error: DriverError) -> str:
        return f"it was linked for {self.targets[0]} ({error}). Link it again, with device=."


def _unload(module: _Module) -> None:
    if driver.is_ready() and module.context.is_alive():  # else it went with its process or context
        with contexts.Entered(None, module.context.handle):
            driver.call("cuCtxSynchronize")
            driver.call("cuModuleUnload", module.handle)


def _variable(module: int, symbol: str) -> tuple[int, int]:
    address, size = c_uint64(), c_size_t()
    driver.call("cuModuleGetGlobal_v2", byref(address), byref(size), module, symbol.encode())
    return address.value, size.value

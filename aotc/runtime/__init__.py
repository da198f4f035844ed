"""Loads and launches the kernels of a generated package.

aotc copies this folder into every package that it builds. It runs on Python 3.10 and later,
imports the standard library only, and leaves the driver alone until a kernel is used.
"""

from .errors import (
    DriverError,
    Error,
    ForkError,
    KernelError,
    LinkError,
    NoDeviceError,
    NoDriverError,
    NoImageError,
    PackageError,
)
from .gpus import Device, devices
from .kernel import Kernel
from .linker import Linker
from .memory import Buffer, to_device
from .module import Module
from .variant import Variant

# These are imported when they are first asked for, so that they add nothing to a program's start.
_LATER = {
    "Operation": "operations",
    "Profile": "profiling",
    "best_device": "service",
    "close": "service",
    "execute": "service",
    "execute_async": "asynchronous",
    "kernels": "registry",
    "preload": "service",
    "profile": "profiling",
    "register": "registry",
    "supported_devices": "service",
    "validate": "validation",
}

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .asynchronous import execute_async
    from .operations import Operation
    from .profiling import Profile, profile
    from .registry import kernels, register
    from .service import best_device, close, execute, preload, supported_devices
    from .validation import validate
else:

    def __getattr__(name: str) -> object:
        if name not in _LATER:
            raise AttributeError(f"{__name__} has no {name!r}")
        value = getattr(__import__(_LATER[name], globals(), None, [name], 1), name)
        return globals().setdefault(name, value)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LATER})


__all__ = [
    "Buffer", "Device", "DriverError", "Error", "ForkError", "Kernel", "KernelError", "LinkError",
    "Linker", "Module", "NoDeviceError", "NoDriverError", "NoImageError", "Operation",
    "PackageError", "Profile", "Variant", "best_device", "close", "devices", "execute",
    "execute_async", "kernels", "preload", "profile", "register", "supported_devices", "to_device",
    "validate",
]  # fmt: skip

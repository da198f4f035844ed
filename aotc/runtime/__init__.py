"""Loads and launches the kernels of a generated package.

aotc copies this folder into every package that it builds. It runs on Python 3.10 and later,
imports the standard library only, and leaves the driver alone until a kernel is used.
"""

import os as _os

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
    PrunedError,
    TuningWarning,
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
    "Placeholder": "rehearsal",
    "Profile": "profiling",
    "autotune": "tuner",
    "best_device": "service",
    "choice": "service",
    "close": "service",
    "dry_run": "rehearsal",
    "execute": "service",
    "execute_async": "asynchronous",
    "kernels": "registry",
    "preload": "service",
    "profile": "profiling",
    "real_run": "rehearsal",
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
    from .rehearsal import Placeholder, dry_run, real_run
    from .service import best_device, choice, close, execute, preload, supported_devices
    from .tuner import autotune
    from .validation import validate
else:

    def __getattr__(name: str) -> object:
        if name not in _LATER:
            raise AttributeError(f"{__name__} has no {name!r}")
        value = getattr(__import__(_LATER[name], globals(), None, [name], 1), name)
        return globals().setdefault(name, value)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LATER})


if any(name in _os.environ for name in ("AOTC_TRACE", "AOTC_DRY_RUN", "AOTC_TUNE")):
    from .observed import obey_environment as _obey_environment

    _obey_environment()

__all__ = [
    "Buffer", "Device", "DriverError", "Error", "ForkError", "Kernel", "KernelError", "LinkError",
    "Linker", "Module", "NoDeviceError", "NoDriverError", "NoImageError", "Operation",
    "PackageError", "Placeholder", "Profile", "PrunedError", "TuningWarning", "Variant", "autotune",
    "best_device", "choice", "close", "devices", "dry_run", "execute", "execute_async", "kernels",
    "preload", "profile", "real_run", "register", "supported_devices", "to_device", "validate",
]  # fmt: skip

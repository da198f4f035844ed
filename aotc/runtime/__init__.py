"""Loads and launches the kernels of a generated package.

aotc copies this folder into every package that it builds. It runs on Python 3.10 and later,
imports the standard library only, and leaves the driver alone until a kernel is used.
"""

from .errors import (
    DriverError,
    Error,
    ForkError,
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
from .package import preload
from .variant import Variant

__all__ = [
    "Buffer",
    "Device",
    "DriverError",
    "Error",
    "ForkError",
    "Kernel",
    "LinkError",
    "Linker",
    "Module",
    "NoDeviceError",
    "NoDriverError",
    "NoImageError",
    "PackageError",
    "Variant",
    "devices",
    "preload",
    "to_device",
]

"""The machine's GPUs."""

from __future__ import annotations

from ctypes import create_string_buffer

from .. import driver
from ..errors import ForkError, NoDeviceError, NoDriverError

# CUdevice_attribute
_MULTIPROCESSOR_COUNT = 16
_CAPABILITY_MAJOR = 75
_CAPABILITY_MINOR = 76
_COOPERATIVE_LAUNCH = 95
_MAX_SHARED_PER_BLOCK_OPTIN = 97


class Device:
    """One GPU. `capability` is 86 for compute capability 8.6."""

    backend = "cuda"

    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        self.handle = driver.get_int("cuDeviceGet", ordinal)
        name = create_string_buffer(256)
        driver.call("cuDeviceGetName", name, len(name), self.handle)
        self.name = name.value.decode(errors="replace")
        self.capability = 10 * self._get(_CAPABILITY_MAJOR) + self._get(_CAPABILITY_MINOR)

    @property
    def model(self) -> str:
        """The name under which this device's tuning results are stored."""
        return self.name

    @property
    def multiprocessors(self) -> int:
        return self._get(_MULTIPROCESSOR_COUNT)

    @property
    def max_shared(self) -> int:
        """The bytes of shared memory that a block can have, static and dynamic together."""
        return self._get(_MAX_SHARED_PER_BLOCK_OPTIN)

    @property
    def supports_cooperative(self) -> bool:
        return bool(self._get(_COOPERATIVE_LAUNCH))

    def _get(self, attribute: int) -> int:
        return driver.get_int("cuDeviceGetAttribute", attribute, self.handle)

    def __str__(self) -> str:
        return f"GPU {self.ordinal} ({self.name}, sm_{self.capability})"

    def __repr__(self) -> str:
        return f"<{self}>"

    # Compare classes by name, since each package's runtime has its own Device class.
    def __eq__(self, other: object) -> bool:
        return type(other).__name__ == type(self).__name__ and vars(other) == vars(self)

    def __hash__(self) -> int:
        return self.ordinal


_devices: tuple[Device, ...] = ()


def devices() -> tuple[Device, ...]:
    """Return the GPUs that the driver sees, in ordinal order.

    Raises NoDriverError if there is no usable driver, and NoDeviceError if there is no GPU.
    """
    global _devices
    if not _devices:
        _devices = tuple(map(Device, range(driver.get_int("cuDeviceGetCount"))))
        if not _devices:
            raise NoDeviceError("the NVIDIA driver sees no GPU. Check that `nvidia-smi` lists one.")
    return _devices


def usable_gpus() -> tuple[Device, ...]:
    """Like `devices`, but empty if there is no driver or GPU, or CUDA is unusable after a fork."""
    try:
        driver.initialise()
        return devices()
    except (NoDriverError, NoDeviceError, ForkError):
        return ()


def ordinal_of(device: object) -> int | None:
    """The ordinal for a `device=` of 1, "cuda:1" or a device object. None is the current GPU."""
    if device is None or str(device) == "cuda":
        return None
    if str(device) == "cpu":
        raise ValueError("device: this needs a GPU, and cannot be done on the cpu")
    ordinal = getattr(device, "ordinal", device)
    if hasattr(ordinal, "__index__") and not isinstance(ordinal, bool):
        number: int = ordinal.__index__()
    else:
        kind, _, digits = str(device).partition(":")
        if kind != "cuda" or not digits.isdecimal():
            raise ValueError(f'device: expected an ordinal or a name like "cuda:1", not {device!r}')
        number = int(digits)
    if not 0 <= number < len(devices()):
        raise ValueError(
            f"device: there is no GPU {number}; there are {', '.join(map(str, devices()))}"
        )
    return number

"""The machine's GPUs and its CPU, and which of them a piece of memory is on."""

from __future__ import annotations

import os
from ctypes import byref, c_int, c_uint64, create_string_buffer

from . import driver
from .errors import ForkError, NoDeviceError, NoDriverError

# CUdevice_attribute
_MULTIPROCESSOR_COUNT = 16
_CAPABILITY_MAJOR = 75
_CAPABILITY_MINOR = 76
_COOPERATIVE_LAUNCH = 95
_MAX_SHARED_PER_BLOCK_OPTIN = 97

# CUpointer_attribute, and the CUmemorytype of pinned memory
_MEMORY_TYPE = 2
_BUFFER_ID = 7
_IS_MANAGED = 8
_DEVICE_ORDINAL = 9
_HOST_MEMORY = 1

# Places that memory can be, besides the ordinal of a GPU.
ANY_GPU = -1
HOST = -2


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
        """What tuning results are kept under."""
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

    # Each package has a class of its own.
    def __eq__(self, other: object) -> bool:
        return type(other).__name__ == type(self).__name__ and vars(other) == vars(self)

    def __hash__(self) -> int:
        return self.ordinal


class Cpu(Device):
    """The device of the cpu target."""

    backend = name = "cpu"
    ordinal = HOST
    capability = 0
    max_shared = 227 * 1024  # as on an H100
    supports_cooperative = False

    _model = ""

    def __init__(self) -> None:
        pass

    @property
    def model(self) -> str:
        if not Cpu._model:
            try:
                with open("/proc/cpuinfo", encoding="utf-8", errors="replace") as file:
                    names = (line for line in file if line.startswith(("model name", "CPU part")))
                    name = next(names, "").partition(":")[2].strip()
            except OSError:
                name = ""
            Cpu._model = f"cpu {name}".strip()
        return Cpu._model

    @property
    def multiprocessors(self) -> int:
        """The cores that a launch is spread over."""
        wanted = os.environ.get("AOTC_CPU_THREADS")
        if not wanted:
            return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
        if not wanted.isdecimal() or not int(wanted):
            raise ValueError(f"AOTC_CPU_THREADS: expected a whole number from 1, not {wanted!r}")
        return int(wanted)

    def __str__(self) -> str:
        return "cpu"


CPU = Cpu()


_devices: tuple[Device, ...] = ()


def devices() -> tuple[Device, ...]:
    """The GPUs that the driver sees, in its order."""
    global _devices
    if not _devices:
        _devices = tuple(map(Device, range(driver.get_int("cuDeviceGetCount"))))
        if not _devices:
            raise NoDeviceError("the NVIDIA driver sees no GPU. Check that `nvidia-smi` lists one.")
    return _devices


def usable_gpus() -> tuple[Device, ...]:
    """As `devices`, but a machine that has none is no error."""
    try:
        driver.initialise()
        return devices()
    except (NoDriverError, NoDeviceError, ForkError):
        return ()


def place_of_device(device: object) -> int | None:
    """As `ordinal_of`, but "cpu" is HOST."""
    return HOST if device is not None and str(device) == "cpu" else ordinal_of(device)


def device_at(place: int) -> Device:
    return CPU if place == HOST else devices()[place]


def ordinal_of(device: object) -> int | None:
    """For a `device=`: 1, "cuda:1", a `Device` or a `torch.device`. None means the current GPU."""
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


def place_of(address: int) -> int:
    """The ordinal of the GPU that the memory was allocated for; HOST if CUDA does not know it."""
    ordinal = _pointer_attribute(_DEVICE_ORDINAL, address)
    return HOST if ordinal is None else ordinal


def is_portable(address: int) -> bool:
    """Pinned and managed memory suit any GPU, whichever they were allocated for."""
    is_pinned = _pointer_attribute(_MEMORY_TYPE, address) == _HOST_MEMORY
    return is_pinned or bool(_pointer_attribute(_IS_MANAGED, address))


def allocation_id(address: int) -> int | None:
    """Unique for the life of the process. None if the memory is gone."""
    return _pointer_attribute(_BUFFER_ID, address, c_uint64)


def _pointer_attribute(
    attribute: int, address: int, kind: type[c_int | c_uint64] = c_int
) -> int | None:
    value = kind()
    status = driver.attempt("cuPointerGetAttribute", byref(value), attribute, address)
    if status > 1:  # 1, an invalid value, is the answer for ordinary host memory
        raise driver.failure("cuPointerGetAttribute", status)
    return None if status else value.value

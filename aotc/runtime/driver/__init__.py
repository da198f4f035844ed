"""The CUDA driver API, opened at first use. Names, types and numbers follow cuda.h."""

from __future__ import annotations

import ctypes
import os
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p

from .. import hooks
from ..errors import DriverError, Error, ForkError, NoDeviceError, NoDriverError
from ..platforms import DRIVER_LIBRARY, is_forked

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


NOT_INITIALIZED = 3
STUB_LIBRARY = 34
NO_DEVICE = 100
INVALID_CONTEXT = 201
INVALID_HANDLE = 400
NOT_FOUND = 500
NOT_READY = 600
SYSTEM_DRIVER_MISMATCH = 803
COMPAT_NOT_SUPPORTED = 804
_NOT_DURING_CAPTURE = 900
INVALID_CLUSTER_SIZE = 912

_RELAXED_CAPTURE = 2  # a CUstreamCaptureMode

# Invalid value, out of resources, too large for a cooperative launch, invalid cluster size.
REFUSED_LAUNCH = (1, 701, 720, INVALID_CLUSTER_SIZE)

# After one of these, every later call in the process fails.
_FATAL = (700, 710, 714, 715, 716, 717, 718, 719)

_out = _handle = c_void_p
_address = c_uint64

# Do not upgrade these names: where cuda.h has a newer `_v2`, it takes different arguments.
_PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "cuCtxGetCurrent": (_out,),
    "cuCtxGetDevice": (_out,),
    "cuCtxGetId": (_handle, _out),
    "cuCtxPopCurrent_v2": (_out,),
    "cuCtxPushCurrent_v2": (_handle,),
    "cuCtxSynchronize": (),
    "cuDeviceGet": (_out, c_int),
    "cuDeviceGetAttribute": (_out, c_int, c_int),
    "cuDeviceGetCount": (_out,),
    "cuDeviceGetName": (_out, c_int, c_int),
    "cuDevicePrimaryCtxRetain": (_out, c_int),
    "cuDriverGetVersion": (_out,),
    "cuEventCreate": (_out, c_uint),
    "cuEventDestroy_v2": (_handle,),
    "cuEventElapsedTime": (_out, _handle, _handle),  # its `_v2` needs a driver for CUDA 12.8
    "cuEventQuery": (_handle,),
    "cuEventRecord": (_handle, _handle),
    "cuEventSynchronize": (_handle,),
    "cuFuncGetAttribute": (_out, c_int, _handle),
    "cuFuncSetAttribute": (_handle, c_int, c_int),
    "cuGetErrorName": (c_int, _out),
    "cuGetErrorString": (c_int, _out),
    "cuGraphRetainUserObject": (_handle, _handle, c_uint, c_uint),
    "cuInit": (c_uint,),
    "cuLaunchHostFunc": (_handle, c_void_p, c_void_p),
    "cuLinkAddData_v2": (_handle, c_int, c_void_p, c_size_t, c_char_p, c_uint, c_void_p, c_void_p),
    "cuLinkComplete": (_handle, _out, _out),
    "cuLinkCreate_v2": (c_uint, c_void_p, c_void_p, _out),
    "cuLinkDestroy": (_handle,),
    "cuMemAlloc_v2": (_out, c_size_t),
    "cuMemFree_v2": (_address,),
    "cuMemHostAlloc": (_out, c_size_t, c_uint),
    "cuMemcpy2DUnaligned_v2": (c_void_p,),
    "cuMemcpyDtoDAsync_v2": (_address, _address, c_size_t, _handle),
    "cuMemcpyDtoH_v2": (_out, _address, c_size_t),
    "cuMemcpyHtoD_v2": (_address, c_void_p, c_size_t),
    "cuMemsetD16Async": (_address, ctypes.c_ushort, c_size_t, _handle),
    "cuMemsetD2D32Async": (_address, c_size_t, c_uint, c_size_t, c_size_t, _handle),
    "cuMemsetD32Async": (_address, c_uint, c_size_t, _handle),
    "cuMemsetD8Async": (_address, ctypes.c_ubyte, c_size_t, _handle),
    "cuModuleGetFunction": (_out, _handle, c_char_p),
    "cuModuleGetGlobal_v2": (_out, _out, _handle, c_char_p),
    "cuModuleLoadData": (_out, c_void_p),
    "cuModuleUnload": (_handle,),
    "cuOccupancyMaxActiveBlocksPerMultiprocessor": (_out, _handle, c_int, c_size_t),
    "cuOccupancyMaxPotentialClusterSize": (_out, _handle, c_void_p),
    "cuPointerGetAttributes": (c_uint, c_void_p, c_void_p, _address),
    "cuStreamGetCaptureInfo_v2": (_handle, *[_out] * 5),  # its `_v3` needs CUDA 12.3's driver
    "cuStreamGetCtx": (_handle, _out),
    "cuStreamIsCapturing": (_handle, _out),
    "cuStreamWaitEvent": (_handle, _handle, c_uint),
    "cuTensorMapEncodeTiled": (_out, c_int, c_uint, *[c_void_p] * 5, *[c_int] * 4),
    "cuThreadExchangeStreamCaptureMode": (_out,),
    "cuUserObjectCreate": (_out, c_void_p, c_void_p, c_uint, c_uint),
}


class ContextManager:
    """A no-op context manager. `contextlib.nullcontext` would be slow to import."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        pass


UNCHANGED = ContextManager()


class RelaxedCapture(ContextManager):
    """Inside `with`, calls such as cuMemFree do not invalidate a stream capture in progress.

    Use it only for calls that no graph depends on.
    """

    def __enter__(self) -> None:
        self._mode = c_int(_RELAXED_CAPTURE)
        call("cuThreadExchangeStreamCaptureMode", byref(self._mode))

    def __exit__(self, *exception: object) -> None:
        call("cuThreadExchangeStreamCaptureMode", byref(self._mode))


def _not_ready(*arguments: object) -> int:
    return NOT_INITIALIZED


# The driver calls that every launch makes. `argtypes` would double their cost, so they have
# none, and take only ready-made ctypes arguments. Before cuInit and after a fork they fail without
# entering the driver, so the launch falls back to the path that calls `initialise`.
quick_context: Callable[..., int] = _not_ready
quick_context_id: Callable[..., int] = _not_ready
quick_launch: Callable[..., int] = _not_ready

_library: ctypes.CDLL | None = None
_current_context: Callable[..., int] | None = None
_functions: dict[str, Callable[..., int]] = {}


def _forget_driver() -> None:
    global _library, quick_context, quick_context_id, quick_launch
    _library = None
    quick_context = quick_context_id = quick_launch = _not_ready
    _functions.clear()
    hooks.end_epoch()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_driver)


def initialise() -> ctypes.CDLL:
    """Open the driver and call cuInit, unless that has been done in this process."""
    global _library, quick_context, quick_context_id, quick_launch
    if _library is not None:
        return _library
    # cuInit crashes in the child of a process whose own cuInit failed, so check for a fork first.
    if hooks.shared.cuda_pid not in (None, os.getpid()):
        raise _fork_error()
    try:
        library = ctypes.CDLL(DRIVER_LIBRARY)
    except OSError as error:
        raise NoDriverError(
            f"no NVIDIA driver was found ({error}). Install the driver; "
            "in a container, pass the GPU in, as with `docker run --gpus all`."
        ) from None
    if hooks.shared.cuda_pid is None and is_forked() and _has_failed_to_start(library):
        raise ForkError(
            "another library has failed to start CUDA, most likely before this process was forked, "
            "and trying again here would crash. "
            'Start workers with multiprocessing.get_context("spawn"), to learn why it fails.'
        )
    hooks.shared.cuda_pid = os.getpid()
    status = _bind(library, "cuInit")(0)
    if status:
        raise _initialisation_error(library, status)
    # PyDLL holds the GIL, which suits a call that never blocks. A launch can block.
    holding = ctypes.PyDLL(DRIVER_LIBRARY)
    quick_context = _symbol(holding, "cuCtxGetCurrent")
    quick_context_id = _symbol(holding, "cuCtxGetId")
    quick_launch = _symbol(library, "cuLaunchKernelEx")
    _library = library
    return library


def _has_failed_to_start(library: ctypes.CDLL) -> bool:
    """Whether cuInit has been called, and has left the driver unusable."""
    # Seen with R575 and R595: this call fails before cuInit, and works after even a failed one.
    exchange, mode = _bind(library, "cuThreadExchangeStreamCaptureMode"), c_int()
    was_called = not exchange(byref(mode)) and not exchange(byref(mode))
    return was_called and _bind(library, "cuCtxGetCurrent")(byref(c_void_p())) == NOT_INITIALIZED


def is_ready() -> bool:
    return _library is not None


def is_in_use() -> bool:
    """Whether any library has initialised CUDA. Until then, no pointer can be CUDA memory."""
    global _current_context
    if is_ready():
        return True
    if _current_context is None:
        try:
            _current_context = ctypes.CDLL(DRIVER_LIBRARY).cuCtxGetCurrent
        except (OSError, AttributeError):
            _current_context = _not_ready
    return not _current_context(byref(c_void_p()))


def attempt(name: str, *arguments: object) -> int:
    """Make a driver call and return its CUresult."""
    function = _functions.get(name)
    if function is None:
        function = _functions[name] = _bind(initialise(), name)
    return function(*arguments)


def call(name: str, *arguments: object) -> None:
    status = attempt(name, *arguments)
    if status:
        raise failure(name, status)


def get_int(name: str, *arguments: object) -> int:
    """Make a call whose first parameter receives an int."""
    result = c_int()
    call(name, byref(result), *arguments)
    return result.value


def get_handle(name: str, *arguments: object) -> int:
    """Make a call whose first parameter receives a handle or a device address."""
    result = c_void_p()
    call(name, byref(result), *arguments)
    return result.value or 0


def address_of(name: str) -> int:
    """The address of a driver function, for the fast path's C extension to call."""
    return ctypes.cast(_symbol(initialise(), name), c_void_p).value or 0


def version() -> tuple[int, int]:
    """The newest CUDA version that the driver supports."""
    number = get_int("cuDriverGetVersion")
    return number // 1000, number % 1000 // 10


def failure(action: str, status: int, library: ctypes.CDLL | None = None) -> DriverError:
    """The error to raise for a CUresult: its name, its meaning and any remedy."""
    library = library or initialise()
    name, meaning = c_char_p(), c_char_p()
    _bind(library, "cuGetErrorName")(status, byref(name))
    _bind(library, "cuGetErrorString")(status, byref(meaning))
    message = f"{action} failed with {(name.value or b'error').decode()} ({status})"
    if meaning.value:
        message += f": {meaning.value.decode()}"
    if status in _FATAL:
        message += (
            ". A kernel launched earlier may be the cause, and CUDA stays unusable until the "
            "process restarts. Run under compute-sanitizer to find the kernel."
        )
    if status == _NOT_DURING_CAPTURE:
        message += ". Call runtime.preload() before the capture, and copy no memory during it."
    error = DriverError(message)
    error.code = status
    return error


def _symbol(library: ctypes.CDLL, name: str) -> Any:
    try:
        return library[name]
    except AttributeError:
        raise NoDriverError(
            f"the NVIDIA driver is too old: it has no {name}. Install R525 (CUDA 12.0) or later."
        ) from None


def _bind(library: ctypes.CDLL, name: str) -> Callable[..., int]:
    function: Callable[..., int] = _symbol(library, name)
    function.argtypes = _PROTOTYPES[name]  # type: ignore[attr-defined]
    return function


def _fork_error() -> Error:
    return ForkError(
        "CUDA was initialised before this process was forked, and a child cannot use it. "
        'Start workers with multiprocessing.get_context("spawn"), or fork before the first launch.'
    )


def _initialisation_error(library: ctypes.CDLL, status: int) -> Error:
    if status == NO_DEVICE:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        remedy = (
            "Check that `nvidia-smi` lists one."
            if visible is None
            else f"CUDA_VISIBLE_DEVICES is {visible!r}; unset it, or name a GPU that exists."
        )
        return NoDeviceError(f"the NVIDIA driver is installed, but sees no GPU. {remedy}")
    if status == STUB_LIBRARY:
        return NoDriverError(
            f"the {DRIVER_LIBRARY} that was found is the CUDA toolkit's stub, not a driver. "
            "Take the `stubs` folder off the library path, and install the driver."
        )
    if status in (SYSTEM_DRIVER_MISMATCH, COMPAT_NOT_SUPPORTED):
        return NoDriverError(
            f"{failure('cuInit', status, library)}. {DRIVER_LIBRARY} does not match the kernel's "
            "driver: reboot after an upgrade, or take `cuda-compat` off the library path."
        )
    if status == NOT_INITIALIZED:  # what a child gets when another library initialised CUDA
        return ForkError(f"{failure('cuInit', status, library)}. Most likely, {_fork_error()}")
    return failure("cuInit", status, library)

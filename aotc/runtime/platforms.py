"""All that the runtime does differently on Linux and on Windows."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from ctypes import CDLL

IS_WINDOWS = sys.platform == "win32"
DRIVER_LIBRARY = "nvcuda.dll" if IS_WINDOWS else "libcuda.so.1"

_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC, in the flags field of /proc/PID/stat
_MEMFD_CREATE, _MFD_CLOEXEC = {"linux_x86_64": 319, "linux_aarch64": 279}, 1
_SHF_ALLOC, _SHT_PROGBITS, _SHT_RELA = 2, 1, 4
_PF_AVX2_INSTRUCTIONS_AVAILABLE, _WAIT_TIMEOUT, _WAIT_FAILED = 40, 0x102, -1


def host_platform() -> str:
    """This Python's platform: `linux_x86_64`, `linux_aarch64`, `win_amd64` and so on."""
    if not IS_WINDOWS:
        return f"{sys.platform}_{os.uname().machine}"
    # Not the machine's: Windows on Arm runs Pythons of both kinds.
    built_for = (name for name in ("amd64", "arm64") if name in sys.version.lower())
    return next((f"win_{name}" for name in built_for), "win32")


def library_suffix() -> str:
    """How the name of a package's library for this platform ends."""
    return f".{host_platform()}.{'dll' if IS_WINDOWS else 'so'}"


def host_has_fma() -> bool:
    """Whether this is an x86 processor with FMA and F16C, as nearly all since 2013 are."""
    if sys.platform == "win32":
        import ctypes

        # Windows does not list those two, but every processor with AVX2 has them.
        kernel32 = ctypes.WinDLL("kernel32")
        return bool(kernel32.IsProcessorFeaturePresent(_PF_AVX2_INSTRUCTIONS_AVAILABLE))
    return {"fma", "f16c"} <= set(_cpuinfo("flags").split())


def processor_name() -> str:
    if IS_WINDOWS:
        return os.environ.get("PROCESSOR_IDENTIFIER", "")
    return _cpuinfo("model name", "CPU part")


def core_count() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _cpuinfo(*fields: str) -> str:
    try:
        with open("/proc/cpuinfo", encoding="utf-8", errors="replace") as file:
            line = next((line for line in file if line.startswith(fields)), "")
    except OSError:
        return ""
    return line.partition(":")[2].strip()


def is_forked() -> bool:
    """Whether this process was forked without exec, even before this module was imported."""
    if IS_WINDOWS:
        return False
    try:
        with open("/proc/self/stat", "rb") as file:
            return bool(int(file.read().rpartition(b")")[2].split()[6]) & _FORKED_WITHOUT_EXEC)
    except OSError:
        return False


def code_of(library: bytes) -> bytes:
    """A library's code and data, without what patchelf, strip or signing would change.

    conda-build and Nix patch every library that they package. One that is cut short gives nothing.
    """
    import struct

    sections = []
    try:
        if library.startswith(b"MZ"):
            (header,) = struct.unpack_from("<I", library, 0x3C)
            count, optional_size = struct.unpack_from("<H12xH", library, header + 6)
            for index in range(count):
                row = header + 24 + optional_size + 40 * index
                size, offset = struct.unpack_from("<16x2I", library, row)
                sections.append(library[offset : offset + size])
        else:
            table, count = struct.unpack_from("<Q12xH", library, 0x28)
            for row in range(table, table + 64 * count, 64):
                kind, flags, offset, size = struct.unpack_from("<4xIQ8x2Q", library, row)
                if flags & _SHF_ALLOC and kind in (_SHT_PROGBITS, _SHT_RELA):
                    sections.append(library[offset : offset + size])
    except (struct.error, OverflowError):
        return b""
    return b"".join(sorted(sections))  # patchelf reorders them


def load_library(data: bytes, name: str) -> CDLL:
    """Load a private copy of a library, and never unload it. Raises OSError.

    A copy is exactly the bytes that were verified, may come from a zip file, has variables of its
    own, and leaves the package free to be rebuilt.
    """
    import ctypes

    if IS_WINDOWS:
        return ctypes.CDLL(_temporary_dll(data))
    # The C library's own function is newer than the oldest glibc of a wheel's tag.
    syscall = ctypes.CDLL(None, use_errno=True).syscall
    descriptor = syscall(_MEMFD_CREATE[host_platform()], name.encode()[:200], _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    # The descriptor stays open because the dynamic loader identifies a library by its path. The
    # path has the pid, because in a debugger /proc/self would be the debugger.
    try:
        with open(descriptor, "wb", closefd=False) as file:
            file.write(data)
        return ctypes.CDLL(f"{os.path.realpath('/proc/self')}/fd/{descriptor}")
    except OSError:
        os.close(descriptor)
        raise


def _temporary_dll(data: bytes) -> str:
    """Write a new file. No process can delete a DLL that it has loaded, so later ones do."""
    import glob
    import tempfile
    import time

    for old in glob.glob(os.path.join(glob.escape(tempfile.gettempdir()), "aotc-library-*.dll")):
        try:
            if os.path.getmtime(old) < time.time() - 60:  # a newer one may be about to be loaded
                os.unlink(old)
        except OSError:  # it is still loaded
            pass
    descriptor, path = tempfile.mkstemp(".dll", "aotc-library-")
    with open(descriptor, "wb") as file:
        file.write(data)
    return path


def lock_folder(folder: str) -> Callable[[], object]:
    """Wait for a lock that needs no file, and return what releases it. A crash releases it too.

    Raises OSError where there is no such lock, as on NFS.
    """
    if sys.platform == "win32":
        import ctypes
        import hashlib

        kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
        kernel32.CreateMutexW.restype = ctypes.c_void_p
        name = hashlib.sha256(os.fsencode(os.path.normcase(folder))).hexdigest()
        mutex = ctypes.c_void_p(kernel32.CreateMutexW(None, False, f"Global\\aotc-{name}"))
        if not mutex:
            raise ctypes.WinError(ctypes.get_last_error())
        while (status := kernel32.WaitForSingleObject(mutex, 100)) == _WAIT_TIMEOUT:
            pass  # so that Ctrl-C is noticed
        if status == _WAIT_FAILED:
            raise ctypes.WinError(ctypes.get_last_error())
        return lambda: (kernel32.ReleaseMutex(mutex), kernel32.CloseHandle(mutex))
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    except BaseException:
        os.close(descriptor)
        raise
    return lambda: os.close(descriptor)


def replace(source: str | os.PathLike[str], destination: str | os.PathLike[str]) -> None:
    """`os.replace`, which on Windows first waits a while for any reader or virus scanner."""
    import time

    for pause in (0.001, 0.01, 0.1, 0.4, 1.5) if IS_WINDOWS else ():
        try:
            return os.replace(source, destination)
        except PermissionError:
            time.sleep(pause)
    return os.replace(source, destination)

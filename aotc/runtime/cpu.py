"""The libraries of the cpu target, and running a grid on the machine's cores."""

from __future__ import annotations

import ctypes
import os
from ctypes import addressof, byref, c_char_p, c_int, c_uint, c_uint64, c_void_p

from .compatibility import host_platform
from .errors import KernelError, NoImageError
from .gpus import CPU
from .shapes import check_bounds

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from concurrent.futures import Future, ThreadPoolExecutor
    from typing import Any

    from .package import Package
    from .shapes import Shape

# How long the calling thread runs blocks before Python may handle a signal.
_SLICE_SECONDS = 0.05
_FOREVER = float("inf")
_MOST_BLOCKS_AT_ONCE = 64


# These three follow scheduler.h and scheduler.cpp.
class _Kernel(ctypes.Structure):
    _fields_ = (
        ("symbol", c_char_p),
        ("threads", c_void_p),
        ("max_threads", c_uint),
        ("static_shared", c_uint),
    )


class _Variable(ctypes.Structure):
    _fields_ = (("symbol", c_char_p), ("address", c_void_p), ("size", c_uint64))


class _Launch(ctypes.Structure):
    _fields_ = (
        ("threads", c_void_p),
        ("arguments", c_char_p),
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("blocks_at_once", c_uint64),
        ("next_block", c_uint64),
        ("is_stopped", c_int),
        ("faulty_block", c_uint * 3),
        ("faulty_thread", c_uint * 3),
        ("fault", ctypes.c_char * 1024),
    )


class Library:
    """A unit's code for the CPU. It stays in the process once it is loaded."""

    def __init__(self, package: Package, file: str, size: int, sha256: str, owner: str) -> None:
        built_for = file.split(".")[-2]
        if built_for != host_platform():
            raise NoImageError(
                f"{owner} cannot run on this cpu: it was built for {built_for}, and this is "
                f"{host_platform()}. Build the package on this platform."
            )
        library = _opened(package.read_verified(file, size, sha256), owner)
        self._run = library.aotc_run
        self._run.argtypes = c_void_p, ctypes.c_double
        self._kernels: dict[str, _Kernel] = dict(_rows(library, "aotc_kernels", _Kernel))
        self._variables: dict[str, _Variable] = {}
        count = 0
        while hasattr(library, f"aotc_variables_{count}"):  # one table for each linked source
            self._variables.update(_rows(library, f"aotc_variables_{count}", _Variable))
            count += 1
        self._initial = {symbol: self.read(symbol) for symbol in self._variables}

    def prepare(self, symbol: str, owner: str) -> None:
        """Do what a first launch would have to."""
        self._kernel(symbol, owner)
        pool()

    def admit(self, symbol: str, shape: Shape, owner: str) -> None:
        """Refuse what a GPU would, and what the CPU cannot do."""
        kernel = self._kernel(symbol, owner)
        check_bounds(shape.block, kernel.max_threads)
        if shape.shared + kernel.static_shared > CPU.max_shared:
            raise ValueError(
                f"shared: {shape.shared} dynamic and {kernel.static_shared} static bytes are "
                f"more than the {CPU.max_shared} that a block can have on the cpu"
            )
        if shape.cooperative:
            raise ValueError("cooperative: the cpu does not run all the blocks at once")

    def run(self, symbol: str, shape: Shape, arguments: bytes, owner: str) -> None:
        """Returns when the last block has ended. ctypes releases the GIL meanwhile."""
        blocks, cores = shape.grid[0] * shape.grid[1] * shape.grid[2], CPU.multiprocessors
        at_once = max(1, min(blocks // (16 * cores), _MOST_BLOCKS_AT_ONCE))
        launch = _Launch(self._kernels[symbol].threads, arguments, shape.grid, shape.block, at_once)
        helpers: list[Future[Any]] = []
        try:
            try:
                for _ in range(min(blocks, cores) - 1):
                    helpers.append(pool().submit(self._run, byref(launch), _FOREVER))
            except RuntimeError:  # no thread can start, as while the interpreter exits
                pass
            while self._run(byref(launch), _SLICE_SECONDS):
                pass
            _join(helpers)
        except BaseException:  # the arrays must not be written after we have returned
            launch.is_stopped = 1
            _join(helpers)
            raise
        if launch.fault:
            raise _fault(launch, owner)

    def locate(self, symbol: str) -> tuple[int, int]:
        if symbol not in self._variables:
            raise KeyError(f"an #if leaves the variable {symbol} out of the cpu target")
        return self._variables[symbol].address, self._variables[symbol].size

    def read(self, symbol: str) -> bytes:
        return ctypes.string_at(*self.locate(symbol))

    def write(self, symbol: str, data: bytes) -> None:
        address, size = self.locate(symbol)
        ctypes.memmove(address, data, size)

    def reset(self, written: dict[str, bytes]) -> None:
        """Leave the variables as a fresh load would."""
        for symbol, data in (self._initial | written).items():
            self.write(symbol, data)

    def _kernel(self, symbol: str, owner: str) -> _Kernel:
        if symbol not in self._kernels:
            raise NoImageError(f"{owner} cannot run on the cpu: an #if leaves it out there.")
        return self._kernels[symbol]


def _opened(data: bytes, owner: str) -> ctypes.CDLL:
    """From a copy, which has the very bytes that were checked, even those from a zip file."""
    # The descriptor stays open, since the system knows a loaded library by its path.
    descriptor = os.memfd_create(owner[:200])
    try:
        with open(descriptor, "wb", closefd=False) as file:
            file.write(data)
        return ctypes.CDLL(f"/proc/self/fd/{descriptor}")
    except OSError as error:
        os.close(descriptor)
        raise NoImageError(
            f"{owner} cannot run on this cpu: {error}. Build the package on this machine, "
            "or on one with an older C library."
        ) from None


def _rows(library: ctypes.CDLL, table: str, kind: Any) -> Iterator[tuple[str, Any]]:
    row = kind.in_dll(library, table)
    while row.symbol:
        yield row.symbol.decode(), row
        row = kind.from_address(addressof(row) + ctypes.sizeof(kind))


def _join(helpers: list[Future[Any]]) -> None:
    for helper in helpers:
        if not helper.cancel():
            helper.result()


def _fault(launch: _Launch, owner: str) -> KernelError:
    x, y, z = launch.faulty_block
    block = x, y, z
    x, y, z = launch.faulty_thread
    message = launch.fault.decode(errors="replace")
    error = KernelError(f"{owner}: block {block}, thread {x, y, z}: {message}")
    error.block, error.thread = block, (x, y, z)
    return error


_pools: dict[int, ThreadPoolExecutor] = {}  # by process, since a forked child has no threads


def pool() -> ThreadPoolExecutor:
    if os.getpid() not in _pools:
        from concurrent.futures import ThreadPoolExecutor

        workers = max(CPU.multiprocessors, os.cpu_count() or 1)
        _pools.setdefault(os.getpid(), ThreadPoolExecutor(workers, "aotc cpu"))
    return _pools[os.getpid()]

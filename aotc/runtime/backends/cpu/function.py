"""Running a kernel's grid on the machine's cores."""

from __future__ import annotations

import ctypes
import os
from ctypes import addressof, byref, c_char_p, c_uint, c_uint64, c_void_p

from ... import sanitizer
from ...arrays.overlap import span
from ...config import check_launch_bounds, checked_cluster, cluster_of
from .. import Function
from . import abi
from .device import CPU
from .faults import Sites, kernel_error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

    from ...args.signature import Signature
    from ...arrays import ArrayView
    from ...arrays.operands import Operands
    from ...config import Dim3, LaunchConfig

_MAX_CLUSTERS_AT_ONCE = 64

# An array of one of these types, or of records, may be a table of addresses.
_MAY_HOLD_ADDRESSES = ("int64", "uint64", "int8", "uint8", "V")

_PYTHON = abi.PythonApi(
    save_thread=ctypes.cast(ctypes.pythonapi["PyEval_SaveThread"], c_void_p),
    restore_thread=ctypes.cast(ctypes.pythonapi["PyEval_RestoreThread"], c_void_p),
    check_signals=ctypes.cast(ctypes.pythonapi["PyErr_CheckSignals"], c_void_p),
)


class CpuFunction(Function):
    def __init__(
        self,
        runtime: ctypes.CDLL,
        program: abi.Program,
        kernel: abi.KernelInfo,
        sites: Sites,
        signature: Signature,
        owner: str,
    ) -> None:
        # PYFUNCTYPE keeps the caller's Python thread state, so the C runtime can check for signals.
        self._run = ctypes.PYFUNCTYPE(None, c_void_p, c_void_p)(("aotc_run", runtime))
        self._help = ctypes.CFUNCTYPE(None, c_void_p, c_void_p)(("aotc_run", runtime))
        self._free = ctypes.CFUNCTYPE(None, c_void_p)(("aotc_free_allocations", runtime))
        self._program, self._kernel, self._owner = program, kernel, owner
        self._sites = sites
        self._suppressions: dict[tuple[str, ...], dict[str, ctypes.Array[c_uint]]] = {}
        self._positions = {name: index for index, name in enumerate(signature.names)}
        self._names = (c_char_p * len(signature))(*(name.encode() for name in signature.names))
        _pool()  # import the thread pool now, so that a launch after `preload` imports nothing

    def check_launch(self, config: LaunchConfig) -> None:
        """Raise ValueError for a launch that a GPU would refuse."""
        static_shared = self._kernel.static_shared
        check_launch_bounds(config.block, self._kernel.max_threads)
        if config.shared + static_shared > CPU.max_shared:
            raise ValueError(
                f"shared: {config.shared} dynamic and {static_shared} static bytes are "
                f"more than the {CPU.max_shared} that a block can have on the cpu"
            )
        self._cluster(config)
        if config.cooperative:
            warps = -(-_count(config.block) // 32)
            limit = min(abi.MAX_RESIDENT_WARPS // warps, abi.MAX_RESIDENT_BLOCKS)
            if _count(config.grid) > limit:
                raise ValueError(
                    f"grid: the {_count(config.grid)} blocks of a cooperative launch must all be "
                    f"resident, and only {limit} fit on the cpu"
                )

    def _cluster(self, config: LaunchConfig) -> Dim3 | None:
        """The launch's cluster, checked. Code for a GPU that has none runs without it."""
        kernel = self._kernel
        if not (config.cluster or kernel.needs_cluster):
            return None
        x, y, z = kernel.required_cluster
        cluster = cluster_of(config, checked_cluster((x, y, z)) if x else None)
        if 0 < kernel.max_cluster < _count(cluster):
            raise ValueError(
                f"cluster: {_count(cluster)} blocks is more than the {kernel.max_cluster} that "
                "this kernel's __launch_bounds__ allow"
            )
        return cluster if kernel.has_clusters else None

    def launch(
        self, config: LaunchConfig, packed: bytes, stream: int, operands: Operands | None = None
    ) -> None:
        """Run the grid with the GIL released, and return when the last block has ended."""
        assert operands is not None
        is_sanitized = sanitizer.is_sanitizing()
        cluster, cores = self._cluster(config), 1 if is_sanitized else CPU.multiprocessors
        clusters = _count(config.grid) // (_count(cluster) if cluster else 1)
        regions = [self._region(name, view, operands) for name, view in operands.arrays]
        dtypes = (view.dtype for _, view in operands.arrays)
        launch = abi.Launch(
            program=addressof(self._program),
            kernel=addressof(self._kernel),
            arguments=packed,
            names=self._names,
            arrays=(abi.Region * len(regions))(*regions),
            array_count=len(regions),
            grid=config.grid,
            block=config.block,
            cluster=cluster or (1, 1, 1),
            is_explicit_cluster=cluster is not None,
            dynamic_shared=config.shared,
            is_cooperative=config.cooperative,
            is_sanitized=is_sanitized,
            holds_addresses=any(dtype.startswith(_MAY_HOLD_ADDRESSES) for dtype in dtypes),
            clusters_at_once=max(1, min(clusters // (16 * cores), _MAX_CLUSTERS_AT_ONCE)),
        )
        uses = (c_uint64 * len(operands.suppress))()
        if is_sanitized:
            launch.is_strict, launch.suppression_uses = sanitizer.is_strict(), uses
            for field, numbers in self._suppressed_sites(operands.suppress).items():
                setattr(launch, field, numbers)
        self._spread(launch, min(clusters, cores))
        error, place = None, ("", 0)
        if launch.has_fault:
            self._free(byref(launch))
            error = kernel_error(launch.fault, self._sites, self._owner)
            place = self._sites.place(self._sites.blamed(launch.fault.site, launch.fault.caller))
        if is_sanitized:
            sanitizer.record_launch(dict(zip(operands.suppress, uses, strict=True)), error, place)
        if error:
            raise error

    def _suppressed_sites(self, suppress: tuple[str, ...]) -> dict[str, ctypes.Array[c_uint]]:
        """The launch's tables of suppressions, by their fields. It has none that would be empty."""
        if suppress not in self._suppressions:
            tables = {
                "race_suppressions": self._sites.suppressions("race", suppress),
                "undefined_suppressions": self._sites.suppressions("uninit", suppress),
            }
            self._suppressions[suppress] = {
                field: (c_uint * len(table))(*table) for field, table in tables.items() if table
            }
        return self._suppressions[suppress]

    def _region(self, name: str, view: ArrayView, operands: Operands) -> abi.Region:
        """An array's memory. For a strided array, that spans its lowest to highest element."""
        begin, size = span(view) if view.size else (view.address, 0)
        position = self._positions.get(name.partition(".")[0].partition("[")[0], -1)
        return abi.Region(
            begin=begin,
            size=size,
            pointer=view.address,
            name=name.encode(),
            itemsize=view.itemsize,
            position=position,
            is_writable=view.writable,
            is_const=view not in operands.written,
            is_uninitialised=name in operands.unwritten,
            must_be_written=operands.unwritten.get(name) == "empty",
            space=abi.GLOBAL,
        )

    def _spread(self, launch: abi.Launch, threads: int) -> None:
        helpers: list[Future[None]] = []
        try:
            try:
                for _ in range(threads - 1):
                    helpers.append(_pool().submit(self._help, byref(launch), None))
            except RuntimeError:  # no thread can start, as while the interpreter exits
                pass
            self._run(byref(launch), byref(_PYTHON))
            _join(helpers)
        except BaseException:
            # Stop the helpers, so that none writes to the arrays after we return.
            launch.is_stopped = 1
            _join(helpers)
            self._free(byref(launch))
            raise


def _count(size: Dim3) -> int:
    return size[0] * size[1] * size[2]


def _join(helpers: list[Future[None]]) -> None:
    for helper in helpers:
        if not helper.cancel():
            helper.result()


_pools: dict[int, ThreadPoolExecutor] = {}  # by pid, since threads do not survive a fork


def _pool() -> ThreadPoolExecutor:
    if os.getpid() not in _pools:
        from concurrent.futures import ThreadPoolExecutor

        workers = max(CPU.multiprocessors, os.cpu_count() or 1)
        _pools.setdefault(os.getpid(), ThreadPoolExecutor(workers, "aotc cpu"))
    return _pools[os.getpid()]

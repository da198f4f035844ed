"""A kernel that is loaded in one context, and the launch shapes that it accepts there."""

from __future__ import annotations

import _thread
from ctypes import byref, c_int, c_void_p

from . import driver
from .frame import CONFIG

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .gpus import Device
    from .shapes import Dim3, Shape

# CUfunction_attribute
_MAX_THREADS = 0
_STATIC_SHARED = 1
_MAX_DYNAMIC_SHARED = 8
_CLUSTER_MUST_BE_SET = 10
_REQUIRED_CLUSTER = (11, 12, 13)
_NON_PORTABLE_CLUSTER_ALLOWED = 14

_DEFAULT_SHARED = 48 * 1024
_PORTABLE_CLUSTER = 8
_HOPPER = 90


class Function:
    def __init__(self, handle: int, device: Device) -> None:
        self.handle = handle
        self.argument = c_void_p.from_param(handle)  # ready for `driver.quick_launch`
        self.device = device
        # The id of its context, or None while its module has variables yet to be written.
        self.ready_in: int | None = None
        self.max_threads = self._get(_MAX_THREADS)
        self.static_shared = self._get(_STATIC_SHARED)
        self.granted_shared = max(0, _DEFAULT_SHARED - self.static_shared)
        self.cluster: Dim3 | None = None  # from __cluster_dims__
        self.needs_cluster = False
        if device.capability >= _HOPPER:
            x, y, z = map(self._get, _REQUIRED_CLUSTER)
            self.cluster = (x, y or 1, z or 1) if x else None
            self.needs_cluster = bool(x or self._get(_CLUSTER_MUST_BE_SET))
        self._allows_large_clusters = False
        self._lock = _thread.allocate_lock()

    def admit(self, shape: Shape) -> None:
        """Refuse a shape that the driver would, and opt in to what the shape needs."""
        x, y, z = shape.block
        if x * y * z > self.max_threads:
            raise ValueError(
                f"block: {x * y * z} threads is more than the {self.max_threads} that this kernel "
                f"can have on {self.device}, given its __launch_bounds__ and registers"
            )
        if shape.shared > self.granted_shared:
            self._grant_shared(shape.shared)
        if shape.cluster or self.needs_cluster:
            self._admit_cluster(shape)
        if shape.dependent:
            self._require_hopper("dependent: programmatic dependent launch")
        if shape.cooperative:
            self._admit_cooperative(shape)

    def _grant_shared(self, size: int) -> None:
        limit = self.device.max_shared
        if self.static_shared + size > limit:
            raise ValueError(
                f"shared: {size} dynamic and {self.static_shared} static bytes are more than "
                f"the {limit} that a block can have on {self.device}"
            )
        with self._lock:  # so that a smaller request never undoes a larger one
            if size > self.granted_shared:
                driver.call("cuFuncSetAttribute", self.handle, _MAX_DYNAMIC_SHARED, size)
                self.granted_shared = size

    def _admit_cluster(self, shape: Shape) -> None:
        self._require_hopper("cluster: a cluster")
        cluster = shape.cluster or self.cluster
        if cluster is None:
            raise ValueError("cluster: the kernel is declared __cluster_dims__(), so pass cluster=")
        if self.cluster not in (None, cluster):
            raise ValueError(
                f"cluster: {cluster} differs from the kernel's __cluster_dims__{self.cluster}"
            )
        if any(blocks % step for blocks, step in zip(shape.grid, cluster, strict=True)):
            raise ValueError(f"grid: {shape.grid} is not a multiple of the cluster, {cluster}")
        x, y, z = cluster
        if x * y * z > _PORTABLE_CLUSTER and not self._allows_large_clusters:
            driver.call("cuFuncSetAttribute", self.handle, _NON_PORTABLE_CLUSTER_ALLOWED, 1)
            self._allows_large_clusters = True
        if self.cluster is None and x * y * z > (limit := self._largest_cluster(shape)) > 0:
            raise ValueError(
                f"cluster: {x * y * z} blocks is more than the {limit} that this kernel can have "
                f"on {self.device}, given its __launch_bounds__, block and shared memory"
            )

    def _largest_cluster(self, shape: Shape) -> int:
        """0 if the driver will not say."""
        config, limit = CONFIG.pack(*shape.grid, *shape.block, shape.shared, 0, 0, 0), c_int()
        driver.attempt("cuOccupancyMaxPotentialClusterSize", byref(limit), self.handle, config)
        return limit.value

    def _admit_cooperative(self, shape: Shape) -> None:
        if not self.device.supports_cooperative:
            raise ValueError(f"cooperative: {self.device} has no cooperative launch")
        threads = shape.block[0] * shape.block[1] * shape.block[2]
        blocks = shape.grid[0] * shape.grid[1] * shape.grid[2]
        limit = self.device.multiprocessors * driver.get_int(
            "cuOccupancyMaxActiveBlocksPerMultiprocessor", self.handle, threads, shape.shared
        )
        if blocks > limit:
            raise ValueError(
                f"grid: the {blocks} blocks of a cooperative launch must all be resident, "
                f"and only {limit} fit on {self.device}"
            )

    def _require_hopper(self, feature: str) -> None:
        if self.device.capability < _HOPPER:
            raise ValueError(f"{feature} needs sm_90 or later, and this is {self.device}")

    def _get(self, attribute: int) -> int:
        return driver.get_int("cuFuncGetAttribute", attribute, self.handle)

"""A kernel that is loaded in one context, and the launches that it accepts there."""

from __future__ import annotations

import _thread
from ctypes import addressof, byref, c_int, create_string_buffer

from ... import driver
from ...config import cluster_of
from ...targets import HOPPER
from .. import Function
from .param_buffer import CONFIG, ParamBuffer, cluster_attribute

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ...args.signature import Signature
    from ...arrays.operands import Operands
    from ...config import Dim3, LaunchConfig
    from ...driver.devices import Device

# CUfunction_attribute
_MAX_THREADS = 0
_STATIC_SHARED = 1
_MAX_DYNAMIC_SHARED = 8
_CLUSTER_MUST_BE_SET = 10
_REQUIRED_CLUSTER = (11, 12, 13)
_NON_PORTABLE_CLUSTER_ALLOWED = 14

_DEFAULT_SHARED = 48 * 1024
_PORTABLE_CLUSTER = 8


class CudaFunction(Function):
    def __init__(self, handle: int, device: Device, signature: Signature, owner: str) -> None:
        self.handle = handle
        self.device = device
        self._signature = signature
        self._owner = owner
        self._buffers: list[ParamBuffer] = []  # the free list; pop and append are atomic
        self.max_threads = self._get(_MAX_THREADS)
        self.static_shared = self._get(_STATIC_SHARED)
        self.granted_shared = max(0, _DEFAULT_SHARED - self.static_shared)
        self.cluster: Dim3 | None = None  # from __cluster_dims__
        self.needs_cluster = False
        if device.capability >= HOPPER:
            x, y, z = map(self._get, _REQUIRED_CLUSTER)
            self.cluster = (x, y or 1, z or 1) if x else None
            self.needs_cluster = bool(x or self._get(_CLUSTER_MUST_BE_SET))
        self._allows_large_clusters = False
        self._lock = _thread.allocate_lock()

    def check_launch(self, config: LaunchConfig) -> None:
        """Reject what the driver would, and opt in to large shared memory and clusters."""
        self._check_block(config.block, config.shared)
        if config.cluster or self.needs_cluster:
            self._check_cluster(config)
        if config.dependent:
            self._require_hopper("dependent: programmatic dependent launch")
        if config.cooperative:
            self._check_cooperative(config)

    def blocks_per_sm(self, block: Dim3, shared: int) -> int:
        self._check_block(block, shared)  # without the opt-in, the driver would answer 0
        threads = block[0] * block[1] * block[2]
        count = driver.get_int(
            "cuOccupancyMaxActiveBlocksPerMultiprocessor", self.handle, int(threads), int(shared)
        )
        if not count:
            raise ValueError(
                f"block: no SM of {self.device} can hold a block of {threads} threads and "
                f"{shared} dynamic shared bytes"
            )
        return count

    def launch(
        self, config: LaunchConfig, packed: bytes, stream: int, operands: Operands | None = None
    ) -> None:
        try:
            buffer = self._buffers.pop()
        except IndexError:
            buffer = ParamBuffer(self.handle, self._signature)
        buffer.configure(config, self.driver_grid(config), stream)
        buffer.values[:] = packed
        status = driver.quick_launch(*buffer.arguments)
        self._buffers.append(buffer)
        if status:
            self.raise_failure(status)

    def driver_grid(self, config: LaunchConfig) -> Dim3:
        """The grid to pass to the driver. For a `__block_size__` kernel it counts clusters."""
        if not (self.blocks_are_clusters and self.cluster):
            return config.grid
        x, y, z = (blocks // step for blocks, step in zip(config.grid, self.cluster, strict=True))
        return x, y, z

    def raise_failure(self, status: int) -> None:
        """Raise the error for the CUresult of a launch."""
        error = driver.failure(f"launching {self._owner}", status)
        if status in (driver.INVALID_CONTEXT, driver.INVALID_HANDLE):
            error.args = (f"{error}. Check that the stream is alive, and on the arrays' GPU.",)
        raise error

    def _check_block(self, block: Dim3, shared: int) -> None:
        x, y, z = block
        if x * y * z > self.max_threads:
            raise ValueError(
                f"block: {x * y * z} threads is more than the {self.max_threads} that this kernel "
                f"can have on {self.device}, given its __launch_bounds__ and registers"
            )
        if shared > self.granted_shared:
            self._grant_shared(shared)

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

    def _check_cluster(self, config: LaunchConfig) -> None:
        self._require_hopper("cluster: a cluster")
        x, y, z = cluster = cluster_of(config, self.cluster)
        if x * y * z > _PORTABLE_CLUSTER and not self._allows_large_clusters:
            driver.call("cuFuncSetAttribute", self.handle, _NON_PORTABLE_CLUSTER_ALLOWED, 1)
            self._allows_large_clusters = True
        if self.cluster is None:
            self._check_cluster_fits(config, cluster)

    def _check_cluster_fits(self, config: LaunchConfig, cluster: Dim3) -> None:
        # The driver heeds __launch_bounds__ only if the query has a cluster. Any grid will do.
        attribute, limit = create_string_buffer(cluster_attribute(cluster)), c_int()
        packed = CONFIG.pack(*cluster, *config.block, config.shared, 0, addressof(attribute), 1)
        query = "cuOccupancyMaxPotentialClusterSize"
        status = driver.attempt(query, byref(limit), self.handle, packed)
        blocks = cluster[0] * cluster[1] * cluster[2]
        if status == driver.INVALID_CLUSTER_SIZE:
            raise ValueError(
                f"cluster: {blocks} blocks is more than this kernel's __launch_bounds__ allow"
            )
        if blocks > limit.value > 0:
            raise ValueError(
                f"cluster: {blocks} blocks is more than the {limit.value} that this kernel can "
                f"have on {self.device}, given its block and shared memory"
            )

    def _check_cooperative(self, config: LaunchConfig) -> None:
        if not self.device.supports_cooperative:
            raise ValueError(f"cooperative: {self.device} has no cooperative launch")
        blocks = config.grid[0] * config.grid[1] * config.grid[2]
        limit = self.device.multiprocessors * self.blocks_per_sm(config.block, config.shared)
        if blocks > limit:
            raise ValueError(
                f"grid: the {blocks} blocks of a cooperative launch must all be resident, "
                f"and only {limit} fit on {self.device}"
            )

    def _require_hopper(self, feature: str) -> None:
        if self.device.capability < HOPPER:
            raise ValueError(f"{feature} needs sm_90 or later, and this is {self.device}")

    def _get(self, attribute: int) -> int:
        return driver.get_int("cuFuncGetAttribute", attribute, self.handle)

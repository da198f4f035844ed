"""The configuration of a launch, and the limits on it that hold for every GPU."""

from __future__ import annotations

from .errors import ARGUMENT_ERRORS, with_context

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Dim3 = tuple[int, int, int]

# These names can never change: a kernel argument with one of them is renamed to avoid the clash.
LAUNCH_OPTIONS = (
    "grid", "block", "shared", "stream", "cluster", "cooperative", "dependent", "device",
    "backend", "options",
)  # fmt: skip
BUILT_IN_BACKENDS = (None, "cuda", "cpu")

MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_BLOCK = (1024, 1024, 64)
MAX_THREADS = 1024
MAX_CLUSTER = 16
MAX_SHARED_ON_CPU = 227 * 1024  # as on an H100


class Symbolic:
    """A traced integer, whose comparisons the fast path records as guards.

    Checks should compare it directly: converting it to an int pins the trace to that one value.
    """

    __slots__ = ()


class LaunchConfig:
    """A launch's grid, block and attributes, checked against the device-independent limits."""

    __slots__ = ("block", "cluster", "cooperative", "dependent", "grid", "shared")

    grid: Dim3
    block: Dim3
    shared: int
    cluster: Dim3 | None
    cooperative: bool
    dependent: bool


def _whole(value: Any) -> Any:
    if isinstance(value, Symbolic):
        return value
    if not hasattr(value, "__index__"):
        raise TypeError(f"expected a whole number, not {value!r}")
    return int(value.__index__())


def _padded(value: Any) -> Any:
    if not isinstance(value, (tuple, list)):
        return value, 1, 1
    if not 1 <= len(value) <= 3:
        raise ValueError(f"expected one to three dimensions, not {len(value)}")
    return (*value, 1, 1)[:3]


def checked_dimensions(option: str, value: Any, minimum: int, maxima: Dim3) -> Dim3:
    """Pad one to three integers to (x, y, z), and check that each is within its range."""
    try:
        x, y, z = value if type(value) is tuple and len(value) == 3 else _padded(value)
        if not type(x) is type(y) is type(z) is int:
            x, y, z = _whole(x), _whole(y), _whole(z)
    except ARGUMENT_ERRORS as error:
        raise with_context(error, option) from None
    if minimum <= x <= maxima[0] and minimum <= y <= maxima[1] and minimum <= z <= maxima[2]:
        return x, y, z
    axis, found, maximum = next(
        (axis, found, maximum)
        for axis, found, maximum in zip("xyz", (x, y, z), maxima, strict=True)
        if not minimum <= found <= maximum
    )
    raise ValueError(f"{option}: {axis} is {found}, but must be from {minimum} to {maximum}")


def checked_grid(value: object) -> Dim3:
    return checked_dimensions("grid", value, 0, MAX_GRID)


def checked_block(value: object) -> Dim3:
    x, y, z = checked_dimensions("block", value, 1, MAX_BLOCK)
    if x * y * z > MAX_THREADS:
        raise ValueError(f"block: {x} x {y} x {z} is more than {MAX_THREADS} threads")
    return x, y, z


def checked_shared(value: object) -> int:
    try:
        size: int = _whole(value)
    except TypeError as error:
        raise with_context(error, "shared") from None
    if size < 0:
        raise ValueError(f"shared: {size} bytes is negative")
    return size


def checked_cluster(value: object) -> Dim3:
    x, y, z = checked_dimensions("cluster", value, 1, (MAX_CLUSTER,) * 3)
    if x * y * z > MAX_CLUSTER:
        raise ValueError(f"cluster: {x} x {y} x {z} is more than {MAX_CLUSTER} blocks")
    return x, y, z


# The launch options that the manifest can also set, each with its validator.
SIZE_OPTIONS: dict[str, Callable[[Any], Any]] = {
    "grid": checked_grid,
    "block": checked_block,
    "shared": checked_shared,
    "cluster": checked_cluster,
}


def check_launch_bounds(block: Dim3, max_threads: int) -> None:
    """Enforce `__launch_bounds__`, for the backends that have no driver to do it."""
    threads = block[0] * block[1] * block[2]
    if threads > max_threads:
        raise ValueError(
            f"block: {threads} threads is more than the {max_threads} that this kernel's "
            "__launch_bounds__ allow"
        )


def cluster_of(config: LaunchConfig, declared: Dim3 | None) -> Dim3:
    """The cluster of a launch that needs one. `declared` is the size in `__cluster_dims__`."""
    cluster = config.cluster or declared
    if cluster is None:
        raise ValueError("cluster: the kernel is declared __cluster_dims__(), so pass cluster=")
    if declared not in (None, cluster):
        raise ValueError(f"cluster: {cluster} differs from the kernel's __cluster_dims__{declared}")
    if any(blocks % step for blocks, step in zip(config.grid, cluster, strict=True)):
        raise ValueError(f"grid: {config.grid} is not a multiple of the cluster, {cluster}")
    return cluster


def check_option(name: str, value: Any) -> None:
    """Check a launch option, if it means the same on every device and for every kernel."""
    if name in ("cooperative", "dependent") and value not in (None, True, False):
        raise TypeError(f"{name}: expected True or False, not {value!r}")
    if name == "options" and value:
        is_known = hasattr(value, "keys") and set(value) <= {"writes", "scratch"}
        if not is_known or not all(isinstance(names, (list, tuple)) for names in value.values()):
            raise ValueError(f'options: expected lists under "writes" or "scratch", not {value!r}')

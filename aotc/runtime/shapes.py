"""Launch shapes, and the limits on them that hold for every GPU."""

from __future__ import annotations

from .errors import ARGUMENT_ERRORS, rephrase

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Dim3 = tuple[int, int, int]

MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_BLOCK = (1024, 1024, 64)
MAX_THREADS = 1024
MAX_CLUSTER = 16


def dim3(value: Any) -> Any:
    """One to three dimensions as three. What they hold is not checked."""
    if type(value) is tuple and len(value) == 3:
        return value
    if not isinstance(value, (tuple, list)):
        return value, 1, 1
    if not 1 <= len(value) <= 3:
        raise ValueError(f"expected one to three dimensions, not {len(value)}")
    return (*value, 1, 1)[:3]


def _whole(value: Any) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"expected a whole number, not {value!r}")
    return int(value.__index__())


def checked_dimensions(option: str, value: object, least: int, most: Dim3) -> Dim3:
    try:
        x, y, z = dim3(value)
        if not type(x) is type(y) is type(z) is int:
            x, y, z = _whole(x), _whole(y), _whole(z)
    except ARGUMENT_ERRORS as error:
        raise rephrase(error, option) from None
    if least <= x <= most[0] and least <= y <= most[1] and least <= z <= most[2]:
        return x, y, z
    axis, found, limit = next(
        row for row in zip("xyz", (x, y, z), most, strict=True) if not least <= row[1] <= row[2]
    )
    raise ValueError(f"{option}: {axis} is {found}, but must be from {least} to {limit}")


def checked_grid(value: object) -> Dim3:
    return checked_dimensions("grid", value, 0, MAX_GRID)


def checked_block(value: object) -> Dim3:
    x, y, z = checked_dimensions("block", value, 1, MAX_BLOCK)
    if x * y * z > MAX_THREADS:
        raise ValueError(f"block: {x} x {y} x {z} is more than {MAX_THREADS} threads")
    return x, y, z


def check_bounds(block: Dim3, most: int) -> None:
    """Where no driver says how many threads a kernel can have."""
    threads = block[0] * block[1] * block[2]
    if threads > most:
        raise ValueError(
            f"block: {threads} threads is more than the {most} that this kernel's "
            "__launch_bounds__ allow"
        )


def checked_shared(value: object) -> int:
    try:
        size = _whole(value)
    except TypeError as error:
        raise rephrase(error, "shared") from None
    if size < 0:
        raise ValueError(f"shared: {size} bytes is negative")
    return size


def checked_cluster(value: object) -> Dim3:
    x, y, z = checked_dimensions("cluster", value, 1, (MAX_CLUSTER,) * 3)
    if x * y * z > MAX_CLUSTER:
        raise ValueError(f"cluster: {x} x {y} x {z} is more than {MAX_CLUSTER} blocks")
    return x, y, z


class Shape:
    """How one launch is laid out, checked as far as can be without knowing the GPU."""

    __slots__ = ("block", "cluster", "cooperative", "dependent", "grid", "shared")

    grid: Dim3
    block: Dim3
    shared: int
    cluster: Dim3 | None
    cooperative: bool
    dependent: bool

"""Which target runs on which GPU.

A target is spelled `sm_90a`, `compute_120` or `cpu`. A capability is a number: 86 for 8.6.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

CPU = "cpu"

HOPPER = 90  # the first capability with clusters, TMA and dependent launches

# Tegra GPUs run only machine code that was built for exactly them.
TEGRA = (53, 62, 72, 87, 101, 110)


def is_ptx(target: str) -> bool:
    return target.startswith("compute_")


def architecture(target: str) -> str:
    """`90a` for both `sm_90a` and `compute_90a`."""
    return target.rpartition("_")[2]


def capability_of(target: str) -> int:
    return int(architecture(target).rstrip("af"))


def selects(wanted: str, target: str) -> bool:
    """Whether the name `wanted` matches `target`. `sm_90` also matches `sm_90a`."""
    return wanted in (target, target.rstrip("af"))


def runs_on(target: str, capability: int) -> bool:
    built_for = capability_of(target)
    if built_for == capability:
        return True
    if built_for > capability or target.endswith("a"):
        return False
    if is_ptx(target) and not target.endswith("f"):
        return True
    return built_for // 10 == capability // 10 and not {built_for, capability} & set(TEGRA)


def oldest_driver(
    target: str, toolkit: tuple[int, int], zstd: bool = False, parameter_bytes: int = 0
) -> tuple[int, int]:
    """The CUDA version that a driver must support to load a target built by that toolkit."""
    # Minor-version compatibility came with CUDA 11. It covers machine code, but not PTX.
    return max(
        toolkit if is_ptx(target) or toolkit < (11, 0) else (toolkit[0], 0),
        (12, 4) if zstd else (0, 0),
        (12, 1) if parameter_bytes > 4096 else (0, 0),
    )


def toolkit_of_ptx(version: tuple[int, int]) -> tuple[int, int]:
    """The first CUDA release that reads this version of the PTX ISA."""
    major, minor = version
    if major == 8 and minor >= 6:  # CUDA 12.6 had no new PTX ISA version
        return 12, minor + 1
    if major >= 7:
        return major + 4, minor
    return (10, minor - 3) if version >= (6, 3) else (9, minor if major == 6 else 0)


def best_target(targets: Iterable[str], capability: int) -> str | None:
    """The target that the driver would pick from a fatbin: cubins before PTX, then the newest."""
    fitting = [target for target in targets if runs_on(target, capability)]
    return max(fitting, key=lambda t: (not is_ptx(t), capability_of(t), t), default=None)

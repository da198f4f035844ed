"""Which target runs on which GPU.

A target is spelled `sm_90a` or `compute_120`. A capability is a number: 86 for 8.6.
"""

from __future__ import annotations

# Tegra GPUs run only machine code that was built for exactly them.
TEGRA = (53, 62, 72, 87, 101, 110)


def is_ptx(target: str) -> bool:
    return target.startswith("compute_")


def architecture(target: str) -> str:
    """`90a` for both `sm_90a` and `compute_90a`."""
    return target.partition("_")[2]


def capability_of(target: str) -> int:
    return int(architecture(target).rstrip("af"))


def runs_on(target: str, capability: int) -> bool:
    built_for = capability_of(target)
    if built_for == capability:
        return True
    if built_for > capability or target.endswith("a"):
        return False
    if is_ptx(target) and not target.endswith("f"):
        return True
    return built_for // 10 == capability // 10 and not {built_for, capability} & set(TEGRA)


def best_target(targets: tuple[str, ...], capability: int) -> str | None:
    """Machine code before PTX, and then the newest."""
    fitting = [target for target in targets if runs_on(target, capability)]
    return max(fitting, key=lambda t: (not is_ptx(t), capability_of(t), t), default=None)


def oldest_driver(target: str, toolkit: tuple[int, int]) -> tuple[int, int]:
    """The CUDA version that a driver must support to load a target built by that toolkit."""
    # Minor-version compatibility covers machine code, but not PTX.
    return toolkit if is_ptx(target) else (toolkit[0], 0)

"""Checking a kernel's manifest table against its compiled variants."""

from __future__ import annotations

from collections.abc import Sequence

from aotc.codegen.model import BuiltVariant, CheckedVariant, prototype
from aotc.errors import BuildError, Problems
from aotc.manifest.model import KernelTable
from aotc.pipeline.verify.contracts import check_contract
from aotc.runtime.targets import HOPPER, capability_of, is_ptx


def check_kernel(
    kernel: KernelTable, variants: Sequence[CheckedVariant], problems: Problems
) -> None:
    """Each check reports only the first variant that fails it."""
    check_contract(kernel, variants, problems)
    with problems.noting():
        _check_tuning(kernel, variants)
    for option in kernel.sizes:
        with problems.noting():
            for built in variants:
                for constants in built.constants.values():
                    built.variant.fixed(option, constants)
    for check in (_check_block, _check_cluster, _check_grid_unit):
        with problems.noting():
            for built in variants:
                check(built)


def _check_tuning(kernel: KernelTable, variants: Sequence[BuiltVariant]) -> None:
    firsts: dict[tuple[object, ...], BuiltVariant] = {}
    for built in variants:
        fixed = tuple(v for name, v in built.variant.params.items() if name not in kernel.tune)
        first = firsts.setdefault(fixed, built)
        if first.arguments != built.arguments:
            raise (kernel.key / "tune").error(
                f"a tuned param changes the signature: {first.variant.name} takes "
                f"{prototype(first.arguments)}, but {built.variant.name} takes "
                f"{prototype(built.arguments)}",
                "Tune only params that a caller need not know of.",
            )


def _check_block(built: BuiltVariant) -> None:
    for target, entry in built.entries.items():
        block = built.variant.fixed("block", built.constants.get(target))
        if block is None:
            continue
        max_threads, required = entry.function.max_threads, entry.function.required_block
        threads = block[0] * block[1] * block[2]
        if required not in (None, block):
            limit = f"is not the {required} of its __block_size__"
        elif max_threads is not None and threads > max_threads:
            allowed = f"__launch_bounds__ or threads_per_block allow {max_threads}"
            limit = f"has {threads} threads, but {allowed}"
        else:
            continue
        raise BuildError(
            (built.variant.kernel.key / "block").place,
            f"the block of {built.variant.name} {limit} on {target}",
            "Change `block` or the kernel, so that they agree.",
        )


def _check_grid_unit(built: BuiltVariant) -> None:
    """Targets with clusters must agree on whether the grid counts blocks or clusters.

    The runtime cannot ask the driver which target it loaded.
    """
    functions = [entry.function for entry in built.by_target.values()]
    if len({f.blocks_are_clusters for f in functions if f.required_cluster}) > 1:
        raise BuildError(
            built.variant.kernel.key.place,
            f"{built.variant.name} has __block_size__ on some targets, and __cluster_dims__ alone "
            "on others",
            "Declare its clusters in one way for all of them.",
        )


def _check_cluster(built: BuiltVariant) -> None:
    kernel = built.variant.kernel
    for target, entry in built.by_target.items() if "cluster" in kernel.sizes else ():
        cluster = built.variant.fixed("cluster", built.constants.get(target))
        required = entry.function.required_cluster
        if capability_of(target) < HOPPER and not is_ptx(target):
            cause, remedy = f"{target} has no clusters", "Give the kernel `targets` from sm_90."
        elif cluster and required not in (None, cluster):
            cause, remedy = f"its __cluster_dims__ are {required}", "Leave `cluster` out."
        else:
            continue
        place = (kernel.key / "cluster").place
        raise BuildError(place, f"{built.variant.name} has a `cluster`, but {cause}", remedy)

"""Choosing each kernel's targets, from the manifest, --target and the installed compilers."""

from __future__ import annotations

from collections.abc import Sequence

from aotc.errors import InputError
from aotc.manifest.files import is_source
from aotc.manifest.model import KernelTable, Manifest
from aotc.manifest.targets import (
    USUAL_CAPABILITY,
    TargetError,
    check_supported,
    default_targets,
    for_gpus,
    parse_targets,
)
from aotc.pipeline.events import Message
from aotc.pipeline.plan.compilers import Compilers
from aotc.runtime.targets import CPU, architecture, best_target, capability_of
from aotc.toolchain.host_compiler import MISSING
from aotc.wording import abridged


def kernel_targets(
    manifest: Manifest, kernel: KernelTable, compilers: Compilers, chosen: Sequence[str]
) -> tuple[str, ...]:
    """The kernel's validated targets. `chosen`, from --target, overrides the manifest."""
    listed, compiler = kernel.targets or manifest.targets, compilers.of(kernel)
    if not chosen and listed is None:
        capabilities = [n for n in compiler.capabilities if n >= compiler.oldest_default]
        return compiler.targets_for(default_targets(capabilities))
    try:
        targets = listed.names if listed and not chosen else parse_targets(chosen)
        check_supported(targets, compiler.capabilities, compiler.name)
        if targets == (CPU,) and compilers.host is None:
            raise TargetError("cpu is the only target, and there is no host compiler", MISSING)
    except TargetError as error:
        if listed and not chosen:
            raise listed.key.error(error.cause, error.remedy) from None
        raise InputError("--target", error.cause, error.remedy) from None
    for name in kernel.options.link if CPU in targets else ():
        if not is_source(name):
            raise kernel.own_or_inherited("link").error(
                f"the cpu target cannot link {name}, which holds code for GPUs",
                "Link its source instead, or give the kernel `targets` without cpu.",
            )
    return compiler.targets_for(targets)


def emulated_target(manifest: Manifest, kernel: KernelTable, compilers: Compilers) -> str:
    """The GPU that the CPU plays. By default it is the oldest, the likeliest to be portable."""
    compiler = compilers.of(kernel)
    if kernel.emulate:
        try:
            check_supported([kernel.emulate.target], compiler.capabilities, compiler.name)
        except TargetError as error:
            raise kernel.emulate.key.error(error.cause, error.remedy) from None
        return compiler.targets_for([kernel.emulate.target])[0]
    listed = kernel.targets or manifest.targets
    targets = compiler.targets_for(for_gpus(listed.names if listed else ()))
    capabilities = set(map(capability_of, targets)) & set(compiler.capabilities)
    picked = best_target(targets, min(capabilities)) if capabilities else None
    return f"sm_{architecture(picked) if picked else USUAL_CAPABILITY}"


def no_host_compiler(manifest: Manifest, kernels: Sequence[str]) -> Message:
    names = ", ".join(abridged(list(kernels)))
    text = f"there is no host compiler, so the cpu target is left out of {names}"
    return Message("warning", manifest.file, None, text, MISSING)

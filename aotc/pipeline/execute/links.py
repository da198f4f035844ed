"""The links that a compiled unit still needs, and what they leave to tell the user."""

from __future__ import annotations

from collections.abc import Mapping

from aotc.cache import codec
from aotc.cache.identity import code_identity
from aotc.cache.store import key_of
from aotc.pipeline.plan.link_files import for_architecture
from aotc.pipeline.plan.units import PlannedUnit
from aotc.toolchain.deps.inputs import digest
from aotc.toolchain.flags import flags_for
from aotc.toolchain.job import Compiled, Diagnostic, Link
from aotc.toolchain.nvidia.installation import find_toolkit

Results = Mapping[str, Compiled]  # by architecture


def link_of(
    planned: PlannedUnit, architecture: str, compiled: Mapping[PlannedUnit, Results]
) -> Link:
    return Link(
        architecture,
        planned.unit.options,
        tuple((p.unit.source, compiled[p][architecture]) for p in (planned, *planned.sources)),
        for_architecture(planned.files, architecture),
        wants_ptx=f"compute_{architecture}" in planned.targets,
    )


def key_of_link(link: Link) -> str:
    """It covers the inputs' contents, so an edit that changes no code needs no link."""
    options = link.options
    return key_of(
        "link",
        code_identity("binary", "ptx", "toolchain", "cache"),
        find_toolkit().identity,
        [link.architecture, link.wants_ptx, options.lto, options.relocatable, options.verbose],
        flags_for(options),
        [(name, digest(codec.encode(source))) for name, source in link.sources],
        [(part.name, digest(part.data)) for part in link.files],
    )


def lost_ptx(planned: PlannedUnit, architecture: str, linked: Compiled) -> list[Diagnostic]:
    """A warning if the link could not give the PTX that was asked for; an error if that was all."""
    target = f"compute_{architecture}"
    if linked.ptx or target not in planned.targets:
        return []
    remedy = "Give it `targets` of its own, with machine code for every GPU and no PTX"
    reason = "it launches kernels, and the device runtime is machine code"
    if not linked.needs_device_runtime:
        names = ", ".join(part.name for part in planned.files)
        reason = f"only sources and LTO-IR link into PTX, and it links {names or 'other code'}"
        remedy += "; or link sources or LTO-IR instead"
    has_other = any(other.startswith("sm_") for other in planned.targets)
    message = f"there can be no PTX fallback for {target}: {reason}"
    return [Diagnostic("warning" if has_other else "error", message, remedy=f"{remedy}.")]

"""Holding the keys that came with Hopper to the code that was built."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from aotc.codegen.model import CheckedVariant
from aotc.errors import closest
from aotc.manifest.contract import DEVICE_VALUES
from aotc.manifest.keys import Key
from aotc.manifest.model import Manifest
from aotc.pipeline.events import Message
from aotc.runtime.targets import HOPPER, capability_of

_WAIT = (
    "Call cudaGridDependencySynchronize() before the kernel touches global memory. If it never "
    "touches what the kernel before it does, pass dependent=True in those calls instead."
)


def review_hopper(
    manifest: Manifest, variants: Sequence[CheckedVariant], *, is_partial: bool
) -> list[Message]:
    """One message for each key. A partial build may lack the targets that use one."""
    messages: dict[tuple[str, ...], Message] = {}
    for built in variants:
        for severity, key, cause, remedy in _faults(built, is_partial):
            if key.path not in messages:
                text = f"{key.dotted}: {cause}"
                messages[key.path] = Message(severity, manifest.file, key.line(), text, remedy)
    return list(messages.values())


def _faults(built: CheckedVariant, is_partial: bool) -> Iterator[tuple[str, Key, str, str]]:
    kernel, contract, name = built.variant.kernel, built.interface.contract, built.variant.name
    is_too_old = all(capability_of(target) < HOPPER for target in built.by_target)
    if built.by_target and is_too_old and not is_partial:
        cause = f"it needs sm_90, but {name} is built for {', '.join(built.by_target)}"
        # Code with `parameters` of its own takes an array's address where it has no TMA.
        has_maps = bool(contract.maps) and not any(e.parameters for e in built.entries.values())
        for key, is_used in (("maps", has_maps), ("dependent", contract.dependent)):
            if is_used:
                yield "error", kernel.key / key, cause, "Give the kernel a target from sm_90."
    if contract.setup and any(slot.kind == "blocks_per_sm" for slot in contract.slots):
        cause = "`blocks_per_sm` needs the block, which is not known until the setup has run"
        yield "error", kernel.key / "setup", cause, "Use `sm_count`, with a number for each SM."
    if contract.setup and any(slot.kind == "grid_blocks" for slot in contract.slots):
        cause = "`grid_blocks` is not known until the setup has run"
        yield "error", kernel.key / "setup", cause, "Compute it from the call's sizes."
    if targets := ", ".join(built.targets_without_wait):
        cause = f"{name} may start before the kernel before it ends, and on {targets} never waits"
        yield "warning", kernel.key / "dependent", cause, _WAIT
    yield from _misspelt_sizes(built)


def _misspelt_sizes(built: CheckedVariant) -> Iterator[tuple[str, Key, str, str]]:
    """An unknown name in an output's shape becomes a keyword of the call, and so is no error."""
    kernel = built.variant.kernel
    sizes = [argument.name for argument in built.arguments if argument.is_size]
    if not sizes:
        return
    symbols = (slot.name for slot in built.interface.contract.slots if not slot.is_allocated)
    known = {*symbols, *kernel.params, *kernel.contract.constants, *DEVICE_VALUES}
    known -= {*sizes, *(f"{size}_" for size in sizes)}
    for shape in kernel.contract.shapes.values():
        for name in (name for dimension in shape.dimensions for name in dimension.names):
            has_default = name in kernel.contract.computed
            if name in sizes and not has_default and (meant := closest(name, sorted(known))):
                cause = f"nothing gives `{name}` a value, so each call must pass it"
                remedy = f"Did you mean `{meant}`? If not, give it a name less like that."
                yield "warning", shape.key, cause, remedy

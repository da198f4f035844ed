"""Checking that each value of a contract is known by the time that it is needed."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Sequence

from aotc.codegen.lowering import KernelInterface
from aotc.codegen.model import BuiltVariant
from aotc.errors import Error
from aotc.manifest.keys import Key
from aotc.manifest.model import KernelTable

# The values that follow from a variant's launch, each with the sizes that it reads.
_NEEDS_A_VARIANT = {"blocks_per_sm": ("block", "shared"), "grid_blocks": ("grid",)}


def dependency_errors(
    kernel: KernelTable, interface: KernelInterface, variants: Sequence[BuiltVariant]
) -> Iterator[Error]:
    """`variants` has all the kernel's, for their constants. Before a compile it is empty.

    A caller cannot know a tuned param, and a rule runs before a variant and a target are chosen.
    """
    contract = interface.contract
    for cycle in interface.cycles:
        yield _key_of(cycle[0], kernel, interface).error(
            f"it depends on itself: {' needs '.join(cycle)}",
            "Let one of them follow from an input's shape, or from the call.",
        )
    for position, shape in contract.shapes.items():
        if contract.slots[position].scratch:  # no caller sees it, so each candidate has its own
            continue
        for culprit in sorted(interface.needs(shape.dimensions) & interface.tuned)[:1]:
            yield interface.keys["shapes", position].error(
                f"the shape of `{contract.slots[position].name}` depends on `{culprit}`, "
                "which tuning may change",
                "Size it for every candidate, or take the param out of `tune`.",
            )
    for index, rule in enumerate(contract.select):
        if rule.param not in kernel.contract.select:  # it comes from a shape
            continue
        open_params = [*kernel.tune, *(later.param for later in contract.select[index:])]
        unknown = {*kernel.tune, *varying_constants(variants, open_params), *_by_target(variants)}
        unknown |= {slot.name for slot in contract.slots if slot.kind in _NEEDS_A_VARIANT}
        for culprit in sorted(interface.needs([rule.value]) & unknown)[:1]:
            yield interface.formulas[rule.value].error(
                f"needs `{culprit}`, which is not known until a variant and a target are chosen",
                "Write the rule without it.",
            )


def varying_constants(variants: Sequence[BuiltVariant], params: Collection[str]) -> set[str]:
    """The constants that differ between variants which differ only in these params."""
    firsts: dict[tuple[object, ...], BuiltVariant] = {}
    varying = set()
    for built in variants:
        others = tuple(value for name, value in built.variant.params.items() if name not in params)
        first = firsts.setdefault(others, built).constants
        for target, values in built.constants.items():
            expected = first.get(target, values)
            varying |= {name for name, value in values.items() if expected.get(name) != value}
    return varying


def _by_target(variants: Sequence[BuiltVariant]) -> Iterator[str]:
    for built in variants:
        for first, other in itertools.pairwise(built.constants.values()):
            yield from (name for name, value in first.items() if other.get(name) != value)


def _key_of(name: str, kernel: KernelTable, interface: KernelInterface) -> Key:
    """The key that says how a param or a slot is derived."""
    if name in kernel.contract.select:
        return kernel.contract.select[name].key
    position, slot = next(
        pair for pair in enumerate(interface.contract.slots) if pair[1].name == name
    )
    if slot.kind in _NEEDS_A_VARIANT:
        sizes = (kernel.sizes.get(option, ()) for option in _NEEDS_A_VARIANT[slot.kind])
        return next(formula.key for formula in itertools.chain(*sizes) if formula.names)
    return (
        interface.formulas[slot.computed].key
        if slot.computed
        else interface.keys["shapes", position]
    )

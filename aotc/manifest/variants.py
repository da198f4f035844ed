"""A kernel's variants: the product of its params, filtered by `where`."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from aotc.errors import InputError, Problems, suggest
from aotc.manifest import Value
from aotc.manifest.model import KernelTable
from aotc.runtime import config
from aotc.runtime.errors import ARGUMENT_ERRORS
from aotc.runtime.spec import variant_name

MAX_COMBINATIONS = 1_000_000
MAX_VARIANTS = 100_000

_CHECKS = {
    "grid": lambda value: config.checked_dimensions("grid", value, 1, config.MAX_GRID),
    "block": config.checked_block,
    "shared": lambda value: config.checked_shared(value[0]),
    "cluster": config.checked_cluster,
}


@dataclass(frozen=True, eq=False)
class Variant:
    kernel: KernelTable
    params: Mapping[str, Value]

    @property
    def name(self) -> str:
        return variant_name(self.kernel.name, self.params)

    def fixed(self, option: str, constants: Mapping[str, Value] | None = None) -> Any:
        """The launch option's checked value, or None if it is missing or depends on arguments."""
        dimensions, known = self.kernel.sizes.get(option, ()), {**self.params, **(constants or {})}
        if not dimensions or not all(dimension.is_known(known) for dimension in dimensions):
            return None
        try:
            return _CHECKS[option]([dimension.evaluate(known) for dimension in dimensions])
        except ARGUMENT_ERRORS as error:
            cause = str(error).removeprefix(f"{option}: ")
            raise dimensions[0].key.error(
                f"{cause}, in {self.name}",
                "Correct it, or leave the variant out with `where`."
                if self.params
                else "Correct it.",
            ) from None


def expand(kernel: KernelTable) -> list[Variant]:
    """The kernel's variants. Raises one error for all that `check_variants` finds."""
    variants, problems = list_variants(kernel), Problems()
    check_variants(kernel, variants, problems)
    problems.raise_all()
    return variants


def list_variants(kernel: KernelTable) -> list[Variant]:
    """Raises InputError if there are none, or too many."""
    configs = kernel.triton.configs if kernel.triton and kernel.triton.configs else ({},)
    free = {name: values for name, values in kernel.params.items() if name not in configs[0]}
    combinations = math.prod(map(len, free.values())) * len(configs)
    limit = MAX_COMBINATIONS if kernel.where else MAX_VARIANTS
    if combinations > limit:
        raise _too_many(kernel, f"{combinations:,} combinations", limit)
    variants = []
    for values, together in itertools.product(itertools.product(*free.values()), configs):
        chosen = {**dict(zip(free, values, strict=True)), **together}
        params = {name: chosen[name] for name in kernel.params}
        if kernel.where is None or kernel.where.evaluate(params):
            variants.append(Variant(kernel, params))
            if len(variants) > MAX_VARIANTS:
                raise _too_many(kernel, "too many variants", MAX_VARIANTS)
    if kernel.where and not variants:
        raise kernel.where.error("leaves no variant", "Loosen it, or remove the kernel.")
    return variants


def with_first_config(kernel: KernelTable) -> KernelTable:
    """Default to the first of Triton's configs that `where` and the other defaults allow."""
    if not (kernel.triton and kernel.triton.configs and kernel.can_be_planned):
        return kernel
    tuned = [name for name in kernel.triton.configs[0] if name in kernel.tune]
    with contextlib.suppress(InputError):  # planning reports it
        first = pick(list_variants(kernel), {}).params
        return replace(
            kernel, defaults={**{name: first[name] for name in tuned}, **kernel.defaults}
        )
    return kernel


def check_variants(kernel: KernelTable, variants: Sequence[Variant], problems: Problems) -> None:
    """Note each default that no variant has, and each size that is wrong in some variant."""
    for name, value in kernel.defaults.items():
        if all(variant.params[name] != value for variant in variants):
            cause = f"`where` leaves no variant with {value!r}"
            problems.add((kernel.key / "defaults" / name).error(cause, "Choose another default."))
    for option in kernel.sizes:
        with problems.noting():
            for variant in variants:
                variant.fixed(option)


def _too_many(kernel: KernelTable, found: str, limit: int) -> Exception:
    return (kernel.key / "params").error(
        f"{found}; the limit is {limit:,}",
        "List fewer values, or make some of the params run-time arguments.",
    )


def pick(variants: Sequence[Variant], wanted: Mapping[str, object]) -> Variant:
    """The first variant that matches `wanted`, whose values may be text. Defaults are preferred."""
    kernel = variants[0].kernel
    for name, value in wanted.items():
        if name not in kernel.params:
            remedy = suggest(name, kernel.params, "params")
            raise InputError(kernel.name, f"there is no param `{name}`", remedy)
        matching = [v for v in variants if str(value) in _spellings(v.params[name])]
        if not matching:
            choices = dict.fromkeys(str(variant.params[name]) for variant in variants)
            remedy = f"Choose from: {', '.join(choices)}."
            raise InputError(kernel.name, f"no variant has {name}={value}", remedy)
        variants = matching
    for name, value in kernel.defaults.items():
        variants = [variant for variant in variants if variant.params[name] == value] or variants
    return variants[0]


def _spellings(value: Value) -> tuple[str, ...]:
    return (str(value), str(value).lower()) if isinstance(value, bool) else (str(value),)

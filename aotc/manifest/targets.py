"""Parsing targets, in any of the spellings of nvcc, CMake and PyTorch."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from aotc.runtime.targets import CPU, HOPPER, TEGRA, architecture, capability_of, is_ptx, runs_on

_SPELLING = re.compile(
    r"(?:(?P<prefix>sm|compute)_?)?(?P<number>[1-9]\d{1,2}|[1-9]\d?\.\d)(?P<suffix>[af]?)"
    r"(?P<tail>\+ptx|-real|-virtual)?",
    re.ASCII,
)
_FIRST_WITH_SUFFIX = {"a": 90, "f": 100}

USUAL_CAPABILITY = 80  # stands in where no GPU is named

# The GPUs from sm_90 that Triton has code for, each of which runs on no other.
_TRITON_SPECIFIC = (90, 100, 103, 110, 120, 121)
_TRITON_PORTABLE = "compute_89"  # its newest PTX that later GPUs can run

# Generations that share a major version with an older one, but gain from their own code.
_LATER_GENERATIONS = (75, 86, 89)


class TargetError(ValueError):
    def __init__(self, cause: str, remedy: str) -> None:
        self.cause = cause
        self.remedy = remedy


def parse_targets(spellings: Iterable[object]) -> tuple[str, ...]:
    targets = [
        target
        for spelling in spellings
        for word in re.findall(r"[^;,\s]+", str(spelling))
        for target in _parse(word)
    ]
    if not targets:
        raise TargetError("no target is given", "List some, or leave it out to cover every GPU.")
    return in_order(targets)


def parse_gpu(spelling: str) -> str:
    """The target for the machine code of one GPU."""
    match = _SPELLING.fullmatch(spelling.lower())
    if match is None or match["tail"] or match["prefix"] == "compute":
        raise TargetError(f"{spelling!r} is not a GPU", 'Name one, as in "sm_80" or "sm_90a".')
    return _parse(spelling)[0]


def in_order(targets: Iterable[str]) -> tuple[str, ...]:
    unique = set(targets)
    ordered = sorted(for_gpus(unique), key=lambda t: (is_ptx(t), capability_of(t), architecture(t)))
    return (*ordered, *unique & {CPU})


def for_gpus(targets: Iterable[str]) -> tuple[str, ...]:
    return tuple(target for target in targets if target != CPU)


def oldest_capability(targets: Iterable[str]) -> int:
    return min(map(capability_of, for_gpus(targets)), default=USUAL_CAPABILITY)


def as_triton_builds(targets: Iterable[str]) -> tuple[str, ...]:
    """The targets with which Triton covers the same GPUs. From sm_90, it makes only `a` code."""
    built = []
    for target in targets:
        if target == CPU or target.endswith("a") or capability_of(target) < HOPPER:
            built.append(target)
        elif is_ptx(target) and not target.endswith("f"):
            built.append(_TRITON_PORTABLE)
        else:
            gpus = {capability_of(target), *(n for n in _TRITON_SPECIFIC if runs_on(target, n))}
            built += [f"{target.partition('_')[0]}_{gpu}a" for gpu in gpus]
    return in_order(built)


def _parse(word: str) -> list[str]:
    if word.lower() == CPU:
        return [CPU]
    match = _SPELLING.fullmatch(word.lower())
    if match is None or (match["prefix"], match["tail"]) in (
        ("compute", "-real"),
        ("sm", "-virtual"),
    ):
        raise TargetError(
            f"{word!r} is not a target",
            'Write machine code as "sm_90" or "9.0", PTX as "compute_90", and both as "9.0+PTX".',
        )
    number, suffix = match["number"].replace(".", ""), match["suffix"]
    if suffix and int(number) < _FIRST_WITH_SUFFIX[suffix]:
        raise TargetError(
            f"there is no {word}: the `{suffix}` suffix starts at sm_{_FIRST_WITH_SUFFIX[suffix]}",
            f"Write sm_{number}.",
        )
    if match["prefix"] == "compute" or match["tail"] == "-virtual":
        return [f"compute_{number}{suffix}"]
    kinds = ("sm", "compute") if match["tail"] == "+ptx" else ("sm",)
    return [f"{kind}_{number}{suffix}" for kind in kinds]


def default_targets(supported: Sequence[int]) -> tuple[str, ...]:
    """Machine code for every supported generation, and PTX for future GPUs."""
    firsts = {min(n for n in supported if n // 10 == number // 10) for number in supported}
    chosen = firsts | set(supported) & {*_LATER_GENERATIONS, *TEGRA}
    return in_order([*(f"sm_{number}" for number in chosen), f"compute_{max(firsts)}"])


def check_supported(targets: Iterable[str], supported: Sequence[int], compiler: str) -> None:
    for target in for_gpus(targets):
        number = capability_of(target)
        if number not in supported:
            remedy = f"It supports {', '.join(f'sm_{n}' for n in supported)}."
            if number < min(supported) and number >= 50:
                remedy += ' For older GPUs, install the CUDA 12 extra: pip install "aotc[cu12]".'
            elif number in (101, 110):
                remedy += " CUDA 13 renamed sm_101 to sm_110."
            raise TargetError(f"{compiler} cannot compile for {target}", remedy)

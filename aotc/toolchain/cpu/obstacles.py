"""What cannot run on a CPU, found from the compile for a GPU that goes before the host's."""

from __future__ import annotations

import re
from collections.abc import Iterator

from aotc.binary.calls import CallGraph
from aotc.toolchain.blame import place_of_include
from aotc.toolchain.cpu.source import Source
from aotc.toolchain.log import Diagnostic

MACRO = "__AOTC_CPU__"
REMEDY = (
    f"Give the CPU other code under `#ifdef {MACRO}`. Or give the kernel `targets` without cpu; "
    "runtime.register can then put a Python function in its place."
)

_GPU_ONLY_HEADERS = {
    "CUB": r"cub/.*",
    "CUTLASS": r"cut(e|lass)/.*",
    "tensor cores": r"mma\.h",
    "cooperative groups": r"cooperative_groups(\.h|/.*)",
    "asynchronous copies": r"cuda_(awbarrier|pipeline).*|cuda/(std/)?(barrier|pipeline)",
    "libcu++'s synchronisation": r"cuda/(std/)?(latch|semaphore)",
    "PTX instructions": r"cuda/(ptx|warp)",
    "cuRAND": r"curand.*",
}

_STEP = re.compile(
    r"\b(?P<access>ld|st)\.volatile(?!\.global)|(?P<barrier>\bbar(?:rier)?\.|\bshfl\.sync)"
    r"|^(?P<label>[$\w]+):|(?P<guard>@!?%\w+\s+)?\b(?:bra(?:\.uni)?\s+(?P<to>[$\w]+)|ret);",
    re.MULTILINE,
)


def refusal(what: str, file: str = "", line: int | None = None) -> Diagnostic:
    return Diagnostic("error", f"the cpu target cannot run {what}", file, line, remedy=REMEDY)


def in_headers(source: Source) -> Iterator[Diagnostic]:
    for includer, header in source.includes():
        for what, pattern in _GPU_ONLY_HEADERS.items():
            if named := re.search(rf"(?<=/)(?:{pattern})$", header):
                place = place_of_include(header, includer, source.unit)
                yield refusal(f"{what} (<{named[0]}>)", *place)


def in_code(source: Source) -> Iterator[Diagnostic]:
    """Both would compile, and then give wrong answers."""
    unit, compiled = source.unit, source.compiled
    calls = CallGraph(compiled.ptx)
    reached = {f for entry in compiled.entries for f in calls.reached_from(entry.function.symbol)}
    for function, body in calls.bodies.items():
        if function not in reached and compiled.entries:
            continue
        if "LaunchDevice" in body:
            yield refusal("dynamic parallelism", unit.source)
        if _reads_after_writing(body):
            yield Diagnostic(
                "error",
                "the cpu target cannot run code that counts on a warp's lanes being in lockstep: "
                "it reads volatile shared memory after writing it, with no barrier between",
                unit.source,
                remedy="Put __syncwarp() between them, as GPUs from sm_70 need too; or drop "
                f"`volatile`, if each thread reads only what it wrote. {REMEDY}",
            )


def _reads_after_writing(ptx: str) -> bool:
    """Along any path through one function."""
    steps = list(_STEP.finditer(ptx))
    labels = {step["label"]: at for at, step in enumerate(steps) if step["label"]}
    waiting, seen = [at for at, step in enumerate(steps) if step["access"] == "st"], set()
    while waiting:
        at = waiting.pop()
        if at in seen or at == len(steps) or steps[at]["barrier"]:
            continue
        seen.add(at)
        step = steps[at]
        if step["access"] == "ld":
            return True
        waiting += [labels[step["to"]]] if step["to"] in labels else []
        waiting += [at + 1] if step["access"] or step["label"] or step["guard"] else []
    return False

"""How NVRTC is called on a unit. The working directory must be the manifest's folder."""

from __future__ import annotations

from collections.abc import Sequence

from aotc.toolchain import probe
from aotc.toolchain.flags import flags_for
from aotc.toolchain.installation import find_toolkit
from aotc.toolchain.job import Unit
from aotc.toolchain.nvrtc import Output, compile_program


def invoke(unit: Unit, target: str, *extra: str, names: Sequence[str] | None = None) -> Output:
    """By default, the lowered names are each entry's symbol and then each entry's prototype."""
    flags = [
        f"--gpu-architecture={target}",
        f"--pre-include={probe.HEADER}",
        "--ptxas-options=--verbose",  # the only source of spill counts
        "--frandom-seed=aotc",  # or names in unnamed namespaces hold the time
        "--no-cache",  # the driver's cache would start CUDA, and a hit there has no ptxas log
        "--device-int128",
        *flags_for(unit.options),
        *extra,
        *(f"--include-path={folder}" for folder in find_toolkit().include_dirs),
    ]
    if names is None:
        names = [*unit.entries, *map(probe.expression_for, unit.entries)]
    return compile_program(
        unit.source, unit.text, flags, names, {probe.HEADER: probe.header_text()}
    )

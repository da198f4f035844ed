"""How a compiler is called on a unit. The working directory must be the manifest's folder."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from aotc.manifest.paths import is_in_package
from aotc.toolchain import probe
from aotc.toolchain.flags import DEFINES, flags_for, split_defines
from aotc.toolchain.inputs import toolkit_name
from aotc.toolchain.installation import OWN_HEADERS, find_toolkit
from aotc.toolchain.job import Output, Unit
from aotc.toolchain.mirror import with_clean_headers
from aotc.toolchain.mounts import CAN_MOUNT, HERE, Mounts
from aotc.toolchain.nvcc import run_nvcc
from aotc.toolchain.nvrtc import compile_program
from aotc.toolchain.stderr import with_stderr

_RELATIVE_LINE_DIRECTIVE = re.compile(r'^(#line \d+ ")(?!/)', re.MULTILINE)
_PRELUDES = {"c": "__aotc_c.h", "c++": "__aotc_cpp.h"}


class Invoke(Protocol):
    def __call__(
        self, unit: Unit, target: str, *extra: str, names: Sequence[str] | None = None
    ) -> Output: ...


def invoke(unit: Unit, target: str, *extra: str, names: Sequence[str] | None = None) -> Output:
    """By default, the lowered names are each entry's symbol and then each entry's prototype.

    `target` is `sm_90`, `compute_90` to stop at PTX, or `lto_90` for LTO-IR. nvcc gives lowered
    names only where it stops at PTX.
    """
    wanted = [*unit.entries, *map(probe.expression_for, unit.entries)] if names is None else names
    flags = [
        f"--gpu-architecture={target.replace('lto_', 'sm_')}",
        *(["--dlink-time-opt"] if target.startswith("lto_") else []),
        "--ptxas-options=--verbose",  # the only source of spill counts
        "--frandom-seed=aotc",  # or names in unnamed namespaces hold the time
    ]

    def run() -> Output:
        with Mounts() as mounts:
            if unit.options.compiler == "nvcc":
                output = run_nvcc(unit, target, [*flags, *extra], wanted, mounts)
            else:
                output = _run_nvrtc(unit, [*flags, *extra], wanted, mounts)
        log, headers = map(mounts.portable, (output.log, output.headers))
        return replace(output, log=log, headers=headers, portable=mounts.portable)

    return with_clean_headers(run)


def _run_nvrtc(unit: Unit, flags: list[str], names: Sequence[str], mounts: Mounts) -> Output:
    (options, defines), source, text = split_defines(unit.options), unit.source, unit.text
    count = len(find_toolkit().include_dirs)
    toolkit = [f"--include-path={mounts.spell(toolkit_name(index))}" for index in range(count)]
    here = HERE if options.lineinfo and not options.debug and CAN_MOUNT else ""

    def spelled(folder: str) -> str:
        return mounts.spell(folder) if is_in_package(folder) else posixpath.join(here, folder)

    options = replace(options, include_dirs=tuple(map(spelled, options.include_dirs)))
    source = posixpath.join(spelled(posixpath.dirname(source)), os.path.basename(source))
    text = _RELATIVE_LINE_DIRECTIVE.sub(rf"\1{here}", text) if here else text
    headers = {probe.HEADER: probe.header_text(), DEFINES: defines}
    if unit.standard in _PRELUDES:
        headers[probe.HEADER] += f"#include <{_PRELUDES[unit.standard]}>\n"
    if unit.standard == "none":
        searched = [*flags_for(options), *toolkit[len(OWN_HEADERS) :]]
    else:
        # As under nvcc's --expt-relaxed-constexpr, a constexpr function needs no __device__.
        searched = ["-default-device", toolkit[0], *flags_for(options), *toolkit[1:]]
    flags = [
        *(f"--pre-include={header}" for header in headers),
        "--no-cache",  # the driver's cache would start CUDA, and a hit there has no ptxas log
        "--device-int128",
        "-Xcudafe=-H",  # lists each header that is read, on standard error
        *searched,
        *flags,
    ]
    output, listing = with_stderr(lambda: compile_program(source, text, flags, names, headers))
    return replace(output, headers=listing)

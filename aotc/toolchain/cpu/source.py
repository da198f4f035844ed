"""What the host compiler is given: our headers, the user's text, and a table of what it exports."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass

from aotc.binary.mangling import kernel_name
from aotc.manifest.paths import is_in_package
from aotc.runtime.config import MAX_THREADS
from aotc.toolchain import nvcc_macros
from aotc.toolchain.flags import DEFINES, split_defines
from aotc.toolchain.includes import inclusions
from aotc.toolchain.inputs import is_toolkits
from aotc.toolchain.installation import find_toolkit
from aotc.toolchain.job import Compiled, Unit
from aotc.toolchain.mounts import Mounts
from aotc.toolchain.neighbours import pre_includes, with_full_paths
from aotc.toolchain.preludes import HOST_LIMITS

TABLE = "__aotc_table"  # what diagnostics call it

# These have code for the host, which they choose if nothing says that the compiler is CUDA's.
_NVIDIAS = re.compile(
    r"(?:>|include|cccl)/((?:cuda|thrust|nv)/.*|cuda_(?:fp\d+|bf16)\.h|cuComplex\.h)$"
)
# A source that was written for NVRTC alone may declare these for itself.
_CONSTANTS = (
    "M_E", "M_LOG2E", "M_LOG10E", "M_LN2", "M_LN10", "M_PI", "M_PI_2", "M_PI_4", "M_1_PI", "M_2_PI",
    "M_2_SQRTPI", "M_SQRT2", "M_SQRT1_2",
)  # fmt: skip
_WAITS_OR_HAS_VECTORS = re.compile(r"\b(bar|barrier|shfl|vote)\.|\.v[248]\.")
_TURNS_OFF_OPERATORS = re.compile(r"^#define __CUDA_NO_\w+", re.MULTILINE)


@dataclass(frozen=True)
class Source:
    """A unit, and what its compile for a GPU showed."""

    unit: Unit
    compiled: Compiled
    listing: str

    @property
    def asks_for_active_lanes(self) -> bool:
        return "activemask.b32" in self.compiled.ptx

    @property
    def checks_pointers(self) -> bool:
        """That would double the time of a kernel that only streams scalars, and so is left out."""
        return self.unit.options.debug or bool(_WAITS_OR_HAS_VECTORS.search(self.compiled.ptx))

    def includes(self) -> Iterator[tuple[str, str]]:
        """Each header of a library that one of the user's files includes, after that file."""
        for includer, header in inclusions(self.listing, self.unit.source):
            is_own = includer == self.unit.source or not _is_a_librarys(includer)
            if is_own and not includer.startswith("__") and _is_a_librarys(header):
                yield includer, header


def _is_a_librarys(name: str) -> bool:
    return is_toolkits(name) or is_in_package(name) or bool(re.search(r"\bcut(e|lass)/", name))


def host_text(
    source: Source, number: int, capability: int, is_in_step: bool, mounts: Mounts
) -> str:
    """Source 0 has the kernels, and the others are linked to it."""
    unit, (major, minor) = source.unit, find_toolkit().version
    found = (_NVIDIAS.search(header) for _, header in source.includes() if is_toolkits(header))
    name = unit.source.replace('"', '\\"')
    text = unit.text if unit.options.compiler == "nvcc" else nvcc_macros.renamed(unit.text)
    lines = [
        *_TURNS_OFF_OPERATORS.findall(unit.text),
        f"#define __AOTC_IN_STEP {is_in_step:d}",
        "#include <__aotc_cpu/kernel.h>",
        *(f"#include <{header}>" for header in dict.fromkeys(match[1] for match in found if match)),
        *([f"#include <{HOST_LIMITS}>"] if unit.options.std_headers else []),
        "#include <__aotc_cpu/keywords.h>",
        *(() if "/cmath" in source.listing else map("#undef {}".format, _CONSTANTS)),
        f"#define __CUDA_ARCH__ {capability}0",
        f"#define __CUDACC_VER_MAJOR__ {major}",
        f"#define __CUDACC_VER_MINOR__ {minor}",
        f"#define {'__NVCC__' if unit.options.compiler == 'nvcc' else '__CUDACC_RTC__'} 1",
        nvcc_macros.DEFINITIONS,
        f'#line 1 "{DEFINES}"',
        split_defines(unit.options)[1],
        pre_includes(unit.options, mounts),
        f'#line 1 "{name}"',
        with_full_paths(text, posixpath.dirname(unit.source), mounts),
        "",
        f'#line 1 "{TABLE}"',
        *_table("kernel", "aotc_kernels", _kernels(source) if number == 0 else None),
        *_table("variable", f"aotc_variables_{number}", _variables(source.compiled)),
    ]
    return "\n".join(lines) + "\n"


def _table(kind: str, name: str, rows: Iterator[str] | None) -> list[str]:
    exported = 'extern "C" __attribute__((__visibility__("default")))'
    return [f"{exported} const __aotc_{kind} {name}[] = {{", *rows, "{}};"] if rows else []


def _kernels(source: Source) -> Iterator[str]:
    for at, entry in enumerate(source.compiled.entries):
        function = entry.function
        entries = source.unit.entries
        name = entries[at] if entries else kernel_name(function.symbol).expression
        arguments = ", ".join([f"({name})", *map(str, function.parameter_sizes)])
        limits = f"{function.max_threads or MAX_THREADS}, {function.shared}"
        yield f'{{"{function.symbol}", __aotc_threads<{arguments}>, {limits}}},'


def _variables(compiled: Compiled) -> Iterator[str]:
    for variable in compiled.interface.variables if compiled.interface else ():
        yield f'{{"{variable.symbol}", &::{variable.name}, sizeof ::{variable.name}}},'

"""The headers of ours that come before a source. See headers/README.md."""

from __future__ import annotations

from aotc.toolchain.deps.inputs import toolkit_name
from aotc.toolchain.deps.path_map import PathMap
from aotc.toolchain.headers import device_api
from aotc.toolchain.job import Unit

FOLDER = toolkit_name(1)
INCLUDE = toolkit_name(3)  # the only folder of ours that nvcc searches
HOST_LIMITS = "__aotc_host_limits.h"
MATH_OVERLOADS = "__aotc_math.h"

_IMPLICIT = {"c": "__aotc_c.h", "c++": "__aotc_cpp.h"}


def includes(unit: Unit, paths: PathMap) -> str:
    """The preludes' #include lines, with full paths since their folder is not always searched."""
    names = [*_standard_names(unit), *([device_api.HEADER] if unit.has_device_api else [])]
    return "".join(f'#include "{paths.spell(FOLDER)}/{name}"\n' for name in names)


def _standard_names(unit: Unit) -> list[str]:
    if not unit.options.std_headers:
        return []
    if unit.options.compiler == "nvcc":
        return [] if unit.standard == "none" else [HOST_LIMITS]
    if unit.standard in _IMPLICIT:
        return [_IMPLICIT[unit.standard]]
    return ["__aotc_predefined.h", *([MATH_OVERLOADS] if unit.has_math_overloads else [])]

"""Every math function, and the mixes of argument types to call it with."""

import itertools
import re
from dataclasses import dataclass
from pathlib import Path

from aotc.toolchain.nvidia.installation import find_toolkit

NUMBER = "number"  # a parameter whose argument's type is varied

_DECLARED = re.compile(r"^extern .*__device_builtin__ .*?\b([a-z]\w*)\(([^()]*)\)", re.MULTILINE)
# What only the C++ library declares, by the number of parameters.
_OF_THE_LIBRARY = {
    1: "fpclassify isfinite isinf isnan isnormal signbit",
    2: "isgreater isgreaterequal isless islessequal islessgreater isunordered",
}


@dataclass(frozen=True)
class Function:
    name: str
    parameters: tuple[str, ...]

    def argument_lists(self, types):
        return list(itertools.product(*(types if p == NUMBER else [p] for p in self.parameters)))


def functions():
    """They are read from NVIDIA's header, so that a new one joins by itself."""
    paths = (Path(folder, "crt/math_functions.h") for folder in find_toolkit().include_dirs)
    declared = _DECLARED.findall(next(filter(Path.exists, paths)).read_text())
    found = [Function(name, tuple(map(_parameter, own.split(",")))) for name, own in declared]
    for count, names in _OF_THE_LIBRARY.items():
        found += [Function(name, (NUMBER,) * count) for name in names.split()]
    assert len(set(found)) > 170
    return list(dict.fromkeys(found))


def overloaded():
    """Without those that are for float alone, such as `powf`."""
    found = functions()
    names = {function.name for function in found}
    return [f for f in found if not (f.name.endswith("f") and f.name[:-1] in names)]


def _parameter(declaration):
    return declaration.partition("*")[0].strip() + "*" if "*" in declaration else NUMBER

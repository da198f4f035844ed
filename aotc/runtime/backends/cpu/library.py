"""Loading the libraries of the cpu target."""

from __future__ import annotations

import ctypes
import os

from ...errors import NoImageError
from ...platforms import host_has_fma
from .. import Module
from . import abi
from .faults import Sites
from .function import CpuFunction
from .native import cpu_runtime, opened

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ...args.signature import Signature
    from ...files import PackageFiles
    from ...spec import FileSpec
    from .. import Function


class Library(Module):
    """An image's code for the CPU."""

    def __init__(self, package: PackageFiles, file: FileSpec, owner: str) -> None:
        library = opened(package.read_library(file, f"{owner} cannot run on this cpu"), owner)
        self._program = program = abi.Program.in_dll(library, "aotc_program")
        if program.needs_fma and not host_has_fma():
            raise NoImageError(
                f"{owner} cannot run on this cpu, which lacks the FMA and F16C instructions. "
                "Build the package on this machine."
            )
        self._runtime = cpu_runtime()
        self._runtime.aotc_start(ctypes.byref(program))
        self._sites = Sites(program, os.path.abspath(package.path("")))
        self._kernels = {k.symbol.decode(): k for k in program.kernels[: program.kernel_count]}
        variables = program.variables[: program.variable_count]
        static = [v for v in variables if v.space in (abi.GLOBAL, abi.CONST)]
        self._variables = {v.symbol.decode(): (v.address, v.size) for v in static}
        self._initial = [(v.address, ctypes.string_at(v.address, v.size)) for v in static]

    def function(self, symbol: str, signature: Signature, owner: str) -> Function:
        if symbol not in self._kernels:
            raise NoImageError(f"{owner} cannot run on the cpu: an #if leaves it out there.")
        kernel = self._kernels[symbol]
        return CpuFunction(self._runtime, self._program, kernel, self._sites, signature, owner)

    def variable(self, symbol: str) -> tuple[int, int]:
        if symbol not in self._variables:
            raise KeyError(f"an #if leaves the variable {symbol} out of the cpu target")
        return self._variables[symbol]

    def unload(self) -> None:
        """Reset the variables to their initial values. The library itself stays loaded."""
        for address, data in self._initial:
            ctypes.memmove(address, data, len(data))

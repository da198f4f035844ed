"""The compilers that a manifest may choose, and what each can build for."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from aotc.cache.store import Store, key_of
from aotc.errors import InputError
from aotc.manifest.model import PTX, TRITON, KernelTable
from aotc.manifest.targets import USUAL_CAPABILITY, as_triton_builds
from aotc.toolchain import host_compiler
from aotc.toolchain.nvidia import nvcc_installation, nvrtc, triton_installation
from aotc.toolchain.nvidia.installation import find_toolkit


@dataclass(frozen=True)
class Compiler:
    name: str  # "NVRTC 13.5.79"
    capabilities: tuple[int, ...]
    # The targets that it builds, in order to cover the GPUs of those that are asked for.
    targets_for: Callable[[Iterable[str]], tuple[str, ...]] = tuple
    oldest_default: int = 0  # the capability from which it builds if no target is asked for


class Compilers:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.used: dict[str, Compiler] = {}  # by the manifest's `compiler`

    @functools.cached_property
    def host(self) -> str | None:
        """The identity of the host's C compiler, if there is one."""
        return host_compiler.identity()

    def of(self, kernel: KernelTable) -> Compiler:
        choice = kernel.options.compiler
        if choice not in self.used:
            self.used[choice] = self._find(kernel)
        return self.used[choice]

    def _find(self, kernel: KernelTable) -> Compiler:
        if kernel.options.compiler == "nvcc":
            return _nvcc(kernel)
        found = self._nvrtc()
        if kernel.options.compiler == TRITON:
            name = f"Triton {triton_installation.version()}"
            return Compiler(name, found.capabilities, as_triton_builds, USUAL_CAPABILITY)
        if kernel.options.compiler == PTX:
            return replace(found, name="nvJitLink {}.{}".format(*find_toolkit().version))
        return found

    def _nvrtc(self) -> Compiler:
        """NVRTC's capabilities are cached, so that a build with no compiles need not load it."""
        toolkit = find_toolkit()
        key = key_of("capabilities", toolkit.identity)
        for entry in self._store.entries(key):
            return Compiler(toolkit.compiler, tuple(json.loads(entry.payload)))
        capabilities = nvrtc.supported_capabilities()
        self._store.put(key, {}, json.dumps(capabilities).encode())
        return Compiler(toolkit.compiler, capabilities)


def _nvcc(kernel: KernelTable) -> Compiler:
    nvcc = nvcc_installation.find_nvcc()
    if nvcc is None:
        raise kernel.own_or_inherited("compiler").error(
            "there is no nvcc", nvcc_installation.MISSING
        )
    capabilities = nvcc_installation.supported_capabilities(nvcc)
    if not capabilities:
        raise InputError(nvcc, "does not answer --list-gpu-code", nvcc_installation.MISSING)
    return Compiler(nvcc_installation.describe(nvcc), capabilities)

"""Compiles the runtime's C when aotc itself is built, so that no user has to.

Zig's C compiler comes from PyPI and cross-compiles. Every wheel of aotc gets the fast path's
extension and the cpu runtime, for every platform.
"""

from __future__ import annotations

import importlib.resources
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# By `platforms.host_platform()`, Zig's target, which names the oldest C library to load beside.
PLATFORMS = {
    "linux_x86_64": "x86_64-linux-gnu.2.17",
    "linux_aarch64": "aarch64-linux-gnu.2.17",
    "win_amd64": "x86_64-windows-gnu",
}

FLAGS = (
    "-std=gnu11 -O2 -Wall -Wextra -Werror -fno-strict-aliasing -fno-stack-protector -fPIC "
    "-fvisibility=hidden -shared -s"
)


class Compiler:
    """Compiles the libraries of a checkout into a scratch folder."""

    def __init__(self, root: Path, scratch: Path) -> None:
        self._root, self._scratch = root, scratch

    def libraries(self) -> Iterator[tuple[str, Path]]:
        """The path of each library in the wheel, and the file that was compiled for it."""
        for platform in PLATFORMS:
            extension, runtime = self.extension(platform), self.cpu_runtime(platform)
            yield f"aotc/runtime/fast_path/{extension.name}", extension
            yield f"aotc/runtime/backends/cpu/{runtime.name}", runtime

    def extension(self, platform: str) -> Path:
        """On Linux, the process supplies Python's API. auditwheel needs it to name a C library."""
        flags = ["-ffreestanding", f"-DMODULE_INIT=PyInit__cache_{platform}"]
        # Without these, LLVM merges the interpreter's computed gotos into one unpredictable jump.
        flags += ["-mllvm", "-tail-dup-pred-size=1000", "-mllvm", "-tail-dup-succ-size=1000"]
        name = f"_cache_{platform}.abi3.so"
        if platform.startswith("win"):
            name = f"_cache_{platform}.pyd"
            flags += ["-nostdlib", self._python_imports(), "-lucrtbase"]
        return self._compile(name, platform, "native/inline_cache.c", flags)

    def cpu_runtime(self, platform: str) -> Path:
        name, flags = f"runtime.{platform}.so", ["-lm"]
        if platform.startswith("win"):
            headers = importlib.resources.files("ziglang") / "lib/libc/include/any-windows-any"
            name = f"runtime.{platform}.dll"
            flags = ["-nostdlib", f"-isystem{headers}", "-D_UCRT"]
            flags += ["-lucrtbase", "-lkernel32"]
        return self._compile(name, platform, "native/cpu/**/*.c", ["-ffp-contract=off", *flags])

    def _python_imports(self) -> str:
        """An import library for python3.dll, of the names that stable_abi.h declares."""
        declarations = (self._root / "native/stable_abi.h").read_text().rpartition("#endif")[2]
        functions = re.findall(r"(\w+)\(", declarations)
        data = [f"{name} DATA" for name in re.findall(r"(\w+);", declarations)]
        exports, library = self._scratch / "python3.def", str(self._scratch / "python3.lib")
        exports.write_text("\n".join(["LIBRARY python3.dll", "EXPORTS", *functions, *data, ""]))
        self._zig("dlltool", "-m", "i386:x86-64", "-d", str(exports), "-l", library)
        return library

    def _compile(self, name: str, platform: str, pattern: str, flags: list[str]) -> Path:
        sources = sorted(str(path.relative_to(self._root)) for path in self._root.glob(pattern))
        output = self._scratch / name
        target = "-target", PLATFORMS[platform]
        self._zig("cc", *target, *sources, *FLAGS.split(), *flags, "-o", str(output))
        return output

    def _zig(self, *arguments: str) -> None:
        cache = dict.fromkeys(("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), str(self._scratch))
        command = [sys.executable, "-m", "ziglang", *arguments]
        subprocess.run(command, cwd=self._root, env=os.environ | cache, check=True)


class ExtensionHook(BuildHookInterface):  # type: ignore[type-arg]  # its arity varies by release
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        # Inside the checkout for an editable install, so that a file can be moved into place.
        self._scratch = tempfile.TemporaryDirectory(dir=root if version == "editable" else None)
        for path, compiled in Compiler(root, Path(self._scratch.name)).libraries():
            if version == "editable":
                compiled.replace(root / path)  # a running Python may have the old one open
            else:
                build_data["force_include"][str(compiled)] = path

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()

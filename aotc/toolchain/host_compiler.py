"""The host's C compiler."""

from __future__ import annotations

import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from aotc.runtime.targets import host_has_fma, host_platform
from aotc.toolchain.job import CompileFailure, Diagnostic

MISSING = (
    'Run `pip install "aotc[cpu]"`, or install gcc or clang, or name a compiler in CXX. '
    "The cpu target builds only on Linux."
)

_HEADERS = Path(__file__).parents[1] / "ptx" / "c"

# The library links to nothing, so it loads beside any C library. Integers wrap, and each
# instruction rounds as its PTX says.
_FLAGS = (
    "-x c -std=gnu11 -w -shared -nostdlib -fPIC -fvisibility=hidden -fno-stack-protector "
    "-fno-sanitize=undefined -fwrapv -fno-strict-aliasing -ffp-contract=off -fno-math-errno"
)


def find_host_compiler() -> list[str] | None:
    """The command, which CXX may give as several words."""
    try:
        named = shlex.split(os.environ.get("CXX", ""))
    except ValueError:  # a quote is left open, so it names no program
        return None
    usual = [["cc"], ["gcc"], ["clang"], *([zig, "cc"] for zig in _zig())]
    for program, *arguments in [named] if named else usual:
        if sys.platform == "linux" and (path := shutil.which(program)):
            return [os.path.abspath(path), *arguments]
    return None


def identity() -> str | None:
    """Changes with all that makes the same C give another library."""
    command = find_host_compiler()
    if command is None:
        return None
    try:
        version = subprocess.run(
            [*command, "--version"], stdin=subprocess.DEVNULL, capture_output=True, check=True
        ).stdout
    except (OSError, subprocess.CalledProcessError):
        return None
    return ascii([version.splitlines()[:1], command[1:], host_platform(), _machine_flags(command)])


def compile_library(text: str, is_debug: bool) -> bytes:
    command = find_host_compiler()
    if command is None:
        raise CompileFailure(Diagnostic("error", "there is no host compiler", remedy=MISSING))
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "kernels.c").write_text(text)
        command += [*_FLAGS.split(), *_machine_flags(command), f"-I{_HEADERS}"]
        command += ["-O0", "-g", f"-ffile-prefix-map={scratch}=."] if is_debug else ["-O2", "-s"]
        result = subprocess.run(
            [*command, "kernels.c", "-o", "kernels.so"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            cwd=scratch,
            env=os.environ
            | dict.fromkeys(("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), scratch),
            errors="replace",
        )
        if result.returncode:
            detail = tuple(line[:200] for line in result.stderr.splitlines()[:10])
            failure = Diagnostic("error", "the host compiler failed", detail=detail, remedy=MISSING)
            raise CompileFailure(failure)
        return Path(scratch, "kernels.so").read_bytes()


def _zig() -> list[str]:
    spec = importlib.util.find_spec("ziglang")
    return [os.path.join(os.path.dirname(spec.origin), "zig")] if spec and spec.origin else []


def _machine_flags(command: list[str]) -> list[str]:
    """Nothing is left to the compiler's default, which may be all that this processor has."""
    if host_platform() == "linux_aarch64":
        return ["-mcpu=generic", "-mno-outline-atomics"]
    is_zig = not {"cc", "c++"}.isdisjoint(command[1:])
    baseline = "-march=x86_64" if is_zig else "-march=x86-64"
    return [baseline, "-mcx16", *(["-mfma", "-mf16c"] if host_has_fma() else [])]

"""The host's C compiler."""

from __future__ import annotations

import importlib.util
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from aotc.manifest.files import encode
from aotc.runtime.platforms import IS_WINDOWS, host_has_fma, host_platform
from aotc.toolchain.job import CompileFailure, Diagnostic

MISSING = 'Run `pip install "aotc[cpu]"`' + (
    "." if IS_WINDOWS else ", or install gcc or clang, or name a compiler in CC."
)

_HEADERS = Path(__file__).parents[1] / "ptx" / "c"

# The library names no C library, so it loads beside any. Integers wrap, and each instruction
# rounds as its PTX says.
_FLAGS = (
    "-x c -std=gnu11 -w -fPIC -fvisibility=hidden -fno-stack-protector "
    "-fno-sanitize=undefined -fwrapv -fno-strict-aliasing -ffp-contract=off -fno-math-errno"
)

# For each platform that has a cpu runtime.
_MACHINE_FLAGS = {
    "linux_x86_64": "-mcx16",
    "linux_aarch64": "-mcpu=generic -mno-outline-atomics",
    "win_amd64": "-mcx16 -target x86_64-windows-gnu",
}


def find_host_compiler() -> list[str] | None:
    """The compiler's command line, or None if there is none.

    CC names it, or else CXX. Either may include arguments. On Windows they tend to name MSVC, which
    lacks the extensions that the C is written in, so there it is always Zig.
    """
    if host_platform() not in _MACHINE_FLAGS:
        return None
    if IS_WINDOWS:
        return next(([path, "clang"] for path in _zig()), None)
    zig = [[path, "cc"] for path in _zig()]
    variables = (os.environ.get(name, "").strip() for name in ("CC", "CXX"))
    try:
        named = shlex.split(next(filter(None, variables), ""))
    except ValueError:  # an unclosed quote
        return None
    for program, *arguments in [named] if named else [["cc"], ["gcc"], ["clang"], *zig]:
        if path := shutil.which(program):
            return [os.path.abspath(path), *arguments]
    return None


def identity() -> str | None:
    """The compiler's version, arguments and platform, for cache keys. None if it does not run."""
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
        Path(scratch, "kernels.c").write_bytes(encode(text))
        command += [*_FLAGS.split(), *_machine_flags(command), f"-I{_HEADERS}", "kernels.c"]
        command += ["-O0", "-g", f"-ffile-prefix-map={scratch}=."] if is_debug else ["-O2", "-s"]
        if IS_WINDOWS:
            _run([*command, "-c", "-o", "kernels.obj"], scratch)
            _run(_dll_linker(command[0], is_debug), scratch)
            return Path(scratch, "kernels.dll").read_bytes()
        _run([*command, "-shared", "-nostdlib", "-o", "kernels.so"], scratch)
        return Path(scratch, "kernels.so").read_bytes()


def _dll_linker(zig: str, is_debug: bool) -> list[str]:
    """A DLL must say where memcpy and its like come from: the system's own C library.

    `zig cc` would not link straight to that, so Zig's Clang and LLD are run one by one.
    """
    c_library = os.path.join(os.environ["SYSTEMROOT"], "System32", "ucrtbase.dll")
    flags = ["-lldmingw", "-dll", "-noentry", "-Brepro", *(["-debug:dwarf"] if is_debug else [])]
    return [zig, "lld-link", *flags, "kernels.obj", c_library, "-out:kernels.dll"]


def _run(command: list[str], scratch: str) -> None:
    result = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        cwd=scratch,
        env=os.environ | dict.fromkeys(("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), scratch),
        errors="replace",
    )
    if result.returncode:
        detail = tuple(line[:200] for line in result.stderr.splitlines()[:10])
        failure = Diagnostic("error", "the host compiler failed", detail=detail, remedy=MISSING)
        raise CompileFailure(failure)


def _zig() -> list[str]:
    spec = importlib.util.find_spec("ziglang")
    return [os.path.join(os.path.dirname(spec.origin), "zig")] if spec and spec.origin else []


def _machine_flags(command: list[str]) -> list[str]:
    """Name the instruction set, since a compiler may default to this CPU's native one."""
    flags = _MACHINE_FLAGS[host_platform()].split()
    if host_platform() == "linux_aarch64":
        return flags
    is_zig = any(os.path.basename(word).startswith(("zig", "python-zig")) for word in command)
    baseline = "-march=x86_64" if is_zig and "cc" in command else "-march=x86-64"
    return [baseline, *flags, *(["-mfma", "-mf16c"] if host_has_fma() else [])]

"""Finding the installed Triton, and all that decides its output, without importing it."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path

from aotc.manifest.paths import package_folders

MISSING = 'Install it beside aotc: pip install "aotc[triton]".'

# Triton, LLVM and MLIR read the variables whose names start so.
_PREFIXES = (
    "TRITON_", "LLVM_", "MLIR_", "NVPTX_", "PTXAS_", "DISABLE_FAST_REDUCTION", "DISABLE_LLVM",
    "DISABLE_MMA", "DISABLE_PTXAS", "USE_IR_LOC", "ALLOW_LHS_TMEM", "STORE_TMEM",
)  # fmt: skip

# These would change where Triton keeps code, or keep it from compiling, so a build unsets them.
WITHHELD = (
    "TRITON_HOME", "TRITON_CACHE_DIR", "TRITON_CACHE_MANAGER", "TRITON_REMOTE_CACHE_BACKEND",
    "TRITON_INTERPRET", "TRITON_KERNEL_OVERRIDE", "TRITON_KERNEL_DUMP", "TRITON_STORE_BINARY_ONLY",
    "TRITON_DISABLE_LINE_INFO", "TRITON_DUMP_PTXAS_LOG", "TRITON_LIBCUDA_PATH",
)  # fmt: skip


def folder() -> Path | None:
    folders = (Path(name) for name in package_folders("triton"))
    return next((path for path in folders if (path / "__init__.py").is_file()), None)


def version() -> str:
    """As its `__init__.py` states it, which holds for a checkout and for a fork too."""
    home = folder()
    for line in (home / "__init__.py").read_text("utf-8").splitlines() if home else ():
        if line.startswith("__version__"):
            return line.partition("=")[2].strip(" '\"")
    return "(unknown)"


def identity() -> str | None:
    """A hash of Triton's binaries and settings. Its Python files are inputs like any others."""
    home = folder()
    if home is None:
        return None
    parts: list[object] = [_binaries(home)]
    for name, value in sorted(os.environ.items()):
        if name.startswith(_PREFIXES) and name not in WITHHELD:
            is_tool = name.endswith("_PATH") and os.path.isfile(value)
            parts += [name, hashlib.sha256(Path(value).read_bytes()).digest() if is_tool else value]
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def _binaries(home: Path) -> list[object]:
    """They are too large to hash at each build. A wheel has their hashes, and a checkout times."""
    records = sorted(home.parent.glob("*triton*.dist-info/RECORD"))
    lines = (line for record in records for line in record.read_text("utf-8").splitlines())
    hashes = sorted(line for line in lines if line.startswith("triton/") and "sha256=" in line)
    if hashes:
        return [*hashes]
    files = sorted([*home.glob("_C/*.*"), *home.glob("backends/nvidia/*/*")])
    return [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]

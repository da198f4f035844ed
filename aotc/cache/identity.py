"""Hashes of aotc's own code. Two installs from git may differ and yet share a version number."""

from __future__ import annotations

import functools
import hashlib
import os

from aotc.layout import LIBRARY_SUFFIXES

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
# The modules of the runtime that a job imports, and so can change its result.
_RUNTIME_IN_JOBS = (
    "runtime/arrays/dtypes.py",
    "runtime/config.py",
    "runtime/platforms.py",
    "runtime/targets.py",
)


def toolchain_identity() -> str:
    """A hash of the aotc code that runs jobs and encodes their results."""
    return code_identity("binary", "cache", "manifest", "ptx", "toolchain", *_RUNTIME_IN_JOBS)


@functools.cache
def code_identity(*paths: str) -> str:
    """A hash of the source in these files and folders of aotc."""
    identity = hashlib.sha256()
    for top in (os.path.join(_PACKAGE, path) for path in paths):
        alone = os.path.dirname(top), list[str](), [os.path.basename(top)]
        for folder, children, files in os.walk(top) if os.path.isdir(top) else [alone]:
            children[:] = sorted(set(children) - {"__pycache__"})
            for name in sorted(files):
                identity.update(name.encode())
                # Headers are tracked as job inputs, so hash only their names: a new one may shadow
                # another.
                is_code = name.endswith((".py", ".pyi", ".j2", "probe.h", *LIBRARY_SUFFIXES))
                if is_code or folder.endswith(os.path.join("ptx", "c")):
                    with open(os.path.join(folder, name), "rb", buffering=0) as file:
                        identity.update(file.read())
    return identity.hexdigest()

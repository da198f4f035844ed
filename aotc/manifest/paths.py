"""The files that a manifest names: from its own folder, or inside an installed Python package.

`python:cutlass_library/source` in a manifest is `<python:cutlass_library>/source` everywhere else,
so that no name depends on where the package is installed.
"""

from __future__ import annotations

import os
import re
from pathlib import Path

IN_PACKAGE = re.compile(r"<python:(\w+)>([^\s:]*)")


def is_in_package(name: str) -> bool:
    return name.startswith("<python:")


def locate(root: Path, name: str) -> Path:
    return root / real_path(name)


def real_path(name: str) -> str:
    if not is_in_package(name):
        return name
    package, _, rest = name.removeprefix("<python:").partition(">")
    # A namespace package may be spread over several folders.
    paths = [folder + rest for folder in package_folders(package)]
    return next(filter(os.path.exists, paths), paths[0] if paths else name)


def package_folders(package: str) -> list[str]:
    """The folders of an installed package, found without importing it."""
    import importlib.util

    try:
        spec = importlib.util.find_spec(package)
    except (ImportError, ValueError):
        return []
    return list(map(os.path.abspath, spec.submodule_search_locations or ())) if spec else []

"""The compiler options of `[options]`, which a kernel may add to or override."""

from __future__ import annotations

import posixpath
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from aotc.errors import suggest
from aotc.manifest.keys import Key
from aotc.manifest.model import Options
from aotc.manifest.tables import Table, describe

OPTION_KEYS = (
    "std", "include_dirs", "defines", "flags", "fast_math", "debug", "lineinfo", "verbose",
    "max_registers", "threads_per_block", "opt_level", "compiler",
)  # fmt: skip

_STANDARDS = ("c++17", "c++11", "c++14", "c++20", "c++23")

# Flags that would change what comes out of the compiler behind aotc's back.
_MANAGED_FLAGS = {
    r"-arch|--gpu-architecture|-gencode|--generate-code": "List the architectures in `targets`.",
    r"-rdc|--relocatable-device-code|-dc|--device-c|-dlto|--dlink-time-opt|-optix-ir|--optix-ir": (
        "Remove it: this version of aotc builds whole programs only."
    ),
    r"-pch|--pch|-use-pch|--use-pch|-create-pch|--create-pch": (
        "Remove it: NVRTC goes on using a precompiled header after its source has changed."
    ),
}


def read_options(table: Table, inherited: Options, root: Path) -> Options:
    table.choice("compiler", ("nvrtc",))
    overrides: dict[str, Any] = {
        "std": table.choice("std", _STANDARDS),
        "max_registers": table.integer("max_registers", 16, 255),
        "threads_per_block": table.integer("threads_per_block", 1, 1024),
        "opt_level": table.integer("opt_level", 0, 3),
        **{name: table.flag(name) for name in ("fast_math", "debug", "lineinfo", "verbose")},
    }
    folders = [
        existing_path(folder, table.key / "include_dirs", root, is_folder=True)
        for folder in table.strings("include_dirs", '["include"]')
    ]
    return replace(
        inherited,
        include_dirs=tuple(dict.fromkeys([*inherited.include_dirs, *folders])),
        defines=tuple({**dict(inherited.defines), **_defines(table)}.items()),
        flags=inherited.flags + _flags(table),
        **{name: value for name, value in overrides.items() if value is not None},
    )


def existing_path(spelling: str, key: Key, root: Path, *, is_folder: bool) -> str:
    """The path with forward slashes, still relative to the manifest."""
    name = spelling.replace("\\", "/")
    if ".." not in name.split("/"):  # which cannot be folded across a symbolic link
        name = posixpath.normpath(name)
    if not name.isprintable():
        raise key.error(
            f"the path {spelling!r} holds a control character",
            "Use forward slashes: inside double quotes, TOML reads a backslash as an escape.",
        )
    path, noun = root / name, "folder" if is_folder else "file"
    try:
        if path.is_dir() if is_folder else path.is_file():
            return name
        siblings = sorted(p.name for p in path.parent.iterdir()) if path.parent.is_dir() else []
    except OSError as error:
        raise key.error(f"cannot read {spelling!r}: {error.strerror}", "Check the path.") from None
    if path.name in siblings:
        raise key.error(f"{spelling!r} is not a {noun}", f"Name a {noun}.")
    hint = suggest(path.name, siblings, "")
    remedy = "Paths are relative to the manifest."
    raise key.error(
        f"there is no {noun} {spelling!r}", f"{hint} {remedy}" if hint.endswith("?") else remedy
    )


def _defines(table: Table) -> dict[str, str]:
    defines = table.table("defines", "{ CHECKED = 1 }")
    for name, value in defines.values.items():
        if not re.fullmatch(r"[A-Za-z_]\w*(\([\w, .]*\))?", name, re.ASCII):
            raise (defines.key / name).error("not a macro's name", "Write NAME = value.")
        if not isinstance(value, str | int | float):
            raise (defines.key / name).error(
                f"expected a string, a number or a boolean, not {describe(value)}",
                f'For several values, add a param and write {name} = "{{{{ {name} }}}}".',
            )
    return {
        name: str(int(value) if isinstance(value, bool) else value)
        for name, value in defines.values.items()
    }


def _flags(table: Table) -> tuple[str, ...]:
    flags = table.strings("flags", '["--fmad=false"]')
    for flag in flags:
        for pattern, remedy in _MANAGED_FLAGS.items():
            if re.match(rf"\s*({pattern})(=|\s|$)", flag):
                raise (table.key / "flags").error(f"`{flag}` cannot be passed as a flag", remedy)
    return flags

"""The compiler options of `[options]`, which a kernel may add to or override."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from aotc.errors import suggest
from aotc.manifest.keys import Key
from aotc.manifest.model import Options
from aotc.manifest.nvcc_flags import Translation, translate
from aotc.manifest.nvcc_line import CommandLines
from aotc.manifest.paths import locate, package_folders
from aotc.manifest.tables import Table, describe

OPTION_KEYS = (
    "std", "include_dirs", "defines", "flags", "fast_math", "debug", "lineinfo", "verbose",
    "max_registers", "threads_per_block", "opt_level", "compiler", "std_headers", "link", "lto",
    "relocatable", "limits", "suppress", "emulate",
)  # fmt: skip

_STANDARDS = ("c++17", "c++11", "c++14", "c++20", "c++23")
_SWITCHES = ("fast_math", "debug", "lineinfo", "verbose", "std_headers", "lto", "relocatable")


def read_flags(table: Table, lines: CommandLines) -> Translation:
    line, key = table.values.get("flags"), table.key / "flags"
    written = line if isinstance(line, str) else table.strings("flags", '["--fmad=false"]')
    with table.problems.noting():
        return translate(lines.read(written, key), key)
    return translate(lines.read((), key), key)


def read_options(table: Table, translation: Translation, inherited: Options, root: Path) -> Options:
    flags, implied, _ = translation
    if implied.get("std", _STANDARDS[0]) not in _STANDARDS:
        remedy = f"Use one of: {', '.join(_STANDARDS)}."
        cause = f"-std={implied['std']} is not a choice"
        table.problems.add((table.key / "flags").error(cause, remedy))
    given: dict[str, Any] = {
        "compiler": table.choice("compiler", ("nvrtc", "nvcc")),
        "std": table.choice("std", _STANDARDS),
        "max_registers": table.integer("max_registers", 16, 255),
        "threads_per_block": table.integer("threads_per_block", 1, 1024),
        "opt_level": table.integer("opt_level", 0, 3),
        **{name: table.flag(name) for name in _SWITCHES},
    }

    def appended(name: str, example: str, *, is_folder: bool) -> tuple[str, ...]:
        paths = []
        for path in table.strings(name, example):
            with table.problems.noting():
                paths.append(existing_path(path, table.key / name, root, is_folder=is_folder))
        return tuple(dict.fromkeys([*getattr(inherited, name), *paths]))

    defines = _defines(table)
    options = replace(
        inherited,
        include_dirs=appended("include_dirs", '["include"]', is_folder=True),
        link=appended("link", '["src/helpers.cu"]', is_folder=False),
        defines=tuple({**dict(inherited.defines), **defines}.items()),
        flags=(*(flag for flag in inherited.flags if not _sets_any(flag, defines)), *flags),
        **{name: value for name, value in given.items() if value is not None} | implied,
    )
    if options.lto and options.relocatable:
        key = table.key / ("lto" if "lto" in table else "relocatable")
        cause = "`lto` cannot go with `relocatable`, since the driver links no LTO-IR"
        table.problems.add(key.error(cause, "Set lto = false for this kernel."))
    return options


def _sets_any(flag: str, defines: Collection[str]) -> bool:
    """Whether `flag` sets a macro in `defines`. A kernel's `defines` override shared `flags`."""
    macro = re.match(r"--(?:un)?define-macro=(\w+)", flag)
    return macro is not None and any(name.partition("(")[0] == macro[1] for name in defines)


def existing_path(spelling: str, key: Key, root: Path, *, is_folder: bool) -> str:
    """The path with forward slashes, still relative to the manifest or to its package."""
    name = spelling.replace("\\", "/")
    if named := re.fullmatch(r"python:(\w+)([\w.]*)(/.*)?", name):
        if not package_folders(named[1]):
            raise key.error(
                f"no Python package `{named[1]}` is installed",
                "Install it beside aotc, and give the name that `import` takes.",
            )
        name = f"<python:{named[1]}>{named[2].replace('.', '/')}{named[3] or ''}"
    if ".." not in name.split("/"):  # `..` cannot be collapsed across a symlink
        name = posixpath.normpath(name)
    if not name.isprintable():
        raise key.error(
            f"the path {spelling!r} holds a control character",
            "Use forward slashes: inside double quotes, TOML reads a backslash as an escape.",
        )
    path, noun = locate(root, name), "folder" if is_folder else "file"
    try:
        if path.is_dir() if is_folder else path.is_file():
            return name
        siblings = sorted(p.name for p in path.parent.iterdir()) if path.parent.is_dir() else []
    except OSError as error:
        raise key.error(f"cannot read {spelling!r}: {error.strerror}", "Check the path.") from None
    if path.name in siblings:
        raise key.error(f"{spelling!r} is not a {noun}", f"Name a {noun}.")
    hint = suggest(path.name, siblings, "")
    remedy = f"It would be {path}." if named else "Paths are relative to the manifest."
    raise key.error(
        f"there is no {noun} {spelling!r}", f"{hint} {remedy}" if hint.endswith("?") else remedy
    )


def _defines(table: Table) -> dict[str, str]:
    defines, texts = table.table("defines", "{ CHECKED = 1 }"), {}
    for name, value in defines.values.items():
        with table.problems.noting():
            texts[name] = _define(name, value, defines.key / name)
    return texts


def _define(name: str, value: object, key: Key) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*(\([\w, .]*\))?", name, re.ASCII):
        raise key.error("not a macro's name", "Write NAME = value.")
    if not isinstance(value, str | int | float):
        raise key.error(
            f"expected a string, a number or a boolean, not {describe(value)}",
            f'For several values, add a param and write {name} = "{{{{ {name} }}}}".',
        )
    return str(int(value) if isinstance(value, bool) else value)

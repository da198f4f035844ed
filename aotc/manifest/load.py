"""Parsing kernels.toml into a `Manifest`, and checking the keys outside its kernels."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import tomli

from aotc.errors import InputError, Problems
from aotc.manifest import names
from aotc.manifest.files import decode, manifest_file, read_bytes
from aotc.manifest.jit_function import Describe
from aotc.manifest.kernel_table import ELSEWHERE, PACKAGE_KEYS, Shared, read_kernel
from aotc.manifest.keys import Key
from aotc.manifest.limits import Limits, read_limits
from aotc.manifest.model import KernelTable, Manifest, Options
from aotc.manifest.nvcc_line import CommandLines
from aotc.manifest.options import OPTION_KEYS, read_flags, read_options
from aotc.manifest.suppress import read_suppress
from aotc.manifest.tables import Table
from aotc.manifest.target_keys import read_emulate, read_flag_targets, read_targets
from aotc.wording import shown

SCHEMA = 1

_TOP_KEYS = ("schema", "package", "options", "kernels", "modules")


def load_manifest(path: Path, describe: Describe | None = None) -> Manifest:
    """Raises one InputError for all the keys that are wrong.

    Without `describe`, no Python source is run, and a Triton kernel's variants stay unknown.
    """
    problems = Problems()
    manifest = read_manifest(path, problems, describe)
    problems.raise_all()
    return manifest


def read_manifest(path: Path, problems: Problems, describe: Describe | None = None) -> Manifest:
    """Read all that is right, and note the rest. Raises InputError if nothing can be read."""
    path = manifest_file(path)
    if not path.exists():
        remedy = "Write one with `aotc init`, or pass -m."
        raise InputError(shown(path), "there is no such manifest", remedy)
    data = read_bytes(path, shown(path))
    top = Table(*_parse(data, shown(path)), problems)
    schema = top.get("schema", int, str(SCHEMA))
    if schema not in (None, SCHEMA):
        raise (top.key / "schema").error(
            f"this aotc reads schema {SCHEMA}, not {schema}", "Upgrade aotc."
        )
    top.allow(_TOP_KEYS, ELSEWHERE)
    root = Path(os.path.abspath(path)).parent

    package = top.table("package")
    package.allow(PACKAGE_KEYS, ELSEWHERE)
    name = problems.attempt(lambda: _package_name(top, package), "")
    out = package.get("out", str, '"build"') or "build"
    if not out.isprintable():
        remedy = "Use forward slashes."
        problems.add((package.key / "out").error("holds a control character", remedy))

    options_table = top.table("options")
    options_table.allow(OPTION_KEYS, ELSEWHERE)
    lines = CommandLines(root)
    flags = read_flags(options_table, lines)
    targets = problems.attempt(
        lambda: read_targets(package) or read_flag_targets(options_table, flags.targets), None
    )
    shared = Shared(
        options=read_options(options_table, flags, Options(), root),
        limits=read_limits(options_table, Limits()),
        suppress=read_suppress(options_table, ()),
        emulate=read_emulate(options_table),
        flag_targets=None if "targets" in package else flags.targets,
        targets=targets,
        describe=describe,
    )

    kernels: dict[str, KernelTable] = {}
    for section in ("kernels", "modules"):
        tables = top.table(section, f"{{ ... }}, or a [{section}.NAME] table for each")
        for kernel in tables:
            with problems.noting():
                if kernel in kernels:
                    raise (tables.key / kernel).error("a kernel has this name too", "Rename one.")
                kernels[kernel] = read_kernel(tables, kernel, shared, lines)
    if not kernels and not problems:
        remedy = "Add a [kernels.NAME] or a [modules.NAME] table with a `source`."
        raise top.key.error("there are no kernels", remedy)
    return Manifest(
        root=root,
        file=path.name,
        data=data,
        key=top.key,
        name=name,
        out=out.replace("\\", "/"),
        compress=package.choice("compress", ("size", "speed", "none")),
        limits=shared.limits,
        targets=targets,
        kernels=kernels,
        options_files=lines.files,
    )


def _package_name(top: Table, package: Table) -> str:
    if "package" not in top:
        raise top.key.error("there is no [package]", 'Add [package], with name = "mykernels".')
    top.require("package", dict, "{ ... }")
    name = package.require("name", str, '"mykernels"')
    names.check_package_name(name, package.key / "name")
    return name


def _parse(data: bytes, file: str) -> tuple[Key, dict[str, Any]]:
    text = decode(data, file)
    try:
        return Key(file, text), tomli.loads(text)
    except tomli.TOMLDecodeError as error:
        line = text.split("\n")[error.lineno - 1].strip()
        remedy = f"Correct this line: {line}" if line else "Close the string or list that is open."
        if "\\" in line:
            remedy += "\n  In a path, use forward slashes: TOML reads a backslash as an escape."
        raise InputError(f"{file}:{error.lineno}", f"not TOML: {error.msg}", remedy) from None
    except (RecursionError, ValueError) as error:
        raise InputError(file, f"cannot be read as TOML: {error}", "Simplify it.") from None

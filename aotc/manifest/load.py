"""Parsing kernels.toml into a `Manifest`, with every check that needs no compile."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import tomli

from aotc.errors import InputError, suggest
from aotc.manifest import names
from aotc.manifest.contract import CONTRACT_KEYS, read_contract
from aotc.manifest.expressions import Expression, parse_expression
from aotc.manifest.files import decode, manifest_file, read_bytes
from aotc.manifest.keys import Key
from aotc.manifest.limits import Limits, read_limits
from aotc.manifest.model import Kernel, Manifest, Options, Targets, Value
from aotc.manifest.nvcc_line import CommandLines
from aotc.manifest.options import OPTION_KEYS, existing_path, read_flags, read_options
from aotc.manifest.tables import Table, describe
from aotc.manifest.targets import TargetError, parse_targets
from aotc.wording import shown

SCHEMA = 1

_TOP_KEYS = ("schema", "package", "options", "kernels", "modules")
_PACKAGE_KEYS = ("name", "targets", "out", "compress")
_SHAPE_KEYS = ("grid", "block", "shared", "cluster")
_KERNEL_KEYS = (
    "source", "entry", "doc", "params", "where", "defaults", "targets", "tune", "tune_key",
    *_SHAPE_KEYS, "cooperative", "strided", *CONTRACT_KEYS,
)  # fmt: skip

_ELSEWHERE = {
    **dict.fromkeys(_KERNEL_KEYS, "It belongs under a kernel's [kernels.NAME]."),
    **dict.fromkeys(OPTION_KEYS, "It belongs under [options], or under a kernel."),
    **dict.fromkeys(_PACKAGE_KEYS, "It belongs under [package]."),
    "schema": "It belongs at the top of the file, above every table.",
}


class _Shared(NamedTuple):
    """What every kernel starts from."""

    options: Options
    limits: Limits
    flag_targets: tuple[str, ...] | None  # None where the package's `targets` overrule the flags


def load_manifest(path: Path) -> Manifest:
    path = manifest_file(path)
    if not path.exists():
        remedy = "Write one with `aotc init`, or pass -m."
        raise InputError(shown(path), "there is no such manifest", remedy)
    data = read_bytes(path, shown(path))
    top = _parse(data, shown(path))
    schema = top.get("schema", int, str(SCHEMA))
    if schema not in (None, SCHEMA):
        raise (top.key / "schema").error(
            f"this aotc reads schema {SCHEMA}, not {schema}", "Upgrade aotc."
        )
    top.allow(_TOP_KEYS, _ELSEWHERE)
    root = Path(os.path.abspath(path)).parent

    if "package" not in top:
        raise top.key.error("there is no [package]", 'Add [package], with name = "mykernels".')
    package = top.table("package")
    package.allow(_PACKAGE_KEYS, _ELSEWHERE)
    name = package.require("name", str, '"mykernels"')
    names.check_package_name(name, package.key / "name")
    out = package.get("out", str, '"build"') or "build"
    if not out.isprintable():
        raise (package.key / "out").error("holds a control character", "Use forward slashes.")

    options_table = top.table("options")
    options_table.allow(OPTION_KEYS, _ELSEWHERE)
    lines = CommandLines(root)
    flags = read_flags(options_table, lines)
    shared = _Shared(
        options=read_options(options_table, flags, Options(), root),
        limits=read_limits(options_table, Limits()),
        flag_targets=None if "targets" in package else flags.targets,
    )

    kernels: dict[str, Kernel] = {}
    for section in ("kernels", "modules"):
        tables = top.table(section, f"{{ ... }}, or a [{section}.NAME] table for each")
        for kernel in tables:
            if kernel in kernels:
                raise (tables.key / kernel).error("a kernel has this name too", "Rename one.")
            kernels[kernel] = _kernel(tables, kernel, shared, lines)
    if not kernels:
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
        targets=_targets(package) or _flag_targets(options_table, flags.targets),
        kernels=kernels,
        options_files=lines.files,
    )


def _parse(data: bytes, file: str) -> Table:
    text = decode(data, file)
    try:
        return Table(Key(file, text), tomli.loads(text))
    except tomli.TOMLDecodeError as error:
        line = text.split("\n")[error.lineno - 1].strip()
        remedy = f"Correct this line: {line}" if line else "Close the string or list that is open."
        if "\\" in line:
            remedy += "\n  In a path, use forward slashes: TOML reads a backslash as an escape."
        raise InputError(f"{file}:{error.lineno}", f"not TOML: {error.msg}", remedy) from None
    except (RecursionError, ValueError) as error:
        raise InputError(file, f"cannot be read as TOML: {error}", "Simplify it.") from None


def _targets(table: Table) -> Targets | None:
    if "targets" not in table:
        return None
    value = table.values["targets"]
    return _parsed_targets(value if isinstance(value, list) else [value], table.key / "targets")


def _flag_targets(table: Table, names: Sequence[str]) -> Targets | None:
    """The targets from the `-arch` and `-gencode` flags."""
    if "native" in names:
        remedy = 'List the architectures in `targets`, as in ["sm_80", "sm_90", "compute_90"].'
        raise (table.key / "flags").error("-arch=native would depend on this machine", remedy)
    return _parsed_targets(names, table.key / "flags") if names else None


def _parsed_targets(names: Sequence[object], key: Key) -> Targets:
    try:
        return Targets(parse_targets(names), key)
    except TargetError as error:
        raise key.error(error.cause, error.remedy) from None


def _kernel(kernels: Table, name: str, shared: _Shared, lines: CommandLines) -> Kernel:
    (section,) = kernels.key.path
    if not isinstance(kernels.values[name], dict):
        raise (kernels.key / name).error(
            "expected a table",
            f"Give each {section[:-1]} a table of its own, as in [{section}.axpy].",
        )
    table = kernels.table(name)
    names.check_kernel_name(name, table.key)
    table.allow((*_KERNEL_KEYS, *OPTION_KEYS), _ELSEWHERE)
    source = table.require("source", str, f'"templates/{name}.cu"')
    params = _params(table.table("params", '{ T = ["float", "double"] }'))
    tune = table.strings("tune", '["BLOCK"]')
    for param in tune:
        _check_is_param(param, params, table.key / "tune")
    entry = table.get("entry", str, f'"ops::{name}<{{{{ T }}}}>"')
    if section == "modules" and entry is not None:
        raise (table.key / "entry").error(
            "a module exports every kernel of its file", "To name one, use a [kernels.NAME] table."
        )
    flags, targets = read_flags(table, lines), _targets(table)
    if targets is None and flags.targets and shared.flag_targets is not None:
        targets = _flag_targets(table, [*shared.flag_targets, *flags.targets])
    return Kernel(
        name=name,
        key=table.key,
        source=existing_path(source, table.key / "source", lines.root, is_folder=False),
        entry="" if section == "modules" else name if entry is None else entry,
        doc=table.get("doc", str, '"What the kernel computes."') or "",
        options=read_options(table, flags, shared.options, lines.root),
        limits=read_limits(table, shared.limits),
        targets=targets,
        params=params,
        where=_where(table, params),
        defaults=_defaults(table.table("defaults", '{ T = "float" }'), params),
        tune=tune,
        tune_key=tuple(
            parse_expression(text, table.key / "tune_key")
            for text in table.strings("tune_key", '["n"]')
        ),
        shape={option: _dimensions(table, option) for option in _SHAPE_KEYS if option in table},
        cooperative=bool(table.flag("cooperative")),
        strided=table.strings("strided", '["x"]'),
        contract=read_contract(table, params, tune),
    )


def _params(table: Table) -> dict[str, tuple[Value, ...]]:
    params = {}
    for name, listed in table.values.items():
        key = table.key / name
        names.check_param_name(name, key)
        values = listed if isinstance(listed, list) else [listed]
        if not values:
            raise key.error("the list is empty", "List at least one value.")
        seen: set[object] = set()
        for value in values:
            is_finite = not isinstance(value, float) or math.isfinite(value)
            if not isinstance(value, Value) or not is_finite:
                raise key.error(
                    f"{describe(value)} cannot be a param's value",
                    "Use strings, finite numbers and booleans.",
                )
            # 1, 1.0 and true are equal in Python, and 1 and "1" give the same variant name.
            if value in seen or str(value) in seen:
                raise key.error(f"{describe(value)} is listed twice", "Remove one.")
            seen |= {value, str(value)}
        params[name] = tuple(values)
    return params


def _check_is_param(name: str, params: dict[str, tuple[Value, ...]], key: Key) -> None:
    if name not in params:
        raise key.error(f"`{name}` is not a param", suggest(name, params, "params"))


def _where(table: Table, params: dict[str, tuple[Value, ...]]) -> Expression | None:
    text = table.get("where", str, '"BLOCK > 128"')
    if text is None:
        return None
    where = parse_expression(text, table.key / "where")
    if where.arrays:
        raise where.error("reads an array", "`where` sees only the params.")
    for name in where.names:
        if any(name in values for values in params.values()):
            raise where.error(f"uses `{name}` as a name", f"A value needs quotes: '{name}'.")
        _check_is_param(name, params, where.key)
    return where


def _defaults(table: Table, params: dict[str, tuple[Value, ...]]) -> dict[str, Value]:
    for name, value in table.values.items():
        _check_is_param(name, params, table.key / name)
        if value not in params[name]:
            raise (table.key / name).error(
                f"{describe(value)} is not a value of {name}",
                f"Use one of: {', '.join(map(describe, params[name]))}.",
            )
    return dict(table.values)


def _dimensions(table: Table, option: str) -> tuple[Expression, ...]:
    key, value = table.key / option, table.values[option]
    items = value if isinstance(value, list) and option != "shared" else [value]
    if not 1 <= len(items) <= 3 or not all(type(item) in (int, str) for item in items):
        some = "" if option == "shared" else ", or a list of up to three"
        raise key.error(
            f"expected an integer or an expression{some}", f'For example: {option} = "N * 4"'
        )
    dimensions = tuple(parse_expression(str(item), key) for item in items)
    for dimension in dimensions:
        if dimension.divides:
            raise dimension.error(
                "gives a fraction", "Use cdiv(a, b) to round up, or a // b to round down."
            )
    return dimensions

"""Parsing kernels.toml into a `Manifest`, and checking each of its keys."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tomli

from aotc.errors import InputError, Problems, suggest
from aotc.manifest import names, triton
from aotc.manifest.contract import CONTRACT_KEYS, read_contract
from aotc.manifest.expressions import Formula, parse_expression
from aotc.manifest.files import decode, manifest_file, read_bytes
from aotc.manifest.jit_function import Describe, Lookup
from aotc.manifest.keys import Key
from aotc.manifest.languages import drop_unsuited_keys, language_of, options_for
from aotc.manifest.limits import Limits, read_limits
from aotc.manifest.model import (
    PTX,
    TRITON,
    Emulated,
    KernelTable,
    Manifest,
    Options,
    Targets,
    Value,
)
from aotc.manifest.nvcc_line import CommandLines
from aotc.manifest.options import OPTION_KEYS, existing_path, read_flags, read_options
from aotc.manifest.signature import read_signature
from aotc.manifest.suppress import read_suppress
from aotc.manifest.tables import Table, describe
from aotc.manifest.targets import TargetError, oldest_capability, parse_gpu, parse_targets
from aotc.manifest.variants import with_first_config
from aotc.runtime.platforms import IS_WINDOWS
from aotc.wording import shown

SCHEMA = 1

_TOP_KEYS = ("schema", "package", "options", "kernels", "modules")
_PACKAGE_KEYS = ("name", "targets", "out", "compress")
_SIZE_KEYS = ("grid", "block", "shared", "cluster")
_KERNEL_KEYS = (
    "source", "entry", "setup", "doc", "params", "where", "defaults", "targets", "tune", "tune_key",
    *_SIZE_KEYS, "cooperative", "dependent", "strided", *CONTRACT_KEYS, "signature", "multiples",
    "ignore_hooks",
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
    suppress: tuple[str, ...]
    emulate: Emulated | None
    flag_targets: tuple[str, ...] | None  # None where the package's `targets` overrule the flags
    targets: Targets | None
    describe: Describe | None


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
    top.allow(_TOP_KEYS, _ELSEWHERE)
    root = Path(os.path.abspath(path)).parent

    package = top.table("package")
    package.allow(_PACKAGE_KEYS, _ELSEWHERE)
    name = problems.attempt(lambda: _package_name(top, package), "")
    out = package.get("out", str, '"build"') or "build"
    if not out.isprintable():
        remedy = "Use forward slashes."
        problems.add((package.key / "out").error("holds a control character", remedy))

    options_table = top.table("options")
    options_table.allow(OPTION_KEYS, _ELSEWHERE)
    lines = CommandLines(root)
    flags = read_flags(options_table, lines)
    targets = problems.attempt(
        lambda: _targets(package) or _flag_targets(options_table, flags.targets), None
    )
    shared = _Shared(
        options=read_options(options_table, flags, Options(), root),
        limits=read_limits(options_table, Limits()),
        suppress=read_suppress(options_table, ()),
        emulate=_emulated(options_table),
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
                kernels[kernel] = _kernel(tables, kernel, shared, lines)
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


def _targets(table: Table) -> Targets | None:
    if "targets" not in table:
        return None
    value = table.values["targets"]
    return _parsed_targets(value if isinstance(value, list) else [value], table.key / "targets")


def _emulated(table: Table) -> Emulated | None:
    spelling, key = table.get("emulate", str, '"sm_90a"'), table.key / "emulate"
    try:
        return None if spelling is None else Emulated(parse_gpu(spelling), key)
    except TargetError as error:
        table.problems.add(key.error(error.cause, error.remedy))
        return None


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


def _kernel(kernels: Table, name: str, shared: _Shared, lines: CommandLines) -> KernelTable:
    (section,) = kernels.key.path
    if not isinstance(kernels.values[name], dict):
        raise (kernels.key / name).error(
            "expected a table",
            f"Give each {section[:-1]} a table of its own, as in [{section}.axpy].",
        )
    table, problems = kernels.table(name), kernels.problems
    with problems.noting():
        names.check_kernel_name(name, table.key)
    table.allow((*_KERNEL_KEYS, *OPTION_KEYS), _ELSEWHERE)
    if table.is_unreadable("params"):  # each use of a param would be another error
        table.ignore(("where", "defaults", "tune", "select"))

    earlier_errors = len(problems)
    source = ""
    if not table.is_misspelt("source"):
        source = problems.attempt(lambda: _source(table, name, lines.root), "")
    language = language_of(source)
    if source:
        _check_language(table, language)
    source_errors = len(problems) - earlier_errors
    entry = table.get("entry", str, f'"ops::{name}<{{{{ T }}}}>"')
    flags, targets = read_flags(table, lines), None
    with problems.noting():
        targets = _targets(table)
        if targets is None and flags.targets and shared.flag_targets is not None:
            targets = _flag_targets(table, [*shared.flag_targets, *flags.targets])
    options = options_for(language, read_options(table, flags, shared.options, lines.root))

    earlier_errors = len(problems) - source_errors
    completed = None
    if language == TRITON:
        listed = targets or shared.targets
        capability = oldest_capability(listed.names if listed else ())
        lookup = Lookup(source, entry or name, options.include_dirs, capability)
        completed = _completed(table, lookup, shared.describe)
    params = _params(table.table("params", '{ T = ["float", "double"] }'))
    where = problems.attempt(lambda: _where(table, params), None)
    defaults = _defaults(table.table("defaults", '{ T = "float" }'), params)
    is_misspelt = any(map(table.is_misspelt, ("source", "params", "where")))
    can_be_planned = len(problems) == earlier_errors and not is_misspelt
    can_be_planned &= language != TRITON or completed is not None

    tune = table.strings("tune", '["BLOCK"]')
    for param in tune:
        with problems.noting():
            _check_is_param(param, params, table.key / "tune")
    if section == "modules" and entry is not None:
        cause = "a module exports every kernel of its file"
        problems.add((table.key / "entry").error(cause, "To name one, use a [kernels.NAME] table."))
    tune_key, sizes = [], {}
    for text in table.strings("tune_key", '["n"]'):
        with problems.noting():
            tune_key.append(parse_expression(text, table.key / "tune_key"))
    for option in filter(table.__contains__, _SIZE_KEYS):
        with problems.noting():
            sizes[option] = _dimensions(table, option)
    kernel = KernelTable(
        name=name,
        key=table.key,
        source=source,
        entry="" if section == "modules" else name if entry is None else entry,
        setup=problems.attempt(lambda: _setup(table, options), ""),
        doc=table.get("doc", str, '"What the kernel computes."') or "",
        options=options,
        limits=read_limits(table, shared.limits),
        suppress=read_suppress(table, shared.suppress),
        targets=targets,
        emulate=_emulated(table) or shared.emulate,
        params=params,
        where=where,
        defaults=defaults,
        tune=tune,
        tune_key=tuple(tune_key),
        sizes=sizes,
        cooperative=bool(table.flag("cooperative")),
        dependent=bool(table.flag("dependent")),
        strided=table.strings("strided", '["x"]'),
        contract=read_contract(table, params, tune),
        signature=read_signature(table),
        triton=completed,
        can_be_planned=can_be_planned,
    )
    return with_first_config(kernel)


def _check_language(table: Table, language: str) -> None:
    drop_unsuited_keys(table, language)
    if language and table.key.path[0] == "modules":
        cause = "only CUDA C++ can be a module, since other kernels each need a `signature`"
        raise (table.key / "source").error(cause, "Give each a [kernels.NAME] table.")
    if language == PTX and "signature" not in table and not table.is_misspelt("signature"):
        remedy = 'List the parameters in order, as in signature = { x = "float*", n = "int" }.'
        table.problems.add(table.key.error("PTX needs a `signature`", remedy))


def _completed(
    table: Table, lookup: Lookup, describe: Describe | None
) -> triton.TritonTable | None:
    """Complete a Triton kernel's table. If its function is unknown, so are some of its params."""
    with table.problems.noting():
        if not all(map(str.isidentifier, lookup.entry.split("."))):
            cause = f"{lookup.entry!r} is not the name of a Python function"
            raise (table.key / "entry").error(cause, "Name one, and give each its own table.")
        if describe:
            return triton.complete(table, describe(lookup))
    table.ignore(("where", "defaults", "tune", "tune_key", "strided", *_SIZE_KEYS, *CONTRACT_KEYS))
    return None


def _source(table: Table, name: str, root: Path) -> str:
    source = table.require("source", str, f'"templates/{name}.cu"')
    return existing_path(source, table.key / "source", root, is_folder=False)


def _setup(table: Table, options: Options) -> str:
    setup, key = table.get("setup", str, '"prepare"'), table.key / "setup"
    if setup is None:
        return ""
    if table.key.path[0] == "modules":
        raise key.error("it serves one kernel, and not a module", "Use a [kernels.NAME] table.")
    if options.compiler != "nvcc":
        raise key.error("NVRTC cannot compile host code", 'Set compiler = "nvcc".')
    if IS_WINDOWS:
        raise key.error("it can be built only on Linux", "Use `maps` and `computed` instead.")
    for option in filter(table.__contains__, _SIZE_KEYS):
        remedy = f"Leave it out, and set launch.{option} in that function."
        table.problems.add((table.key / option).error("the kernel has a `setup`", remedy))
    if "maps" in table:
        remedy = "Take a pointer in that function, and call cuTensorMapEncodeTiled there."
        table.problems.add((table.key / "maps").error("the kernel has a `setup`", remedy))
    return setup


def _params(table: Table) -> dict[str, tuple[Value, ...]]:
    """A faulty param has no values. It keeps its name, so that other keys may still use that."""
    params: dict[str, tuple[Value, ...]] = dict.fromkeys(table, ())
    for name, listed in table.values.items():
        with table.problems.noting():
            names.check_param_name(name, table.key / name)
            params[name] = _values(
                listed if isinstance(listed, list) else [listed], table.key / name
            )
    return params


def _values(values: list[Any], key: Key) -> tuple[Value, ...]:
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
    return tuple(values)


def _check_is_param(name: str, params: dict[str, tuple[Value, ...]], key: Key) -> None:
    if name not in params:
        raise key.error(f"`{name}` is not a param", suggest(name, params, "params"))


def _where(table: Table, params: dict[str, tuple[Value, ...]]) -> Formula | None:
    text = table.get("where", str, '"BLOCK > 128"')
    if text is None:
        return None
    where = parse_expression(text, table.key / "where")
    if where.reads_arrays:
        raise where.error("reads an array", "`where` sees only the params.")
    for name in where.names:
        if any(name in values for values in params.values()):
            raise where.error(f"uses `{name}` as a name", f"A value needs quotes: '{name}'.")
        _check_is_param(name, params, where.key)
    return where


def _defaults(table: Table, params: dict[str, tuple[Value, ...]]) -> dict[str, Value]:
    for name, value in table.values.items():
        with table.problems.noting():
            _check_is_param(name, params, table.key / name)
            if params[name] and value not in params[name]:
                raise (table.key / name).error(
                    f"{describe(value)} is not a value of {name}",
                    f"Use one of: {', '.join(map(describe, params[name]))}.",
                )
    return dict(table.values)


def _dimensions(table: Table, option: str) -> tuple[Formula, ...]:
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

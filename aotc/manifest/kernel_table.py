"""Reading one `[kernels.NAME]` or `[modules.NAME]` table."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from aotc.manifest import names, triton
from aotc.manifest.contract import CONTRACT_KEYS, read_contract
from aotc.manifest.expressions import Formula, parse_expression
from aotc.manifest.jit_function import Describe, Lookup
from aotc.manifest.languages import check_language, language_of, options_for
from aotc.manifest.limits import Limits, read_limits
from aotc.manifest.model import TRITON, Emulated, KernelTable, Options, Targets
from aotc.manifest.nvcc_line import CommandLines
from aotc.manifest.options import OPTION_KEYS, existing_path, read_flags, read_options
from aotc.manifest.params import check_is_param, read_defaults, read_params, read_where
from aotc.manifest.signature import read_signature
from aotc.manifest.suppress import read_suppress
from aotc.manifest.tables import Table
from aotc.manifest.target_keys import read_emulate, read_flag_targets, read_targets
from aotc.manifest.targets import oldest_capability
from aotc.manifest.variants import with_first_config
from aotc.runtime.platforms import IS_WINDOWS

PACKAGE_KEYS = ("name", "targets", "out", "compress")
_SIZE_KEYS = ("grid", "block", "shared", "cluster")
_KERNEL_KEYS = (
    "source", "entry", "setup", "doc", "params", "where", "defaults", "targets", "tune", "tune_key",
    *_SIZE_KEYS, "cooperative", "dependent", "strided", *CONTRACT_KEYS, "signature", "multiples",
    "ignore_hooks",
)  # fmt: skip

# The remedy for a key that is in the wrong table.
ELSEWHERE = {
    **dict.fromkeys(_KERNEL_KEYS, "It belongs under a kernel's [kernels.NAME]."),
    **dict.fromkeys(OPTION_KEYS, "It belongs under [options], or under a kernel."),
    **dict.fromkeys(PACKAGE_KEYS, "It belongs under [package]."),
    "schema": "It belongs at the top of the file, above every table.",
}


class Shared(NamedTuple):
    """What every kernel starts from."""

    options: Options
    limits: Limits
    suppress: tuple[str, ...]
    emulate: Emulated | None
    flag_targets: tuple[str, ...] | None  # None where the package's `targets` overrule the flags
    targets: Targets | None
    describe: Describe | None


def read_kernel(kernels: Table, name: str, shared: Shared, lines: CommandLines) -> KernelTable:
    (section,) = kernels.key.path
    if not isinstance(kernels.values[name], dict):
        raise (kernels.key / name).error(
            "expected a table",
            f"Give each {section[:-1]} a table of its own, as in [{section}.axpy].",
        )
    table, problems = kernels.table(name), kernels.problems
    with problems.noting():
        names.check_kernel_name(name, table.key)
    table.allow((*_KERNEL_KEYS, *OPTION_KEYS), ELSEWHERE)
    if table.is_unreadable("params"):  # each use of a param would be another error
        table.ignore(("where", "defaults", "tune", "select"))

    earlier_errors = len(problems)
    source = ""
    if not table.is_misspelt("source"):
        source = problems.attempt(lambda: _source(table, name, lines.root), "")
    language = language_of(source)
    if source:
        check_language(table, language)
    source_errors = len(problems) - earlier_errors
    entry = table.get("entry", str, f'"ops::{name}<{{{{ T }}}}>"')
    flags, targets = read_flags(table, lines), None
    with problems.noting():
        targets = read_targets(table)
        if targets is None and flags.targets and shared.flag_targets is not None:
            targets = read_flag_targets(table, [*shared.flag_targets, *flags.targets])
    options = options_for(language, read_options(table, flags, shared.options, lines.root))

    earlier_errors = len(problems) - source_errors
    completed = None
    if language == TRITON:
        listed = targets or shared.targets
        capability = oldest_capability(listed.names if listed else ())
        lookup = Lookup(source, entry or name, options.include_dirs, capability)
        completed = _completed(table, lookup, shared.describe)
    params = read_params(table.table("params", '{ T = ["float", "double"] }'))
    where = problems.attempt(lambda: read_where(table, params), None)
    defaults = read_defaults(table.table("defaults", '{ T = "float" }'), params)
    is_misspelt = any(map(table.is_misspelt, ("source", "params", "where")))
    can_be_planned = len(problems) == earlier_errors and not is_misspelt
    can_be_planned &= language != TRITON or completed is not None

    tune = table.strings("tune", '["BLOCK"]')
    for param in tune:
        with problems.noting():
            check_is_param(param, params, table.key / "tune")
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
        emulate=read_emulate(table) or shared.emulate,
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

"""The build record: the JSON file in which a package says how it was built."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from aotc.codegen.model import CheckedVariant, prototype
from aotc.documents import Format
from aotc.errors import InputError
from aotc.manifest import Value
from aotc.report.interface_record import InterfaceRecord, InterfaceTables, TypeRecord
from aotc.runtime.spec import variant_id
from aotc.runtime.targets import is_ptx
from aotc.toolchain.flags import flags_for
from aotc.version import __version__
from aotc.wording import shown

SCHEMA = 1

_REBUILD = "Rebuild the package."
_RECORD_FILE = re.compile(r'^    record="([\w./]+)",$', re.MULTILINE)


@dataclass(frozen=True)
class Resources:
    registers: int
    shared: int
    stack: int | None
    spill_stores: int
    spill_loads: int
    dynamic_shared: int | None = None  # if the manifest fixes it, but not alike for all targets


@dataclass(frozen=True)
class VariantRecord:
    kernel: str
    name: str
    id: str
    params: Mapping[str, Value]
    source: str
    entry: str
    signature: str
    flags: Sequence[str]
    symbol: str
    file: str  # its fatbin; empty if cpu is its only target
    targets: Sequence[str]
    resources: Mapping[str, Resources]  # by machine-code target
    compiler: str = ""
    block: int | None = None  # threads per block, if the manifest fixes them
    dynamic_shared: int | None = None  # bytes, if the manifest fixes them
    library: str = ""  # its file for the cpu target
    max_threads: int | None = None  # in a block, if the source limits them
    code: Mapping[str, str] = field(default_factory=dict)  # by target, the code hash for tuning
    relocatable: bool = False
    interface: int | None = None  # its position in `interfaces`; the first two releases have none
    constants: Mapping[str, Mapping[str, Value]] = field(default_factory=dict)  # by target
    needs_shared: bool = False  # each call must give the size of dynamic shared memory
    required_block: tuple[int, int, int] | None = None
    blocks_are_clusters: bool = False
    setup: str = ""  # the host function that makes its launch


@dataclass(frozen=True)
class Record:
    schema: int
    aotc: str
    compiler: str
    name: str
    partial: bool  # built with --kernel or --target
    sha256: Mapping[str, str]  # by file
    variants: Sequence[VariantRecord]
    interfaces: Sequence[InterfaceRecord] = ()
    types: Sequence[TypeRecord] = ()

    def to_json(self) -> bytes:
        """JSON with a line for each item of a list."""

        def member(name: str, value: object) -> str:
            if not isinstance(value, list) or not value:
                return f' "{name}": {json.dumps(value)}'
            # `variant.metadata` shows a variant's record, and must have each of its fields.
            fields = vars if name == "variants" else _without_defaults
            items = ",\n  ".join(json.dumps(item, default=fields) for item in value)
            return f' "{name}": [\n  {items}\n ]'

        return ("{\n" + ",\n".join(member(*item) for item in vars(self).items()) + "\n}\n").encode()


def _without_defaults(record: object) -> dict[str, object]:
    defaults = vars(type(record))
    return {n: v for n, v in vars(record).items() if n not in defaults or v != defaults[n]}


def record_of(
    name: str, compilers: Mapping[str, str], partial: bool, variants: Sequence[CheckedVariant]
) -> Record:
    """`compilers` has the name and version of each `compiler` that the manifest chose."""
    tables = InterfaceTables()
    rows = [
        _variant_record(
            built,
            compilers[built.options.compiler],
            tables.number(built.variant.kernel, built.interface),
        )
        for built in variants
    ]
    return Record(
        schema=SCHEMA,
        aotc=__version__,
        compiler=" and ".join(compilers.values()),
        name=name,
        partial=partial,
        sha256={part.file: part.sha256 for built in variants for part in built.files},
        variants=rows,
        interfaces=tables.interfaces,
        types=tables.types,
    )


def _variant_record(built: CheckedVariant, compiler: str, interface: int) -> VariantRecord:
    kernel, params = built.variant.kernel, built.variant.params
    block = built.fixed("block")
    has_shared = "shared" in kernel.sizes or built.needs_shared
    bounds = [entry.function.max_threads for entry in built.entries.values()]
    return VariantRecord(
        kernel=kernel.name,
        name=built.variant.name,
        id=variant_id(kernel.name, params),
        params=params,
        source=kernel.source,
        entry=built.entry,
        signature=prototype(built.arguments),
        flags=flags_for(built.options),
        symbol=built.symbol,
        file=built.fatbin.file,
        targets=tuple(built.entries),
        compiler=compiler,
        resources={t: _resources(built, t) for t in built.by_target if not is_ptx(t)},
        block=math.prod(block) if block else None,
        dynamic_shared=built.fixed("shared") if has_shared else 0,
        library=built.fatbin.library.file if built.on_cpu and built.fatbin.library else "",
        max_threads=None if None in bounds else max(filter(None, bounds)),
        code=built.code,
        relocatable=bool(built.fatbin.pieces),
        interface=interface,
        constants=built.constants,
        setup=built.setup.function if built.setup else "",
        needs_shared=built.needs_shared,
        required_block=built.required_block,
        blocks_are_clusters=built.blocks_are_clusters,
    )


def _resources(built: CheckedVariant, target: str) -> Resources:
    function, spills = built.by_target[target].function, built.by_target[target].spills
    is_alike = built.fixed("shared") is not None
    shared = None if is_alike else built.variant.fixed("shared", built.constants.get(target))
    return Resources(
        function.registers, function.shared, function.stack, spills.stores, spills.loads, shared
    )


def read_record(package: Path) -> Record:
    """Read a package's build record without importing the package."""
    return parse_record(*record_file(package))


def record_file(package: Path) -> tuple[bytes, str]:
    """The build record's contents, and its path for messages."""
    path = package / "__init__.py"
    try:
        named = _RECORD_FILE.search(path.read_text(encoding="utf-8"))
        if named is None:
            raise ValueError("it names no build record")
        path = package / named[1]
        return path.read_bytes(), shown(path)
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise InputError(shown(path), f"cannot be read: {reason}", _REBUILD) from None


def parse_record(data: bytes, place: str) -> Record:
    return Format(Record, SCHEMA, "a build record", _REBUILD).parse(data, place)

"""Reading `targets` and `emulate`, and the targets that `flags` name."""

from __future__ import annotations

from collections.abc import Sequence

from aotc.manifest.keys import Key
from aotc.manifest.model import Emulated, Targets
from aotc.manifest.tables import Table
from aotc.manifest.targets import TargetError, parse_gpu, parse_targets


def read_targets(table: Table) -> Targets | None:
    if "targets" not in table:
        return None
    value = table.values["targets"]
    return _parsed_targets(value if isinstance(value, list) else [value], table.key / "targets")


def read_emulate(table: Table) -> Emulated | None:
    spelling, key = table.get("emulate", str, '"sm_90a"'), table.key / "emulate"
    try:
        return None if spelling is None else Emulated(parse_gpu(spelling), key)
    except TargetError as error:
        table.problems.add(key.error(error.cause, error.remedy))
        return None


def read_flag_targets(table: Table, names: Sequence[str]) -> Targets | None:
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

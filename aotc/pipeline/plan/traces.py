"""Reading saved traces: which variants a program used."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from aotc.codegen.model import Outline
from aotc.errors import InputError
from aotc.manifest.files import decode
from aotc.manifest.model import Value
from aotc.wording import shown

SCHEMA = 1
KEYS = ("schema", "status", "packages")  # the keys that identify a file as a trace

Params = frozenset[tuple[str, Value]]

_REMEDY = "Write it again with `aotc trace`."


@dataclass
class Usage:
    """What traces say of one package."""

    used: dict[str, set[Params]] = field(default_factory=dict)  # by kernel
    # By kernel, the signature of each variant in the traced package. Equal signatures share a
    # number.
    signatures: dict[str, dict[Params, tuple[int, Outline]]] = field(default_factory=dict)
    size: int = 0  # of the traced package's binaries
    caveats: list[tuple[Path, str]] = field(default_factory=list)  # why a trace may be partial


def names_of(name: str, imported: Collection[str]) -> list[str]:
    """The imported names that may be the manifest's package, which can be nested in another."""
    return [name] if name in imported else sorted(n for n in imported if n.endswith(f".{name}"))


def read_usage(files: Mapping[Path, bytes], name: str) -> Usage:
    usage, others = Usage(), set[str]()
    for path, data in files.items():
        try:
            trace = json.loads(decode(data, shown(path)))
            if trace["schema"] > SCHEMA:
                raise InputError(shown(path), "is from a newer aotc", "Upgrade aotc.")
            if trace["status"]:
                usage.caveats.append((path, f"its command failed, with status {trace['status']}"))
            others.update(trace["packages"])
            own = names_of(name, trace["packages"])
            if len(own) > 1:
                cause = f"{' and '.join(own)} could each be the manifest's {name}"
                raise InputError(shown(path), cause, "Give the package its full `name`.")
            for imported in own:
                _add(usage, trace["packages"][imported])
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise InputError(shown(path), f"is not a trace: {error!r}", _REMEDY) from None
    if not usage.used:
        found = f", only of {', '.join(sorted(others))}" if others else ""
        place = ", ".join(map(shown, files))
        raise InputError(place, f"holds no use of {name}{found}", "Trace a program that uses it.")
    return usage


def _add(usage: Usage, package: Mapping[str, Any]) -> None:
    usage.size = max(usage.size, int(package["size"]))
    for name, kernel in package["kernels"].items():
        usage.used.setdefault(name, set()).update(
            frozenset(used["variant"].items()) for used in kernel["used"]
        )
        for group in kernel.get("signatures", ()):
            known = usage.signatures.setdefault(name, {})
            takes = {n: group["arguments"][n] for n in group.get("order", group["arguments"])}
            takes |= dict(sorted(group.get("fields", {}).items()))
            outline = tuple(
                (argument, None if elements is None else tuple(map(str, elements)))
                for argument, elements in takes.items()
            )
            signature = len(known), outline
            for params in group["variants"]:
                known.setdefault(frozenset(params.items()), signature)

"""Traces: which variants a program used. They are gathered from its processes, saved, and read."""

from __future__ import annotations

import array
import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from aotc.codegen.model import Outline
from aotc.errors import InputError
from aotc.layout import CONTENT_FOLDER
from aotc.manifest.files import decode
from aotc.manifest.model import Value
from aotc.runtime.tracing.journal import FORMAT, MOST_SHAPES
from aotc.wording import shown

SCHEMA = 1
KEYS = ("schema", "status", "packages")  # by which a file is known for a trace

Params = frozenset[tuple[str, Value]]

_REMEDY = "Write it again with `aotc trace`."
_CODE = (".fatbin", ".bin", ".so")


@dataclass
class Usage:
    """What traces say of one package."""

    used: dict[str, set[Params]] = field(default_factory=dict)  # by kernel
    # By kernel, each variant that the traced package had. Those of one signature share a number.
    signatures: dict[str, dict[Params, tuple[int, Outline]]] = field(default_factory=dict)
    size: int = 0  # of the traced package's binaries
    doubts: list[tuple[Path, str]] = field(default_factory=list)  # why a trace may lack something


def journal_lines(folder: Path) -> Iterator[tuple[dict[str, Any], int]]:
    """Each line that the processes wrote, with its count. See runtime/tracing/journal.py."""
    for path in sorted(folder.glob("*.lines")):
        lines = path.read_bytes().split(b"\n")[:-1]  # a kill may have cut the last
        data = path.with_suffix(".counts").read_bytes() if lines else b""
        counts = array.array("Q", data[: 8 * len(lines)])
        for line, count in zip(map(json.loads, lines), counts, strict=False):
            if line["format"] > FORMAT:
                raise InputError(line["package"], "was built by a newer aotc", "Upgrade aotc.")
            yield line, count


def gather(folder: Path, *, is_dry: bool, status: int) -> dict[str, Any]:
    """The trace, as it is saved."""
    packages: dict[str, dict[str, Any]] = {}
    shapes: dict[tuple[str, str, str], Counter[str]] = {}
    for line, count in journal_lines(folder):
        package = packages.setdefault(line["package"], {"size": 0, "kernels": {}})
        kernel = package["kernels"].setdefault(line["kernel"], {"used": []})
        if "table" in line:
            # A tool that sorts keys would lose the order of `arguments`.
            kernel["signatures"] = [g | {"order": list(g["arguments"])} for g in line["table"]]
            package["size"] = package["size"] or binary_size(Path(line["folder"]))
        else:
            key = line["package"], line["kernel"], json.dumps(line["variant"])
            shapes.setdefault(key, Counter())[json.dumps(line["shape"])] += count
    for (name, kernel_name, params), own in sorted(shapes.items()):
        commonest = sorted(own.items(), key=lambda pair: (-pair[1], pair[0]))
        listed = [
            dict(zip(("grid", "block", "shared"), json.loads(shape), strict=True), calls=calls)
            for shape, calls in commonest
            if shape != "null"
        ]
        used = {"variant": json.loads(params), "calls": own.total(), "shapes": listed[:MOST_SHAPES]}
        packages[name]["kernels"][kernel_name]["used"].append(used)
    for package in packages.values():
        package["kernels"] = dict(sorted(package["kernels"].items()))
    return {
        "schema": SCHEMA,
        "dry": is_dry,
        "status": status,
        "packages": dict(sorted(packages.items())),
    }


def as_text(value: object, indent: str = "") -> str:
    """JSON in which what fits on a line stays on one."""
    flat, inner = json.dumps(value), indent + " "
    if len(indent + flat) <= 80 or not isinstance(value, dict | list):
        return flat
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + as_text(item, inner) for item in value) + f"\n{indent}]"
    items = (f"{inner}{json.dumps(key)}: {as_text(item, inner)}" for key, item in value.items())
    return "{\n" + ",\n".join(items) + f"\n{indent}}}"


def binary_size(package: Path) -> int:
    return sum(p.stat().st_size for p in package.glob(f"{CONTENT_FOLDER}/*") if p.suffix in _CODE)


def names_of(name: str, imported: Collection[str]) -> list[str]:
    """Those that may be the manifest's package, which can lie inside another."""
    return [name] if name in imported else sorted(n for n in imported if n.endswith(f".{name}"))


def read_usage(files: Mapping[Path, bytes], name: str) -> Usage:
    usage, others = Usage(), set[str]()
    for path, data in files.items():
        try:
            trace = json.loads(decode(data, shown(path)))
            if trace["schema"] > SCHEMA:
                raise InputError(shown(path), "is from a newer aotc", "Upgrade aotc.")
            if trace["status"]:
                usage.doubts.append((path, f"its command failed, with status {trace['status']}"))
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

"""`aotc trace`: from the journals of a command's processes to a saved trace."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aotc.errors import BuildError, InputError, scratch_space
from aotc.layout import CONTENT_FOLDER
from aotc.pipeline.plan import traces
from aotc.recording.command import incomplete, journal_folder, journal_lines, run_command
from aotc.recording.files import check_writable, names_beside, writing
from aotc.runtime.saving import is_vacant, may_replace, save
from aotc.runtime.tracing.journal import MAX_SHAPES, WHOLE
from aotc.wording import shown

_CODE = (".fatbin", ".bin", ".so", ".dll")


@dataclass(frozen=True)
class Traced:
    status: int  # the command's
    trace: dict[str, Any]  # the saved trace; not saved if it has no packages
    file: Path  # differs from `out` if the command failed and an earlier trace was kept


@scratch_space()
def trace_command(command: Sequence[str], out: Path, *, is_dry: bool) -> Traced:
    check_writable(out)
    if not may_replace(out, traces.KEYS):
        raise InputError(shown(out), "exists, and is not a trace", "Name another file with -o.")
    with journal_folder() as folder:
        status = run_command(command, {"AOTC_TRACE": str(folder)}, is_dry)
        if not (folder / WHOLE).exists():
            raise incomplete(folder, f"{shown(out)} was not written")
        trace = gather(folder, is_dry=is_dry, status=status)
    if trace["packages"]:
        out = _save_trace(out, trace)
    elif not status:
        remedy = "Check that it launches kernels, of a package that this aotc built."
        raise BuildError(command[0], f"used no kernel, so {shown(out)} was not written", remedy)
    return Traced(status, trace, out)


def _save_trace(out: Path, trace: dict[str, Any]) -> Path:
    """Save the trace and return its path.

    A failed run replaces an earlier trace only if that had the same exit status, as every run of a
    server does. Otherwise it is saved beside it.
    """
    data = f"{as_text(trace)}\n".encode()
    with writing(out):
        if not may_replace(out, traces.KEYS):
            save(aside := _trace_beside(out, "new"), data)
            cause = "was written by the command, and is not a trace"
            raise InputError(shown(out), cause, f"The trace is in {shown(aside)}.")
        old = trace if is_vacant(out) else json.loads(out.read_bytes())
        if trace["status"] not in (0, old["status"]):
            out = _trace_beside(out, "partial")
        save(out, data)
    return out


def _trace_beside(out: Path, label: str) -> Path:
    files = (path for path in names_beside(out, label) if not path.is_dir())
    return next(path for path in files if may_replace(path, traces.KEYS))


def gather(folder: Path, *, is_dry: bool, status: int) -> dict[str, Any]:
    """Merge the journals in `folder` into the trace's JSON document."""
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
    for (name, kernel_name, params), counts in sorted(shapes.items()):
        commonest = sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))
        listed = [
            dict(zip(("grid", "block", "shared"), json.loads(shape), strict=True), calls=calls)
            for shape, calls in commonest
            if shape != "null"
        ]
        used = {
            "variant": json.loads(params),
            "calls": counts.total(),
            "shapes": listed[:MAX_SHAPES],
        }
        packages[name]["kernels"][kernel_name]["used"].append(used)
    for package in packages.values():
        package["kernels"] = dict(sorted(package["kernels"].items()))
    return {
        "schema": traces.SCHEMA,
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

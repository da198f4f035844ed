"""Running a user's command, while its packages record, tune or sanitize their launches."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import signal
import subprocess
import tempfile
import threading
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aotc.errors import BuildError, InputError, scratch_space
from aotc.manifest.load import load_manifest
from aotc.manifest.model import Manifest
from aotc.pipeline import traces
from aotc.pipeline.request import package_folder
from aotc.pipeline.tailoring import Result, read_results, results_file
from aotc.report.record import read_record
from aotc.runtime.sanitizer import SANITIZED
from aotc.runtime.saving import is_vacant, may_replace, save
from aotc.runtime.tracing.journal import WHOLE
from aotc.runtime.tuning import results
from aotc.wording import counted, shown

# How a server is ended. Each measurement until then is whole.
_STOPPED = (128 + signal.SIGINT, 128 + signal.SIGTERM)


@dataclass(frozen=True)
class Traced:
    status: int  # the command's
    trace: dict[str, Any]  # as it was saved; without packages, it was not
    file: Path  # another than was asked for, if the command failed and an earlier trace was there


@dataclass(frozen=True)
class Tuned:
    status: int
    file: Path
    measured: Sequence[Result]
    results: Sequence[Result]  # all that the file now has
    other_packages: Mapping[str, Path]  # which were measured too, and the file of each
    partial: Path | None  # where the measurements are instead, since the command failed


@scratch_space()
def trace_command(command: Sequence[str], out: Path, *, is_dry: bool) -> Traced:
    _check_writable(out)
    if not may_replace(out, traces.KEYS):
        raise InputError(shown(out), "exists, and is not a trace", "Name another file with -o.")
    with _journal_folder() as folder:
        status = _run(command, {"AOTC_TRACE": str(folder)}, is_dry)
        if not (folder / WHOLE).exists():
            raise _incomplete(folder, f"{shown(out)} was not written")
        trace = traces.gather(folder, is_dry=is_dry, status=status)
    if trace["packages"]:
        out = _save_trace(out, trace)
    elif not status:
        remedy = "Check that it launches kernels, of a package that this aotc built."
        raise BuildError(command[0], f"used no kernel, so {shown(out)} was not written", remedy)
    return Traced(status, trace, out)


def _save_trace(out: Path, trace: dict[str, Any]) -> Path:
    """A failed run replaces only one that ended the same way, as each run of a server does."""
    data = f"{traces.as_text(trace)}\n".encode()
    with _writing(out):
        if not may_replace(out, traces.KEYS):
            save(aside := _trace_beside(out, "new"), data)
            cause = "was written by the command, and is not a trace"
            raise InputError(shown(out), cause, f"The trace is in {shown(aside)}.")
        old = trace if is_vacant(out) else json.loads(out.read_bytes())
        if trace["status"] not in (0, old["status"]):
            out = _trace_beside(out, "partial")
        save(out, data)
    return out


@scratch_space()
def tune_command(
    command: Sequence[str],
    manifest_path: Path,
    merge: Sequence[Path],
    settings: Mapping[str, object],
    *,
    is_dry: bool,
) -> Tuned:
    """Either of `command` and `merge` may be empty."""
    manifest = load_manifest(manifest_path)
    file = results_file(manifest.root / manifest.file)
    _check_writable(file)
    for path in merge:
        if not path.exists():
            raise InputError(shown(path), "there is no such file", "Check the path.")
    if merge:
        with results.locked(file), _writing(file):
            every = (r for path in (file, *merge) for r in read_results(path, is_merged=True)[0])
            results.write(file, results.merged(every))
    known, by_package = read_results(file)[0], defaultdict[str, list[Result]](list)
    if not command:
        return Tuned(0, file, (), known, {}, None)
    with _journal_folder() as folder:
        settings = {**settings, "known": known, "only_filed": True}
        (folder / "settings.json").write_text(json.dumps(settings))
        status = _run(command, {"AOTC_TUNE": str(folder)}, is_dry)
        for line, _ in traces.journal_lines(folder):
            by_package[line["package"]] += line["results"]
        is_whole = (folder / WHOLE).exists()
    own = traces.names_of(manifest.name, by_package)
    measured = results.merged(result for name in own for result in by_package[name])
    final, partial = known, None
    if measured and known and status and status not in _STOPPED:
        partial = _save_aside(file, "partial", measured)
    elif measured:
        final = _save_results(file, measured, _current_code(manifest))
    others = {
        name: _save_aside(file, name, results.merged(by_package[name]))
        for name in sorted(by_package.keys() - own)
    }
    if not is_whole:
        saved = f"{counted(len(measured), 'result')} reached {shown(partial or file)}"
        raise _incomplete(folder, f"only {saved}")
    return Tuned(status, file, measured, final, others, partial)


@scratch_space()
def sanitize_command(command: Sequence[str]) -> int:
    """Its exit status. A pass that checked nothing would mislead, and so is an error."""
    with _journal_folder() as folder:
        status = _run(command, {"AOTC_SANITIZE": str(folder)}, is_dry=False)
        if not status and not (folder / SANITIZED).exists():
            remedy = 'Build with "cpu" among the targets, and call the kernels with host arrays.'
            raise BuildError(command[0], "ran no kernel on the cpu, so nothing was checked", remedy)
    return status


def _save_results(file: Path, measured: list[Result], current: Collection[str]) -> list[Result]:
    with results.locked(file), _writing(file):
        try:
            old = read_results(file)[0]  # again, since the command may have taken hours
        except InputError as error:
            aside = _save_aside(file, "new", measured)
            remedy = f"The new results are in {shown(aside)}, for --merge. {error.remedy}"
            raise InputError(error.place, error.cause, remedy) from None
        # Only a result for the code that is built now shows an older one to be outdated.
        renewed = {results.subject(result) for result in measured if result["code"] in current}
        final = results.updated((r for r in old if results.subject(r) not in renewed), measured)
        results.write(file, final)
    return final


def _save_aside(file: Path, label: str, measured: list[Result]) -> Path:
    """In a new file, since an earlier one may not have been merged yet."""
    aside = next(path for path in _names_beside(file, label) if not os.path.lexists(path))
    with _writing(aside):
        results.write(aside, measured)
    return aside


def _trace_beside(out: Path, label: str) -> Path:
    files = (path for path in _names_beside(out, label) if not path.is_dir())
    return next(path for path in files if may_replace(path, traces.KEYS))


def _names_beside(file: Path, label: str) -> Iterator[Path]:
    """`used.partial.json`, `used.partial2.json` and so on."""
    for number in itertools.chain([""], itertools.count(2)):
        yield file.with_name(f"{file.stem}.{label}{number}{file.suffix}")


@contextlib.contextmanager
def _journal_folder() -> Iterator[Path]:
    # A child that outlives the command may still be adding files.
    with tempfile.TemporaryDirectory(prefix="aotc-", ignore_cleanup_errors=True) as folder:
        Path(folder, WHOLE).touch()
        yield Path(folder)


def _incomplete(folder: Path, outcome: str) -> BuildError:
    cause = f"did not take all that the command recorded, so {outcome}"
    remedy = "Free some space, or set TMPDIR to another folder."
    return BuildError(str(folder.parent), cause, remedy)


@contextlib.contextmanager
def _writing(file: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        remedy = "Check the free space and the permissions. Any earlier file there is intact."
        raise BuildError(shown(file), f"cannot be written: {error.strerror}", remedy) from None


def _current_code(manifest: Manifest) -> set[str]:
    try:
        record = read_record(package_folder(manifest.root / manifest.out, manifest.name))
    except InputError:  # it is built elsewhere
        return set()
    return {code for variant in record.variants for code in variant.code.values()}


def _check_writable(path: Path) -> None:
    """Before the command, whose work would otherwise be lost."""
    needed = [path] if path.exists() else []
    if path.is_file() or not needed:  # a file is replaced by a rename, and a device is not
        needed.append(path.resolve().parent)
    if path.is_dir() or not all(os.access(each, os.W_OK) for each in needed):
        raise InputError(shown(path), "cannot be written", "Name a file in a folder that exists.")


def _run(command: Sequence[str], variables: dict[str, str], is_dry: bool) -> int:
    """Its exit status, as a shell gives it."""
    environment = os.environ | variables | ({"AOTC_DRY_RUN": "1"} if is_dry else {})
    try:
        process = subprocess.Popen(command, env=environment)
    except OSError as error:
        remedy = "Put the command after `--`, as in: -- python app.py"
        raise InputError(command[0], f"cannot be run: {error.strerror}", remedy) from None
    # A server is ended by a signal, and what it did until then must be kept.
    is_main = threading.current_thread() is threading.main_thread()
    before = is_main and signal.signal(signal.SIGTERM, lambda *_: process.terminate())
    try:
        while True:
            try:
                status = process.wait()
                return status if status >= 0 else 128 - status
            except KeyboardInterrupt:  # which the terminal gave the command too
                pass
    finally:
        if is_main:
            signal.signal(signal.SIGTERM, before)

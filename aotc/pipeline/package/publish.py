"""Writing a package atomically: if the build is interrupted, the package is all old or all new.

Every file that differs between builds is named after its contents, except `__init__.py`, so
replacing that one file switches builds. For the first build, or when `runtime/` changes too, a
whole folder is staged and swapped in.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import time
from collections.abc import Mapping
from pathlib import Path

from aotc.errors import BuildError, InputError
from aotc.layout import UNFINISHED, is_content_named, is_package, stale_files
from aotc.locking import exclusive
from aotc.runtime.platforms import replace
from aotc.toolchain.platforms import exchange_folders
from aotc.wording import shown

_SWITCH = "__init__.py"
# While a program has this loaded, Windows lets it be moved, but not deleted, nor its folders moved.
_LOADED_IN_PLACE = ".pyd"


def check_destination(package: Path) -> None:
    try:
        is_free = not os.path.lexists(package) or (package.is_dir() and not any(package.iterdir()))
    except OSError as error:
        raise InputError(shown(package), error.strerror or "", "Choose another `out`.") from None
    if not is_free and not is_package(package):
        raise InputError(
            shown(package),
            "exists, and aotc did not write it",
            "Move it away, or choose another `name` or `out`.",
        )


def differences(package: Path, files: Mapping[str, bytes]) -> list[str]:
    """The files that `publish` would write or remove."""
    written = [name for name, data in files.items() if not _holds(package / name, data)]
    stale = stale_files(package, files)
    return written + sorted(path.relative_to(package).as_posix() for path in stale)


def publish(package: Path, files: Mapping[str, bytes]) -> None:
    package = Path(os.path.realpath(package))
    staging = package.with_name(f".{package.name}{UNFINISHED}")
    try:
        package.parent.mkdir(parents=True, exist_ok=True)
        with exclusive(package):
            check_destination(package)
            shutil.rmtree(staging, ignore_errors=True)  # from a build that was killed
            _restore_or_remove_retired(package)
            fixed = [name for name in files if name != _SWITCH and not is_content_named(name)]
            if is_package(package) and all(_holds(package / n, files[n]) for n in fixed):
                _update(package, files)
                return
            try:
                if package.exists():  # hard links keep the user's files and our files' mtimes
                    shutil.copytree(package, staging, symlinks=True, copy_function=_link)
                _update(staging, files)
                _swap(staging, package)
            finally:
                shutil.rmtree(staging, ignore_errors=True)
    except OSError as error:
        raise BuildError(
            shown(package),
            f"cannot be written: {error.strerror or error}",
            "Check the free space and the permissions. Any earlier package there is intact.",
        ) from None


def _update(package: Path, files: Mapping[str, bytes]) -> None:
    for name in sorted(files, key=lambda name: name == _SWITCH):
        if not _holds(package / name, files[name]):
            _replace(package / name, files[name])
    for path in stale_files(package, files):
        path.unlink()
        _drop_bytecode(path)


def _holds(path: Path, data: bytes) -> bool:
    try:
        return path.stat().st_size == len(data) and path.read_bytes() == data
    except OSError:
        return False


def _replace(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(path.name + UNFINISHED)
    try:
        unfinished.unlink(missing_ok=True)
        unfinished.write_bytes(data)
        if path.suffix == ".py" and path.exists():
            # Python trusts bytecode whose source has the same size and time, to the second.
            later = max(time.time(), path.stat().st_mtime + 1)
            os.utime(unfinished, (later, later))
            _drop_bytecode(path)
        replace(unfinished, path)
    finally:
        unfinished.unlink(missing_ok=True)


def _drop_bytecode(source: Path) -> None:
    for bytecode in (source.parent / "__pycache__").glob(f"{source.stem}.*.pyc"):
        # Another user's file; the source's new mtime invalidates it.
        with contextlib.suppress(OSError):
            bytecode.unlink()


def _link(source: str, destination: str) -> None:
    if not source.endswith(_LOADED_IN_PLACE):  # another name for it would be as hard to replace
        with contextlib.suppress(OSError):
            os.link(source, destination)
            return
    shutil.copy2(source, destination)


def _swap(staging: Path, package: Path) -> None:
    if not package.exists():
        replace(staging, package)
    elif not exchange_folders(staging, package):
        # Between these two renames there is no package, but never a mixed one.
        _retire(package)
        try:
            replace(staging, package)
        finally:
            _restore_or_remove_retired(package)


def _retire(package: Path) -> None:
    """Move the package aside. Any extension goes first, to a place that a later build clears."""
    with contextlib.ExitStack() as undo:
        for extension in list(package.glob(f"runtime/*/*{_LOADED_IN_PLACE}")):
            aside = package.with_name(f"{_retired(package).name}-{os.urandom(4).hex()}")
            extension.rename(aside)
            undo.callback(aside.rename, extension)
            shutil.copy2(aside, extension)
            undo.callback(extension.unlink)
        replace(package, _retired(package))
        undo.pop_all()


def _retired(package: Path) -> Path:
    return package.with_name(f".{package.name}.aotc-retired")


def _restore_or_remove_retired(package: Path) -> None:
    """Bring the old package back if no new one took its place, and otherwise remove it."""
    if _retired(package).exists() and not package.exists():
        _retired(package).rename(package)
    shutil.rmtree(_retired(package), ignore_errors=True)
    for extension in package.parent.glob(f"{_retired(package).name}-*"):
        with contextlib.suppress(OSError):  # it is still loaded
            extension.unlink()

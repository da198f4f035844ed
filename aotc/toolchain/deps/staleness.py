"""Detecting files that changed during a compile. Paths are relative to the working directory."""

from __future__ import annotations

import contextlib
import os
import stat
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from aotc.toolchain.deps.inputs import is_toolkits, with_real_paths
from aotc.toolchain.platforms import change_time_ns

# File times lag the clock by up to a timer tick, and some file systems keep only 1 or 2 seconds.
_TICK_NS, _COARSE_NS = 20_000_000, 2_000_000_000


class StaleInput(Exception):
    """A file changed while the compiler ran, so it is unknown which version was compiled."""


class Start:
    """The time just before a compile, and a stat of each folder on the paths to `folders`."""

    def __init__(self, folders: Iterable[str]) -> None:
        self._time_ns = time.time_ns()
        self._folders: dict[Path, os.stat_result] = {}
        for name in folders:
            with contextlib.suppress(OSError):
                path = Path(with_real_paths(name)).absolute()
                path.stat()  # fails on a symlink loop, which `_lookups` would follow for ever
                self._folders |= {entry: entry.lstat() for _, entry in _lookups(path, Path())}

    def precedes(self, status: os.stat_result) -> bool:
        return _settles_at(status) >= self._time_ns

    def may_be_swapped(self, folder: Path, entry: Path) -> bool:
        """Whether `entry` of `folder` may have been replaced since the compile started.

        Replacing a folder or a symlink changes its times and its parent's, but no file's below it.
        """
        now, then = entry.lstat(), self._folders.get(entry.absolute())
        if not self.precedes(now) or not self.precedes(folder.stat()):
            return False
        # Creating or deleting files in both changes their times too. But that updates a folder's
        # mtime and ctime together, whereas a rename updates only its ctime.
        is_same = then is not None and stat.S_ISDIR(now.st_mode) and os.path.samestat(now, then)
        return not is_same or now.st_ctime_ns - now.st_mtime_ns > _TICK_NS


def unchanged_contents(name: str, start: Start) -> bytes:
    path = with_real_paths(name)  # not a Path, which would double the time for each header
    try:
        if not os.path.isfile(path):
            raise StaleInput(name)
        with open(path, "rb", buffering=0) as file:
            data = file.read()
    except OSError:
        raise StaleInput(name) from None
    require_unchanged(name, start)  # after reading, so that the check covers `data`
    return data


def require_unchanged(name: str, start: Start) -> None:
    path = with_real_paths(name)
    try:
        lookups = () if is_toolkits(name) else _lookups(Path(path), Path())
        if start.precedes(os.stat(path)) or any(start.may_be_swapped(*step) for step in lookups):
            raise StaleInput(name)
    except OSError:
        raise StaleInput(name) from None


def wait_until_settled(path: Path) -> None:
    """Wait until a file that was just written no longer looks stale to a job that starts next."""
    time.sleep(min(max(0, _settles_at(path.stat()) - time.time_ns()), _COARSE_NS) / 1e9)


def _settles_at(status: os.stat_result) -> int:
    # Use ctime: no program can set it back, and a rename updates it too. Windows has no ctime.
    changed_ns = change_time_ns(status)
    return changed_ns + (_TICK_NS if changed_ns % 1_000_000_000 else _COARSE_NS)


def _lookups(path: Path, folder: Path) -> Iterator[tuple[Path, Path]]:
    """Each (folder, entry) that the OS looks up to resolve `path`, following symlinks."""
    for part in path.parts:
        entry = folder / part
        if part not in ("..", path.anchor):
            yield folder, entry
        if entry.is_symlink():
            yield from _lookups(entry.readlink(), folder)
        folder = entry

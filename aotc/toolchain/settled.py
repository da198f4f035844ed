"""Whether a file is still what the compiler saw. Names are paths from the working folder."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from aotc.toolchain.inputs import is_toolkits, with_real_paths

# File times lag the clock by up to a timer tick, or are kept only to the second or two.
_TICK_NS, _COARSE_NS = 20_000_000, 2_000_000_000


class Unsettled(Exception):
    """A file changed while the compiler ran, so nobody knows which version it saw."""


def settled_contents(name: str, started_ns: int) -> bytes:
    path = Path(with_real_paths(name))
    try:
        if not path.is_file():
            raise Unsettled(name)
        data = path.read_bytes()
    except OSError:
        raise Unsettled(name) from None
    require_settled(name, started_ns)  # after reading, so that it vouches for `data`
    return data


def require_settled(name: str, started_ns: int) -> None:
    def has_changed(status: os.stat_result) -> bool:
        return _settles_at(status) >= started_ns

    try:
        if has_changed(os.stat(with_real_paths(name))):
            raise Unsettled(name)
        # Swapping in a folder or a link changes both it and its parent, but no file below it.
        for folder, entry in (
            () if is_toolkits(name) else _lookups(Path(with_real_paths(name)), Path())
        ):
            if has_changed(entry.lstat()) and has_changed(folder.stat()):
                raise Unsettled(name)
    except OSError:
        raise Unsettled(name) from None


def wait_until_settled(path: Path) -> None:
    """For a file that was just written, so that a job which starts next can vouch for it."""
    time.sleep(min(max(0, _settles_at(path.stat()) - time.time_ns()), _COARSE_NS) / 1e9)


def _settles_at(status: os.stat_result) -> int:
    # No program can set the change time back, and a rename moves it too. Windows has none.
    changed_ns = status.st_mtime_ns if sys.platform == "win32" else status.st_ctime_ns
    return changed_ns + (_TICK_NS if changed_ns % 1_000_000_000 else _COARSE_NS)


def _lookups(path: Path, folder: Path) -> Iterator[tuple[Path, Path]]:
    """Each folder and its entry that the system passes on the way to a path."""
    for part in path.parts:
        entry = folder / part
        if part not in ("..", path.anchor):
            yield folder, entry
        if entry.is_symlink():
            yield from _lookups(entry.readlink(), folder)
        folder = entry

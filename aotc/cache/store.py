"""The cache on disk: checksummed files that any number of builds may share."""

from __future__ import annotations

import contextlib
import json
import os
import re
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from aotc.cache.entry import TOP, UNFINISHED, Entry, folder_of
from aotc.runtime.platforms import replace
from aotc.toolchain.deps.inputs import Files, Inputs, digest

if TYPE_CHECKING:
    from aotc.cache.remote import Remote

DEFAULT_MAX_SIZE = 5 << 30

# A pattern for each component of an entry's path. See entry.py.
_LEVELS = (r"v\d.*", "[0-9a-f]{2}", "[0-9a-f]{62}", "[0-9a-f]{32}.*")
_STATES_PER_KEY = 8
_ABANDONED_SECONDS = 3600
_NO_FILES = Files(Path())

# Tells backup tools to skip the folder.
_TAG = "Signature: 8a477f597d28d172789f06886806bc55\n"


class Usage(NamedTuple):
    entries: int
    size: int


def key_of(*parts: object) -> str:
    return digest(json.dumps(parts, sort_keys=True).encode())


class Store:
    """The local cache, disabled if `folder` is None. Its I/O errors never fail a build."""

    def __init__(self, folder: Path | None, max_size: int = DEFAULT_MAX_SIZE) -> None:
        self.folder = folder
        self.max_size = max_size
        self._has_grown = False
        self.fault: OSError | None = None
        self.remote: Remote | None = None

    def entries(self, key: str) -> Iterator[Entry]:
        """The key's undamaged entries, most recently used first."""
        return (entry for _, entry in self._read(key))

    def _read(self, key: str) -> Iterator[tuple[str, Entry]]:
        for path in self._states(key):
            try:
                with open(path, "rb", buffering=0) as file:
                    entry = Entry.decode(key, file.read())
            except (OSError, ValueError):
                continue
            yield path, entry

    def find(self, key: str, files: Files = _NO_FILES) -> Entry | None:
        """The entry whose inputs are current. `files` is needed only if entries list any."""
        for path, entry in self._read(key):
            if files.are_current(entry.inputs):
                with contextlib.suppress(OSError):  # a read-only cache still serves
                    os.utime(path)
                return entry
        return None

    def find_shared(self, keys: Iterable[str], files: Files = _NO_FILES) -> dict[str, Entry | None]:
        """Like `find` for each key, but falls back to the remote cache and stores its hits."""
        found = {key: self.find(key, files) for key in keys}
        missing = [key for key, entry in found.items() if entry is None]
        for entry in self.remote.fetch(missing, files) if self.remote else ():
            found[entry.key] = entry
            self._write(entry)
        return found

    def put(self, key: str, inputs: Inputs, payload: bytes, *, shared: bool = False) -> None:
        """Store an entry, and upload it to any remote cache if `shared`.

        An entry that describes this machine or this checkout must not be shared.
        """
        if self.folder is not None:
            entry = Entry.of(key, inputs, payload)
            self._write(entry)
            if shared and self.remote:
                self.remote.send(entry)

    def _write(self, entry: Entry) -> None:
        assert self.folder is not None
        path = self.folder / entry.name
        unfinished = path.with_name(f"{path.name}.{os.urandom(8).hex()}{UNFINISHED}")
        self._has_grown |= not path.exists()
        try:
            self.create()
            path.parent.mkdir(parents=True, exist_ok=True)
            unfinished.write_bytes(entry.encode())
            replace(unfinished, path)
        except FileNotFoundError:  # another process is pruning
            pass
        except OSError as error:
            self.fault = error
            _remove(unfinished)
        for old in self._states(entry.key)[_STATES_PER_KEY:]:
            _remove(old)

    def create(self) -> None:
        if self.folder is not None and not (top := self.folder / TOP).exists():
            with contextlib.suppress(OSError):
                top.mkdir(parents=True, exist_ok=True)
                (top / "CACHEDIR.TAG").write_text(_TAG)

    def usage(self) -> Usage:
        sizes = [status.st_size for _, status in self._all()]
        return Usage(len(sizes), sum(sizes))

    def prune_if_grown(self) -> None:
        if self._has_grown:
            self.prune(self.max_size)

    def prune(self, max_size: int) -> Usage:
        """Evict the least recently used entries until the rest fit. Returns what was removed."""
        kept = count = size = 0
        for path, status in sorted(self._all(), key=lambda pair: -pair[1].st_mtime_ns):
            kept += status.st_size
            age = time.time() - status.st_mtime
            is_abandoned = path.endswith(UNFINISHED) and age > _ABANDONED_SECONDS
            if (kept > max_size or not max_size or is_abandoned) and _remove(path):
                count, size = count + 1, size + status.st_size
        return Usage(count, size)

    def _all(self) -> Iterator[tuple[str, os.stat_result]]:
        """The entries of every version. The patterns are too narrow to match a user's file."""
        paths = [str(self.folder)] if self.folder else []
        for pattern in _LEVELS:
            paths = [path for folder in paths for path in _matching(folder, pattern)]
        for path in paths:
            with contextlib.suppress(OSError):
                yield path, os.stat(path)

    def _states(self, key: str) -> list[str]:
        """The paths of a key's entries, most recently used first."""
        times = {}
        with contextlib.suppress(OSError):
            for file in os.scandir(f"{self.folder}/{folder_of(key)}") if self.folder else ():
                if not file.name.endswith(UNFINISHED):
                    with contextlib.suppress(OSError):
                        times[file.path] = file.stat().st_mtime_ns
        return sorted(times, key=lambda path: -times[path])


def _matching(folder: str, pattern: str) -> list[str]:
    try:
        names = os.listdir(folder)
    except OSError:
        return []
    return [f"{folder}/{name}" for name in filter(re.compile(pattern).fullmatch, names)]


def _remove(path: str | Path) -> bool:
    try:
        os.unlink(path)
    except OSError:
        return False
    with contextlib.suppress(OSError):
        os.rmdir(os.path.dirname(path))
    return True

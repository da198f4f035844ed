"""The cache on disk: checksummed files that any number of builds may share.

An entry is `v1/ab/KEY/STATE`. The key covers all that is known before compiling. The entry lists
the other inputs, and each state of them has a file, so going back to an earlier header is a hit.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from aotc.toolchain.inputs import Files, Inputs, digest

VERSION = 1
DEFAULT_MAX_SIZE = 5 << 30

_MAGIC = f"aotc cache entry {VERSION}\n".encode()
_HEX = "[0-9a-f]"
_STATES_PER_KEY = 8
_UNFINISHED = ".unfinished"
_ABANDONED_SECONDS = 3600

# Tells backup tools to skip the folder.
_TAG = "Signature: 8a477f597d28d172789f06886806bc55\n"


@dataclass(frozen=True)
class Entry:
    path: Path
    inputs: Inputs
    packed: bytes = field(repr=False)

    @property
    def payload(self) -> bytes:
        return zlib.decompress(self.packed)


@dataclass(frozen=True)
class Usage:
    entries: int
    size: int


def key_of(*parts: object) -> str:
    return digest(json.dumps(parts, sort_keys=True).encode())


class Store:
    """With no folder it holds nothing. A fault in it is a miss, and never fails a build."""

    def __init__(self, folder: Path | None, max_size: int = DEFAULT_MAX_SIZE) -> None:
        self.folder = folder
        self.max_size = max_size
        self.has_grown = False
        self.fault: OSError | None = None

    def entries(self, key: str) -> Iterator[Entry]:
        """The sound ones, the last used first."""
        for path in self._states(key):
            with contextlib.suppress(OSError, ValueError, zlib.error):
                yield _decode(path, key, path.read_bytes())

    def find(self, key: str, files: Files) -> Entry | None:
        for entry in self.entries(key):
            if files.are_current(entry.inputs):
                with contextlib.suppress(OSError):  # a read-only cache still serves
                    os.utime(entry.path)
                return entry
        return None

    def put(self, key: str, inputs: Inputs, payload: bytes) -> None:
        if self.folder is None:
            return
        listed = json.dumps(inputs, sort_keys=True).encode()
        path = self._key_folder(self.folder, key) / digest(listed)[:32]
        unfinished = path.with_name(f"{path.name}.{os.urandom(8).hex()}{_UNFINISHED}")
        self.has_grown = True
        try:
            self.create()
            path.parent.mkdir(parents=True, exist_ok=True)
            unfinished.write_bytes(_encode(key, listed, payload))
            unfinished.replace(path)
        except FileNotFoundError:  # another process is pruning
            pass
        except OSError as error:
            self.fault = error
            _remove(unfinished)
        for old in self._states(key)[_STATES_PER_KEY:]:
            _remove(old)

    def create(self) -> None:
        if self.folder is not None and not (own := self.folder / f"v{VERSION}").exists():
            with contextlib.suppress(OSError):
                own.mkdir(parents=True, exist_ok=True)
                (own / "CACHEDIR.TAG").write_text(_TAG)

    def usage(self) -> Usage:
        sizes = [status.st_size for _, status in self._all()]
        return Usage(len(sizes), sum(sizes))

    def prune(self, max_size: int) -> Usage:
        """Remove the entries that were used longest ago, until the rest fit. Returns what went."""
        kept = count = size = 0
        for path, status in sorted(self._all(), key=lambda pair: -pair[1].st_mtime_ns):
            kept += status.st_size
            age = time.time() - status.st_mtime
            is_abandoned = path.name.endswith(_UNFINISHED) and age > _ABANDONED_SECONDS
            if (kept > max_size or not max_size or is_abandoned) and _remove(path):
                count, size = count + 1, size + status.st_size
        return Usage(count, size)

    def _all(self) -> Iterator[tuple[Path, os.stat_result]]:
        """Of every version, and by a pattern so narrow that it matches no file of the user's."""
        pattern = f"v[0-9]*/{_HEX * 2}/{_HEX * 62}/{_HEX * 32}*"
        with contextlib.suppress(OSError):
            for path in self.folder.glob(pattern) if self.folder else ():
                with contextlib.suppress(OSError):
                    yield path, path.stat()

    def _states(self, key: str) -> list[Path]:
        times = {}
        with contextlib.suppress(OSError):
            for path in self._key_folder(self.folder, key).iterdir() if self.folder else ():
                if not path.name.endswith(_UNFINISHED):
                    with contextlib.suppress(OSError):
                        times[path] = path.stat().st_mtime_ns
        return sorted(times, key=lambda path: -times[path])

    @staticmethod
    def _key_folder(folder: Path, key: str) -> Path:
        return folder / f"v{VERSION}" / key[:2] / key[2:]


def _encode(key: str, inputs: bytes, payload: bytes) -> bytes:
    head = zlib.compress(inputs, 3)
    body = len(head).to_bytes(4, "little") + head + zlib.compress(payload, 3)
    return _checksum(key, body) + body


def _decode(path: Path, key: str, data: bytes) -> Entry:
    start = len(_checksum(key, b""))
    body = data[start:]
    if data[:start] != _checksum(key, body):
        raise ValueError("damaged")
    end = 4 + int.from_bytes(body[:4], "little")
    return Entry(path, json.loads(zlib.decompress(body[4:end])), body[end:])


def _checksum(key: str, body: bytes) -> bytes:
    """It covers the key, so that an entry which was copied to another key's place is refused."""
    return _MAGIC + hashlib.sha256(key.encode() + body).digest()


def _remove(path: Path) -> bool:
    try:
        path.unlink()
    except OSError:
        return False
    with contextlib.suppress(OSError):
        path.parent.rmdir()
    return True

"""One file of a cache, on this machine or a remote one.

An entry is `v1/ab/KEY/STATE`. The key covers all that is known before compiling. The entry lists
the other inputs, and each state of them has a file, so going back to an earlier header is a hit.
"""

from __future__ import annotations

import hashlib
import json
import zlib
from typing import NamedTuple

from aotc.toolchain.deps.inputs import Inputs, digest

VERSION = 1
TOP = f"v{VERSION}"
UNFINISHED = ".unfinished"

_MAGIC = f"aotc cache entry {VERSION}\n".encode()


class Entry(NamedTuple):
    key: str
    inputs: Inputs
    packed: bytes

    @classmethod
    def of(cls, key: str, inputs: Inputs, payload: bytes) -> Entry:
        return cls(key, inputs, zlib.compress(payload, 3))

    @classmethod
    def decode(cls, key: str, data: bytes) -> Entry:
        """Raises ValueError if it is damaged, or is another key's."""
        start = len(_checksum(key, b""))
        body = data[start:]
        if data[:start] != _checksum(key, body):
            raise ValueError("damaged")
        end = 4 + int.from_bytes(body[:4], "little")
        try:
            return cls(key, json.loads(zlib.decompress(body[4:end])), body[end:])
        except zlib.error as error:
            raise ValueError("damaged") from error

    def encode(self) -> bytes:
        head = zlib.compress(self._listed(), 3)
        body = len(head).to_bytes(4, "little") + head + self.packed
        return _checksum(self.key, body) + body

    @property
    def name(self) -> str:
        """Its path from the top of a cache."""
        return f"{folder_of(self.key)}/{digest(self._listed())[:32]}"

    @property
    def payload(self) -> bytes:
        return zlib.decompress(self.packed)

    def _listed(self) -> bytes:
        return json.dumps(self.inputs, sort_keys=True).encode()


def folder_of(key: str) -> str:
    return f"{TOP}/{key[:2]}/{key[2:]}"


def _checksum(key: str, body: bytes) -> bytes:
    """It covers the key, so that an entry which was copied to another key's place is refused."""
    return _MAGIC + hashlib.sha256(key.encode() + body).digest()

"""One file of a local or remote cache.

An entry's path is `v1/ab/KEY/STATE`. KEY hashes all that is known before compiling. STATE hashes
the other inputs, which the entry lists. Each state has its own file, so reverting a header is a
hit.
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
        """Raises ValueError if `data` is damaged or belongs to another key."""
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
    """The checksum covers the key, so that an entry copied under another key is rejected."""
    return _MAGIC + hashlib.sha256(key.encode() + body).digest()

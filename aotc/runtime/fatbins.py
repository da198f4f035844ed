"""The headers of a fatbin's entries. aotc/binary reads the rest, on the build side."""

from __future__ import annotations

import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_MAGIC = b"\x50\xed\x55\xba\x01\x00\x10\x00"  # with the version, and the size of this header
_HEADER = struct.Struct("<8xQ")
_ENTRY = struct.Struct("<H2xIQ8xHHI8xQ")
_ENTRY_VERSION = b"\x01\x01"  # after the kind
_ARCHITECTURE_OFFSET = 28

_PREFIXES = {1: "compute", 2: "sm"}  # by the kind of an entry
_GROUP = 256  # the kind that `-concat` makes
_ZSTD, _SPECIFIC, _FAMILY = 0x8000, 0x100000, 0x200000  # its flags


class Entry:
    """One image. Its `target` is empty if it is neither a cubin nor PTX, as LTO-IR is."""

    def __init__(self, data: bytes, start: int) -> None:
        kind, header, payload, minor, major, number, flags = _ENTRY.unpack_from(data, start)
        self.start = start
        self.is_group = kind == _GROUP
        self.header_size: int = header  # for a group's member, where its payload starts
        self.payload_size: int = payload
        self.end: int = start + max(header, _ENTRY.size) + payload
        self.version: tuple[int, int] = major, minor
        self.is_zstd = bool(flags & _ZSTD)
        suffix = "a" if flags & _SPECIFIC else "f" if flags & _FAMILY else ""
        self.target = f"{_PREFIXES[kind]}_{number}{suffix}" if kind in _PREFIXES else ""

    def hide(self, data: bytearray) -> None:
        """Label it for a GPU that no driver supports, which leaves every size as it is."""
        struct.pack_into("<I", data, self.start + _ARCHITECTURE_OFFSET, 10)


def fatbins_in(data: bytes) -> Iterator[list[Entry]]:
    """The entries of each fatbin: by itself, or in an object file or a library."""
    at = 0
    while 0 <= (at := data.find(_MAGIC, at)) <= len(data) - _HEADER.size:
        (size,) = _HEADER.unpack_from(data, at)
        at += _HEADER.size
        end = min(at + size, len(data))
        entries: list[Entry] = []
        while _has_entry(data, at, end):  # host code may hold the magic as a mere constant
            entry = Entry(data, at)
            entries += _members(data, entry, end) if entry.is_group else [entry]
            at = entry.end
        yield entries


def _has_entry(data: bytes, at: int, end: int) -> bool:
    return at + _ENTRY.size <= end and data.startswith(_ENTRY_VERSION, at + 2)


def _members(data: bytes, group: Entry, end: int) -> Iterator[Entry]:
    """A group's header holds theirs. Each one's payload starts where the last one's ends."""
    start, end = 0, min(end, group.start + group.header_size)
    for at in range(group.start + _ENTRY.size, end, 8):
        if _has_entry(data, at, end) and (member := Entry(data, at)).header_size == start:
            member.is_zstd = group.is_zstd
            start += member.payload_size
            yield member


def entry_for(target: str, fatbin: bytes) -> Entry | None:
    return next((e for entries in fatbins_in(fatbin) for e in entries if e.target == target), None)

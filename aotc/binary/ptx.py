"""The few things that aotc reads from PTX text."""

from __future__ import annotations

import re
from dataclasses import dataclass

_ENTRY = re.compile(r"^[.\w \t]*\.entry\s+([\w$]+)", re.MULTILINE)
_FUNCTION = re.compile(r"^[.\w \t]*\.func\b")
_FILE = re.compile(r'^\s*\.file\s+(\d+)\s+"(.*)"', re.MULTILINE)
_POSITION = re.compile(r"(?:\.loc|inlined_at)\s+(\d+) (\d+) (\d+)")
_DATA = re.compile(r"^\s*\.b(8|16|32|64) (.*)", re.MULTILINE)


def entries(ptx: str) -> list[str]:
    return _ENTRY.findall(ptx)


def isa_version(ptx: str) -> str:
    match = re.search(r"^\.version (\S+)", ptx, re.MULTILINE)
    return match[1] if match else "unknown"


def section(ptx: str, name: str) -> bytes:
    """The bytes of a debug section. A reference to a label reads as zero."""
    match = re.search(rf"^\s*\.section\s+{re.escape(name)}\s*\{{", ptx, re.MULTILINE)
    if match is None:
        return b""
    data = bytearray()
    for bits, values in _DATA.findall(ptx, match.end(), ptx.index("}", match.end())):
        if bits == "8":
            data.extend([int(value) & 0xFF for value in values.split(",")])
            continue
        for value in values.split(","):
            number = int(value) if value.strip().lstrip("-").isdecimal() else 0
            data += (number % (1 << int(bits))).to_bytes(int(bits) // 8, "little")
    return bytes(data)


@dataclass(frozen=True)
class Origin:
    """Where a line of PTX came from."""

    entry: str | None  # None inside a device function
    positions: tuple[tuple[str, int], ...]  # file and line, then each call that inlined it


def origin(ptx: str, line: int) -> Origin:
    """`ptx` must have been compiled with line info for there to be any positions."""
    files = dict(_FILE.findall(ptx))
    entry, wanted = None, None
    positions: list[tuple[str, int]] = []
    is_complete = False
    for text in reversed(ptx.split("\n")[:line]):
        if match := _ENTRY.match(text):
            entry = match[1]
        if match or _FUNCTION.match(text):
            break
        found = _POSITION.findall(text)
        if found and not is_complete and wanted in (None, found[0]):
            positions.append((files.get(found[0][0], "?"), int(found[0][1])))
            wanted, is_complete = found[-1], len(found) == 1
    return Origin(entry, tuple(positions))

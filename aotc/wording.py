"""Counts, sizes, paths and users' text, as messages give them."""

from __future__ import annotations

import os
import re
from pathlib import Path

# GitHub Actions obeys these at the start of a line. Any other `::name` there is C++.
_WORKFLOW_COMMAND = re.compile(
    r"^([ \t]*?) ?(?=::(?:error|warning|notice|debug|echo|(?:end)?group|\w+-[\w-]+)(?: .*)?::)",
    re.IGNORECASE | re.MULTILINE,
)
# GitHub Actions, Azure Pipelines and TeamCity obey these anywhere in a line.
_LOG_COMMAND = re.compile(r"(##(?:vso|teamcity)?)\[", re.IGNORECASE)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def abridged(items: list[str], most: int = 3) -> list[str]:
    """The first few, and a count of the rest unless that would stand for only one."""
    rest = len(items) - most
    return items if rest <= 1 else [*items[:most], f"and {rest} more"]


def byte_size(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024 or unit == "GiB":
            break
        size /= 1024
    return f"{size:.{0 if unit == 'B' else 1}f} {unit}"


def printable(text: str) -> str:
    """With escapes in place of what a terminal would obey, or a reader not see."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def inert(text: str) -> str:
    """Lines that a terminal and a CI runner will show, and not obey."""
    return without_commands(re.sub(r"[^\t\n -~]+", lambda match: printable(match[0]), text))


def without_commands(text: str, bracket: str = "\\[") -> str:
    """With a backslash in each command to a CI runner, or with `bracket` for its `[`."""
    text = _LOG_COMMAND.sub(lambda match: match[1] + bracket, text)
    return _WORKFLOW_COMMAND.sub(r"\1\\", text)


def shown(path: Path) -> str:
    """A path as the user would type it from here."""
    path = Path(os.path.abspath(path))
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def parse_size(text: str) -> int:
    """`512M`, `1.5GiB` or a number of bytes. The units are powers of 1,024."""
    match = re.fullmatch(r"(\d{1,18}(?:\.\d+)?) ?(?:([kmgt])i?)?b?", text.strip().lower())
    if match is None:
        raise ValueError(f"{text!r} is not a size, such as 512M or 2G")
    return int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " "))

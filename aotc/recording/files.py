"""Saving what a command recorded, so that neither it nor an earlier file is lost."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from aotc.errors import BuildError, InputError
from aotc.wording import shown


def check_writable(path: Path) -> None:
    """Check before running the command, whose work would otherwise be lost."""
    needed = [path] if path.exists() else []
    if path.is_file() or not needed:  # saving renames a file, but writes a device in place
        needed.append(path.resolve().parent)
    if path.is_dir() or not all(os.access(each, os.W_OK) for each in needed):
        raise InputError(shown(path), "cannot be written", "Name a file in a folder that exists.")


@contextlib.contextmanager
def writing(file: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        remedy = "Check the free space and the permissions. Any earlier file there is intact."
        raise BuildError(shown(file), f"cannot be written: {error.strerror}", remedy) from None


def names_beside(file: Path, label: str) -> Iterator[Path]:
    """`used.partial.json`, `used.partial2.json` and so on."""
    for number in itertools.chain([""], itertools.count(2)):
        yield file.with_name(f"{file.stem}.{label}{number}{file.suffix}")

"""Turning on the checks that are too slow to be always on. native/cpu/sanitizer.c makes them."""

from __future__ import annotations

import os

from .hooks import sanitizers

# The file that tells `aotc sanitize` of a checked launch, in the folder that AOTC_SANITIZE names.
SANITIZED = "sanitized"


class Sanitizer:
    """Inside `with`, it checks the CPU launches of every thread and every generated package.

    `launches` counts them. A launch on a GPU is neither checked nor counted.
    """

    def __init__(self) -> None:
        self.launches = 0

    def __enter__(self) -> Sanitizer:  # noqa: PYI034 (typing.Self needs Python 3.11)
        sanitizers.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        sanitizers.remove(self)


def sanitize() -> Sanitizer:
    """Inside `with`, a kernel on the CPU raises KernelError for a race or an uninitialised read."""
    return Sanitizer()


def checks_next_launch() -> bool:
    for each in tuple(sanitizers):
        each.launches += 1
    setting = os.environ.get("AOTC_SANITIZE", "")
    if os.path.isabs(setting) and os.path.isdir(setting):
        os.close(os.open(os.path.join(setting, SANITIZED), os.O_CREAT, 0o666))
    return is_sanitizing()


def is_sanitizing() -> bool:
    return bool(sanitizers) or os.environ.get("AOTC_SANITIZE", "") not in ("", "0")

"""Where the cache is, and how large it may grow."""

from __future__ import annotations

import os
from pathlib import Path

from aotc.cache.store import DEFAULT_MAX_SIZE, Store
from aotc.errors import InputError
from aotc.wording import parse_size


def open_store(folder: str | os.PathLike[str] | None = None, max_size: int | None = None) -> Store:
    folder = folder or os.environ.get("AOTC_CACHE_DIR")
    if not folder:
        import platformdirs

        folder = platformdirs.user_cache_dir("aotc", appauthor=False)
    if max_size is None and (setting := os.environ.get("AOTC_CACHE_SIZE")):
        try:
            max_size = parse_size(setting)
        except ValueError as error:
            raise InputError("AOTC_CACHE_SIZE", str(error), "Correct it, or unset it.") from None
    return Store(Path(os.path.abspath(folder)), DEFAULT_MAX_SIZE if max_size is None else max_size)


def is_switched_on(variable: str) -> bool:
    """Read a boolean variable. An unknown value is an error, since false may be unsafe."""
    value = os.environ.get(variable, "")
    if value.lower() not in ("", "0", "false", "1", "true"):
        raise InputError(variable, f"{value!r} is not a choice", "Use true, false, 1 or 0.")
    return value.lower() in ("1", "true")

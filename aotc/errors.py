"""Errors that the user can fix. Each has a place, a cause and a remedy."""

from __future__ import annotations

import contextlib
import errno
from collections.abc import Iterable, Iterator

from aotc.wording import inert

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Error(Exception):
    exit_status = 1

    def __init__(self, place: str, cause: str, remedy: str = "") -> None:
        super().__init__(place, cause, remedy)
        self.place = place
        self.cause = cause
        self.remedy = remedy

    def messages(self) -> list[tuple[str, str, str]]:
        """The severity, place and text of each message to print."""
        return [("error", self.place, self.cause + (f"\n  {self.remedy}" if self.remedy else ""))]

    def __str__(self) -> str:
        lines = (f"{place}: {level}: {text}" for level, place, text in self.messages())
        return inert("\n".join(lines))


class InputError(Error):
    """A manifest, file or option is wrong."""

    exit_status = 2


class BuildError(Error):
    """The input is well formed, but did not compile or failed a check."""


@contextlib.contextmanager
def scratch_space() -> Iterator[None]:
    """Turn a full disk into a `BuildError`, around code that writes temporary files."""
    try:
        yield
    except OSError as error:
        # If every candidate folder is full, tempfile raises FileNotFoundError, not ENOSPC.
        if error.errno not in NO_ROOM and "No usable temporary directory" not in str(error):
            raise
        remedy = "Free some space, or set TMPDIR to another folder."
        place = str(error.filename or "the temporary folder")
        raise BuildError(place, f"cannot be written: {error.strerror}", remedy) from None


def suggest(word: str, known: Iterable[str], noun: str) -> str:
    """`Did you mean ...?` if a known name is close to `word`, or else a list of the known names."""
    import difflib

    known = list(known)
    by_lowercase = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_lowercase, n=1, cutoff=0.7)
    if close:
        return f"Did you mean `{by_lowercase[close[0]]}`?"
    return f"The {noun} are: {', '.join(known)}." if known else f"There are no {noun}."

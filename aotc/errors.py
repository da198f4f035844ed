"""Faults that are the user's to fix. Each has a place, a cause and a remedy."""

from __future__ import annotations

import difflib
from collections.abc import Iterable


class Error(Exception):
    exit_status = 1

    def __init__(self, place: str, cause: str, remedy: str = "") -> None:
        super().__init__(place, cause, remedy)
        self.place = place
        self.cause = cause
        self.remedy = remedy

    def messages(self) -> list[tuple[str, str, str]]:
        """The severity, place and text of each thing to tell."""
        return [("error", self.place, self.cause + (f"\n  {self.remedy}" if self.remedy else ""))]

    def __str__(self) -> str:
        return "\n".join(f"{place}: {level}: {text}" for level, place, text in self.messages())


class InputError(Error):
    """A manifest, file or option is wrong."""

    exit_status = 2


class BuildError(Error):
    """The input is well formed, but did not compile or failed a check."""


def suggest(word: str, known: Iterable[str], noun: str) -> str:
    """`Did you mean ...?` if something is close to the word, and otherwise all that is known."""
    known = list(known)
    by_lowercase = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_lowercase, n=1, cutoff=0.7)
    if close:
        return f"Did you mean `{by_lowercase[close[0]]}`?"
    return f"The {noun} are: {', '.join(known)}." if known else f"There are no {noun}."

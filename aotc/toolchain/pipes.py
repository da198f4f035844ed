"""The pipes over which a child process talks to the build."""

from __future__ import annotations

import io
import os


def take_standard_streams() -> tuple[io.BufferedReader, io.BufferedWriter]:
    """Standard input and output, for the caller alone. What others print goes to standard error.

    A source could otherwise read a request, or print a reply. On Windows, a DLL that looks at
    standard input as it loads would wait behind our read.
    """
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    return requests, replies

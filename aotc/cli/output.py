"""All of aotc's output goes through here, so that it is escaped and write errors are handled."""

from __future__ import annotations

import contextlib
import io
import os
import sys
from typing import TextIO

import click

from aotc.errors import BuildError
from aotc.wording import inert


def say(text: str) -> None:
    """Print a line of progress or a summary to stderr."""
    write_stderr(f"{inert(text)}\n")


def show(text: str) -> None:
    """Print a line of the command's result to stdout."""
    write_stdout(f"{inert(text)}\n")


def write_stdout(data: str | bytes, *, colour: bool | None = None) -> None:
    """Write data that the caller has already escaped. Raises BuildError if the write fails."""
    try:
        click.echo(data, nl=False, color=colour)
    except BrokenPipeError:  # as under `| head`, which click ends quietly
        raise
    except OSError as error:
        raise lost_stdout(error) from None


def write_stderr(text: str) -> None:
    """Write to stderr, ignoring errors: a log that cannot be written must not stop a build."""
    try:
        click.echo(text, nl=False, err=True)
    except OSError:
        _discard(sys.stderr)


def lost_stdout(error: OSError) -> BuildError:
    _discard(sys.stdout)
    remedy = "The output is incomplete. Free some space, or send it elsewhere."
    return BuildError("stdout", f"cannot be written: {error.strerror}", remedy)


def buffer_stdout() -> None:
    """Buffer stdout, since under PYTHONUNBUFFERED Python ignores a short write."""
    if isinstance(getattr(sys.stdout, "buffer", None), io.FileIO):
        encoding, errors = sys.stdout.encoding, sys.stdout.errors
        sys.stdout = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding=encoding, errors=errors)


def _discard(stream: TextIO) -> None:
    """Redirect a stream to the null device, or Python's flush at exit would fail again."""
    with contextlib.suppress(OSError), open(os.devnull, "wb") as sink:
        os.dup2(sink.fileno(), stream.fileno())

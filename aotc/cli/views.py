"""The output format options that `inspect` and `diff` share, and printing in each format."""

from __future__ import annotations

import json
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import click

from aotc.cli.messages import write_json
from aotc.cli.options import json_option
from aotc.cli.output import write_stdout
from aotc.wording import without_commands

if TYPE_CHECKING:
    from aotc.report.views.sheet import Sheet

Command = TypeVar("Command", bound=Callable[..., Any])

# In a file or a pipe, each row stays on one line, for grep.
_UNLIMITED_WIDTH = 1 << 30

kernel_option = click.option(
    "--kernel",
    "kernels",
    multiple=True,
    metavar="NAME",
    help="Only this kernel: a name, or a part of one, with * and ?. Repeats.",
)
target_option = click.option(
    "--target", "targets", multiple=True, metavar="TARGET", help="Only this target. Repeats."
)


def view_options(command: Command) -> Command:
    markdown = click.option("--markdown", is_flag=True, help="Print Markdown, for a pull request.")
    html = click.option("--html", is_flag=True, help="Print one self-contained web page.")
    return json_option(markdown(html(command)))


def check_one_view(**flags: object) -> None:
    chosen = [f"--{name}" for name, value in flags.items() if value]
    if len(chosen) > 1:
        raise click.UsageError(f"Pass only one of {' and '.join(chosen)}.")


def print_sheets(sheets: Sequence[Sheet], *, markdown: bool) -> None:
    from aotc.report.views.markdown import as_markdown
    from aotc.report.views.terminal import as_lines

    if markdown:
        print_text([as_markdown(sheets), "\n"])
        return
    has_width = sys.stdout.isatty() or "COLUMNS" in os.environ
    width = shutil.get_terminal_size().columns if has_width else _UNLIMITED_WIDTH
    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    print_text(["\n".join(as_lines(sheets, width, colour)), "\n"])


def print_document(document: Mapping[str, object]) -> None:
    """JSON with a line for each record, so that a saved one reads well in version control."""

    def member(name: str, value: object) -> str:
        if isinstance(value, list) and value:
            records = ",\n    ".join(map(json.dumps, value))
            return f'  "{name}": [\n    {records}\n  ]'
        return f'  "{name}": {json.dumps(value)}'

    write_json("{\n" + ",\n".join(member(*item) for item in document.items()) + "\n}")


def print_text(parts: Iterable[str]) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    for part in parts:
        if not part.isascii() and not encoding.lower().startswith("utf"):
            part = part.replace("─", "-").encode(encoding, "backslashreplace").decode(encoding)
        write_stdout(without_commands(part), colour=True)

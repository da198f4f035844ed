"""A report as something that rich can print."""

from __future__ import annotations

from collections.abc import Iterator

from rich.console import Console, ConsoleOptions, Group
from rich.text import Text

from aotc.report.model import Report
from aotc.report.views.inspection import sheets
from aotc.report.views.terminal import as_lines


def as_table(report: Report) -> Group:
    return Group(_Lines(report))


class _Lines:
    def __init__(self, report: Report) -> None:
        self._report = report

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        return map(Text.from_ansi, as_lines(sheets(self._report), options.max_width, colour=True))

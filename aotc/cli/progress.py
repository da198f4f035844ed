"""A build's progress: a bar on a terminal, and a line for each job anywhere else."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from aotc.cli.output import say
from aotc.pipeline.events import Compile, Progress, Status
from aotc.wording import byte_size, inert, printable

if TYPE_CHECKING:
    from rich.progress import TaskID

_SECONDS_TO_FIRST_LINE = 10  # for a job that still runs
_SECONDS_BETWEEN_LINES = 30
_SECONDS_TO_SHOW_IN_BAR = 2


def describe(compile: Compile, *, explain: bool = False) -> str:
    reason = f": {compile.reason}" if explain else ""
    return printable(f"{compile.unit} for {', '.join(compile.targets)}{reason}")


def describe_running(compile: Compile, status: Status) -> str:
    of_last = "" if status.last_seconds is None else f" of about {status.last_seconds:.0f}s"
    state = f"{status.phase}, {status.seconds:.0f}s{of_last}, {byte_size(status.memory)}"
    return f"{describe(compile)}: {state}"


@contextmanager
def shown_progress(*, explain: bool) -> Iterator[Progress]:
    with ExitStack() as stack:
        yield _Bar(explain, stack) if sys.stderr.isatty() else _Lines(explain)


class _Lines(Progress):
    def __init__(self, explain: bool) -> None:
        self._explain = explain
        self._next_lines: dict[str, float] = {}  # by job, at which of its seconds

    def started(self, compiles: Sequence[Compile]) -> None:
        self._total, self._done = len(compiles), 0
        for compile in compiles if self._explain else ():
            say(describe(compile, explain=True))

    def running(self, compile: Compile, status: Status) -> None:
        if status.seconds >= self._next_lines.get(describe(compile), _SECONDS_TO_FIRST_LINE):
            self._next_lines[describe(compile)] = status.seconds + _SECONDS_BETWEEN_LINES
            say(f"[{'.' * (2 * len(str(self._total)) + 1)}] {describe_running(compile, status)}")

    def finished(self, compile: Compile, seconds: float, failed: bool) -> None:
        self._done += 1
        count = f"[{self._done:>{len(str(self._total))}}/{self._total}]"
        say(f"{count} {describe(compile)}: {'failed' if failed else f'{seconds:.1f}s'}")


class _Bar(_Lines):
    def __init__(self, explain: bool, stack: ExitStack) -> None:
        super().__init__(explain)
        self._stack = stack
        self._rows: dict[str, TaskID] = {}  # for each long job

    def started(self, compiles: Sequence[Compile]) -> None:
        super().started(compiles)
        if not compiles:
            return
        from rich import console, live, progress, table

        def label() -> progress.TextColumn:
            column = table.Column(no_wrap=True, overflow="ellipsis", ratio=1)
            return progress.TextColumn("{task.description}", markup=False, table_column=column)

        terminal = console.Console(stderr=True)
        self._bar = progress.Progress(
            progress.SpinnerColumn(),
            progress.BarColumn(bar_width=24),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            label(),
            console=terminal,
            expand=True,
        )
        self._long_jobs = progress.Progress(label(), console=terminal, expand=True)
        self._task = self._bar.add_task("compiling", total=len(compiles))
        both = console.Group(self._bar, self._long_jobs)
        self._stack.enter_context(
            live.Live(both, console=terminal, transient=True, refresh_per_second=10)
        )

    def running(self, compile: Compile, status: Status) -> None:
        if status.seconds < _SECONDS_TO_SHOW_IN_BAR:
            return
        job, text = describe(compile), inert(f"  {describe_running(compile, status)}")
        if job not in self._rows:
            self._rows[job] = self._long_jobs.add_task(text)
        self._long_jobs.update(self._rows[job], description=text)

    def finished(self, compile: Compile, seconds: float, failed: bool) -> None:
        if describe(compile) in self._rows:
            self._long_jobs.remove_task(self._rows.pop(describe(compile)))
        self._bar.update(self._task, advance=1, description=inert(describe(compile)))

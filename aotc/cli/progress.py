"""A build's progress: a bar on a terminal, and a line for each job anywhere else."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import click

from aotc.pipeline.events import Progress


@contextmanager
def shown_progress() -> Iterator[Progress]:
    progress = _Bar() if sys.stderr.isatty() else _Lines()
    try:
        yield progress
    finally:
        if isinstance(progress, _Bar):
            progress.stop()


class _Lines(Progress):
    def started(self, jobs: int) -> None:
        self._total, self._done = jobs, 0

    def finished(self, label: str, targets: Sequence[str], seconds: float, failed: bool) -> None:
        self._done += 1
        count = f"[{self._done:>{len(str(self._total))}}/{max(self._total, self._done)}]"
        result = "failed" if failed else f"{seconds:.1f}s"
        click.echo(f"{count} {label} for {', '.join(targets)}: {result}", err=True)


class _Bar(Progress):
    def __init__(self) -> None:
        self.stop: Callable[[], None] = lambda: None

    def started(self, jobs: int) -> None:
        from rich import console, progress, table

        label = table.Column(no_wrap=True, overflow="ellipsis", ratio=1)
        self._bar = progress.Progress(
            progress.SpinnerColumn(),
            progress.BarColumn(bar_width=24),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}", markup=False, table_column=label),
            console=console.Console(stderr=True),
            transient=True,
            expand=True,
        )
        self._task = self._bar.add_task("compiling", total=jobs)
        self._bar.start()
        self.stop = self._bar.stop

    def finished(self, label: str, targets: Sequence[str], seconds: float, failed: bool) -> None:
        self._bar.update(self._task, advance=1, description=f"{label} for {', '.join(targets)}")

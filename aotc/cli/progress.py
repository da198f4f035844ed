"""A build's progress: a bar on a terminal, and a line for each job anywhere else."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from aotc.cli.output import say
from aotc.pipeline.events import Compile, Progress
from aotc.wording import inert, printable


def describe(compile: Compile, *, explain: bool = False) -> str:
    reason = f": {compile.reason}" if explain else ""
    return printable(f"{compile.unit} for {', '.join(compile.targets)}{reason}")


@contextmanager
def shown_progress(*, explain: bool) -> Iterator[Progress]:
    with ExitStack() as stack:
        yield _Bar(explain, stack) if sys.stderr.isatty() else _Lines(explain)


class _Lines(Progress):
    def __init__(self, explain: bool) -> None:
        self._explain = explain

    def started(self, compiles: Sequence[Compile]) -> None:
        self._total, self._done = len(compiles), 0
        for compile in compiles if self._explain else ():
            say(describe(compile, explain=True))

    def finished(self, compile: Compile, seconds: float, failed: bool) -> None:
        self._done += 1
        count = f"[{self._done:>{len(str(self._total))}}/{self._total}]"
        say(f"{count} {describe(compile)}: {'failed' if failed else f'{seconds:.1f}s'}")


class _Bar(_Lines):
    def __init__(self, explain: bool, stack: ExitStack) -> None:
        super().__init__(explain)
        self._stack = stack

    def started(self, compiles: Sequence[Compile]) -> None:
        super().started(compiles)
        if not compiles:
            return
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
        self._task = self._bar.add_task("compiling", total=len(compiles))
        self._stack.enter_context(self._bar)

    def finished(self, compile: Compile, seconds: float, failed: bool) -> None:
        self._bar.update(self._task, advance=1, description=inert(describe(compile)))

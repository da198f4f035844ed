"""A report as a table for the terminal."""

from __future__ import annotations

import itertools
from collections import Counter

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from aotc.report.inspection import FunctionRow, Report
from aotc.runtime.compatibility import is_ptx
from aotc.wording import byte_size, counted

_FIGURES = ("regs", "shared", "stack", "spills", "size")


def as_table(report: Report) -> Group:
    """Every name is wrapped in `Text`, so that rich reads no markup in it."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    table.add_column("kernel", overflow="fold", style="bold")
    table.add_column("variant", overflow="fold")
    table.add_column("target", no_wrap=True)
    for heading in _FIGURES:
        table.add_column(heading, justify="right", no_wrap=True)
    variants = 0
    for (kernel, label), rows in itertools.groupby(report.functions, _variant_of):
        variants += 1
        for index, row in enumerate(rows):
            names = (Text(kernel), Text(label)) if index == 0 else ("", "")
            table.add_row(*names, row.target, *_figures(row))
    sizes: Counter[str] = Counter()
    for image in report.images:
        sizes[image.target] += image.size
    fatbins = len({image.file for image in report.images})
    summary = (
        f"{report.name}{' (partial)' if report.partial else ''}: "
        f"{counted(variants, 'variant')} in {counted(fatbins, 'fatbin')}, "
        f"{byte_size(sizes.total())}, built by {report.compiler}"
    )
    by_target = ", ".join(f"{target} {byte_size(size)}" for target, size in sizes.items())
    return Group(table, "", Text(summary), Text(by_target, style="dim"))


def _variant_of(row: FunctionRow) -> tuple[str, str]:
    label = " ".join(f"{name}={value}" for name, value in row.variant.items())
    return row.kernel, "".join(c if c.isprintable() else ascii(c)[1:-1] for c in label)


def _figures(row: FunctionRow) -> list[Text]:
    if is_ptx(row.target):
        return [Text("-", style="dim") for _ in _FIGURES]
    figures = (row.registers, row.shared, row.stack, row.spills, row.size)
    return [
        Text(
            "?" if figure is None else str(figure), "yellow" if name == "spills" and figure else ""
        )
        for name, figure in zip(_FIGURES, figures, strict=True)
    ]

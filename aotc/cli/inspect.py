from __future__ import annotations

import os
import sys
from pathlib import Path

import click

from aotc import api
from aotc.cli.messages import print_json
from aotc.cli.options import json_option
from aotc.manifest.files import DEFAULT_MANIFEST

# In a file or a pipe, each row stays on one line, for grep.
_UNLIMITED_WIDTH = 10_000


@click.command()
@click.argument("path", type=click.Path(path_type=Path), default=DEFAULT_MANIFEST)
@json_option
def inspect(path: Path, as_json: bool) -> None:
    """Show each variant's registers, memory and size, on each target.

    PATH is a package, a manifest, or the folder that holds either. Memory and sizes are in bytes.
    """
    report = api.inspect(path)
    if as_json:
        print_json(report.to_json())
        return
    from rich.console import Console

    from aotc.report.table import as_table

    has_width = sys.stdout.isatty() or "COLUMNS" in os.environ
    Console(width=None if has_width else _UNLIMITED_WIDTH).print(as_table(report))

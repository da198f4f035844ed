from __future__ import annotations

from importlib import resources

import click

from aotc.cli.output import write_stdout


@click.command()
def schema() -> None:
    """Print the JSON Schema of kernels.toml, for completion in an editor."""
    write_stdout((resources.files("aotc") / "kernels.schema.json").read_text("utf-8"))

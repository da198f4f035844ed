from __future__ import annotations

from importlib import resources

import click


@click.command()
def schema() -> None:
    """Print the JSON Schema of kernels.toml, for completion in an editor."""
    click.echo((resources.files("aotc") / "kernels.schema.json").read_text("utf-8"), nl=False)

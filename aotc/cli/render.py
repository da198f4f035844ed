from __future__ import annotations

from pathlib import Path

import click

from aotc import api
from aotc.cli.options import manifest_option
from aotc.manifest.files import encode


@click.command()
@click.argument("kernel")
@click.argument("settings", metavar="[PARAM=VALUE]...", nargs=-1)
@manifest_option
def render(kernel: str, settings: tuple[str, ...], manifest: Path) -> None:
    """Print a variant's CUDA source.

    A param that is left out takes its default, or else its first value.
    """
    params = {}
    for setting in settings:
        name, equals, value = setting.partition("=")
        if not equals:
            raise click.BadParameter(f"write {name}=VALUE", param_hint=repr(setting))
        params[name] = value
    variant, source = api.render(kernel, params, manifest=manifest)
    click.echo(f"// {variant}", err=True)
    click.echo(encode(source), nl=False)

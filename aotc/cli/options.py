"""Options that several commands share."""

from __future__ import annotations

from pathlib import Path

import click

from aotc.api import DEFAULT_MANIFEST


def _remember_json(context: click.Context, option: click.Parameter, value: bool) -> bool:
    context.meta["json"] = value  # so that a failure is reported as JSON too
    return value


manifest_option = click.option(
    "-m",
    "--manifest",
    type=click.Path(path_type=Path),
    default=DEFAULT_MANIFEST,
    show_default=True,
    help="The manifest, or its folder.",
)
json_option = click.option(
    "--json", "as_json", is_flag=True, callback=_remember_json, help="Print one JSON document."
)

"""Options that several commands share."""

from __future__ import annotations

from pathlib import Path

import click

from aotc.manifest.files import DEFAULT_MANIFEST
from aotc.wording import parse_size

manifest_option = click.option(
    "-m",
    "--manifest",
    type=click.Path(path_type=Path),
    default=DEFAULT_MANIFEST,
    show_default=True,
    help="The manifest, or its folder.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
cache_dir_option = click.option(
    "--cache-dir",
    type=click.Path(path_type=Path, file_okay=False),
    help="The cache's folder. [default: AOTC_CACHE_DIR, or the user's cache folder]",
)
cache_size_option = click.option(
    "--cache-size",
    type=parse_size,
    metavar="SIZE",
    help="The most that the cache may hold. [default: AOTC_CACHE_SIZE, or 5G]",
)

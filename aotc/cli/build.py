from __future__ import annotations

import time
from pathlib import Path

import click

from aotc import api
from aotc.cli.messages import print_json, print_message
from aotc.cli.options import json_option, manifest_option
from aotc.cli.progress import shown_progress
from aotc.wording import counted, shown


@click.command()
@manifest_option
@click.option(
    "-o",
    "--out",
    type=click.Path(path_type=Path, file_okay=False),
    help="Write the package into this folder, not the manifest's `out`.",
)
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(min=1),
    help="Compilers to run at once. [default: all cores]",
)
@click.option(
    "--target", "targets", multiple=True, help="Build for this target, not the manifest's. Repeats."
)
@click.option("--kernel", "kernels", multiple=True, help="Build only this kernel. Repeats.")
@json_option
def build(
    manifest: Path,
    out: Path | None,
    jobs: int | None,
    targets: tuple[str, ...],
    kernels: tuple[str, ...],
    as_json: bool,
) -> None:
    """Compile the manifest's kernels into a Python package."""
    start = time.monotonic()
    with shown_progress() as progress:
        result = api.build(
            manifest, out=out, jobs=jobs, kernels=kernels, targets=targets, progress=progress
        )
    for warning in result.warnings:
        print_message(warning.severity, warning.place, warning.body)
    click.echo(
        f"Built {shown(result.package)}{' (partial)' if result.partial else ''}: "
        f"{counted(result.variants, 'variant')} from {counted(result.compiled, 'job')} "
        f"in {time.monotonic() - start:.1f}s",
        err=True,
    )
    if as_json:
        fields = ("variants", "compiled", "cached", "partial")
        print_json({"package": str(result.package), **{f: getattr(result, f) for f in fields}})

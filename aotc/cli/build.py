from __future__ import annotations

import time
from pathlib import Path
from typing import Any

import click

from aotc import api
from aotc.cli.messages import print_json, print_message
from aotc.cli.options import cache_dir_option, cache_size_option, json_option, manifest_option
from aotc.cli.output import say, show
from aotc.cli.progress import describe, shown_progress
from aotc.pipeline.events import BuildResult
from aotc.pipeline.request import DEFAULT_REMOTE_TIMEOUT, DEFAULT_TIMEOUT
from aotc.wording import counted, parse_size, printable, shown

_JSON_FIELDS = (
    "variants",
    "compiled",
    "cached",
    "downloaded",
    "on_cluster",
    "pruned",
    "partial",
    "changed",
)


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
    help="Compilers to run at once, if the memory allows. [default: the cores]",
)
@click.option(
    "--target", "targets", multiple=True, help="Build for this target, not the manifest's. Repeats."
)
@click.option(
    "--kernel", "kernels", multiple=True, help="Build only this kernel or module. Repeats."
)
@click.option(
    "--only-traced",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Build only the variants that this trace used, and their tuning candidates. Repeats.",
)
@click.option("--drop-losers", is_flag=True, help="Leave out the candidates that won no tuning.")
@click.option("--plan", is_flag=True, help="Say what would be compiled, and stop.")
@click.option("--explain", is_flag=True, help="Say why each job is compiled.")
@click.option(
    "--check", is_flag=True, help="Write nothing, and fail if the package is out of date."
)
@click.option("-k", "--keep-going", is_flag=True, help="Run every job, even after one has failed.")
@cache_dir_option
@cache_size_option
@click.option("--no-cache", is_flag=True, help="Neither read nor write the cache.")
@click.option(
    "--remote-cache",
    metavar="URL",
    help="Share the cache through s3://, gs:// or a folder. [default: AOTC_REMOTE_CACHE]",
)
@click.option(
    "--remote-read-only",
    is_flag=True,
    help="Never write to the remote cache. [default: AOTC_REMOTE_READ_ONLY]",
)
@click.option(
    "--remote-timeout",
    type=float,
    default=DEFAULT_REMOTE_TIMEOUT,
    metavar="SECONDS",
    help=f"Go on without a remote cache after this wait. [default: {DEFAULT_REMOTE_TIMEOUT:g}]",
)
@click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="Run the jobs on this Dask cluster. [default: AOTC_SCHEDULER]",
)
@click.option(
    "--shard", metavar="I/N", help="Compile the Ith of N shares into the cache, and stop."
)
@click.option(
    "--timeout",
    type=click.FloatRange(min=0, min_open=True),
    default=DEFAULT_TIMEOUT,
    metavar="SECONDS",
    help=f"Fail a job that takes longer. [default: {DEFAULT_TIMEOUT:g}]",
)
@click.option(
    "--memory-limit",
    type=parse_size,
    metavar="SIZE",
    help="Fail a job that uses more. [default: 3/4 of the memory]",
)
@json_option
def build(as_json: bool, explain: bool, no_cache: bool, **options: Any) -> None:
    """Compile the manifest's kernels into a Python package."""
    if options["plan"] and options["check"]:
        raise click.UsageError("Pass --plan or --check, not both.")
    start = time.monotonic()
    with shown_progress(explain=explain) as progress:
        result = api.build(**options, cache=not no_cache, progress=progress)
    for warning in result.warnings:
        print_message(*warning.located(result.root))
    if options["plan"]:
        for compile in () if as_json else result.compiles:
            show(describe(compile, explain=explain))
        say(f"{counted(result.compiled, 'job')} to compile, {result.cached:,} cached")
    else:
        _summarise(result, options["shard"], time.monotonic() - start)
    if as_json:
        print_json(
            {
                "package": str(result.package),
                **{name: getattr(result, name) for name in _JSON_FIELDS},
                "compiles": [compile._asdict() for compile in result.compiles],
            }
        )


def _summarise(result: BuildResult, shard: str | None, seconds: float) -> None:
    package = shown(result.package) + (" (partial)" if result.partial else "")
    subject = f"Built {package}" if result.changed else f"{package} is up to date"
    start = f"Shard {shard}:" if shard else f"{subject}: {counted(result.variants, 'variant')},"
    on_cluster = f" ({result.on_cluster:,} on the cluster)" if result.on_cluster else ""
    downloaded = f" ({result.downloaded:,} downloaded)" if result.downloaded else ""
    say(
        f"{start} {counted(result.compiled, 'job')} compiled{on_cluster} and "
        f"{result.cached:,} cached{downloaded}, in {seconds:.1f}s"
    )
    if result.slowest:
        slowest = ", ".join(f"{unit} {taken:.1f}s" for unit, taken in result.slowest)
        say(f"Slowest: {printable(slowest)}")

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from aotc.cli.options import manifest_option
from aotc.cli.output import say
from aotc.pipeline.plan.jit_functions import load_with_variants
from aotc.recording.tune import Tuned, tune_command
from aotc.runtime.spec import variant_name
from aotc.wording import counted, printable, shown

_TOLERANCE = click.FloatRange(min=0)


@click.command(context_settings={"allow_interspersed_args": False})
@manifest_option
@click.option("--dry", is_flag=True, help="Launch only what is being measured.")
@click.option("--again", is_flag=True, help="Measure also the candidates that have results.")
@click.option("--rtol", type=_TOLERANCE, help="Relative tolerance of outputs. [default: by type]")
@click.option("--atol", type=_TOLERANCE, help="Absolute tolerance. [default: by the values]")
@click.option(
    "--merge",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Add the results in a file from another machine. Repeats.",
)
@click.argument("command", nargs=-1)
def tune(
    manifest: Path, dry: bool, merge: tuple[Path, ...], command: tuple[str, ...], **settings: Any
) -> None:
    """Run COMMAND, and measure the candidates of each tuned kernel that it calls.

    The results go beside the manifest, for the next build. The exit status is COMMAND's.
    """
    if not command and not merge:
        raise click.UsageError("Pass a command, as in `aotc tune -- python app.py`, or --merge.")
    tuned = tune_command(command, manifest, merge, settings, is_dry=dry)
    kernels = load_with_variants(manifest).kernels
    for line in _contests(tuned, {name: kernel.tune for name, kernel in kernels.items()}):
        say(printable(line))
    summary = f"{shown(tuned.file)} has {counted(len(tuned.results), 'result')}"
    if tuned.partial:
        summary = (
            f"The command failed with status {tuned.status}, so {shown(tuned.file)} was kept. "
            f"`aotc tune --merge {shown(tuned.partial)}` adds what it measured."
        )
    elif tuned.measured or merge:
        summary += f", {len(tuned.measured):,} of them just measured. `aotc build` bakes them in."
    else:
        reason = "the calls had results already, nothing to tune, or no device to run on"
        summary = f"Nothing was measured: {reason}. {summary}."
    for name, file in tuned.other_packages.items():
        summary += f"\nThe results for {name} are in {shown(file)}, for --merge with its -m."
    say(summary)
    raise click.exceptions.Exit(tuned.status)


def _contests(tuned: Tuned, tuned_params: dict[str, tuple[str, ...]]) -> Iterator[str]:
    """A title for each tuning problem with a new result, then its candidates, fastest first."""
    contests: dict[str, list[tuple[float, str]]] = {}
    new: set[str] = set()
    for result in tuned.results:
        names = tuned_params.get(result["kernel"].partition(".")[0], ())
        fixed = {name: value for name, value in result["variant"].items() if name not in names}
        bucket = "".join(f", {key} = {value}" for key, value in result["bucket"].items())
        title = f"{variant_name(result['kernel'], fixed)} on {result['device']}{bucket}"
        candidate = " ".join(f"{n}={v}" for n, v in result["variant"].items() if n in names)
        outcome = result.get("fault") or f"{result['microseconds']:,.1f} us"
        time = result.get("microseconds", float("inf"))
        contests.setdefault(title, []).append((time, f"  {candidate}: {outcome}"))
        new.update([title] if result in tuned.measured else ())
    for title, lines in contests.items():
        if title in new:
            yield title
            yield from (line for _, line in sorted(lines))

from __future__ import annotations

from pathlib import Path

import click

from aotc.cli.messages import print_message
from aotc.cli.output import say
from aotc.recording.trace import trace_command
from aotc.wording import counted, shown


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "-o",
    "--out",
    type=click.Path(path_type=Path),
    default="used.json",
    show_default=True,
    help="The trace's file.",
)
@click.option("--dry", is_flag=True, help="Skip every launch, so that no GPU is needed.")
@click.argument("command", nargs=-1, required=True)
def trace(out: Path, dry: bool, command: tuple[str, ...]) -> None:
    """Run COMMAND, and record the variants that it and its children use.

    The exit status is COMMAND's. `aotc build --only-traced` takes the file.
    """
    traced = trace_command(command, out, is_dry=dry)
    for name, package in traced.trace["packages"].items():
        used = [each for kernel in package["kernels"].values() for each in kernel["used"]]
        calls = sum(each["calls"] for each in used)
        summary = f"{counted(calls, 'call')} of {counted(len(used), 'variant')}"
        say(f"Traced {name}: {summary}, into {shown(traced.file)}")
    if traced.file != out:
        text = f"was kept, since the command failed with status {traced.status}"
        text += f"\n  The partial trace is {shown(traced.file)}."
        print_message("warning", shown(out), text)
    raise click.exceptions.Exit(traced.status)

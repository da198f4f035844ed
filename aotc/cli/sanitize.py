from __future__ import annotations

import click

from aotc.recording.command import sanitize_command


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True)
def sanitize(command: tuple[str, ...]) -> None:
    """Run COMMAND, and check its kernels on the CPU for races and uninitialised reads.

    Each one raises KernelError in the program. The exit status is COMMAND's.
    """
    raise click.exceptions.Exit(sanitize_command(command))
